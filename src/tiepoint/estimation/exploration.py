"""A whole search at one threshold: the order of the rows, and a second look around the best model."""

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.consensus import Search, search
from tiepoint.estimation.model import NO_ORDER
from tiepoint.estimation.problem import Problem

_MIN_RANKED_ROWS = 64
_PLAIN_DRAWS, _ROWS_PER_PLAIN_DRAW = 24, 32  # about as much work as ranking the rows, which easy data does not need
_INNER_REACH = 6.0  # in thresholds


def explore(problem: Problem, scores: Floats | None, options: Search, best: Floats) -> tuple[float, int]:
    """As `search`, best first by `scores` or by the model's own."""
    model, budget = problem.model, options.max_iterations
    arguments = model.roughly(problem.compiled), problem.data, problem.count
    drawn, is_done = 0, False
    if scores is None and model.has_own_scores and problem.count >= _MIN_RANKED_ROWS:
        plain = min(_PLAIN_DRAWS + problem.count // _ROWS_PER_PLAIN_DRAW, budget // 4)
        inliers, drawn = search(*arguments, NO_ORDER, False, options._replace(max_iterations=plain), best)
        if not (is_done := drawn < plain):
            scores, options = model.own_scores(problem), options._replace(max_iterations=budget - drawn)
    if not is_done:
        inliers, more = search(*arguments, NO_ORDER if scores is None else np.argsort(-scores), True, options, best)
        drawn += more
    # A lesser optimum shares most of its inliers with the best one, which samples from near it soon find.
    if model.inner_draws and drawn < budget and 2 * inliers > max(options.min_inliers, 4 * options.sample_size):
        near = np.flatnonzero(problem.distances(best) <= _INNER_REACH * options.threshold)
        draws = int(model.inner_draws * min(2 * (1 - inliers / problem.count), 1))
        inner = options._replace(confidence=1.0, max_iterations=min(draws, drawn, budget - drawn))
        inliers, more = search(*arguments, near, False, inner, best)
        drawn += more
    return inliers, drawn
