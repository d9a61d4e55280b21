"""Where a fit begins, and what too few rows, or rows too alike, leave open at its end."""

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import EstimationError
from tiepoint.estimation.consensus import POOL_ROWS, Search, search
from tiepoint.estimation.losses import Loss
from tiepoint.estimation.model import NO_ORDER, Verdict
from tiepoint.estimation.posterior import Posterior, descend
from tiepoint.estimation.problem import Problem

UNDETERMINED = "The data does not determine every parameter: some can change together without changing the fit."
_DRAWS, _SMALL_SAMPLE = 64, 8
_REACH_SPREADS = 4.0  # so wide a threshold that the best consensus is the least sum of squares
_EXACT, _DISTINCT = 1e-6, 1e-5  # of the spread, and of parameters in the table's frame


def unset(problem: Problem) -> Floats:
    """Parameters for `search` to fill."""
    return np.full(problem.compiled.param_count, np.nan)


def first_guess(problem: Problem) -> Floats:
    """For `ransac`. A large sample is seldom clean, so a linear model of many terms starts from least squares."""
    if problem.compiled.minimal <= _SMALL_SAMPLE or problem.compiled.sample_steps != 1:
        return unset(problem)
    params = least_squares_start(problem)
    descend(problem.thinned(POOL_ROWS), params, Loss(), 1, 0.0)
    return params


def least_squares_start(problem: Problem) -> Floats:
    """The closed form, or else the best of some minimal samples."""
    if (params := problem.model.least_squares_start(problem)) is not None:
        return params
    for draws in (_DRAWS, problem.max_iterations):
        params, options = (
            unset(problem),
            Search(_REACH_SPREADS * problem.spread, 1.0, draws, 0, problem.compiled.minimal, 0),
        )
        if search(problem.compiled, problem.data, problem.count, NO_ORDER, False, options, params)[0]:
            return params
        problem.check_spans()
    raise EstimationError(f"No sample of the {problem.count} rows gives a {problem.model.name}.")


def judge_freedom(problem: Problem, verdict: Verdict, loss: Loss) -> Verdict:
    """State it if some direction of the parameters costs nothing, unless the model has said why already."""
    if verdict.ambiguity or not Posterior(problem, verdict.params, loss).deviations()[1].size:
        return verdict
    return Verdict(verdict.params, UNDETERMINED)


def judge_minimal(problem: Problem, params: Floats) -> Verdict:
    """For as many rows as a minimal sample has: the other models that fit them exactly."""
    others: list[Floats] = []
    for other in () if problem.compiled.sample_steps else problem.solutions():
        nearest = min(np.abs(other * sign - each).max() for each in (params, *others) for sign in (1, -1))
        if nearest > _DISTINCT and problem.distances(other).max() <= _EXACT * problem.spread:
            others.append(other)
    if not others:
        return Verdict(params)
    return Verdict(
        params, f"{len(others) + 1} models fit these {problem.count} rows; one more row would decide.", tuple(others)
    )
