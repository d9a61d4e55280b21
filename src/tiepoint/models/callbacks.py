"""The bridge from the engine to functions written with NumPy: derivatives by differences, and calls back to Python."""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numba import objmode
from numba.extending import overload

from tiepoint.arrays import Floats
from tiepoint.estimation.compiled import CompiledModel
from tiepoint.estimation.model import Model
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.table import UNSCALED
from tiepoint.jit import kernel, kernel_with

PYTHON_BLOCK_ROWS = 8192  # worth a call, and few enough for NumPy's temporary arrays to stay in the cache

HANDLE, IS_ROUGH = 0, 1  # the first two constants

# Steps are relative. The cube root of the rounding error suits central differences; one-sided ones cannot tell a step
# that is too long, so they begin short.
_CENTRAL_STEP, _ROUGH_STEP, _LEAST_STEP = 6e-6, 1e-9, 4e-11
_MAX_BEND = 1e-3  # a step is too long if its second difference is this share of its first,
_CENTRAL_CHANGE, _ROUGH_CHANGE = 1e-9, 1e-12  # and too short if it changes the residuals by less, beside the data
_ROUNDING = 1e-13
_STEP_FACTOR, _STEP_TRIALS = 100.0, 5


_model_of_handle: WeakValueDictionary[int, Any] = WeakValueDictionary()


class FreeModel(Model):
    """A model whose parameters and data reach its functions as the caller knows them."""

    scaling = UNSCALED
    is_signed = True

    def linear_map(self, problem: Problem) -> Floats:
        return np.eye(problem.compiled.param_count)

    def roughly(self, compiled: CompiledModel) -> CompiledModel:
        constants = compiled.constants.copy()
        constants[IS_ROUGH] = True
        return compiled._replace(constants=constants)

    def adopt(self, params: Floats, problem: Problem) -> Floats:
        return params.flatten()


def constants_of(model: FreeModel) -> Floats:
    """For `solve_in_python` and `evaluate_in_python`, which call the model's `solve_sample` and `evaluate_rows`."""
    _model_of_handle[id(model)] = model
    return np.array([id(model), False], float)


def rows_of(data: Floats, first: int, width: int, start: int, stop: int) -> Floats:
    """Some columns of the table, by row. One copy serves many calls of a user's function, which may not change it."""
    rows = data[first : first + width, start:stop].T.copy()
    rows.flags.writeable = False
    return rows


@overload(rows_of)
def _rows_by_loop(data: Floats, first: int, width: int, start: int, stop: int) -> Any:
    def by_loop(data: Floats, first: int, width: int, start: int, stop: int) -> Floats:
        rows = np.empty((stop - start, width))
        for column in range(width):
            for row in range(stop - start):
                rows[row, column] = data[np.uintp(first + column), np.uintp(start + row)]
        return rows

    return by_loop


def evaluator_of(inputs_of: Callable[..., Any], residuals_of: Callable[..., Floats]) -> Callable[..., None]:
    """An `evaluate`, for Python or Numba, from `residuals_of(params, inputs_of(data, start, stop))`: rows × parts."""

    def evaluate(
        constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
    ) -> None:
        inputs = inputs_of(data, start, stop)
        centre = residuals_of(params.copy(), inputs)
        magnitude = _place(centre, data, start, out)
        is_rough = constants[IS_ROUGH] > 0
        for index in range(len(params) if with_jacobian else 0):
            value, trend, line = float(params[index]), 0, (1 + index) * centre.shape[1]
            step = (_ROUGH_STEP if is_rough else _CENTRAL_STEP) * (abs(value) or 1.0)
            for _ in range(_STEP_TRIALS):
                moved, low, below = params.copy(), value, centre
                if not is_rough:
                    moved[index] = low = value - step
                    below = residuals_of(moved.copy(), inputs)
                moved[index] = high = value + step
                above = residuals_of(moved, inputs)
                advice = _place_slopes(above, centre, below, is_rough, high - low, magnitude, trend, out, line)
                if advice == 0 or advice == -trend:
                    break
                step, trend = max(step * _STEP_FACTOR, _LEAST_STEP) if advice > 0 else step / _STEP_FACTOR, advice

    return evaluate


@kernel
def _place(residuals: Floats, data: Floats, start: int, out: Floats) -> float:
    """Write the residuals, and return the size of the numbers whose rounding they carry."""
    magnitude = 0.0
    for line in range(residuals.shape[1]):
        for row in range(len(residuals)):
            out[line, row] = residuals[row, line]
            size = abs(residuals[row, line]) + abs(data[np.uintp(len(data) - 2), np.uintp(start + row)])
            magnitude += size if size < math.inf else 0.0
    return magnitude


@kernel
def _place_slopes(
    above: Floats,
    centre: Floats,
    below: Floats,
    is_rough: bool,
    width: float,
    magnitude: float,
    trend: int,
    out: Floats,
    first: int,
) -> int:
    """Write the differences, unless a lengthened step overshot. Return whether to lengthen (1) or shorten (-1)."""
    change = bend = 0.0
    for line in range(centre.shape[1]):
        for row in range(len(centre)):
            rise, fall = above[row, line] - centre[row, line], centre[row, line] - below[row, line]
            change += abs(rise + fall) if abs(centre[row, line]) < math.inf else 0.0
            bend += abs(rise - fall) if abs(centre[row, line]) < math.inf else 0.0
    is_straight = (is_rough or bend <= _MAX_BEND * change + _ROUNDING * magnitude) and math.isfinite(change)
    for line in range(centre.shape[1] if is_straight or trend <= 0 else 0):
        for row in range(len(centre)):
            out[np.uintp(first + line), row] = (above[row, line] - below[row, line]) * (1 / width)
    return -1 if not is_straight else 1 if change < (_ROUGH_CHANGE if is_rough else _CENTRAL_CHANGE) * magnitude else 0


def _solve(constants: Floats, sample: Floats, solutions: Floats) -> int:
    with np.errstate(all="ignore"):
        return _model_of_handle[int(constants[HANDLE])].solve_sample(constants, sample, solutions)


def _evaluate(constants: Floats, *arguments: Any) -> None:
    with np.errstate(all="ignore"):
        _model_of_handle[int(constants[HANDLE])].evaluate_rows(constants, *arguments)


@kernel_with(nogil=False)
def solve_in_python(constants: Floats, sample: Floats, solutions: Floats) -> int:
    with objmode(count="intp"):
        count = _solve(constants, sample, solutions)
    return count


@kernel_with(nogil=False)
def evaluate_in_python(
    constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
) -> None:
    with objmode():
        _evaluate(constants, params, data, start, stop, out, with_jacobian)
