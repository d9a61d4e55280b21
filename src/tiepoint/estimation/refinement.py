"""Robust least squares over a model's few parameters: normal equations, and their damped solution."""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numba import float64, intp, typeof

from tiepoint.arrays import Floats
from tiepoint.estimation.compiled import CompiledModel, call_evaluate
from tiepoint.estimation.levenberg_marquardt import Summary, minimise
from tiepoint.estimation.losses import SQUARED, Loss, rho
from tiepoint.estimation.table import FIRST_ROW, new_block, squared_norms, take_step
from tiepoint.jit import inlined, jitable, jitable_methods, kernel, uncounted, uncounted_kernel
from tiepoint.jit.intrinsics import TABLE, VECTOR, address_of, caller_of
from tiepoint.jit.simd import load, splat, sqrt, store, total, where
from tiepoint.lanes import LANES, lanes, put, whole_vectors

_MAX_STRETCH = 1.9  # below two, a reweighted step still lowers the cost
_MIN_PIVOT = 1e-15  # as a share of its diagonal entry; below it a parameter is held still


@uncounted_kernel
def normal_equations(
    model: CompiledModel, params: Floats, data: Floats, start: int, stop: int, loss: Loss, block: Floats, system: Floats
) -> None:
    """Write the lower triangle of [r J]ᵀ W [r J] over these rows, but with the cost in place of rᵀ W r."""
    size, weights = model.residual_size, block[len(block) - 1]
    for i in range(len(system)):
        for j in range(len(system)):
            system[i, j] = 0.0
    for first in range(start, stop, model.block_rows):
        rows = min(model.block_rows, stop - first)
        call_evaluate(model.evaluator, (model.constants, params, data, first, first + rows, block, True))
        for offset in range(0, rows, LANES):
            store(weights, offset, squared_norms(size, block, offset, lanes(data, len(data) - 1, first + offset)))
        system[0, 0] += _reweigh(loss, weights, rows)
        for offset in range(rows, whole_vectors(rows)):
            weights[offset] = 0.0
        for offset in range(0, rows, LANES):
            root = sqrt(load(weights, offset, LANES)) * lanes(data, len(data) - 1, first + offset)
            for line in range(len(block) - 1):
                put(block, line, offset, where(root > 0.0, lanes(block, line, offset) * root, 0.0))
        for i in range(1, len(system)):
            for j in range(0, i + 1, 2):  # two at a time; the spare one repeats the diagonal
                k = min(j + 1, i)
                with_j = with_k = splat(0.0, LANES)
                for component in range(size):
                    for offset in range(0, rows, LANES):
                        derivative = lanes(block, i * size + component, offset)
                        with_j += derivative * lanes(block, j * size + component, offset)
                        with_k += derivative * lanes(block, k * size + component, offset)
                system[i, j] += total(with_j)
                if k > j:
                    system[i, k] += total(with_k)


@uncounted_kernel
def _reweigh(loss: Loss, squares: Floats, count: int) -> float:
    """Replace squared residuals by their weights, and return their cost. Optimised alone, each loss gets a loop."""
    limit, cost = loss.cutoff * loss.cutoff, 0.0
    for row in range(count):
        inside = squares[row] <= limit
        value, weight = rho(loss.code, squares[row] if inside else limit, loss.scale)
        squares[row] = weight if inside else 0.0
        cost += value
    return cost / 2


@uncounted_kernel
def damped_step(system: Floats, damping: float, scaling: Floats, factor: Floats, delta: Floats) -> tuple[float, float]:
    """Solve (JᵀJ + damping D) δ = -Jᵀr by Cholesky, where D keeps the largest diagonal so far (Moré 1978).

    Return the predicted fall in cost, and the weakest pivot as a share of the largest diagonal entry.
    """
    size, weakest, largest = len(system) - 1, math.inf, 0.0
    for i in range(size):
        diagonal = system[i + 1, i + 1]
        scaling[i] = diagonal if diagonal > scaling[i] else scaling[i]
        pivot, remainder = diagonal + damping * scaling[i], -system[i + 1, 0]
        for j in range(i):
            value = system[i + 1, j + 1]
            for k in range(j):
                value -= factor[i, k] * factor[j, k]
            factor[i, j] = value = value * factor[j, j]
            pivot, remainder = pivot - value * value, remainder - value * delta[j]
        factor[i, i] = 1 / math.sqrt(pivot) if pivot > _MIN_PIVOT * diagonal else 0.0
        delta[i] = remainder * factor[i, i]
        pivot -= damping * scaling[i]
        weakest, largest = weakest if weakest < pivot else pivot, largest if largest > diagonal else diagonal
    gain = 0.0
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            delta[i] -= factor[j, i] * delta[j]
        delta[i] *= factor[i, i]
        gain += delta[i] * (damping * scaling[i] * delta[i] - system[i + 1, 0])
    return gain / 2, weakest / largest


