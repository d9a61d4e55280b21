"""The last refinement of a consensus."""

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.losses import GEMAN_MCCLURE, SQUARED
from tiepoint.estimation.posterior import descend
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.refinement import Loss

_SCALE_THRESHOLDS = 0.7
_REACH_THRESHOLDS = 2.0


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
    near = problem.subset(np.flatnonzero(problem.distances(params) <= loss.cutoff))
    return descend(near, params, loss, 20, 1e-5).is_firm
