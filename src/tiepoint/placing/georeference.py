"""Putting a model in its place: upright always, and in metres where GPS, control points or a distance allow.

The measurements first lay the model down by a similarity. They then enter the adjustment as robust priors, which
takes out the bending that the photos alone leave open.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Mask
from tiepoint.bundle.options import AdjustOptions
from tiepoint.bundle.priors import OrientationPrior, PointPrior, PositionPrior, ScenePrior
from tiepoint.errors import InputError
from tiepoint.mapping.redundancy import adjust_capture
from tiepoint.photos.photo import Photo
from tiepoint.placing.alignment import BENDING_SHARE, UPRIGHT_SIGMA_DEG, aligning, upright
from tiepoint.placing.anchors import Anchors, known_entries
from tiepoint.placing.marks import Marks
from tiepoint.placing.spans import find_spans
from tiepoint.placing.survey import Survey
from tiepoint.scene.scene import Scene

MAX_ROUNDS, MAX_ITERATIONS = 4, 20
USUAL_GPS_SIGMA_M = 1.5  # unless told otherwise: GPS drifts smoothly, so a good fit to a short path proves nothing
MIN_SPREAD_SIGMAS = 3.0  # of the fixes about their centre, for GPS to tell the scale
MAX_SCALE_SIGMA = 0.05  # as a share of the scale, by the scatter that the fixes show
MAX_CHANCE = 1e-3  # that fixes which are all noise pass for a measurement
TOLERANCE = 1e-5  # bending costs the photos so little that the adjuster would otherwise stop short

Basis = Literal["control", "gps", "distance"]
ResidualKind = Literal["gps", "control", "check", "distance"]


class Residual(NamedTuple):
    name: str
    kind: ResidualKind
    metres: Floats  # the model minus the measurement
    is_blunder: bool


class MarkError(NamedTuple):
    label: str
    photo: str
    pixels: float
    is_blunder: bool


class SurveyedScene(NamedTuple):
    scene: Scene
    priors: list[ScenePrior]
    keyframes: list[int]  # the photos that measurements name


@dataclass(frozen=True)
class Placement:
    scene: Scene
    scaled_by: Basis | None = None
    warnings: list[str] = field(default_factory=list)
    residuals: list[Residual] = field(default_factory=list)
    marks: list[MarkError] = field(default_factory=list)
    # The last adjustment, of which the uncertainty follows: the scene with its marked points, and the survey.
    problem: SurveyedScene | None = None


def georeference(scene: Scene, photos: Sequence[Photo], survey: Survey, options: AdjustOptions) -> Placement:
    """`photos` are the scene's, in its order. `options` are those under which it was found."""
    scene = upright(scene, [photo.orientation for photo in photos])
    marks = Marks.of(survey, scene)
    fixes = np.array([survey.fixes.get(photo.name, np.full(3, np.nan)) for photo in photos])
    surveyed = marks.positions_in(survey.control)
    points, _ = marks.triangulated(scene)
    is_control = np.isfinite(points[:, 0] + surveyed[:, 0])

    by_gps, warnings = _gps_alignment(scene, fixes, survey.gps_accuracy_m)
    if is_control.sum() >= (2 if by_gps is None else 3):
        similarity = aligning(points[is_control], surveyed[is_control])
        if similarity[2, 2] < -0.5 * np.linalg.norm(similarity[2, :3]):
            raise InputError("The control points turn the model upside down. Give east or longitude before north.")
        if by_gps is not None and np.isnan(surveyed[is_control, 2]).all():
            similarity[2, 3] -= _median(scene.transformed(similarity).centres - fixes)[2]
        warnings = []
    elif by_gps is not None:
        similarity = by_gps
        if is_control.any():
            similarity[:, 3] -= _median((points @ by_gps[:, :3].T + by_gps[:, 3] - surveyed)[is_control])
    else:
        return _scaled_by_distances(scene, marks, survey, warnings)
    if by_gps is None:
        fixes[:] = np.nan
    placed = _adjusted(scene.transformed(similarity), marks, fixes, survey, options)
    return replace(placed, warnings=warnings + placed.warnings)


def _gps_alignment(scene: Scene, fixes: Floats, accuracy_m: float | None) -> tuple[Floats | None, list[str]]:
    """None, and the reason, where the fixes cannot tell the scale."""
    has_fix = np.isfinite(fixes[:, 0])
    if not has_fix.any():
        return None, []
    centres, fixes = scene.centres[has_fix], fixes[has_fix]
    if len(np.unique(fixes[:, :2], axis=0)) < 3:
        return None, ["GPS was not used: the photos have fewer than three different fixes."]
    similarity = aligning(centres, fixes)
    aligned = centres @ similarity[:, :3].T + similarity[:, 3]
    anchors = Anchors.at(fixes, None, 1e-3).judged(aligned, bending_m=BENDING_SHARE * _radius(aligned))
    spread_m, scatter_m = _radius(aligned[anchors.trusted]), anchors.sigmas_m[0]
    sigma_m = max(scatter_m, accuracy_m or USUAL_GPS_SIGMA_M)
    # Noise alone fits a few fixes k times better than it spreads them about once in k to the power of their freedoms.
    count = len(np.unique(fixes[anchors.trusted, :2], axis=0))
    allowed_share = min(MAX_CHANCE ** (1 / max(2 * count - 4, 1)), MAX_SCALE_SIGMA * np.sqrt(count))
    if spread_m >= max(MIN_SPREAD_SIGMAS * sigma_m, scatter_m / allowed_share):
        return similarity, []
    return None, [
        f"GPS was not used: its error of {sigma_m:.2g} m is too large to measure a capture this small. "
        "For a scale in metres, give --distance, --gcp or a better --gps-accuracy."
    ]


