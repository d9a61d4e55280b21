"""The projective map between two views of a plane, or two views from one spot."""

import math
from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.compiled import CompiledModel, add_step, addresses
from tiepoint.estimation.model import NO_CONSTANTS
from tiepoint.estimation.problem import Problem
from tiepoint.geometry.algebra import Matrix3, Vector3, cofactors, dot, multiply, product, scaled, transposed
from tiepoint.jit import inlined, kernel
from tiepoint.jit.simd import splat
from tiepoint.lanes import LANES, lanes, put, put3
from tiepoint.models.image_matches import ImageMatches
from tiepoint.models.small_algebra import MIN_SINE, matrix_of, set_matrix
from tiepoint.models.transform import Transform, into_frame, out_of_frame

# A match's two equations in the nine entries, from its source (x, y, 1) and its products with the target's x and y.
_EQUATIONS = np.kron([[[1, 0, 0], [0, 0, 0], [0, -1, 0]], [[0, 0, 0], [1, 0, 0], [0, 0, -1]]], np.eye(3))


@dataclass(frozen=True)
class Homography(ImageMatches, Transform):
    """Source and target pixels. `params` is 3×3, with its last entry 1 where that is possible.

    Inside the engine the last entry is held: it is the depth of the data's centre, which is far from zero.
    """

    widths = ((2, 2),)

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        return CompiledModel(*addresses(solve, evaluate, add_step), NO_CONSTANTS, 4, 9, 8, 2)

    def publish(self, params: Floats, problem: Problem) -> Floats:
        matrix = params.reshape(3, 3).copy()
        out_of_frame(matrix, problem.frame)
        return matrix / (matrix[2, 2] if abs(matrix[2, 2]) > 1e-11 * abs(params[8]) else np.linalg.norm(matrix))

    def adopt(self, params: Floats, problem: Problem) -> Floats:
        matrix = into_frame(params, problem).ravel()
        return matrix / np.linalg.norm(matrix)

    def least_squares_start(self, problem: Problem) -> Floats:
        """The direct linear transformation (Hartley and Zisserman, section 4.1)."""
        problem.check_spans()
        columns, lines = problem.columns(), np.empty((3, 3, problem.count))
        lines[0, :2], lines[0, 2] = columns[:2], 1
        np.multiply(lines[0], columns[2:, None], out=lines[1:])
        moments = problem.moments(lines.reshape(9, -1))
        return np.linalg.eigh((_EQUATIONS @ moments @ _EQUATIONS.mT).sum(axis=0))[1][:, 0].copy()

    def spans(self, problem: Problem) -> list[tuple[Floats, int]]:
        return [(points, 2) for points in problem.inputs()]


@kernel
def solve(constants: Floats, sample: Floats, solutions: Floats) -> int:
    """Through the projective bases that the four points make on each side."""
    _, source_duals, source_areas, source_sign = _basis(sample, 0)
    target, _, target_areas, target_sign = _basis(sample, 2)
    side = source_sign * target_sign
    # Real views keep all points on one side of the horizon, which rules out most bad samples.
    signs = scaled(
        (source_areas[0] * target_areas[0], source_areas[1] * target_areas[1], source_areas[2] * target_areas[2]), side
    )
    if not ((signs[0] > 0) & (signs[1] > 0) & (signs[2] > 0)):
        return 0
    gains = target_areas[0] / source_areas[0], target_areas[1] / source_areas[1], target_areas[2] / source_areas[2]
    weighted = scaled(source_duals[0], gains[0]), scaled(source_duals[1], gains[1]), scaled(source_duals[2], gains[2])
    matrix = product(transposed(target), weighted)
    factor = 1 / math.sqrt(dot(matrix[2], matrix[2]))
    set_matrix(solutions[0], (scaled(matrix[0], factor), scaled(matrix[1], factor), scaled(matrix[2], factor)))
    return 1


@inlined
def _basis(sample: Floats, column: int) -> tuple[Matrix3, Matrix3, Vector3, float]:
    """Three points, their cofactors, the fourth point in their terms, and their area: zero if any three are in line."""
    x, y = _four(sample, column), _four(sample, column + 1)
    points = (x[0], y[0], 1.0), (x[1], y[1], 1.0), (x[2], y[2], 1.0)
    duals = cofactors(points)
    areas, area = multiply(duals, (x[3], y[3], 1.0)), dot(duals[0], points[0])
    least = MIN_SINE * (duals[0][0] ** 2 + duals[0][1] ** 2 + duals[1][0] ** 2 + duals[1][1] ** 2)
    is_sound = (abs(area) > least) & (abs(areas[0]) > least) & (abs(areas[1]) > least) & (abs(areas[2]) > least)
    return points, duals, areas, area if is_sound else 0.0


@inlined
def _four(sample: Floats, column: int) -> tuple[float, float, float, float]:
    return sample[column, 0], sample[column, 1], sample[column, 2], sample[column, 3]


@kernel
def evaluate(
    constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
) -> None:
    matrix, zero = matrix_of(params), splat(0.0, LANES)
    for row in range(start, stop, LANES):
        source = lanes(data, 0, row), lanes(data, 1, row), zero + 1.0
        moved = multiply(matrix, source)
        inverse_depth = 1.0 / moved[2]
        for axis in range(2):
            predicted = moved[axis] * inverse_depth
            put(out, axis, row - start, predicted - lanes(data, 2 + axis, row))
            if with_jacobian:
                gradient = scaled(source, inverse_depth)
                put3(out, 2 + 7 * axis, 2, row - start, gradient)
                put3(out, 8 - 5 * axis, 2, row - start, (zero, zero, zero))
                put(out, 14 + axis, row - start, zero - gradient[0] * predicted)
                put(out, 16 + axis, row - start, zero - gradient[1] * predicted)
