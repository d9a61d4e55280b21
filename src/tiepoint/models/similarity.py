"""Rotation and translation, with or without a change of scale, in the plane or in space.

Inside the engine both are spatial: the scaled rotation, row by row, and then the translation.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.compiled import CompiledModel, addresses
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.table import ALL_COLUMNS
from tiepoint.geometry.algebra import add, dot, multiply, product, subtract
from tiepoint.geometry.rotation import nearest_rotation, rotation_from_vector
from tiepoint.jit import kernel
from tiepoint.jit.simd import splat
from tiepoint.lanes import LANES, lanes, put
from tiepoint.models.calibrated import pose_matrix
from tiepoint.models.small_algebra import (
    blend,
    corner_of,
    matrix_of,
    rotation_between,
    set_matrix,
    set_vector,
    spatial_lanes,
    triad,
    vector_at,
)
from tiepoint.models.transform import Transform, into_frame, out_of_frame

DIMENSIONS, HAS_SCALE = range(2)  # the constants


@dataclass(frozen=True)
class Similarity(Transform):
    """Source and target points, n×2 or n×3. `params` is the homogeneous matrix of a rotation, scaling and shift."""

    widths = ((2, 2), (3, 3))
    has_scale: ClassVar[bool] = True

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        constants, freedom = np.array([width_a, self.has_scale], float), 3 * (width_a - 1) + self.has_scale
        return CompiledModel(*addresses(solve, evaluate, step), constants, width_a, 12, freedom, width_a)

    def publish(self, params: Floats, problem: Problem) -> Floats:
        size, pose = problem.split, pose_matrix(params)
        matrix = np.eye(size + 1)
        matrix[:size, :size], matrix[:size, size] = pose[:size, :size], pose[:size, 3]
        out_of_frame(matrix, problem.frame)
        return matrix

    def adopt(self, params: Floats, problem: Problem) -> Floats:
        matrix = into_frame(params, problem)
        linear = matrix[:-1, :-1]
        return self._packed(nearest_rotation(linear), np.linalg.norm(linear) / math.sqrt(len(linear)), matrix[:-1, -1])

    def least_squares_start(self, problem: Problem) -> Floats:
        """Umeyama (1991)."""
        (mean, scatter), size = problem.mean_and_scatter(), problem.split
        rotation = nearest_rotation(moments := scatter[size:, :size])
        scale = np.vdot(rotation, moments) / (scatter[:size, :size].trace() or 1) if self.has_scale else 1.0
        return self._packed(rotation, scale, mean[size:] - scale * rotation @ mean[:size])

    def _packed(self, rotation: Floats, scale: float, translation: Floats) -> Floats:
        packed, size = np.eye(4, 3), len(rotation)
        packed[:size, :size], packed[3, :size] = rotation, translation
        packed[:3] *= scale if self.has_scale else 1.0
        return packed.ravel()

    def spans(self, problem: Problem) -> list[tuple[Floats, int]]:
        return [(points, problem.split - 1) for points in problem.inputs()]


@dataclass(frozen=True)
class Rigid(Similarity):
    """Source and target points, n×2 or n×3. `params` is the homogeneous matrix of a rotation and shift."""

    scaling = ALL_COLUMNS
    has_scale = False


@kernel
def solve(constants: Floats, sample: Floats, solutions: Floats) -> int:
    size = int(constants[DIMENSIONS])
    source_centre, source_along, source_beside = corner_of(sample, 0, size)
    target_centre, target_along, target_beside = corner_of(sample, size, size)
    rotation = rotation_between(triad(source_along, source_beside), triad(target_along, target_beside))
    squared_source = dot(source_along, source_along) + (size - 2) * dot(source_beside, source_beside)
    squared_target = dot(target_along, target_along) + (size - 2) * dot(target_beside, target_beside)
    linear = blend(rotation, math.sqrt(squared_target / squared_source) if constants[HAS_SCALE] else 1.0, rotation, 0.0)
    set_matrix(solutions[0], linear)
    set_vector(solutions[0], 9, subtract(target_centre, multiply(linear, source_centre)))
    return 1 if math.isfinite(linear[0][0]) else 0


@kernel
def evaluate(
    constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
) -> None:
    """The degrees of freedom are the shifts, the turns about z (and then x and y), and the scale's logarithm."""
    size, linear, zero = int(constants[DIMENSIONS]), matrix_of(params), splat(0.0, LANES)
    for row in range(start, stop, LANES):
        moved = multiply(linear, spatial_lanes(data, size, row))
        x, y, z = moved
        turns = (zero - y, x, zero), (zero, zero - z, y), (z, zero, zero - x)
        for axis in range(size):
            put(out, axis, row - start, moved[axis] + params[9 + axis] - lanes(data, size + axis, row))
            if with_jacobian:
                for shift in range(size):
                    put(out, (1 + shift) * size + axis, row - start, zero + (1.0 if shift == axis else 0.0))
                for turn in range(2 * size - 3):
                    put(out, (1 + size + turn) * size + axis, row - start, turns[turn][axis])
                if constants[HAS_SCALE]:
                    put(out, (3 * size - 2) * size + axis, row - start, moved[axis])


@kernel
def step(constants: Floats, params: Floats, delta: Floats, out: Floats) -> None:
    size = int(constants[DIMENSIONS])
    turn = (delta[4], delta[5], delta[3]) if size == 3 else (0.0, 0.0, delta[2])
    linear = product(rotation_from_vector(turn), matrix_of(params))
    set_matrix(out, blend(linear, math.exp(delta[3 * size - 3]), linear, 0.0))
    set_vector(out, 9, add(vector_at(params, 9), (delta[0], delta[1], delta[2] if size == 3 else 0.0)))
