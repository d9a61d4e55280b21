"""Adjusting a model to GPS, control points and distances, while judging each of them by the result."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.options import AdjustOptions
from tiepoint.bundle.priors import OrientationPrior, PointPrior, PositionPrior
from tiepoint.geometry.rotation import rotations_from_vectors
from tiepoint.mapping.redundancy import adjust_capture, with_cameras_of
from tiepoint.placing.alignment import BENDING_SHARE, UP, Upright, radius_of
from tiepoint.placing.anchors import FITTED_ANCHORS, Anchors, known_entries, medians, stated_sigmas
from tiepoint.placing.flights import OFFSET_SIGMAS_M, Vertical, fit_offsets, median_offsets
from tiepoint.placing.gps import GpsAlignment
from tiepoint.placing.marks import Marks
from tiepoint.placing.placement import Placement, SurveyedScene
from tiepoint.placing.residuals import residuals_of, with_marks_and_spans
from tiepoint.placing.spans import find_spans
from tiepoint.placing.stretch import unstretched
from tiepoint.placing.survey import Survey
from tiepoint.scene.scene import Scene

MAX_ROUNDS, MAX_ITERATIONS = 4, 20
TOLERANCE = 1e-5  # bending costs the photos so little that the adjuster would otherwise stop short
MAX_TILT_SIGMAS = 6.0  # of the photos' vertical from the measured one, beyond which it was wrong
MIN_TOLD_OFFSET_M, MAX_GPS_FROM_CONTROL_M = 1.0, 20.0


def adjusted_to_survey(
    model: Upright,
    similarity: Floats,
    marks: Marks,
    by_gps: GpsAlignment | None,
    survey: Survey,
    options: AdjustOptions,
) -> Placement:
    settle = partial(_settled, model, marks=marks, by_gps=by_gps, survey=survey, options=options)
    return unstretched(settle(model.scene.transformed(similarity)), settle)


def _settled(
    model: Upright, scene: Scene, marks: Marks, by_gps: GpsAlignment | None, survey: Survey, options: AdjustOptions
) -> Placement:
    """Adjust, judge the measurements by the result, and adjust again until the judgement stands."""
    pixel_m = scene.viewing_distance / float(np.median([camera.focal_length for camera in scene.cameras]))
    no_fixes = Anchors.at(np.full((scene.photo_count, 3), np.nan), np.nan, pixel_m)
    gps = fixes = replace(by_gps.fixes, least_sigma_m=pixel_m) if by_gps else no_fixes
    flights = by_gps.flights if by_gps else np.zeros(scene.photo_count, int)
    control = Anchors.at(marks.positions_in(survey.control), stated_sigmas(survey.control_accuracy_m), pixel_m)
    expected = marks.positions_in(survey.control | survey.check)
    # This holds whatever turn the measurements leave open, such as a roll about a straight flight.
    (levelling,) = rotations_from_vectors(np.cross(UP, _vertical(model, scene).direction)[None])
    attitude = OrientationPrior([0], scene.cam_from_world[0, :, :3] @ levelling, model.sigma_deg)
    bending_m, problem, pose_errors = BENDING_SHARE * radius_of(scene.centres), None, None
    for rounds_left in range(MAX_ROUNDS, -1, -1):
        points, agrees = marks.located(scene, expected)
        new_control = control.judged(points, bending_m=bending_m)
        if by_gps and (flights.any() or new_control.trusted.any()):
            levelled = scene.centres + median_offsets(flights, fixes.targets - scene.centres)
            judged = fixes.judged(levelled, bending_m=bending_m)
            offsets, pose_errors = fit_offsets(
                flights, scene.centres, judged, _vertical(model, scene), (points, new_control)
            )
            gps = replace(gps, targets=fixes.targets - offsets)
        new_gps = gps.judged(scene.centres, bending_m=bending_m)
        if problem and (not rounds_left or (new_gps.agrees_with(gps) and new_control.agrees_with(control))):
            break
        gps, control, bending_m = new_gps, new_control, 0.0
        spans = [span for span in find_spans(survey, scene, marks, points) if span.is_plausible()]
        first_mark = len(scene.points)
        priors = [attitude, *gps.priors(PositionPrior), *control.priors(PointPrior, first_mark)]
        priors += [span.prior(first_mark) for span in spans]
        ends = [row for span in spans if span.between == "points" for row in span.rows]
        used = agrees & (control.trusted | np.isin(range(len(points)), ends))[marks.point]
        measured = [*marks.photo, *(row for span in spans if span.between == "photos" for row in span.rows)]
        # GPS that is coarser than any bending can only place the model, which the similarity has done.
        is_fine = gps.trusted & (gps.sigmas_m[:, 0] < BENDING_SHARE * radius_of(scene.centres))
        may_bend = spans or control.trusted.any() or is_fine.any()
        iterations = MAX_ITERATIONS if may_bend or scene.readout_motions is not None else 0
        held = replace(options, priors=[*options.priors, *priors], tolerance=TOLERANCE, max_iterations=iterations)
        solved = adjust_capture(marks.added_to(scene, points, used), held, keyframes=measured).scene
        problem = SurveyedScene(solved, priors, measured, pose_errors)
        scene = replace(with_cameras_of(solved, scene), points=solved.points[:first_mark])
        # Sliding the whole model under its marks gains so little that the adjuster stops short of it.
        _, misses = control.misses_of(marks.located(scene, expected)[0])
        scene = scene.transformed(np.column_stack([np.eye(3), [-each.mean() for each in known_entries(misses)]]))

    checks = points - marks.positions_in(survey.check)
    has_control, leans_on_gps = control.trusted.any(), gps.trusted.any() and control.trusted.sum() < FITTED_ANCHORS
    placement = Placement(
        scene,
        "control" if has_control else "gps",
        accuracy_m=_gps_accuracy_m(gps, flights) if leans_on_gps else float(control.usual_sigmas_m[0]),
        vertical_sigma_deg=model.sigma_deg
        if min(gps.tilt_sigma_deg, control.tilt_sigma_deg) > model.sigma_deg
        else None,
        warnings=[*_offset_warnings(scene, flights, fixes.targets - gps.targets), *_warnings(scene, gps, control)],
        residuals=[
            *residuals_of("gps", scene.photo_names(), scene.centres - gps.targets, gps.trusted),
            *residuals_of("control", marks.labels, points - control.targets, control.trusted),
            *residuals_of("check", marks.labels, checks, np.ones(len(points), bool)),
        ],
        anchors=[gps.misses_of(scene.centres), control.misses_of(points)],
        problem=problem,
    )
    return with_marks_and_spans(placement, marks, points, agrees, survey)


def _vertical(model: Upright, scene: Scene) -> Vertical:
    up = model.scene.cam_from_world[0, :, 2] @ scene.cam_from_world[0, :, :3]
    is_plausible = np.degrees(np.arccos(np.clip(up[2], -1, 1))) < min(MAX_TILT_SIGMAS * model.sigma_deg, 45)
    return Vertical(up if is_plausible else UP, model.sigma_deg)


def _gps_accuracy_m(gps: Anchors, flights: Integers) -> float:
    """No residual shows the offset that all fixes share, so without a stated accuracy it is the usual one."""
    rows = gps.trusted & (flights == 0)
    floors = np.nan_to_num(gps.stated_sigmas_m[rows, 0], nan=OFFSET_SIGMAS_M[0])
    return float(np.mean(np.maximum(floors, gps.sigmas_m[rows, 0]) ** -2) ** -0.5) if rows.any() else np.nan


def _offset_warnings(scene: Scene, flights: Integers, offsets: Floats) -> Iterator[str]:
    by_flight = np.array([medians(offsets[flights == each]) for each in range(flights.max() + 1)])
    if (gap_m := np.hypot(*by_flight[0, :2])) > MAX_GPS_FROM_CONTROL_M:
        yield f"The control points lie {gap_m:.0f} m from where GPS puts them. Check their reference system."
    apart = by_flight - by_flight[0]
    if (sizes := np.linalg.norm(apart, axis=1)).max() > MIN_TOLD_OFFSET_M:
        (east, north, up), name = apart[sizes.argmax()], scene.photo_names()[np.argmax(flights == sizes.argmax())]
        yield (
            f"The GPS fixes fall into {len(apart)} flights, whose offsets were removed. "
            f"That of {name} was furthest from the main one: {east:.1f} m east, {north:.1f} m north and {up:.1f} m up."
        )


def _warnings(scene: Scene, gps: Anchors, control: Anchors) -> Iterator[str]:
    for what, anchors in ("GPS fixes", gps), ("control points", control):
        if anchors.belies_stated_accuracy:
            (across, up), stated = anchors.usual_sigmas_m, medians(anchors.stated_sigmas_m[anchors.trusted])[0]
            yield (
                f"The {what} miss the model by about {across:.2g} m across and {up:.2g} m in height, though they were "
                f"stated to be good to {stated:.2g} m. The fit and the error bars follow the misses. Check them."
            )
    miss_m = control.usual_sigmas_m.max()
    if miss_m > BENDING_SHARE * scene.viewing_distance and not control.belies_stated_accuracy:
        yield (
            f"The control points miss the model by about {miss_m:.2g} m, which is much for this site. "
            "Check their coordinates, and add more to outvote a slip."
        )
    if not np.isfinite(np.r_[gps.targets[:, 2], control.targets[:, 2]]).any():
        yield "No measurement has a height, so heights are relative to an arbitrary level."
