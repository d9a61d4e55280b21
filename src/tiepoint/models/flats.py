"""Lines in the plane and planes in space, by perpendicular distance.

Inside the engine both are a unit normal in space, then an offset.
"""

import math
from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.compiled import CompiledModel, addresses
from tiepoint.estimation.model import NO_CONSTANTS, Model
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.table import CENTRE, SCALE
from tiepoint.geometry.algebra import add, dot, normalised, scaled
from tiepoint.jit import kernel
from tiepoint.jit.simd import splat
from tiepoint.lanes import LANES, put
from tiepoint.models.small_algebra import (
    corner_of,
    perpendiculars,
    set_vector,
    spatial_lanes,
    triad,
    vector_at,
)


class _Flat(Model):
    inputs = ("points",)
    is_signed = True
    max_iterations = 100_000

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        return CompiledModel(*addresses(solve, evaluate, step), NO_CONSTANTS, width_a, 4, width_a, 1)

    def make_canonical(self, params: Floats) -> None:
        if max(params[:3].tolist(), key=abs) < 0:
            params *= -1

    def publish(self, params: Floats, problem: Problem) -> Floats:
        flat = params[: problem.split + 1].copy()
        flat[-1] = params[3] * problem.frame[SCALE, 0] - flat[:-1].dot(problem.frame[CENTRE])
        return flat

    def adopt(self, params: Floats, problem: Problem) -> Floats:
        flat = np.zeros(4)
        flat[: problem.split] = params[:-1]
        flat[3] = (params[-1] + params[:-1] @ problem.frame[CENTRE]) / problem.frame[SCALE, 0]
        return flat / np.linalg.norm(params[:-1])

    def difference(self, params: Floats, reference: Floats) -> Floats:
        return params * math.copysign(1, params[:-1] @ reference[:-1]) - reference / np.linalg.norm(reference[:-1])

    def param_names(self, params: Floats) -> list[str]:
        return [*(f"normal {axis}" for axis in "xyz"[: len(params) - 1]), "offset"]

    def least_squares_start(self, problem: Problem) -> Floats:
        """The axis of least scatter, through the mean."""
        (mean, scatter), flat = problem.mean_and_scatter(), np.zeros(4)
        normal = np.linalg.eigh(scatter)[1][:, 0]
        flat[: problem.split], flat[3] = normal, -normal @ mean
        return flat

    def spans(self, problem: Problem) -> list[tuple[Floats, int]]:
        return [(problem.inputs()[0], problem.split - 1)]

    def predict(self, params: Floats, problem: Problem, a: Floats) -> Floats:
        normal = params[: problem.split]
        return a - np.outer(problem.into_table(a) @ normal + params[3], normal) * problem.frame[SCALE, 0]


@dataclass(frozen=True)
class Line(_Flat):
    """n×2 points. `params` is the unit normal and then the offset: normal · p + offset = 0."""

    widths = ((2, 0),)


@dataclass(frozen=True)
class Plane(_Flat):
    """n×3 points. `params` is the unit normal and then the offset: normal · p + offset = 0."""

    widths = ((3, 0),)


@kernel
def solve(constants: Floats, sample: Floats, solutions: Floats) -> int:
    centre, along, beside = corner_of(sample, 0, len(sample) - 1)
    normal = triad(along, beside)[2]
    set_vector(solutions[0], 0, normal)
    solutions[0, 3] = -dot(normal, centre)
    return 1 if math.isfinite(normal[0]) else 0


@kernel
def evaluate(
    constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
) -> None:
    normal, offset, size = vector_at(params, 0), params[3], len(data) - 1
    first, second = perpendiculars(normal) if with_jacobian else (normal, normal)
    for row in range(start, stop, LANES):
        point = spatial_lanes(data, size, row)
        put(out, 0, row - start, dot(normal, point) + offset)
        if with_jacobian:
            put(out, 1, row - start, splat(1.0, LANES))
            put(out, 2, row - start, dot(first, point))
            if size == 3:
                put(out, 3, row - start, dot(second, point))


@kernel
def step(constants: Floats, params: Floats, delta: Floats, out: Floats) -> None:
    first, second = perpendiculars(vector_at(params, 0))
    set_vector(out, 0, normalised(add(vector_at(params, 0), add(scaled(first, delta[1]), scaled(second, delta[2])))))
    out[3] = params[3] + delta[0]
