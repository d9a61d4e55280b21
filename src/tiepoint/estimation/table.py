"""The table that the engine works on: usable rows only, centred and scaled, stored by column."""

import math
from typing import Any

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.estimation.compiled import CompiledModel, call_evaluate, call_step
from tiepoint.jit import inlined, jitable, kernel, uncounted_kernel
from tiepoint.jit.simd import Vector, sqrt, store
from tiepoint.lanes import LANES, lanes, whole_vectors

# Which columns share a scale; the second input's always do. Under the last two, residuals keep their units.
EACH_COLUMN, EACH_INPUT, ALL_COLUMNS, SECOND_INPUT_ONLY, UNSCALED = range(5)
CENTRE, SCALE = 0, 1  # the lines of a frame: table = (input - centre) / scale
FIRST_ROW: Any = np.intp(0)  # for a literal 0, Numba would compile the callee a second time
GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
MAX_LOPSIDEDNESS = 1000.0  # one side of the data that is wider than the other by more holds no-data values like 3e38
_PROBES = 15  # a frame has only to be of the right order, whatever the outliers


@kernel
def fill_table(a: Floats, b: Floats, scaling: int, frame: Floats, data: Floats) -> int:
    """Choose the frame, and write both inputs to `data` in it. Return how many values are not finite."""
    rows, split, columns = len(a), a.shape[1], frame.shape[1]
    for column in range(columns):
        source, index = (a, column) if column < split else (b, column - split)
        kept = scaling == UNSCALED or (scaling == SECOND_INPUT_ONLY and column < split)
        frame[CENTRE, column], frame[SCALE, column] = (0.0, 1.0) if kept else _centre_and_spread(source, index)
    faults = 0
    for column in range(columns):
        for other in range(0 if scaling == EACH_COLUMN and column < split else columns):
            shared = scaling == ALL_COLUMNS or (other < split) == (column < split)
            if shared and frame[SCALE, other] > frame[SCALE, column]:
                frame[SCALE, column] = frame[SCALE, other]
        if frame[SCALE, column] == 0:
            frame[SCALE, column] = 1.0
        source, index = (a, column) if column < split else (b, column - split)
        centre, factor = frame[CENTRE, column], 1 / frame[SCALE, column]
        for row in range(rows):
            value = (source[row, np.uintp(index)] - centre) * factor
            data[column, row] = value
            faults += not math.isfinite(value)
    unit = frame[SCALE, columns - 1] if scaling < SECOND_INPUT_ONLY else 1.0
    for row in range(rows):
        data[columns, row] = unit
    pad(data, rows)
    return faults


@jitable
def _centre_and_spread(source: Floats, column: int) -> tuple[float, float]:
    probes = np.empty(_PROBES)
    for probe in range(_PROBES):
        value, place = source[int(probe * GOLDEN_RATIO % 1 * len(source)), column], probe
        while place > 0 and probes[place - 1] > value:
            probes[place] = probes[place - 1]
            place -= 1
        probes[place] = value
    centre, spread = probes[_PROBES // 2], (probes[-3] - probes[2]) / 2
    for gap in (centre - probes[3], probes[-4] - centre):
        spread = MAX_LOPSIDEDNESS * gap if 0 < MAX_LOPSIDEDNESS * gap < spread else spread
    if spread == 0:
        for row in range(len(source)):
            if abs(source[row, column] - centre) > spread:
                spread = abs(source[row, column] - centre)
    return centre, spread


@jitable
def pad(table: Floats, count: int) -> None:
    """Fill the last vector with rows that no model fits."""
    for column in range(len(table)):
        for row in range(count, whole_vectors(count)):
            table[column, row] = math.nan


@uncounted_kernel
def gather(data: Floats, rows: Integers, count: int, out: Floats) -> None:
    """Copy the first `count` of `rows` into a table of their own."""
    for column in range(len(data)):
        for index in range(count):
            out[column, index] = data[column, np.uintp(rows[index])]
    pad(out, count)


@uncounted_kernel
def take_step(model: CompiledModel, params: Floats, delta: Floats, out: Floats) -> None:
    """One kernel serves Python and the compiled refinement, so that the first large problem compiles nothing more."""
    call_step(model.stepper, (model.constants, params, delta, out))


@jitable
def new_block(model: CompiledModel, count: int, with_jacobian: bool) -> Floats:
    """Room for what `evaluate` writes, and with the Jacobian a last line for weights."""
    lines = model.residual_size * (model.freedom + 1) + 1 if with_jacobian else model.residual_size
    return np.empty((lines, whole_vectors(count if count < model.block_rows else model.block_rows)))


@inlined
def squared_norms(residual_size: int, block: Floats, offset: int, factor: Vector) -> Vector:
    """Of the residuals that `evaluate` wrote, in the caller's units."""
    component = lanes(block, 0, offset) * factor
    squares = component * component
    for line in range(1, residual_size):
        component = lanes(block, line, offset) * factor
        squares += component * component
    return squares


@kernel
def measure(model: CompiledModel, params: Floats, data: Floats, start: int, stop: int, out: Floats) -> None:
    """The residuals of these rows: signed where they have one component, else their norms."""
    block = new_block(model, stop - start, False)
    for first in range(start, stop, model.block_rows):
        last = min(first + model.block_rows, stop)
        call_evaluate(model.evaluator, (model.constants, params, data, first, last, block, False))
        for row in range(first, last, LANES):
            factor = lanes(data, len(data) - 1, row)
            if model.residual_size == 1:
                store(out, row, lanes(block, 0, row - first) * factor)
            else:
                store(out, row, sqrt(squared_norms(model.residual_size, block, row - first, factor)))
