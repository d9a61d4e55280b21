"""How a placed model agrees with each measurement."""

from dataclasses import replace

import numpy as np

from tiepoint.arrays import Floats, Mask
from tiepoint.placing.marks import Marks
from tiepoint.placing.placement import MarkError, Placement, Residual, ResidualKind
from tiepoint.placing.spans import find_spans
from tiepoint.placing.survey import OUTSIDE, Survey

MAX_SPAN_MISS = 0.01
WRONG_TARGET, NOT_FOUND = "on the wrong target", "no other mark agrees"
ALONE, NOT_IN_MODEL = "its point has no other mark", "its photo is not in this model"


def residuals_of(kind: ResidualKind, names: list[str], misses: Floats, trusted: Mask) -> list[Residual]:
    measured = np.flatnonzero(np.isfinite(misses[:, 0]))
    return [Residual(names[row], kind, misses[row], not trusted[row]) for row in measured]


def with_marks_and_spans(placed: Placement, marks: Marks, points: Floats, agrees: Mask, survey: Survey) -> Placement:
    scene, names = placed.scene, placed.scene.photo_names()
    spans = find_spans(survey, scene, marks, points)
    residuals = [
        Residual(span.name, "distance", np.array([span.length - span.metres]), not span.is_plausible())
        for span in spans
    ]
    judged, errors_px = [], marks.errors_px(scene, points).tolist()
    for row in np.flatnonzero(marks.is_given):
        unplaced = NOT_FOUND if (marks.point == marks.point[row]).sum() > 1 else ALONE
        reason = None if agrees[row] else unplaced if np.isnan(errors_px[row]) else WRONG_TARGET
        label, photo = marks.labels[marks.point[row]], names[marks.photo[row]]
        judged.append(MarkError(label, photo, errors_px[row], reason == WRONG_TARGET, reason))
    elsewhere = [(label, photo, NOT_IN_MODEL) for label, photo, _ in survey.marks if photo not in names]
    judged += [
        MarkError(label, photo, np.nan, reason == OUTSIDE, reason)
        for label, photo, reason in survey.unusable_marks + elsewhere
    ]
    warnings = placed.warnings + [
        f"The distance from {span.name} is {span.metres:g} m, but {span.length:.4g} m in the model. Check it."
        for span in spans
        if abs(span.length / span.metres - 1) > MAX_SPAN_MISS
    ]
    if len(spans) < len(survey.distances):
        warnings = [*warnings, "A distance was not used, as one of its ends is not in the model."]
    return replace(placed, residuals=placed.residuals + residuals, marks=judged, warnings=warnings)
