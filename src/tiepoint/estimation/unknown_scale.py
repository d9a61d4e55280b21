"""A consensus and its threshold together, where the noise is not known.

Searches run at falling thresholds. Each result is judged at the threshold that makes it least likely by chance
(Moisan and Stival 2004), and the noise is then measured around the best.
"""

import math
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.chance import MIN_EVIDENCE, is_testable
from tiepoint.estimation.consensus import Search
from tiepoint.estimation.exploration import explore
from tiepoint.estimation.noise import mixture_sigma, threshold_for
from tiepoint.estimation.polish import polish
from tiepoint.estimation.problem import Problem

_JUDGED_ROWS = 4096
_MAX_LEVELS, _LEVEL_RATIO = 24, 3.0
_FINEST_FIRST_LOOK = 1 / 50  # of the spread: a broad band may hide a narrow structure, so the search goes this far
_SETTLING_ROUNDS, _SETTLED = 12, 0.02


class Scale(NamedTuple):
    sigma: float
    threshold: float
    iterations: int


class _Judgement(NamedTuple):
    merit: float
    threshold: float


def search_at_any_scale(
    problem: Problem, scores: Floats | None, options: Search, best: Floats, *, needs_majority: bool = False
) -> Scale | None:
    """As `explore`, for a threshold of its own choosing. None if no sample gives a model."""
    judged, floor = problem.thinned(_JUDGED_ROWS), max(problem.resolution, _quantum(problem) / 2)
    least = (judged.count + problem.compiled.minimal + 1) // 2 if needs_majority else 0
    threshold, params, iterations, leader = problem.spread / 2, best.copy(), 0, _Judgement(-math.inf, math.nan)
    widest, enough = params, MIN_EVIDENCE if is_testable(problem) and not needs_majority else 0.0
    for _ in range(_MAX_LEVELS):
        # A narrower band cannot win with fewer rows than this, which keeps its search short.
        needed = max(leader.merit, 0) / (problem.compiled.residual_size * math.log(6 * problem.spread / threshold))
        wanted = max(options.min_inliers, int(max(needed, least) * problem.count / judged.count)) if iterations else 0
        level = options._replace(threshold=threshold, min_inliers=min(wanted, problem.count))
        inliers, drawn = explore(problem, scores, level, params)
        iterations += drawn
        if not inliers:
            break
        widest = params.copy() if leader.merit == -math.inf else widest
        distances = np.sort(judged.distances(params))
        if (judgement := _judge(judged, distances, floor, problem.spread, least)).merit > leader.merit:
            leader, best[:] = judgement, params
        finest = math.inf if needs_majority else problem.spread * _FINEST_FIRST_LOOK
        has_looked_below = threshold <= min(2 * leader.threshold, finest)
        is_exhausted = np.searchsorted(distances, threshold) <= 2 * problem.compiled.minimal
        if threshold <= floor or is_exhausted or (leader.merit > enough and has_looked_below):
            break
        threshold = min(threshold / _LEVEL_RATIO, leader.threshold if leader.merit > enough else math.inf)
    if leader.merit == -math.inf:
        return None
    if leader.merit <= enough:  # nothing stands out, so the answer, if there is one, is as wide as the data
        best[:], leader = widest, _Judgement(0.0, problem.spread)
    # From above, since below the noise its own flanks would pass for a background.
    return Scale(*_settle(judged, best, 2 * leader.threshold, problem.resolution, least), iterations)


def _judge(problem: Problem, distances: Floats, floor: float, spread: float, least: int) -> _Judgement:
    """Over all counts of the nearest rows, the most surprising for data spread evenly around the model."""
    minimal, count = problem.compiled.minimal, problem.count
    inliers = np.arange(min(max(minimal + 1, least), count), count + 1)
    radii = np.fmin(np.maximum(distances[inliers - 1], floor), 1e150)
    log_factorials = np.append(0, np.log(np.arange(1, count + 1)).cumsum())
    choices = log_factorials[count] - log_factorials[count - inliers] - log_factorials[inliers - minimal]
    merits = (inliers - minimal) * problem.compiled.residual_size * np.log(2 * spread / radii) - choices
    return _Judgement(float(merits.max() + log_factorials[minimal]), float(radii[merits.argmax()]))


def _quantum(problem: Problem) -> float:
    """The step of rounded measurements, many of which lie exactly on lines that mean nothing."""
    if problem.model.is_matching:
        return 0.0
    gaps = np.diff(np.sort(problem.thinned(_JUDGED_ROWS).columns()[-1]))
    step = float(gaps[gaps > 0].min()) * problem.unit if 0 < np.count_nonzero(gaps) < len(gaps) else 0.0
    return min(step, problem.spread / 4)


def _settle(problem: Problem, params: Floats, threshold: float, floor: float, least: int) -> tuple[float, float]:
    """Refit the model and measure the noise in turn. Return its sigma and the threshold for that."""
    size, sigma = problem.compiled.residual_size, 0.0
    for _ in range(_SETTLING_ROUNDS):
        polish(problem, params, threshold)
        distances = problem.distances(params)
        sigma, redundancy = mixture_sigma(distances, threshold, size, problem.compiled.freedom)
        enough = np.partition(distances, least - 1)[least - 1] * (1 + _SETTLED) if least else 0.0
        before, threshold = threshold, max(threshold_for(sigma, size, redundancy), floor, min(enough, threshold))
        if abs(threshold - before) <= _SETTLED * before:
            break
    return max(sigma, floor / 3), float(threshold)
