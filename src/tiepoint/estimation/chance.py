"""Whether chance explains a consensus, by the a-contrario count of false alarms (Moisan and Stival 2004)."""

import math

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.model import Problem
from tiepoint.estimation.sampling import random_below
from tiepoint.estimation.table import measure
from tiepoint.jit import kernel

MIN_EVIDENCE = math.log(100)  # chance would give such a consensus in one data set of a hundred
_QUICK_MISMATCHES, _THOROUGH_MISMATCHES = 128, 8192
_SURROUNDINGS = (4.0, 2.0, 1.0, 0.5, 0.25)  # widths to compare a consensus with, in spreads of the data
_UNEVENNESS = 1.4  # how much denser formless data may be at the model than around it


def is_testable(problem: Problem) -> bool:
    """A few minimal samples' worth of rows can prove nothing either way."""
    return problem.count > 3 * problem.compiled.minimal + 2


def beats_chance(problem: Problem, params: Floats, distances: Floats, inliers: int, threshold: float) -> bool:
    if not is_testable(problem):
        return True
    if problem.model.is_matching:
        if _evidence_of_matches(problem, params, inliers, threshold, _QUICK_MISMATCHES) > MIN_EVIDENCE:
            return True
    elif 2 * inliers > problem.count + problem.compiled.minimal:
        return True  # the threshold is the caller's word on the noise, and most of the data agrees to within it
    return evidence(problem, params, distances, threshold) > MIN_EVIDENCE


def evidence(problem: Problem, params: Floats, distances: Floats, threshold: float) -> float:
    """Minus the logarithm of how many models with this much support formless data would hold."""
    inliers = int(np.count_nonzero(distances <= threshold))
    if problem.model.is_matching:
        return _evidence_of_matches(problem, params, inliers, threshold, _THOROUGH_MISMATCHES)
    # Formless data is about as dense beside the model as on it. Look as far as the nearer half of the outliers.
    spread = problem.spread()
    for width in _SURROUNDINGS:
        around = int(np.count_nonzero(distances <= width * spread))
        if 2 * (around - inliers) <= problem.count - inliers:
            break
    chance = _UNEVENNESS * (threshold / (width * spread)) ** problem.compiled.residual_size
    return _surprise(problem, inliers, around, chance)


def _evidence_of_matches(problem: Problem, params: Floats, inliers: int, threshold: float, trials: int) -> float:
    """Chance is measured by pairing rows at random, which keeps the clusters and repeats of each side."""
    pairs, residuals = np.empty((len(problem.data), trials)), np.empty(trials)
    _mismatches(problem.data, problem.count, problem.split, pairs)
    measure(problem.compiled, params, pairs, 0, trials, residuals)
    hits = np.count_nonzero(np.abs(residuals) <= threshold)
    return _surprise(problem, inliers, problem.count, (hits + math.sqrt(hits) + 1) / trials)


def _surprise(problem: Problem, inliers: int, rows: int, chance: float) -> float:
    minimal = problem.compiled.minimal
    hits, trials = inliers - minimal, rows - minimal
    log_models = _log_choose(problem.count, minimal)
    if not 0 < chance * trials < hits <= trials:
        return -log_models
    log_exactly = _log_choose(trials, hits) + hits * math.log(chance) + (trials - hits) * math.log1p(-chance)
    ratio_of_terms = (trials - hits) * chance / ((hits + 1) * (1 - chance))
    return math.log1p(-ratio_of_terms) - log_exactly - log_models


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


@kernel
def _mismatches(data: Floats, count: int, split: int, pairs: Floats) -> None:
    """Fill a table with random pairs of one row's first input and another's second."""
    for pair in range(pairs.shape[1]):
        one, other = random_below(count, count, pair), random_below(count - 1, count, ~pair)
        other += other >= one
        for column in range(len(data)):
            pairs[column, pair] = data[column, one if column < split else other]
