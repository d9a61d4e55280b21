"""Gathering the report's facts from a job's models."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.mapping.uncertainty import Uncertainty
from tiepoint.photos.photo import Photo
from tiepoint.placing.alignment import GUESSED_SIGMA_DEG
from tiepoint.placing.placement import Placement
from tiepoint.placing.residuals import NOT_FOUND, WRONG_TARGET
from tiepoint.placing.survey import OUTSIDE, Survey
from tiepoint.report.schema import CameraFacts, FrameFacts, MarkFacts, ModelFacts, Origin, PhotoFacts, Residual
from tiepoint.report.weak_links import weak_links

ERROR_BINS = 40
MAX_NAMED = 5  # in one warning


@dataclass(frozen=True)
class Model:
    rows: Integers  # of its photos among the job's
    placement: Placement
    uncertainty: Uncertainty


def left_out_facts(name: str, reason: str | None, keypoints: int) -> PhotoFacts:
    return PhotoFacts(
        name=name,
        left_out=reason,
        keypoints=keypoints,
        model=None,
        camera=None,
        observations=0,
        error_px=None,
        position=None,
        position_sigma=None,
        rotation_sigma_deg=None,
    )


def describe(
    model: Model, index: int, photos: Sequence[Photo], edges: Integers, survey: Survey, crs: str | None
) -> tuple[ModelFacts, list[PhotoFacts]]:
    """The facts of a model and of each of its photos. `photos` and their matched `edges` are the whole job's."""
    placement, scene = model.placement, model.placement.scene
    errors = scene.reprojection_errors()
    shown_px = max(float(np.quantile(errors[:: len(errors) // 5000 + 1], 0.99)), 1e-3)
    bin_px = float(f"{shown_px / ERROR_BINS:.1g}")
    place = np.full(len(photos), -1)
    place[model.rows] = np.arange(len(model.rows))
    residuals = [
        Residual(name=name, kind=kind, residual_m=residual.tolist(), flagged=flagged)
        for name, kind, residual, flagged in placement.residuals
    ]
    facts = ModelFacts(
        folder=f"sparse/{index}",
        photos=scene.photo_count,
        points=len(scene.points),
        observations=len(errors),
        error_px=float(errors.mean()),
        error_bin_px=bin_px,
        error_counts=np.bincount(np.minimum(errors / bin_px, ERROR_BINS - 1).astype(int)).tolist(),
        cameras=_cameras(model, photos),
        weak_links=weak_links(scene, place[edges[(place[edges] >= 0).all(axis=1)]]),
        frame=_frame(placement, survey, crs),
        point_sigma=float(np.median(model.uncertainty.point_sigmas)),
        gauge=model.uncertainty.gauge,
        residuals=residuals,
        rms_m=_rms_by_kind(placement),
        marks=[
            MarkFacts(label=label, photo=photo, error_px=error_px, flagged=flagged, reason=reason)
            for label, photo, error_px, flagged, reason in placement.marks
        ],
    )
    own = _photos(model, index, errors)
    if scene.frame_of_photo is not None:
        facts["rig_frames"] = len(np.unique(scene.frame_of_photo))
        for camera, mounting in zip(facts["cameras"], scene.mountings.tolist(), strict=True):
            camera["cam_from_rig"] = mounting
    if scene.readout_motions is not None:
        facts["has_rolling_shutter"] = True
        for photo, motion in zip(own, scene.readout_motions.tolist(), strict=True):
            photo["readout_motion"] = motion
    return facts, own


def measurement_warnings(model: ModelFacts) -> list[str]:
    def named(kind: str) -> list[str]:
        rows = [row for row in model["residuals"] if row["flagged"] and row["kind"] == kind]
        return [f"{row['name']} ({np.sqrt(np.nansum(np.array(row['residual_m'], float) ** 2)):.2f} m)" for row in rows]

    def marks(reason: str) -> list[str]:
        return [f"{each['label']} in {each['photo']}" for each in model["marks"] if each.get("reason") == reason]

    blunders = {
        "GPS fixes that are far off": named("gps"),
        "control points whose coordinates or marks are wrong": named("control"),
        "marks on the wrong target": marks(WRONG_TARGET),
        "marks outside their photos": marks(OUTSIDE),
        "marks that no other mark of their point agrees with": marks(NOT_FOUND),
    }
    warnings = [f"Ignored {what}: {listed(names)}." for what, names in blunders.items() if names]
    if model["frame"].get("vertical_sigma_deg") == GUESSED_SIGMA_DEG:
        warnings.append("The photos look sideways from one line, which leaves the vertical a guess: z may not be up.")
    return warnings


def listed(names: list[str]) -> str:
    return ", ".join(names[:MAX_NAMED]) + (f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else "")


def _photos(model: Model, index: int, errors: Floats) -> list[PhotoFacts]:
    scene, known = model.placement.scene, model.uncertainty
    counts, centres = scene.observations_per_photo, scene.centres
    mean_errors = np.bincount(scene.photo_index, errors, scene.photo_count) / np.maximum(counts, 1)
    return [
        PhotoFacts(
            name=name,
            left_out=None,
            keypoints=len(scene.keypoints[row]) if scene.keypoints else 0,
            model=index,
            camera=int(scene.camera_of_photo[row]),
            observations=int(counts[row]),
            error_px=float(mean_errors[row]),
            position=centres[row].tolist(),
            position_sigma=float(known.position_sigmas[row]),
            rotation_sigma_deg=float(known.rotation_sigmas_deg[row]),
        )
        for row, name in enumerate(scene.photo_names())
    ]


def _cameras(model: Model, photos: Sequence[Photo]) -> list[CameraFacts]:
    scene = model.placement.scene
    _, first_photos, counts = np.unique(scene.camera_of_photo, return_index=True, return_counts=True)
    return [
        CameraFacts(
            model=camera.model,
            width=camera.width,
            height=camera.height,
            device=photos[model.rows[first_photos[row]]].device,
            photos=int(counts[row]),
            names=list(camera.param_names),
            params=camera.params.tolist(),
            sigmas=model.uncertainty.camera_sigmas[row].tolist(),
        )
        for row, camera in enumerate(scene.cameras)
    ]


def _frame(placement: Placement, survey: Survey, crs: str | None) -> FrameFacts:
    basis = placement.scaled_by
    facts = FrameFacts(unit="m" if basis else "arbitrary", scaled_by=basis, origin=None, proj=None, crs=None)
    facts["accuracy_m"], facts["vertical_sigma_deg"] = placement.accuracy_m, placement.vertical_sigma_deg
    if placement.is_on_earth and (frame := survey.frame):
        facts["origin"] = Origin(
            latitude_deg=frame.latitude_deg, longitude_deg=frame.longitude_deg, height_m=frame.height_m
        )
        facts["control_crs"] = survey.crs if basis == "control" else None
        facts["proj"], facts["crs"] = frame.proj, crs or survey.crs or frame.utm
    elif basis == "control" and survey.grid_origin is not None:
        facts["grid_origin"] = survey.grid_origin.tolist()
    return facts


def _rms_by_kind(placement: Placement) -> dict[str, float]:
    squares: dict[str, list[float]] = {}
    for _, kind, residual, flagged in placement.residuals:
        if not flagged:
            squares.setdefault(kind, []).append(float(np.nansum(residual**2)))
    return {kind: float(np.sqrt(np.mean(each))) for kind, each in squares.items()}