@inlined
def next_stretch(loss: Loss, stretch: float, predicted_gain: float, gain: float) -> float:
    """For the next step. Reweighting overstates the cost's curvature, and the last gain shows by how much."""
    if loss.code == SQUARED or not (gain > 0 and predicted_gain > 0):
        return 1.0
    curvature = (2 * stretch - gain / predicted_gain) / stretch**2
    return 1.0 if curvature >= 1 else _MAX_STRETCH if curvature * _MAX_STRETCH <= 1 else 1 / curvature


@jitable_methods
class _Refinement(NamedTuple):
    """Most steps are accepted, so a candidate is linearised in the pass that finds its cost."""

    model: CompiledModel
    data: Floats
    rows: int
    loss: Loss
    params: Floats
    system: Floats
    candidate: Floats
    candidate_system: Floats
    scaling: Floats
    factor: Floats
    delta: Floats
    stretch: Floats
    block: Floats

    @inlined
    def linearise(self) -> float:
        return self.system[0, 0]

    @inlined
    def propose(self, damping: float) -> tuple[float, float]:
        gain, _ = damped_step(self.system, damping, self.scaling, self.factor, self.delta)
        stretch = self.stretch[0]
        for index in range(self.model.freedom):
            self.delta[index] *= stretch
        take_step(self.model, self.params, self.delta, self.candidate)
        normal_equations(
            self.model, self.candidate, self.data, FIRST_ROW, self.rows, self.loss, self.block, self.candidate_system
        )
        cost = self.candidate_system[0, 0]
        self.stretch[0] = next_stretch(self.loss, stretch, gain, self.system[0, 0] - cost)
        return cost, gain

    @inlined
    def accept(self) -> None:
        copy(self.candidate, self.params)
        for i in range(len(self.system)):
            for j in range(i + 1):
                self.system[i, j] = self.candidate_system[i, j]

    @inlined
    def proceeds(self, iteration: int, cost: float) -> bool:
        return cost > self.loss.enough


@kernel
def refine(
    model: CompiledModel, params: Floats, data: Floats, count: int, loss: Loss, max_steps: int, tolerance: float
) -> tuple[Summary, float]:
    """Improve `params` in place. Also return the weakest pivot, which is near zero if the rows leave them free."""
    size = model.freedom + 1
    system, candidate_system, factor = np.empty((size, size)), np.empty((size, size)), np.empty((size, size))
    scaling, delta, candidate = np.empty(size), np.empty(model.param_count), np.empty(model.param_count)
    for index in range(model.param_count):
        delta[index] = 0.0
    for index in range(size):
        scaling[index] = 0.0
    block, stretch = new_block(model, count, True), np.empty(1)
    stretch[0] = 1.0
    normal_equations(model, params, data, FIRST_ROW, count, loss, block, system)
    problem = _Refinement(
        model, data, count, loss, params, system, candidate, candidate_system, scaling, factor, delta, stretch, block
    )
    summary = _minimise(problem, max_steps, tolerance, model.damping)
    return summary, damped_step(system, 0.0, scaling, factor, delta)[1]


# By address, or LLVM would optimise all of it again at each level of the search that calls it.
_MODEL = typeof(CompiledModel(0, 0, 0, np.empty(0), 0, 0, 0, 0))
_REFINE = typeof((Summary(0.0, 0.0, 0, 0), 0.0))(_MODEL, VECTOR, TABLE, intp, typeof(Loss()), intp, float64)
call_refine, refiner = caller_of(_REFINE), cache(partial(address_of, refine, _REFINE))


@uncounted
def _minimise(problem: _Refinement, max_steps: int, tolerance: float, damping: float) -> Summary:
    return minimise(problem, max_steps, tolerance, damping)


@jitable
def copy(source: Floats, target: Floats) -> None:
    for index in range(len(target)):
        target[index] = source[index]
