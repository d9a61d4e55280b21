"""Circles in the plane and spheres in space, by geometric distance."""

import math
from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.compiled import CompiledModel, add_step, addresses
from tiepoint.estimation.model import NO_CONSTANTS, Model
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.table import CENTRE, SCALE
from tiepoint.geometry.algebra import add, dot, inverse, multiply, scaled, subtract
from tiepoint.jit import kernel
from tiepoint.jit.simd import splat, sqrt
from tiepoint.lanes import LANES, put
from tiepoint.models.small_algebra import set_vector, simplex_of, spatial_lanes


class _Round(Model):
    inputs = ("points",)
    is_signed = True
    max_iterations = 100_000

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        size = width_a + 1
        return CompiledModel(*addresses(solve, evaluate, add_step), NO_CONSTANTS, size, size, size, 1)

    def linear_map(self, problem: Problem) -> Floats:
        return np.eye(problem.split + 1) * problem.frame[SCALE, 0]

    def publish(self, params: Floats, problem: Problem) -> Floats:
        return params * problem.frame[SCALE, 0] + np.append(problem.frame[CENTRE], 0)

    def adopt(self, params: Floats, problem: Problem) -> Floats:
        return (params - np.append(problem.frame[CENTRE], 0)) / problem.frame[SCALE, 0]

    def param_names(self, params: Floats) -> list[str]:
        return [*(f"centre {axis}" for axis in "xyz"[: len(params) - 1]), "radius"]

    def spans(self, problem: Problem) -> list[tuple[Floats, int]]:
        return [(problem.inputs()[0], problem.split)]

    def predict(self, params: Floats, problem: Problem, a: Floats) -> Floats:
        outward = problem.into_table(a) - params[:-1]
        return a + outward * (params[-1] / np.linalg.norm(outward, axis=1, keepdims=True) - 1) * problem.frame[SCALE, 0]


@dataclass(frozen=True)
class Circle(_Round):
    """n×2 points. `params` is the centre and then the radius; a residual is positive outside."""

    widths = ((2, 0),)


@dataclass(frozen=True)
class Sphere(_Round):
    """n×3 points. `params` is the centre and then the radius; a residual is positive outside."""

    widths = ((3, 0),)


@kernel
def solve(constants: Floats, sample: Floats, solutions: Floats) -> int:
    """The centre lies on the bisector of each chord from the first point."""
    size = len(sample) - 1
    first, chords, is_sound = simplex_of(sample, size)
    squares = dot(chords[0], chords[0]), dot(chords[1], chords[1]), dot(chords[2], chords[2]) * (size - 2)
    to_centre = multiply(inverse(chords), scaled(squares, 0.5))
    set_vector(solutions[0], 0, add(first, to_centre))
    solutions[0, size] = math.sqrt(dot(to_centre, to_centre))
    return 1 if is_sound else 0


@kernel
def evaluate(
    constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
) -> None:
    size = len(data) - 1
    centre, radius = (params[0], params[1], params[2] if size == 3 else 0.0), params[size]
    for row in range(start, stop, LANES):
        inward = subtract(centre, spatial_lanes(data, size, row))
        distance = sqrt(dot(inward, inward))
        put(out, 0, row - start, distance - radius)
        if with_jacobian:
            direction = scaled(inward, 1.0 / (distance + 1e-300))
            for axis in range(3):
                put(out, 1 + axis, row - start, direction[axis])
            put(out, 1 + size, row - start, splat(-1.0, LANES))
