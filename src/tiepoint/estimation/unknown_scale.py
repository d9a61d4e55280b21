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
from tiepoint.estimation.ties import evidence_of, rounding_step

_JUDGED_ROWS = 4096
_MAX_LEVELS, _LEVEL_RATIO = 24, 3.0
_FINEST_FIRST_LOOK = 1 / 50  # of the spread: a broad band may hide a narrow structure, so the search goes this far
_WIDEST_SPREADS = 4.0
_SETTLING_ROUNDS, _SETTLED = 12, 0.02
_LEAST_THRESHOLD_STEPS = 1.5  # of rounding: it lets in the next value on either side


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
    found = _search_levels(problem, scores, options, best, needs_majority, 0.0)
    if found and (step := rounding_step(problem, best, found.threshold)):
        again = _search_levels(problem, scores, options, best, needs_majority, step) or found
        return again._replace(iterations=found.iterations + again.iterations)
    return found


def _search_levels(
    problem: Problem, scores: Floats | None, options: Search, best: Floats, needs_majority: bool, step: float
) -> Scale | None:
    """`step` is that of the data's rounding, where it is known."""
    sampled = problem.thinned(_JUDGED_ROWS)
    judged, free_copies, quantum = evidence_of(sampled)
    floor = max(problem.resolution, quantum / 2, step / 2)
    majority = (sampled.count + problem.compiled.minimal + 1) // 2 if needs_majority else 0

    def least_rows(params: Floats) -> int:
        """How many of the judged rows the majority of all rows comes to."""
        if judged is sampled or not majority:
            return majority
        reach = np.sort(sampled.distances(params))[majority - 1]
        return int(np.count_nonzero(judged.distances(params) <= reach))

    threshold, params, iterations, leader = problem.spread / 2, best.copy(), 0, _Judgement(-math.inf, math.nan)
    widest, enough = params, MIN_EVIDENCE if is_testable(problem) and not needs_majority else 0.0
    for _ in range(_MAX_LEVELS):
        # A narrower band cannot win with fewer rows than this, which keeps its search short.
        needed = max(leader.merit, 0) / (problem.compiled.residual_size * math.log(6 * problem.spread / threshold))
        wanted = max(options.min_inliers, int(max(needed, majority) * problem.count / sampled.count))
        wanted = wanted if iterations else 0
        level = options._replace(threshold=threshold, min_inliers=min(wanted, problem.count))
        inliers, drawn = explore(problem, scores, level, params)
        iterations += drawn
        if not inliers:
            break
        widest = params.copy() if leader.merit == -math.inf else widest
        distances = np.sort(judged.distances(params))[free_copies:]
        judgement = _judge(judged, distances, floor, problem.spread, least_rows(params) - free_copies)
        if judgement.merit > leader.merit:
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
    floor = max(problem.resolution, _LEAST_THRESHOLD_STEPS * step)
    return Scale(*_settle(judged, best, max(2 * leader.threshold, floor), floor, least_rows(best)), iterations)


def widest_threshold(problem: Problem, params: Floats) -> float:
    """For a model of all the rows but their tails, to which `params` is refined."""
    return _settle(problem.thinned(_JUDGED_ROWS), params, _WIDEST_SPREADS * problem.spread, problem.resolution, 0)[1]


def _judge(problem: Problem, distances: Floats, floor: float, spread: float, least: int) -> _Judgement:
    """Over all counts of the nearest rows, the most surprising for data spread evenly around the model."""
    minimal, count = problem.compiled.minimal, len(distances)
    inliers = np.arange(min(max(minimal + 1, least), count), count + 1)
    radii = np.fmin(np.maximum(distances[inliers - 1], floor), 1e150)
    log_factorials = np.append(0, np.log(np.arange(1, count + 1)).cumsum())
    choices = log_factorials[count] - log_factorials[count - inliers] - log_factorials[inliers - minimal]
    merits = (inliers - minimal) * problem.compiled.residual_size * np.log(2 * spread / radii) - choices
    return _Judgement(float(merits.max() + log_factorials[minimal]), float(radii[merits.argmax()]))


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
