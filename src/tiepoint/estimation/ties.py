"""Rounded values and repeated rows, through which a model passes exactly although the data is noisy."""

from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.problem import Problem

EXACT_SHARE = 1e-3  # of a step: a smaller residual is none
_MIN_NEIGHBOURS = 3  # fewer rows one step away are strays
_FLANK_STEPS = 1.5, 4.5
_FINE_STEP, _USUAL_STEP = 0.02, 0.1  # as shares of the values: for any step, and for one that they are multiples of
_PROBED_ROWS, _SURVEYED_ROWS = 64, 4096


class Evidence(NamedTuple):
    """The rows from which the noise is judged."""

    problem: Problem
    free_copies: int = 0  # how many more rows than its own a minimal sample may fit exactly, as their copies
    quantum: float = 0.0  # the least gap among the last column's values if some are equal, in the residuals' unit


def evidence_of(problem: Problem) -> Evidence:
    """Without the excess copies of the few rows that repeat most, since any model can pass through those."""
    gaps = np.diff(np.sort(problem.columns()[-1]))
    if not 0 < np.count_nonzero(gaps) < len(gaps):
        return Evidence(problem)
    minimal, step = problem.compiled.minimal, float(gaps[gaps > 0].min()) * problem.unit
    quantum = 0.0 if problem.model.is_matching else min(step, problem.spread / 4)
    _, rows, copies = np.unique(problem.columns(), axis=1, return_index=True, return_counts=True)
    if not minimal < len(rows) < problem.count:
        return Evidence(problem, 0, quantum)
    copies = np.minimum(copies, np.sort(copies)[-1 - minimal]) // copies.min()
    return Evidence(problem.subset(np.sort(np.repeat(rows, copies))), minimal * (int(copies.max()) - 1), quantum)


@np.errstate(over="ignore", invalid="ignore")  # from no-data values such as 1e308
def rounding_step(problem: Problem, params: Floats, inlier_reach: float) -> float:
    """The residual of one step of rounding, if that is what parts this model's exact inliers from the next rows.

    It is 0 where the inliers have noise, and where the rows that they leave are outliers of exact data.
    """
    if not inlier_reach < EXACT_SHARE * problem.spread:
        return 0.0
    problem = problem.thinned(_SURVEYED_ROWS)
    distances = problem.distances(params) / (factors := problem.data[-1, : problem.count]) * problem.unit
    exact = np.flatnonzero(distances * factors <= inlier_reach * problem.unit)
    if not 0 < len(exact) <= problem.count - _MIN_NEIGHBOURS:
        return 0.0
    for column in reversed(range(problem.split if problem.model.is_regression else 0, len(problem.data) - 1)):
        if not (gap := _lattice_gap(problem, column)):
            continue
        moved = problem.subset(exact[:_PROBED_ROWS])
        moved.data[column] += gap
        moved.data[-1] = problem.unit
        if inlier_reach < EXACT_SHARE * (step := float(np.median(moved.distances(params)))):
            steps = distances / step
            neighbours = np.count_nonzero(np.abs(steps - 1) < EXACT_SHARE)
            flank = np.count_nonzero((_FLANK_STEPS[0] < steps) & (steps < _FLANK_STEPS[1]))
            # Noise thins out quickly once most rows are exact, while outliers are as dense further out.
            if neighbours >= _MIN_NEIGHBOURS and (neighbours > flank or 2 * neighbours > len(exact)):
                return step
    return 0.0


def _lattice_gap(problem: Problem, column: int) -> float:
    """The least gap between a column's values, in the table's frame; 0 unless it may be a step of rounding.

    Two levels alone may as well be a constant and its spikes, as 21.3 and 26.3 are. So the step must recur, or be
    small beside the values, or be that of a last digit.
    """
    centre, scale = problem.frame[:, column]
    levels = np.unique(problem.data[column, : problem.count])
    gaps = np.diff(levels)
    if not (is_gap := gaps > 1e-9 * (1 + abs(centre / scale) / 1000)).any():  # arithmetic may have split a level
        return 0.0
    gap = gaps[is_gap].min()
    step, value = gap * scale, centre + scale * levels[1:][gaps == gap][0]
    recurs = np.count_nonzero(np.abs(gaps / gap - 1) < EXACT_SHARE) > 1
    is_usual = (step < 1 + EXACT_SHARE and _is_whole(1 / step)) or step < _USUAL_STEP * abs(value)
    return float(gap) if recurs or (is_usual and _is_whole(value / step)) or step < _FINE_STEP * abs(value) else 0.0


def _is_whole(value: float) -> bool:
    return bool(abs(value - np.round(value)) < 0.05)
