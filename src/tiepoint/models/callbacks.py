"""The bridge from the engine to functions written with NumPy: derivatives by differences, and calls back to Python."""

from collections.abc import Callable
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numba import objmode

from tiepoint.arrays import Floats
from tiepoint.jit import kernel

WHOLE_TABLE = 1 << 40  # as a block's rows: a call into Python costs more than any cache miss

_FIRST_STEP = 6e-6  # relative; the cube root of the rounding error suits central differences
_MAX_BEND = 1e-3  # a step is too long if its second difference is this share of its first,
_MIN_CHANGE = 1e-9  # and too short if it changes the residuals by less than this share of the data
_STEP_FACTOR, _STEP_TRIALS = 100.0, 5


_model_of_handle: WeakValueDictionary[int, Any] = WeakValueDictionary()


def handle_of(model: Any) -> float:
    """The first constant of a model whose kernels are `solve_in_python` or `evaluate_in_python`.

    Those call its methods `solve_sample` and `evaluate_rows`.
    """
    _model_of_handle[id(model)] = model
    return float(id(model))


def evaluator_of(residuals_of: Callable[..., Floats]) -> Callable[..., None]:
    """An `evaluate`, for Python or for Numba, from `residuals_of(params, columns)`, which gives components × rows."""

    def evaluate(
        constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
    ) -> None:
        columns = data[:-1, start:stop]
        centre = residuals_of(params.copy(), columns)
        size = len(centre)
        _place(centre, out, 0, 1.0)
        magnitude = _length(centre) + _length(columns[-1:].copy()) if with_jacobian else 0.0
        for index in range(len(params) if with_jacobian else 0):
            step, trend = _FIRST_STEP * (abs(params[index]) or 1.0), 0
            for _ in range(_STEP_TRIALS):
                high, low = params.copy(), params.copy()
                high[index], low[index] = params[index] + step, params[index] - step
                width, above, below = high[index] - low[index], residuals_of(high, columns), residuals_of(low, columns)
                rise = above - below
                change, bend = _length(rise), _length(above + below - 2 * centre)
                if trend <= 0 and not bend <= _MAX_BEND * change + _MIN_CHANGE * magnitude:
                    step, trend = step / _STEP_FACTOR, -1
                elif trend >= 0 and change < _MIN_CHANGE * magnitude:
                    step, trend = max(step * _STEP_FACTOR, _FIRST_STEP**2), 1
                else:
                    break
            _place(rise, out, (1 + index) * size, 1 / width)

    return evaluate


@kernel
def _place(values: Floats, out: Floats, first: int, factor: float) -> None:
    for line in range(len(values)):
        for row in range(values.shape[1]):
            out[first + line, row] = values[line, row] * factor


@kernel
def _length(values: Floats) -> float:
    """The sum of magnitudes, without the rows for which the function has no value."""
    total = 0.0
    for line in range(len(values)):
        for row in range(values.shape[1]):
            total += abs(values[line, row]) if np.isfinite(values[line, row]) else 0.0
    return total


def _holding_the_gil(function: Any) -> Any:
    """A kernel that only calls Python. Numba warns of those that claim to release the GIL."""
    dispatcher = kernel(function)
    dispatcher.targetoptions["nogil"] = False
    return dispatcher


def _solve(constants: Floats, sample: Floats, solutions: Floats) -> int:
    with np.errstate(all="ignore"):
        return _model_of_handle[int(constants[0])].solve_sample(constants, sample, solutions)


def _evaluate(constants: Floats, *arguments: Any) -> None:
    with np.errstate(all="ignore"):
        _model_of_handle[int(constants[0])].evaluate_rows(constants, *arguments)


@_holding_the_gil
def solve_in_python(constants: Floats, sample: Floats, solutions: Floats) -> int:
    with objmode(count="intp"):
        count = _solve(constants, sample, solutions)
    return count


@_holding_the_gil
def evaluate_in_python(
    constants: Floats, params: Floats, data: Floats, start: int, stop: int, out: Floats, with_jacobian: bool
) -> None:
    with objmode():
        _evaluate(constants, params, data, start, stop, out, with_jacobian)
