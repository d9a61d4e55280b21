"""Whether chance explains a consensus, by the a-contrario count of false alarms (Moisan and Stival 2004)."""

import math

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.compiled import CompiledModel
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.sampling import random_below
from tiepoint.estimation.table import FIRST_ROW, measure
from tiepoint.jit import kernel

MIN_EVIDENCE = math.log(100)  # chance would give such a consensus in one data set of a hundred
_MISMATCHES = (128, 1024, 8192)  # a few trials settle most cases
_CLEAR_MAJORITY, NEARLY_ALL = 0.6, 0.8
_NARROWEST, _WIDEST = 0.25, 16.0  # the surroundings that a consensus is compared with, in spreads of the data
_SURVEYED_ROWS = 2048
_UNEVENNESS = 1.4  # how much denser formless data may be at the model than around it


def is_testable(problem: Problem) -> bool:
    """A few minimal samples' worth of rows can prove nothing either way."""
    return problem.count > 3 * problem.compiled.minimal + 2


def beats_chance(problem: Problem, params: Floats, distances: Floats, threshold: float, *, is_given: bool) -> bool:
    """`is_given` says that the threshold is the caller's word on the noise, not an estimate from the same data."""
    if not is_testable(problem):
        return True
    inliers, minimal = int(np.count_nonzero(distances <= threshold)), problem.compiled.minimal
    if problem.model.is_matching:
        return any(_evidence_of_matches(problem, params, inliers, threshold, n) > MIN_EVIDENCE for n in _MISMATCHES)
    if is_given and inliers - minimal > _CLEAR_MAJORITY * (problem.count - minimal):
        return True
    if _evidence_of_contrast(problem, distances, inliers, threshold) > MIN_EVIDENCE:
        return True
    is_plain_regression = problem.model.is_regression and inliers >= NEARLY_ALL * problem.count
    return is_plain_regression and _evidence_of_trend(problem, distances, threshold) > MIN_EVIDENCE


def _evidence_of_contrast(problem: Problem, distances: Floats, inliers: int, threshold: float) -> float:
    """Formless data is about as dense beside the model as on it. Look as far as the nearer half of the outliers."""
    outliers = distances[:: 1 + problem.count // _SURVEYED_ROWS]
    outliers = np.sort(outliers[outliers > threshold])
    reach = outliers[(len(outliers) - 1) // 2] / problem.spread if len(outliers) else 0.0
    width = problem.spread * min(max(reach, _NARROWEST, inliers / problem.count), _WIDEST)
    chance = _UNEVENNESS * (threshold / width) ** problem.compiled.residual_size
    return _surprise(problem, inliers, int(np.count_nonzero(distances <= width)), chance)


def _evidence_of_trend(problem: Problem, distances: Floats, threshold: float) -> float:
    """A weak trend forms no narrow band, but still explains y better than a constant does (a likelihood ratio)."""
    inliers = distances <= threshold
    y, weights = problem.inputs()[1][inliers], problem.data[-1, : problem.count][inliers] ** 2
    about_mean = float(weights @ ((y - weights @ y / weights.sum()) ** 2).sum(axis=1))
    about_model = float(distances[inliers] @ distances[inliers])
    if not 0 < about_model < about_mean:
        return 0.0 if about_model else math.inf
    return (y.size - problem.compiled.freedom) / 2 * math.log(about_mean / about_model) - problem.compiled.freedom


def _evidence_of_matches(problem: Problem, params: Floats, inliers: int, threshold: float, trials: int) -> float:
    """Chance is measured by pairing rows at random, which keeps the clusters and repeats of each side."""
    hits = _count_mismatches(problem.compiled, params, problem.data, problem.count, problem.split, threshold, trials)
    return _surprise(problem, inliers, problem.count, (hits + math.sqrt(hits) + 1) / trials)


def _surprise(problem: Problem, inliers: int, rows: int, chance: float) -> float:
    """Minus the logarithm of how many models with this much support formless data would hold."""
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
def _count_mismatches(
    model: CompiledModel, params: Floats, data: Floats, count: int, split: int, threshold: float, trials: int
) -> int:
    """How many random pairs, of one row's first input and another's second, the model accepts."""
    pairs, residuals, hits = np.empty((len(data), trials)), np.empty(trials), 0
    for pair in range(trials):
        one, other = random_below(count, count, pair), random_below(count - 1, count, ~pair)
        other += other >= one
        for column in range(len(data)):
            pairs[column, pair] = data[column, np.uintp(one if column < split else other)]
    measure(model, params, pairs, FIRST_ROW, trials, residuals)
    for residual in residuals:
        hits += 1 if abs(residual) <= threshold else 0
    return hits
