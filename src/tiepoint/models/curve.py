"""Any function of x and some parameters, written with NumPy."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats
from tiepoint.checks import as_numbers
from tiepoint.errors import InputError
from tiepoint.estimation.compiled import CompiledModel, add_step, addresses, given_start
from tiepoint.estimation.inputs import MAX_ROWS
from tiepoint.estimation.levenberg_marquardt import CONVERGED, minimise
from tiepoint.estimation.losses import Loss
from tiepoint.estimation.posterior import Posterior
from tiepoint.estimation.problem import Problem
from tiepoint.models.callbacks import (
    PYTHON_BLOCK_ROWS,
    FreeModel,
    constants_of,
    evaluate_in_python,
    evaluator_of,
    rows_of,
)
from tiepoint.models.user_functions import with_checks

_SAMPLE_STEPS = 12
_PROBED_ROWS = 64
_BOLD_ROWS, _BOLD_STEPS, _BOLD_TOLERANCE = 4096, 10, 1e-6
_CAUTIOUS_STEPS, _CAUTIOUS_TOLERANCE = 2000, 1e-11
_IN_PLAY = 1e-4  # of the most that a parameter has mattered
_CAUTION = 1000.0  # doubling a parameter is damped as if it added this many times the cost


@dataclass(frozen=True, eq=False)
class Curve(FreeModel):
    """y = f(x, params), fitted from `start`. x has one column or several.

    `ransac` and the robust losses call `f` on subsets of x, in any order.
    """

    f: Callable[[Floats, Floats], ArrayLike]
    start: ArrayLike
    row_shape: tuple[int, ...] = ()  # of x; this and the next are set from the data
    takes_blocks: bool = False

    inputs = ("x", "y")
    is_regression = True
    max_iterations = 500

    def __post_init__(self) -> None:
        vars(self)["start"] = start = np.array(as_numbers(self.start, "start"), ndmin=1)
        if not (callable(self.f) and start.size and np.isfinite(start).all()):
            raise InputError("Curve takes a function f(x, params), and a finite start for its parameters.")

    def bound_to(self, a: Floats, b: Floats | None) -> "Curve":
        row_shape = a.shape[-1:] if a.ndim > 1 else ()
        is_large = a.size > PYTHON_BLOCK_ROWS * math.prod(row_shape)
        bound = Curve(with_checks(self.f), self.start, row_shape)
        return replace(bound, takes_blocks=is_large and bound._is_pointwise(a.reshape(-1, *row_shape)))

    def _is_pointwise(self, x: Floats) -> bool:
        """Least squares also serves a function that needs all of x at once, as a convolution does."""
        params, some = np.multiply(self.start, 1.01) + 0.01, np.s_[:: len(x) // _PROBED_ROWS]
        try:
            with np.errstate(all="ignore"):
                whole, part = (np.asarray(self.f(each.copy(), params.copy()), float) for each in (x, x[some]))
                return bool(np.ptp(part) > 0 and np.allclose(whole[some], part, rtol=1e-12, atol=0))
        except Exception:  # a fault of the function's own will show in the fit
            return False

    def compile(self, width_a: int, width_b: int) -> CompiledModel:
        size, constants = np.size(self.start), np.append(constants_of(self), self.start)
        kernels = addresses(given_start, evaluate_in_python, add_step)
        sizes, rows = (-(-size // width_b), size, size, width_b), PYTHON_BLOCK_ROWS if self.takes_blocks else MAX_ROWS
        return CompiledModel(*kernels, constants, *sizes, _SAMPLE_STEPS, rows, calls_python=True)

    def publish(self, params: Floats, problem: Problem) -> Floats:
        return params.reshape(np.shape(self.start)).copy()

    def least_squares_start(self, problem: Problem) -> Floats:
        """Bold steps from `start` serve if they converge at once, with every parameter still in play.

        They can throw one to where it has no effect, and from there no slope leads back. Cautious steps at first
        change no parameter by much of its size.
        """
        start = np.array(self.start).ravel()
        if (undefined := np.count_nonzero(~np.isfinite(problem.residuals(start)))) > 0:
            raise InputError(f"The curve is not finite at its start, for {undefined} rows. Choose another start.")
        some = problem.thinned(_BOLD_ROWS) if self.takes_blocks else problem
        bold = Posterior(replace(some, compiled=self.roughly(some.compiled)), start.copy(), Loss())
        stop = minimise(bold, _BOLD_STEPS, _BOLD_TOLERANCE, problem.compiled.damping).stop
        if stop == CONVERGED and (bold.system.diagonal()[1:] > _IN_PLAY * bold.scaling).all():
            return bold.params
        cautious = Posterior(problem, start, Loss())
        np.divide(_CAUTION * cautious.linearise(), start**2, out=cautious.scaling, where=start**2 > 0)
        minimise(cautious, _CAUTIOUS_STEPS, _CAUTIOUS_TOLERANCE, 1.0)
        return min(cautious, Posterior(problem, bold.params, Loss()), key=Posterior.linearise).params

    def spans(self, problem: Problem) -> list[tuple[Floats, int]]:
        return [(problem.inputs()[0], min(problem.compiled.minimal - 1, 1))]

    def predict(self, params: Floats, problem: Problem, a: Floats) -> Floats:
        y = self._values(params, a.reshape(-1, *self.row_shape).copy(), problem.widths[1])
        return y[:, 0] if y.shape[1] == 1 else y

    def evaluate_rows(self, *arguments: Any) -> None:
        evaluator_of(self._inputs, self._residuals)(*arguments)

    def _inputs(self, data: Floats, start: int, stop: int) -> tuple[Floats, Floats]:
        split = math.prod(self.row_shape)
        x = rows_of(data, 0, split, start, stop).reshape(-1, *self.row_shape)
        return x, np.ascontiguousarray(data[split:-1, start:stop].T)

    def _residuals(self, params: Floats, inputs: tuple[Floats, Floats]) -> Floats:
        x, y = inputs
        return y - self._values(params, x, y.shape[1])

    def _values(self, params: Floats, x: Floats, outputs: int) -> Floats:
        y = as_numbers(self.f(x, params.reshape(self.start.shape)), "f(x)")  # type: ignore[union-attr]
        if y.size != len(x) * outputs and y.ndim:
            raise InputError(f"The curve must give a value for each row of x: {len(x)} rows gave the shape {y.shape}.")
        return y.reshape(-1, outputs) if y.ndim else np.full((len(x), outputs), y)
