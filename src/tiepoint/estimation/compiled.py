"""The contract between the engine and a model: three kernels, which the engine calls by address.

So the engine is compiled once for all models, and a new model costs only the compilation of its own kernels. A call
covers a whole sample or a block of rows, so the indirection takes no measurable time.

    solve(constants, sample, solutions) -> count
        Write each model through the sample's first rows as a row of `solutions`.
    evaluate(constants, params, data, start, stop, out, with_jacobian)
        Write the residuals of these rows to the first lines of `out`, one line a component; then, if asked, their
        derivatives by each degree of freedom in turn.
    step(constants, params, delta, out)
        Move `params` along those degrees of freedom.

`data` and `sample` are tables stored by column and padded to whole vectors: `data[column, row]`. The last column is
the factor that turns a row's residual into the caller's units.
"""

from functools import cache
from typing import Any, NamedTuple

from numba import types

from tiepoint.arrays import Floats
from tiepoint.jit import kernel
from tiepoint.jit.intrinsics import TABLE, VECTOR, address_of, caller_of

BLOCK_ROWS = 128  # a block's residuals and derivatives stay in the first-level cache
MAX_SOLUTIONS = 16

_SOLVE = types.intp(VECTOR, TABLE, TABLE)
_EVALUATE = types.none(VECTOR, VECTOR, TABLE, types.intp, types.intp, TABLE, types.boolean)
_STEP = types.none(VECTOR, VECTOR, VECTOR, VECTOR)


class CompiledModel(NamedTuple):
    """A model as the engine sees it."""

    solver: int
    evaluator: int
    stepper: int
    constants: Floats
    minimal: int  # rows in a minimal sample
    param_count: int
    freedom: int
    residual_size: int
    sample_steps: int = 0  # Gauss-Newton steps that fit a sample, for a model whose solver gives only a start
    block_rows: int = BLOCK_ROWS
    calls_python: bool = False  # a user's function, which gets one thread
    damping: float = 1e-6  # of the first Levenberg-Marquardt step
    sharpness: float = 0.0  # how much more a close fit counts than a loose one


@cache
def addresses(solve: Any, evaluate: Any, step: Any) -> tuple[int, int, int]:
    return address_of(solve, _SOLVE), address_of(evaluate, _EVALUATE), address_of(step, _STEP)


call_solve, call_evaluate, call_step = caller_of(_SOLVE), caller_of(_EVALUATE), caller_of(_STEP)


@kernel
def add_step(constants: Floats, params: Floats, delta: Floats, out: Floats) -> None:
    """The `step` of a model whose parameters are free."""
    for index in range(len(params)):
        out[index] = params[index] + delta[index]


@kernel
def given_start(constants: Floats, sample: Floats, solutions: Floats) -> int:
    """The `solve` of a model that is fitted to each sample by iteration, from the start that `constants` ends with."""
    size = solutions.shape[1]
    for index in range(size):
        solutions[0, index] = constants[len(constants) - size + index]
    return 1
