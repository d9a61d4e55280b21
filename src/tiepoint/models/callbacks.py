"""The bridge from the engine to functions written with NumPy: derivatives by differences, and calls back to Python."""

import math
from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numba import objmode
from numba.extending import overload

from tiepoint.arrays import Floats
from tiepoint.estimation.compiled import kernel_with
from tiepoint.jit import kernel

WHOLE_TABLE = 1 << 40  # as a block's rows: a call into Python costs more than any cache miss

_FIRST_STEP = 6e-6  # relative; the cube root of the rounding error suits central differences
_MAX_BEND = 1e-3  # a step is too long if its second difference is this share of its first,
_MIN_CHANGE = 1e-9  # and too short if it changes the residuals by less than this share of the data
_ROUNDING = 1e-13
_STEP_FACTOR, _STEP_TRIALS = 100.0, 5


_model_of_handle: WeakValueDictionary[int, Any] = WeakValueDictionary()


def handle_of(model: Any) -> float:
    """The first constant of a model whose kernels are `solve_in_python` or `evaluate_in_python`.

    Those call its methods `solve_sample` and `evaluate_rows`.
    """
    _model_of_handle[id(model)] = model
    return float(id(model))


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
        for index in range(len(params) if with_jacobian else 0):
            step, trend, line = _FIRST_STEP * (abs(params[index]) or 1.0), 0, (1 + index) * centre.shape[1]
            for _ in range(_STEP_TRIALS):
                high, low = params.copy(), params.copy()
                high[index], low[index] = params[index] + step, params[index] - step
                width, above, below = high[index] - low[index], residuals_of(high, inputs), residuals_of(low, inputs)
                advice = _place_slopes(above, centre, below, width, magnitude, trend, out, line)
                if advice == 0 or advice == -trend:
                    break
                step, trend = max(step * _STEP_FACTOR, _FIRST_STEP**2) if advice > 0 else step / _STEP_FACTOR, advice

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
    above: Floats, centre: Floats, below: Floats, width: float, magnitude: float, trend: int, out: Floats, first: int
) -> int:
    """Write central differences, unless a lengthened step overshot. Return whether to lengthen (1) or shorten (-1)."""
    change = bend = 0.0
    for line in range(centre.shape[1]):
        for row in range(len(centre)):
            rise, fall = above[row, line] - centre[row, line], centre[row, line] - below[row, line]
            change += abs(rise + fall) if abs(centre[row, line]) < math.inf else 0.0
            bend += abs(rise - fall) if abs(centre[row, line]) < math.inf else 0.0
    is_straight = bend <= _MAX_BEND * change + _ROUNDING * magnitude and math.isfinite(change)
    for line in range(centre.shape[1] if is_straight or trend <= 0 else 0):
        for row in range(len(centre)):
            out[np.uintp(first + line), row] = (above[row, line] - below[row, line]) * (1 / width)
    return -1 if not is_straight else 1 if change < _MIN_CHANGE * magnitude else 0


def _solve(constants: Floats, sample: Floats, solutions: Floats) -> int:
    with np.errstate(all="ignore"):
        return _model_of_handle[int(constants[0])].solve_sample(constants, sample, solutions)


def _evaluate(constants: Floats, *arguments: Any) -> None:
    with np.errstate(all="ignore"):
        _model_of_handle[int(constants[0])].evaluate_rows(constants, *arguments)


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
