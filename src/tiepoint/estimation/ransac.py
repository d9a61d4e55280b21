"""`ransac`: the model that most of the data agrees on."""

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.errors import EstimationError, InputError
from tiepoint.estimation.chance import beats_chance
from tiepoint.estimation.consensus import Search, search
from tiepoint.estimation.inputs import as_numbers, at_least, make_problem, positive
from tiepoint.estimation.model import Model
from tiepoint.estimation.polish import polish
from tiepoint.estimation.result import Fit, make_fit
from tiepoint.parallel import limit_threads


def ransac(
    model: Model,
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    threshold: float,
    scores: ArrayLike | None = None,
    confidence: float = 0.999,
    max_iterations: int = 10_000,
    min_inliers: int = 0,
    seed: int = 0,
    threads: int | None = None,
) -> Fit:
    """Find the model that most rows agree on to within `threshold`. Rows with higher `scores` are tried first."""
    problem = make_problem(model, a, b, None)
    minimal, threshold = problem.compiled.minimal, positive(threshold, "threshold")
    if not 0 < confidence <= 1:
        raise InputError(f"confidence must be above 0 and at most 1, not {confidence}.")
    options = Search(
        threshold, float(confidence), int(max_iterations), int(min_inliers), minimal, at_least(seed, 0, "seed")
    )
    if scores is None:
        order = model.ranking(problem)
    else:
        ranks = as_numbers(scores, "scores")
        order = np.argsort(-(ranks if problem.usable is None else ranks[problem.usable]))
    params = np.full(problem.compiled.param_count, np.nan)
    with limit_threads(threads):
        gain, iterations = search(problem.compiled, problem.data, problem.count, order, True, options, params)
        if not gain or gain * 3 < min(min_inliers, 1000):
            raise EstimationError(f"No consensus on a {model.name} among {problem.count} rows.")
        if not polish(problem, params, threshold):
            problem.check_spans()
        verdict = model.reconsider(problem, params, options)
        distances = np.abs(model.residuals(problem, verdict.params))
    inliers = distances <= threshold
    count = int(np.count_nonzero(inliers))
    if count < max(min_inliers, minimal) or not beats_chance(problem, verdict.params, distances, count, threshold):
        raise EstimationError(f"No consensus on a {model.name}: only {count} of {problem.count} rows agree.")
    return make_fit(problem, verdict, distances, inliers, iterations)
