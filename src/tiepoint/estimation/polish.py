"""The last refinement of a consensus, and the comparison of two."""

import math

import numpy as np

from tiepoint.arrays import Floats, Mask
from tiepoint.estimation.losses import GEMAN_MCCLURE, SQUARED, Loss
from tiepoint.estimation.posterior import descend
from tiepoint.estimation.problem import ROWS_PER_TASK, Problem
from tiepoint.jit import kernel

_SCALE_THRESHOLDS, _REACH_THRESHOLDS = 0.6, 2.5  # of the robust loss, and of the rows that it sees
_STEPS, _TOLERANCE = 12, 2e-4
_MAX_LEVERAGE, _SHEDDING_ROUNDS = 0.25, 3
_MAX_SHED_ROWS = 2.5  # more rows than this that agree with each other are no accident
_MAX_SHED_TRUSTED_ROWS = 1.0  # among those that seldom agree by accident
_EXACT_STEPS, _EXACT_TOLERANCE = 30, 1e-12
_ROW_TOLERANCE = 1e-3  # of a row's cost: a step that gains less is a tenth of a standard error
_FEW_ROWS = 512  # not worth the picking out of those within reach


def final_loss(problem: Problem, threshold: float) -> Loss:
    """Least squares on the inliers, unless their errors have heavy tails."""
    if problem.model.has_heavy_tails:
        return Loss(GEMAN_MCCLURE, _SCALE_THRESHOLDS * threshold, _REACH_THRESHOLDS * threshold)
    return Loss(SQUARED, threshold, threshold)


def polish(problem: Problem, params: Floats, threshold: float) -> bool:
    """Refine `params` in place. Return whether the rows near the model determine it firmly."""
    loss = final_loss(problem, threshold)
    if not problem.model.has_heavy_tails:
        tolerance = _ROW_TOLERANCE / problem.count if problem.count > ROWS_PER_TASK else _EXACT_TOLERANCE
        return descend(problem, params, loss, _EXACT_STEPS, tolerance).is_firm
    if problem.count > _FEW_ROWS:
        problem = problem.subset(np.flatnonzero(problem.distances(params) <= loss.cutoff))
    return descend(problem, params, loss, _STEPS, _TOLERANCE).is_firm


def gains(problem: Problem, params: Floats, threshold: float) -> Floats:
    """Each row's support, for comparing polished models: it counts for more that a row fits than how closely."""
    return 1 - np.fmin((problem.residuals(params) / (2 * threshold)) ** 2, 1.0)


def shed_lone_supports(problem: Problem, params: Floats, threshold: float, is_trusted: Mask | None = None) -> None:
    """Refit without the rows of high leverage, and let them back only if they still agree. For scalar residuals.

    A wrong row far from the rest can bend a model to pass through it, at a small cost to each of the others.
    """
    loss, trial = final_loss(problem, threshold), params.copy()
    near = within_reach = problem.subset(np.flatnonzero(problem.distances(params) <= loss.cutoff))
    for _ in range(_SHEDDING_ROUNDS):
        if near.count * _MAX_LEVERAGE < 4 * problem.compiled.freedom:
            break
        _find_leverages(near.linearised(trial), near.data, loss.scale, leverages := np.zeros(near.count))
        is_modest = ~(leverages > _MAX_LEVERAGE)
        if is_modest.all():
            break
        near = near.subset(np.flatnonzero(is_modest))
        descend(near, trial, loss, _STEPS, _TOLERANCE)
    if near is not within_reach:
        polish(problem, trial, threshold)
        lost = gains(problem, params, threshold) - gains(problem, trial, threshold)
        if lost.sum() <= _MAX_SHED_ROWS and (is_trusted is None or lost[is_trusted].sum() <= _MAX_SHED_TRUSTED_ROWS):
            params[:] = trial


@kernel
def _find_leverages(lines: Floats, data: Floats, scale: float, leverages: Floats) -> None:
    """The diagonal of the weighted hat matrix, by making the lines of derivatives orthonormal in place."""
    for line in range(1, len(lines)):
        for row in range(len(leverages)):
            factor = data[len(data) - 1, row]
            lines[line, row] *= factor / (1 + (lines[0, row] * factor / scale) ** 2)
        for earlier in range(1, line + 1):
            product = 0.0
            for row in range(len(leverages)):
                product += lines[line, row] * lines[earlier, row]
            for row in range(len(leverages) if earlier < line else 0):
                lines[line, row] -= product * lines[earlier, row]
        for row in range(len(leverages)):
            lines[line, row] /= math.sqrt(product + 1e-300)
            leverages[row] += lines[line, row] ** 2
