"""A model joined with its data: what the stages of `fit` and `ransac` work on."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.errors import EstimationError
from tiepoint.estimation.compiled import MAX_SOLUTIONS, CompiledModel, call_evaluate, call_solve
from tiepoint.estimation.model import Model
from tiepoint.estimation.table import CENTRE, GOLDEN_RATIO, MAX_LOPSIDEDNESS, SCALE, gather, measure, take_step
from tiepoint.jit import kernel
from tiepoint.lanes import LANES, whole_vectors
from tiepoint.parallel import limit_threads, run_ranges

ROWS_PER_TASK = 1 << 16
_UNTHREADED = nullcontext()
_FLAT = 1e-7  # data this much thinner than it is long has lost a dimension
_PROBED_ROWS, _SPREAD_ROWS = 64, 256
_MIN_DRAWS, _DRAW_FLOPS = 20, 300_000_000
_RESOLUTION = 1e-10  # of the data's spread: smaller residuals are rounding


@dataclass(eq=False)  # never changed, but a frozen one would add a twentieth to a small fit
class Problem:
    """A model with the usable rows of its data."""

    model: Model
    compiled: CompiledModel
    data: Floats
    count: int
    widths: tuple[int, int]  # of the caller's inputs
    split: int  # the table's columns before this one come from the first input
    frame: Floats
    usable: Mask | None  # None where all rows are
    sigma: Floats | None
    time_unit: str | None = None  # in which the first input counts, if it holds dates or durations

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, ({each.name: getattr(self, each.name) for each in fields(self) if each.name != "compiled"},)

    def columns(self) -> Floats:
        return self.data[:-1, : self.count]

    def inputs(self) -> tuple[Floats, Floats]:
        """Views of the table, by row."""
        return self.data[: self.split, : self.count].T, self.data[self.split : -1, : self.count].T

    def moments(self, lines: Floats) -> Floats:
        """The products of each two lines, with an entry for each row, summed with the weights of least squares."""
        if self.sigma is None:
            return lines @ lines.T
        return lines * (self.sigma.min() / self.sigma) ** 2 @ lines.T

    def mean_and_scatter(self) -> tuple[Floats, Floats]:
        """Of the columns, with the weights of least squares."""
        lines = self.data[:, : self.count].copy()
        lines[-1] = 1
        moments = self.moments(lines)
        mean = moments[-1, :-1] / moments[-1, -1]
        return mean, moments[:-1, :-1] - moments[-1, :-1, None] * mean

    @cached_property
    def spread(self) -> float:
        """The size of the data, in the units of the residuals."""
        return self.model.spread(self) * self.unit

    def spread_of(self, columns: slice) -> float:
        """The largest standard deviation among these columns, as their quantiles show it."""
        values = np.sort(self.thinned(_SPREAD_ROWS).data[columns, : min(self.count, _SPREAD_ROWS)])
        for tail in (values.shape[1] // 6, 0):
            low, middle, high = values[:, [tail, values.shape[1] // 2, -1 - tail]].T
            narrower = np.minimum(middle - low, high - middle)
            spreads = np.minimum((high - low) / 2, np.where(narrower > 0, MAX_LOPSIDEDNESS * narrower, np.inf))
            if spread := float(spreads.max()):
                return spread
        return float(np.abs(values).max()) or 1.0

    @property
    def unit(self) -> float:
        """The usual factor from the residuals of `evaluate` to the caller's."""
        return float(self.data[-1, 0] if self.sigma is None else np.median(self.data[-1, : self.count]))

    @cached_property
    def resolution(self) -> float:
        """The size of residual that rounding explains, also where the data has passed through single precision."""
        centre, scale = self.frame[..., None]
        values = np.clip(self.columns()[:, :_PROBED_ROWS] * scale + centre, -1e38, 1e38)
        slack = 1e-13 * (np.abs(values) + np.abs(centre))
        is_single = (np.abs(values - values.astype(np.float32)) <= slack).all() and (
            np.abs(values - values.round()) > slack
        ).any()
        offset = float(np.abs(centre / scale).max())
        return self.spread * max(_RESOLUTION, (offset + 32) * 2.0**-23 if is_single else offset * 2.0**-48)

    @property
    def max_iterations(self) -> int:
        """The model's default, or fewer where each sample is a large system to solve."""
        return min(self.model.max_iterations, _MIN_DRAWS + _DRAW_FLOPS // self.compiled.freedom**3)

    def thinned(self, most: int) -> "Problem":
        """With at most this many rows, spread evenly."""
        if self.count <= most:
            return self
        return self.subset(
            ((np.arange(most) + np.arange(most) * GOLDEN_RATIO % 1) * (self.count / most)).astype(np.intp)
        )

    def subset(self, rows: Integers) -> "Problem":
        """These rows, in the same frame."""
        data = np.empty((len(self.data), whole_vectors(len(rows))))
        gather(self.data, rows, len(rows), data)
        sigma = None if self.sigma is None else self.sigma[rows]
        return Problem(self.model, self.compiled, data, len(rows), self.widths, self.split, self.frame, None, sigma)

    def residuals(self, params: Floats) -> Floats:
        """In the caller's units, or in sigmas where those are given."""
        out = np.empty(self.data.shape[1])
        self.in_pieces(partial(measure, self.compiled, params, self.data), out)
        return out[: self.count]

    def linearised(self, params: Floats) -> Floats:
        """The residuals and then their derivatives, as `evaluate` gives them."""
        out = np.empty((self.compiled.residual_size * (self.compiled.freedom + 1), self.data.shape[1]))
        _linearise(self.compiled, params, self.data, self.count, out)
        return out

    def distances(self, params: Floats) -> Floats:
        residuals = self.residuals(params)
        return np.abs(residuals, out=residuals)

    def threads(self, most: int | None) -> AbstractContextManager[None]:
        """As `limit_threads`, at no cost to the many small problems that use one anyway."""
        return _UNTHREADED if self.count <= ROWS_PER_TASK and most in (None, 1) else limit_threads(most)

    def in_pieces(self, function: Callable[..., Any], *more: Any) -> list[Any]:
        """Call `function(start, stop, *more)` over the rows, on all threads where they are many."""
        if self.count <= ROWS_PER_TASK or self.compiled.calls_python:
            return [function(0, self.count, *more)]
        return run_ranges(
            lambda start, stop: function(start * LANES, min(stop * LANES, self.count), *more),
            self.data.shape[1] // LANES,
            grain=ROWS_PER_TASK // LANES,
        )

    def moved(self, params: Floats, delta: Floats) -> Floats:
        out = np.empty_like(params)
        (whole := np.zeros(len(params)))[: len(delta)] = delta
        take_step(self.compiled, params, whole, out)
        return out

    def solutions(self) -> Floats:
        """Every model through the first minimal sample."""
        solutions = np.empty((MAX_SOLUTIONS, self.compiled.param_count))
        return solutions[: _solve(self.compiled, self.data, solutions)]

    def into_table(self, a: Floats) -> Floats:
        """Rows like the first input's, in the table's frame."""
        return (a - self.frame[CENTRE, : self.split]) / self.frame[SCALE, : self.split]

    def to_frame(self, first: int, size: int) -> Floats:
        """The way into the table's frame for these columns, as a homogeneous matrix."""
        matrix = np.zeros((size + 1, size + 1))
        for row, (centre, scale) in enumerate(self.frame.T[first : first + size].tolist()):
            matrix[row, row], matrix[row, size] = 1 / scale, -centre / scale
        matrix[size, size] = 1.0
        return matrix

    def check_spans(self) -> None:
        """Raise if the rows cannot determine the model, saying why."""
        if self.thinned(_SPREAD_ROWS)._lack() and (lack := self._lack()):
            raise EstimationError(f"{self.model.name} is not determined: the {self.count} rows of {lack}.")

    def _lack(self) -> str | None:
        for name, (points, needed) in zip(self.model.inputs, self.model.spans(self), strict=False):
            if (rank := _rank(points.T.copy(), needed)) < needed:
                return f"{name} {self.model.lack(rank, needed)}"
        return None


def _restored(values: dict[str, Any]) -> Problem:
    """Kernels' addresses hold in one process only."""
    return Problem(compiled=values["model"].compile(*values["widths"]), **values)


@kernel
def _linearise(model: CompiledModel, params: Floats, data: Floats, count: int, out: Floats) -> None:
    call_evaluate(model.evaluator, (model.constants, params, data, 0, count, out, True))


@kernel
def _solve(model: CompiledModel, sample: Floats, solutions: Floats) -> int:
    return call_solve(model.solver, (model.constants, sample, solutions))


@kernel
def _rank(points: Floats, needed: int) -> int:
    """How many dimensions these columns span, up to `needed`: the way to the farthest is projected out in turn."""
    (size, count), way, longest = points.shape, np.empty(len(points)), 0.0
    for rank in range(needed):
        farthest, reach = 0, 0.0
        for row in range(count):
            squared = 0.0
            for axis in range(size):
                squared += (points[axis, row] - points[axis, 0]) ** 2
            farthest, reach = (row, squared) if squared > reach else (farthest, reach)
        longest = max(longest, reach)
        if reach <= _FLAT**2 * longest:
            return rank
        for axis in range(size):
            way[axis] = points[axis, farthest] - points[axis, 0]
        for row in range(1, count):
            along = 0.0
            for axis in range(size):
                along += (points[axis, row] - points[axis, 0]) * way[axis]
            for axis in range(size):
                points[axis, row] -= along / reach * way[axis]
    return needed