def _adjusted(scene: Scene, marks: Marks, fixes: Floats, survey: Survey, options: AdjustOptions) -> Placement:
    """Adjust, judge the measurements by the result, and adjust again until the judgement stands."""
    pixel_m = scene.viewing_distance / float(np.median([camera.focal_length for camera in scene.cameras]))
    gps = Anchors.at(fixes, survey.gps_accuracy_m, pixel_m)
    control = Anchors.at(marks.positions_in(survey.control), survey.control_accuracy_m, pixel_m)
    expected = marks.positions_in(survey.control | survey.check)
    # This holds whatever turn the measurements leave open, such as a roll about a straight flight.
    attitude = OrientationPrior([0], scene.cam_from_world[0, :, :3], UPRIGHT_SIGMA_DEG)
    bending_m, problem = BENDING_SHARE * _radius(scene.centres), None
    for rounds_left in range(MAX_ROUNDS, -1, -1):
        points, agrees = marks.located(scene, expected)
        new_control = control.judged(points, bending_m=bending_m)
        if new_control.trusted.any():  # a flight's fixes share an offset, of which control points are free
            gps = replace(gps, targets=gps.targets + _median(scene.centres - gps.targets))
        new_gps = gps.judged(scene.centres, bending_m=bending_m)
        if problem and (not rounds_left or (new_gps.agrees_with(gps) and new_control.agrees_with(control))):
            break
        gps, control, bending_m = new_gps, new_control, 0.0
        spans, first_mark = find_spans(survey, scene, marks, points), len(scene.points)
        priors = [attitude, *gps.priors(PositionPrior), *control.priors(PointPrior, first_mark)]
        priors += [span.prior(first_mark) for span in spans]
        ends = [row for span in spans if span.between == "points" for row in span.rows]
        used = agrees & (control.trusted | np.isin(range(len(points)), ends))[marks.point]
        measured = [*marks.photo, *(row for span in spans if span.between == "photos" for row in span.rows)]
        # GPS that is coarser than any bending can only place the model, which the similarity has done.
        may_bend = spans or control.trusted.any() or gps.sigmas_m[0] < BENDING_SHARE * _radius(scene.centres)
        iterations = MAX_ITERATIONS if may_bend else 0
        held = replace(options, priors=[*options.priors, *priors], tolerance=TOLERANCE, max_iterations=iterations)
        solved = adjust_capture(marks.added_to(scene, points, used), held, keyframes=measured).scene
        problem = SurveyedScene(solved, priors, measured)
        scene = replace(scene, cameras=solved.cameras, cam_from_world=solved.cam_from_world)
        scene = replace(scene, points=solved.points[:first_mark])

    residuals = _residuals("gps", scene.photo_names(), scene.centres - gps.targets, gps.trusted)
    residuals += _residuals("control", marks.labels, points - control.targets, control.trusted)
    residuals += _residuals(
        "check", marks.labels, points - marks.positions_in(survey.check), np.ones(len(points), bool)
    )
    warnings = []
    if control.sigmas_m.max() > BENDING_SHARE * scene.viewing_distance:
        warnings.append(
            f"The control points miss the model by about {control.sigmas_m.max():.2g} m, which is much for this site. "
            "Check their coordinates, and add more to outvote a slip."
        )
    if not np.isfinite(np.r_[gps.targets[:, 2], control.targets[:, 2]]).any():
        warnings.append("No measurement has a height, so heights are relative to an arbitrary level.")
    placement = Placement(scene, "control" if control.trusted.any() else "gps", warnings, residuals, problem=problem)
    return _with_marks_and_spans(placement, marks, points, agrees, survey)


def _scaled_by_distances(scene: Scene, marks: Marks, survey: Survey, warnings: list[str]) -> Placement:
    points, agrees = marks.triangulated(scene)
    if spans := find_spans(survey, scene, marks, points):
        lengths, metres = np.array([(span.length, span.metres) for span in spans]).T
        scale = lengths @ metres / (lengths @ lengths)
        scene, points, warnings = scene.transformed(scale * np.eye(3, 4)), scale * points, []
    placement = Placement(scene, "distance" if spans else None, warnings)
    return _with_marks_and_spans(placement, marks, points, agrees, survey)


def _with_marks_and_spans(placed: Placement, marks: Marks, points: Floats, agrees: Mask, survey: Survey) -> Placement:
    scene, names = placed.scene, placed.scene.photo_names()
    spans = find_spans(survey, scene, marks, points)
    residuals = [Residual(span.name, "distance", np.array([span.length - span.metres]), False) for span in spans]
    rows = zip(marks.point, marks.photo, marks.errors_px(scene, points).tolist(), agrees, strict=True)
    judged = [
        MarkError(marks.labels[point], names[photo], error_px, not (agreeing or np.isnan(error_px)))
        for point, photo, error_px, agreeing in rows
    ]
    warnings = placed.warnings
    if len(spans) < len(survey.distances):
        warnings = [*warnings, "A distance was not used, as one of its ends is not in the model."]
    return replace(placed, residuals=placed.residuals + residuals, marks=judged, warnings=warnings)


def _residuals(kind: ResidualKind, names: list[str], misses: Floats, trusted: Mask) -> list[Residual]:
    measured = np.flatnonzero(np.isfinite(misses[:, 0]))
    return [Residual(names[row], kind, misses[row], not trusted[row]) for row in measured]


def _radius(positions: Floats) -> float:
    return float(np.sqrt(positions.var(axis=0).sum()))


def _median(offsets: Floats) -> Floats:
    """Along each axis, of the entries that are known; 0 where none is."""
    return np.array([np.median(column) for column in known_entries(offsets)])
