"""Putting a model in its place: upright always, and in metres where GPS, control points or a distance allow.

The measurements first lay the model down by a similarity. They then enter the adjustment as robust priors, which
takes out the bending that the photos alone leave open.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tiepoint.bundle.options import AdjustOptions
from tiepoint.errors import EstimationError
from tiepoint.photos.photo import Photo
from tiepoint.placing.alignment import Upright, aligning, moved, radius_of, upright
from tiepoint.placing.anchors import medians
from tiepoint.placing.gps import GpsAlignment, align_to_gps
from tiepoint.placing.marks import Marks
from tiepoint.placing.placement import Placement
from tiepoint.placing.residuals import with_marks_and_spans
from tiepoint.placing.spans import find_spans
from tiepoint.placing.survey import Survey
from tiepoint.placing.surveyed_adjustment import adjusted_to_survey
from tiepoint.scene.scene import Scene

MIN_TO_STAND_ALONE = 3  # control points, which then give the tilt too
MAX_MISS_SHARE = 0.25  # of the control points' radius, by which a similarity may typically miss them
MIN_PAIR_SHARE = 0.25  # of the cameras' spread, with which two points give the heading better than GPS does
SAME_SIZE_SHARE, MAX_RIG_SCALE_MISS = 0.03, 0.03


def georeference(scene: Scene, photos: Sequence[Photo], survey: Survey, options: AdjustOptions) -> Placement:
    """`photos` are the scene's, in its order. `options` are those under which it was found.

    Control that cannot be used is set aside, with the reason.
    """
    if survey.control or survey.distances:  # held mountings would hold the scale against them
        scene, options = replace(scene, cam_from_rig=None), replace(options, fixed_mountings=False)
    placed = _placed(scene, photos, survey, options)
    growth = placed.scene.viewing_distance / scene.viewing_distance
    if not (survey.has_rig_scale and abs(growth - 1) > MAX_RIG_SCALE_MISS):
        return placed
    warning = f"The measurements make the model {growth:.3g} times as large as the rig's baselines do. Check both."
    return replace(placed, warnings=[*placed.warnings, warning])


def _placed(scene: Scene, photos: Sequence[Photo], survey: Survey, options: AdjustOptions) -> Placement:
    model, gps, gps_failure, control_failure = upright(scene, photos), None, None, None
    marks = Marks.of(survey, model.scene)
    try:
        gps = align_to_gps(model, photos, survey)
    except EstimationError as error:
        gps_failure = f"GPS was not used: {error}."
    if survey.control:
        try:
            placed = _by_control(model, marks, gps if survey.grid_origin is None else None, survey, options)
            return replace(placed, warnings=[*filter(None, [gps_failure]), *placed.warnings])
        except EstimationError as error:
            control_failure = str(error)
    survey = replace(survey, control={}, check=survey.check if survey.grid_origin is None else {})
    if survey.has_rig_scale and not gps:
        in_metres = scene.viewing_distance / model.scene.viewing_distance * np.eye(3, 4)
        model = model._replace(scene=model.scene.transformed(in_metres))
    placed = _by_gps(model, marks, gps, survey, options) if gps else _by_distances(model, marks, survey)
    if gps_failure:
        remedy = (
            "" if placed.scaled_by else " For a scale in metres, give --distance, --gcp or a better --gps-accuracy."
        )
        placed = replace(placed, warnings=[gps_failure + remedy, *placed.warnings])
    return replace(placed, control_failure=control_failure)


def _by_control(
    model: Upright, marks: Marks, gps: GpsAlignment | None, survey: Survey, options: AdjustOptions
) -> Placement:
    scene, surveyed = model.scene, marks.positions_in(survey.control)
    if abs((size := marks.size_of_marked_photos(scene)) - 1) > SAME_SIZE_SHARE:
        raise EstimationError(
            f"The marks were made on photos of another size, about {size:.2f} times that of these. "
            "Scale their pixels, or give the photos that were marked."
        )
    if gps and gps.is_mirrored:
        raise EstimationError("The GPS fixes are a mirror image of the photos' places. Pass --no-gps.")
    if np.isfinite(marks.triangulated(scene)[0][:, 0] + surveyed[:, 0]).sum() < MIN_TO_STAND_ALONE:
        marks = marks.completed(scene)
    points, _ = marks.triangulated(scene)
    is_found = np.isfinite(points[:, 0] + surveyed[:, 0])
    points, surveyed = points[is_found], surveyed[is_found]

    is_wide = len(points) > 1 and radius_of(points) > MIN_PAIR_SHARE * radius_of(scene.centres)
    if len(points) >= (2 if is_wide or not gps else MIN_TO_STAND_ALONE):
        similarity = aligning(points, surveyed, model.sigma_deg)
        if similarity[2, 2] < -0.5 * np.linalg.norm(similarity[2, :3]):
            raise EstimationError("The control points turn the model upside down. Give east or longitude before north.")
        misses_m = np.sort(np.sqrt(np.nansum((moved(points, similarity) - surveyed) ** 2, axis=1)))
        miss_m = misses_m[: max(MIN_TO_STAND_ALONE, len(points) // 2 + 1)][-1]  # any two can be made to fit
        if not miss_m < MAX_MISS_SHARE * radius_of(moved(points, similarity)):
            raise EstimationError(
                f"The control points do not have the shape of the marked ones: they miss them by {miss_m:.2g} m. "
                "Check that each row has its own point's coordinates, with east before north."
            )
        if gps and np.isnan(surveyed[:, 2]).all():
            similarity[2, 3] -= medians(
                moved(scene.centres, similarity)[gps.flights == 0] - gps.fixes.targets[gps.flights == 0]
            )[2]
    elif gps and len(points):
        similarity = gps.similarity.copy()
        similarity[:, 3] -= medians(moved(points, similarity) - surveyed)
    else:
        raise EstimationError(
            f"{len(points)} of the control points {'was' if len(points) == 1 else 'were'} found in the model. "
            "It takes two, or one beside GPS, with marks that agree in registered photos."
        )
    placed = adjusted_to_survey(model, similarity, marks, gps, survey, options)
    return replace(placed, is_on_earth=survey.grid_origin is None)


def _by_gps(model: Upright, marks: Marks, gps: GpsAlignment, survey: Survey, options: AdjustOptions) -> Placement:
    placed = adjusted_to_survey(model, gps.similarity, marks, gps, survey, options)
    if survey.has_hemispheres and not gps.is_mirrored:
        return replace(placed, is_on_earth=True)
    cause = "are a mirror image of the photos' places" if survey.has_hemispheres else "do not name their hemispheres"
    warning = (
        f"The GPS fixes {cause}, so they give a scale and a level, but neither north nor a place on the Earth. "
        "Correct the tags GPSLatitudeRef and GPSLongitudeRef."
    )
    return replace(placed, accuracy_m=None, warnings=[warning, *placed.warnings])


def _by_distances(model: Upright, marks: Marks, survey: Survey) -> Placement:
    """Without any, the model keeps its scale."""
    scene, (points, agrees) = model.scene, marks.triangulated(model.scene)
    if spans := find_spans(survey, scene, marks, points):
        middle = sorted(span.length / span.metres for span in spans)[len(spans) // 2]
        lengths, metres = np.transpose([(span.length, span.metres) for span in spans if span.is_plausible(middle)])
        scale = lengths @ metres / (lengths @ lengths)
        scene, points = scene.transformed(scale * np.eye(3, 4)), scale * points
    placement = Placement(
        scene, "distance" if spans else "rig" if survey.has_rig_scale else None, vertical_sigma_deg=model.sigma_deg
    )
    return with_marks_and_spans(placement, marks, points, agrees, survey)
