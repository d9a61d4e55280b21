"""What `fit` and `ransac` return."""

from dataclasses import dataclass, field

import numpy as np

from tiepoint.arrays import Floats, Mask
from tiepoint.estimation.model import Problem, Verdict


@dataclass(frozen=True, eq=False)
class Fit:
    params: Floats
    inliers: Mask
    residuals: Floats
    iterations: int
    ambiguity: str | None
    alternatives: tuple[Floats, ...]
    _problem: Problem = field(repr=False)


def make_fit(problem: Problem, verdict: Verdict, residuals: Floats, inliers: Mask, iterations: int) -> Fit:
    model = problem.model
    if problem.sigma is not None:
        residuals = residuals * problem.sigma
    if problem.usable is not None:
        all_residuals, all_inliers = np.full(len(problem.usable), np.nan), np.zeros(len(problem.usable), bool)
        all_residuals[problem.usable], all_inliers[problem.usable] = residuals, inliers
        residuals, inliers = all_residuals, all_inliers
    alternatives = tuple(model.publish(each, problem) for each in verdict.alternatives)
    return Fit(
        model.publish(verdict.params, problem), inliers, residuals, iterations, verdict.ambiguity, alternatives, problem
    )
