"""More than one consensus: all the structures in a data set, or one in each of many data sets."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats, Integers
from tiepoint.checks import at_least
from tiepoint.errors import Error, EstimationError, InputError
from tiepoint.estimation.chance import is_testable
from tiepoint.estimation.consensus import Search
from tiepoint.estimation.inputs import TooFewRowsError, make_problem
from tiepoint.estimation.model import Model
from tiepoint.estimation.polish import polish
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.ransac import find_consensus, ransac, search_options, usable_scores
from tiepoint.estimation.result import Fit, Solution, residuals_for_caller
from tiepoint.parallel import limit_threads, run

_FRINGE_THRESHOLDS = 2.0  # a structure's tails reach this far, and would pass for a second one beside it


def ransac_all(
    model: Model,
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    max_models: int = 100,
    sigma: ArrayLike | None = None,
    scores: ArrayLike | None = None,
    threads: int | None = None,
    **options: Any,
) -> list[Fit]:
    """Every structure that chance does not explain, the largest first. The other options are those of `ransac`.

    A row is an inlier of one structure at most: the nearest. Raise EstimationError if there is none at all.
    """
    problem = make_problem(model, a, b, sigma)
    search, most = search_options(problem, **options), at_least(max_models, 1, "max_models")
    with limit_threads(threads):
        solutions = _peel(problem, usable_scores(problem, scores), search, most)
        # An early structure took rows from those that cross it, so each is refitted to the rows nearest to it.
        labels = _nearest(problem, solutions)
        for label, each in enumerate(solutions):
            if len(rows := np.flatnonzero(labels == label)) >= problem.compiled.minimal:
                polish(problem.subset(rows), each.verdict.params, each.threshold)
                problem.model.make_canonical(each.verdict.params)
        labels = _nearest(problem, solutions)
        sizes = np.bincount(labels + 1, minlength=len(solutions) + 1)[1:]
        kept = np.argsort(-sizes, kind="stable")[: max(np.count_nonzero(sizes >= max(search.min_inliers, 1)), 1)]
        return [
            Fit.of(solutions[label], residuals_for_caller(problem, solutions[label].verdict.params)[0], labels == label)
            for label in kept
        ]


def _peel(problem: Problem, scores: Floats | None, options: Search, most: int) -> list[Solution]:
    solutions: list[Solution] = []
    rest = replace(problem, usable=None)
    while len(solutions) < most and (not solutions or (is_testable(rest) and rest.count >= options.sample_size)):
        try:
            solution = find_consensus(rest, scores, options, is_remainder=bool(solutions))._solution
        except EstimationError:
            if solutions:
                break
            raise
        solutions.append(solution._replace(problem=problem))
        rows = np.flatnonzero(~(rest.distances(solution.verdict.params) <= _FRINGE_THRESHOLDS * solution.threshold))
        rest, scores = rest.subset(rows), None if scores is None else scores[rows]
    return solutions


def _nearest(problem: Problem, solutions: list[Solution]) -> Integers:
    """For each row, the nearest of the structures whose thresholds let it in, or -1."""
    labels, nearest = np.full(problem.count, -1), np.full(problem.count, np.inf)
    for label, solution in enumerate(solutions):
        distances = residuals_for_caller(problem, solution.verdict.params)[1]
        rows = np.flatnonzero(distances <= solution.threshold)
        rows = rows[distances[rows] < nearest[rows]]
        labels[rows], nearest[rows] = label, distances[rows]
    return labels


def ransac_batch(
    model: Model | Sequence[Model],
    data: Iterable[Any],
    *,
    scores: Iterable[ArrayLike | None] | None = None,
    threads: int | None = None,
    **options: Any,
) -> list[Fit | Error]:
    """`ransac` on each data set, on all cores. A data set is an array, or a pair for a model that takes two.

    `model` is one for all or one for each, and `scores` has an entry for each. Where a data set has no answer or too
    few rows, its place in the list holds the error.
    """
    sets = list(data)
    models = list(model) if isinstance(model, Sequence) else [model] * len(sets)
    ranks = [None] * len(sets) if scores is None else list(scores)
    if not len(sets) == len(models) == len(ranks):
        raise InputError(f"There are {len(sets)} data sets, {len(models)} models and {len(ranks)} sets of scores.")

    def solve(index: int) -> Fit | Error:
        arrays = sets[index] if isinstance(sets[index], tuple | list) and len(sets[index]) == 2 else (sets[index],)
        try:
            return ransac(models[index], *arrays, scores=ranks[index], **options)
        except (EstimationError, TooFewRowsError) as error:
            return error.with_traceback(None)

    with limit_threads(threads):
        return run(solve, range(len(sets)))
