"""What the models of image features share, and a score for matches that come without one.

True matches have neighbours that move with them (Bian and others 2017). The score only orders the samples.
"""

import math

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.estimation.model import Model
from tiepoint.estimation.problem import Problem
from tiepoint.jit import kernel

# An epipolar constraint is exact: true matches fit it closely, and wrong ones along repeated structure fit loosely.
EPIPOLAR_SHARPNESS = 10.0
_MATCHES_PER_CELL = (8.0, 20.0, 50.0)  # grids of several sizes, since views differ in scale


class ImageMatches(Model):
    """In the table, each input starts with its coordinates."""

    is_matching = has_heavy_tails = has_own_scores = True

    def own_scores(self, problem: Problem) -> Floats:
        scores, cells = np.zeros(problem.count), np.empty((3, problem.count), np.uint32)
        votes = np.empty((3, 1 << (8 * problem.count).bit_length()), np.uint32)
        _add_coherence(problem.data, problem.split, problem.widths, cells, votes, scores)
        return scores


@kernel
def _add_coherence(
    data: Floats, split: int, widths: tuple[int, int], cells: Integers, votes: Integers, scores: Floats
) -> None:
    """The share of a match's neighbours on each side that are neighbours on the other too, in hashed grids.

    A share, unlike a count, does not favour dense clusters, whose samples determine a model poorly.
    """
    count, mask = len(scores), votes.shape[1] - 1
    for grid, per_cell in enumerate(_MATCHES_PER_CELL):
        cells[:], votes[:] = 0, 0
        for side in range(2):
            for column in range(side * split, side * split + widths[side]):
                mean = squares = 0.0
                for row in range(count):
                    mean, squares = mean + data[column, row], squares + data[column, row] ** 2
                mean, variance = mean / count, abs(squares / count - (mean / count) ** 2)
                per_unit = math.sqrt(count / per_cell / (12 * variance + 1e-300))
                for row in range(count):
                    cell = int((data[column, row] - mean) * per_unit + 65536 + grid / 3)
                    cells[side, row] = (cells[side, row] * 179 + cell) & mask
        for row in range(count):
            cells[2, row] = (cells[0, row] * 40503 + cells[1, row] * 7919 + (cells[0, row] >> 4)) & mask
            for table in range(3):
                votes[table, cells[table, row]] += 1
        for row in range(count):
            crowd = float(votes[0, cells[0, row]]) * votes[1, cells[1, row]] + 4
            scores[row] += math.sqrt((votes[2, cells[2, row]] - 1.0) / math.sqrt(crowd))
