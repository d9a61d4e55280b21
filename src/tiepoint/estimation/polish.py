"""The last refinement of a consensus, and the comparison of two."""

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.losses import GEMAN_MCCLURE, SQUARED
from tiepoint.estimation.posterior import descend
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.refinement import Loss

_SCALE_THRESHOLDS = 0.6
_REACH_THRESHOLDS = 2.5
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
        return descend(problem, params, loss, 30, 1e-12).is_firm
    if problem.count > _FEW_ROWS:
        problem = problem.subset(np.flatnonzero(problem.distances(params) <= loss.cutoff))
    return descend(problem, params, loss, 20, 1e-4).is_firm


def gains(problem: Problem, params: Floats, threshold: float) -> Floats:
    """Each row's support, for comparing polished models: it counts for more that a row fits than how closely."""
    return 1 - np.fmin((problem.residuals(params) / (2 * threshold)) ** 2, 1.0)
