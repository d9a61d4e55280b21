"""A ranking of image matches from their positions alone: true matches have neighbours that move with them.

This is the statistic of GMS (Bian and others 2017). It only orders the samples, so a wrong ranking costs time alone.
"""

import math

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.estimation.model import NO_ORDER
from tiepoint.estimation.problem import Problem
from tiepoint.jit import kernel

_MIN_MATCHES = 64
_MATCHES_PER_CELL = 8
_GRIDS = 3  # shifted against each other, so that no border parts neighbours in all


def coherent_first(problem: Problem) -> Integers:
    """The rows in order, for a table in which each input starts with its two image coordinates."""
    if problem.count < _MIN_MATCHES:
        return NO_ORDER
    neighbours = np.zeros(problem.count)
    votes = np.zeros(1 << (8 * problem.count).bit_length(), np.uint8)
    _count_neighbours(problem.data, problem.split, votes, np.empty(problem.count, np.intp), neighbours)
    return np.argsort(-neighbours)


@kernel
def _count_neighbours(data: Floats, split: int, votes: Integers, cells: Integers, neighbours: Floats) -> None:
    """Count the matches that share a cell in both images, through a hash of the two cells."""
    count = len(neighbours)
    for grid in range(_GRIDS):
        for row in range(count):
            cells[row] = 0
        for column in (0, 1, split, split + 1):
            mean = squares = 0.0
            for row in range(count):
                mean, squares = mean + data[column, row] / count, squares + data[column, row] ** 2 / count
            per_unit = math.sqrt(count / _MATCHES_PER_CELL / (12 * abs(squares - mean * mean) + 1e-300))
            for row in range(count):
                cell = int((data[column, row] - mean) * per_unit + 1024 + grid / _GRIDS)
                cells[row] = ((cells[row] + cell) * 40503 + (cells[row] >> 5)) & (len(votes) - 1)
        for row in range(count):
            votes[cells[row]] += votes[cells[row]] < 255
        for row in range(count):
            neighbours[row] += math.sqrt(votes[cells[row]])
        for row in range(count):
            votes[cells[row]] = 0
