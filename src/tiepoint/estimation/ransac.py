"""`ransac`: the model that most of the data agrees on."""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats
from tiepoint.checks import Seed, as_numbers, at_least, positive, seed_from
from tiepoint.errors import Error, EstimationError, InputError
from tiepoint.estimation.chance import beats_chance, is_testable
from tiepoint.estimation.consensus import Search
from tiepoint.estimation.exploration import explore
from tiepoint.estimation.inputs import make_problem
from tiepoint.estimation.level import has_response, is_level
from tiepoint.estimation.model import Model
from tiepoint.estimation.polish import final_loss, polish
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.result import Fit, Solution, residuals_for_caller
from tiepoint.estimation.starts import first_guess, judge_freedom, judge_minimal, least_squares_start
from tiepoint.estimation.unknown_scale import search_at_any_scale, widest_threshold

CONFIDENCE = 0.999
_POLISHABLE_SHARE = 0.7  # of `min_inliers`: polishing will not lift a smaller consensus that far


class _NoConsensusError(EstimationError):
    """Too few rows agree, as opposed to rows that cannot determine the model."""


def ransac(
    model: Model,
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    threshold: float | None = None,
    sigma: ArrayLike | None = None,
    scores: ArrayLike | None = None,
    confidence: float = CONFIDENCE,
    max_iterations: int | None = None,
    min_inliers: int = 0,
    sample_size: int | None = None,
    seed: Seed = 0,
    threads: int | None = None,
) -> Fit:
    """Find the model that most rows agree on, refined on those rows. Raise EstimationError if chance explains it.

    `threshold` is the largest residual of an inlier, in sigmas if `sigma` is given; None estimates the noise. Rows with
    higher `scores` are tried first. Sampling stops when a better model would have been found with this `confidence`,
    or after `max_iterations` samples. A consensus below `min_inliers` is refused, and is not searched for.
    `sample_size` may exceed the minimal one. The same `seed` gives the same result; None draws a fresh one.
    """
    problem = make_problem(model, a, b, sigma)
    options = search_options(problem, threshold, confidence, max_iterations, min_inliers, sample_size, seed)
    with problem.threads(threads):
        return find_consensus(problem, usable_scores(problem, scores), options)


def search_options(
    problem: Problem,
    threshold: float | None = None,
    confidence: float = CONFIDENCE,
    max_iterations: int | None = None,
    min_inliers: int = 0,
    sample_size: int | None = None,
    seed: Seed = 0,
) -> Search:
    """Checked, with a NaN threshold where it is to be estimated."""
    minimal = problem.compiled.minimal
    if positive(confidence, "confidence") > 1:
        raise InputError(f"confidence is a probability, so it cannot be {confidence}.")
    sample_size = minimal if sample_size is None else at_least(sample_size, minimal, "sample_size")
    if sample_size > problem.count:
        raise InputError(f"Too few rows: sample_size is {sample_size}, and there are {problem.count} usable ones.")
    return Search(
        math.nan if threshold is None else positive(threshold, "threshold"),
        float(confidence),
        problem.max_iterations if max_iterations is None else at_least(max_iterations, 1, "max_iterations"),
        at_least(min_inliers, 0, "min_inliers"),
        sample_size,
        seed_from(seed),
    )


def usable_scores(problem: Problem, scores: ArrayLike | None) -> Floats | None:
    if scores is None:
        return None
    values, rows = (
        as_numbers(scores, "scores").ravel(),
        problem.count if problem.usable is None else len(problem.usable),
    )
    if len(values) != rows:
        raise InputError(f"scores must hold one number for each of the {rows} rows, not {len(values)}.")
    return values if problem.usable is None else values[problem.usable]


def find_consensus(problem: Problem, scores: Floats | None, options: Search, *, is_remainder: bool = False) -> Fit:
    """The rows that other structures left over, `is_remainder`, must stand out among themselves."""
    is_given = not math.isnan(options.threshold)
    if options.min_inliers > problem.count:
        raise EstimationError(f"No consensus: min_inliers is {options.min_inliers}, with {problem.count} usable rows.")
    params, options, iterations = _search(problem, scores, options)
    may_be_level = not (is_given or is_remainder) and has_response(problem)

    def is_sound(params: Floats, distances: Floats, threshold: float) -> bool:
        stands_out = beats_chance(problem, params, distances, threshold, is_given=is_given)
        return stands_out or (may_be_level and is_level(problem, distances <= threshold, threshold))

    try:
        return _concluded(problem, params, options, iterations, is_sound)
    except _NoConsensusError as refusal:
        if may_be_level:  # the search may have settled on a narrow band that chance put within the noise
            with suppress(Error):
                params = least_squares_start(problem)
                options = options._replace(threshold=widest_threshold(problem, params))
                return _concluded(problem, params, options, iterations, is_sound)
        advice = "Check the threshold." if is_given else "If the noise is known, give a threshold."
        raise EstimationError(f"{refusal} {advice}") from None


def _concluded(
    problem: Problem,
    params: Floats,
    options: Search,
    iterations: int,
    is_sound: Callable[[Floats, Floats, float], bool],
) -> Fit:
    """Polish a hypothesis, and refuse it unless `is_sound(params, distances, threshold)`."""
    model, threshold = problem.model, options.threshold
    if not (is_firm := polish(problem, params, threshold)):
        problem.check_spans()
        if len(rows := np.flatnonzero(problem.distances(params) <= threshold)) >= problem.compiled.minimal:
            problem.subset(rows).check_spans()
    is_minimal = problem.count == problem.compiled.minimal
    verdict = judge_minimal(problem, params) if is_minimal else model.reconsider(problem, params, options)
    loss = final_loss(problem, threshold)
    verdict = verdict if is_firm else judge_freedom(problem, verdict, loss)
    model.make_canonical(verdict.params)
    residuals, distances = residuals_for_caller(problem, verdict.params)
    inliers = distances <= threshold
    count, least = np.count_nonzero(inliers), max(options.min_inliers, problem.compiled.minimal)
    if count < least or not is_sound(verdict.params, distances, threshold):
        if not options.min_inliers:
            problem.check_spans()
        reason = f"{least} are needed" if count < least else "chance explains that"
        raise _NoConsensusError(
            f"No {model.name} stands out: {count} of {problem.count} rows agree to within {threshold:.3g}, "
            f"and {reason}."
        )
    return Fit.of(Solution(problem, verdict, loss, threshold, iterations), residuals, inliers)


def _search(problem: Problem, scores: Floats | None, options: Search) -> tuple[Floats, Search, int]:
    """The best hypothesis, the options with its threshold, and how many samples were drawn."""
    for has_start in (False, True):
        # Rows too few to test may have no sample that the solver trusts, and still have one model through them.
        params = least_squares_start(problem) if has_start else first_guess(problem)
        if math.isnan(options.threshold):
            if found := search_at_any_scale(problem, scores, options, params):
                return params, options._replace(threshold=found.threshold), found.iterations
        else:
            inliers, iterations = explore(problem, scores, options, params)
            if inliers > _POLISHABLE_SHARE * options.min_inliers:
                return params, options, iterations
        if not options.min_inliers or np.isnan(params[0]):
            problem.check_spans()
        if is_testable(problem) or options.min_inliers > problem.compiled.minimal:
            break
    raise EstimationError(f"No {problem.model.name} has the support of enough of the {problem.count} rows.")
