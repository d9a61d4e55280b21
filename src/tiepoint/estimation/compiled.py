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

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from numba.core import cgutils, types
from numba.extending import intrinsic, register_jitable

from tiepoint.arrays import Floats
from tiepoint.jit import OPTIONS, Function, inlined, kernel
from tiepoint.simd import Vector, load, store

LANES = 8
BLOCK_ROWS = 128  # a block's residuals and derivatives stay in the first-level cache
MAX_SOLUTIONS = 16

_VECTOR, _TABLE = types.float64[::1], types.float64[:, ::1]
_SOLVE = types.intp(_VECTOR, _TABLE, _TABLE)
_EVALUATE = types.none(_VECTOR, _VECTOR, _TABLE, types.intp, types.intp, _TABLE, types.boolean)
_STEP = types.none(_VECTOR, _VECTOR, _VECTOR, _VECTOR)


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
    damping: float = 1e-6  # of the first Levenberg-Marquardt step
    sharpness: float = 0.0  # how much more a close fit counts than a loose one


def address_of(function: Any, signature: Any) -> int:
    """Compile or load a kernel."""
    function.compile(signature.args)
    compiled = function.overloads[signature.args]
    assert types.unliteral(compiled.signature.return_type) == signature.return_type
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@cache
def addresses(solve: Any, evaluate: Any, step: Any) -> tuple[int, int, int]:
    return address_of(solve, _SOLVE), address_of(evaluate, _EVALUATE), address_of(step, _STEP)


def _unowned(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """An array that the callee only borrows, and so counts no references to: each count is an atomic instruction."""
    if not isinstance(kind, types.Array):
        return value
    array = context.make_array(kind)(context, builder, value)
    array.meminfo = cgutils.get_null_value(array.meminfo.type)
    return array._getvalue()


def uncounted(function: Function) -> Function:
    """As `jitable`, for a function that allocates nothing and is called too often to count references."""
    return register_jitable(_nrt=False, **OPTIONS)(function)


def kernel_with(**options: bool) -> Callable[[Function], Function]:
    """`kernel`, with other options for Numba. `_nrt=False` makes it `uncounted`."""

    def decorate(function: Function) -> Function:
        dispatcher: Any = kernel(function)
        dispatcher.targetoptions.update(options)
        return dispatcher

    return decorate


def caller_of(callee: Any) -> Callable[..., Any]:
    """`call(address, arguments)` for kernels of one signature. Their exceptions pass through."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(callee.return_type, callee.args).as_pointer()
        function, given = builder.inttoptr(values[0], pointer), cgutils.unpack_tuple(builder, values[1])
        arguments = [_unowned(context, builder, *each) for each in zip(callee.args, given, strict=True)]
        status, result = convention.call_function(builder, function, callee.return_type, callee.args, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    def call(_: Any, address: Any, arguments: Any) -> Any:
        return callee.return_type(types.intp, types.Tuple(callee.args)), generate

    return intrinsic(call)


call_solve, call_evaluate, call_step = caller_of(_SOLVE), caller_of(_EVALUATE), caller_of(_STEP)


@intrinsic(prefer_literal=True)
def scratch(_: Any, rows: Any, columns: Any) -> Any:
    """An uninitialised table of constant size on the stack. It must not outlive the function that asks for it."""
    if not (isinstance(rows, types.IntegerLiteral) and isinstance(columns, types.IntegerLiteral)):
        return None
    shape = rows.literal_value, columns.literal_value

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        table = context.make_array(_TABLE)(context, builder)
        memory = cgutils.alloca_once(builder, context.get_value_type(types.float64), size=shape[0] * shape[1])
        memory.align = 8 * LANES
        sizes = [context.get_constant(types.intp, each) for each in (*shape, 8 * shape[1], 8)]
        context.populate_array(table, data=memory, shape=sizes[:2], strides=sizes[2:], itemsize=sizes[3], meminfo=None)
        return table._getvalue()

    return _TABLE(rows, columns), generate


@inlined
def padded(rows: int) -> int:
    return (rows + LANES - 1) & -LANES


@inlined
def lanes(table: Floats, line: int, start: int) -> Vector:
    """`table[line, start : start + LANES]`."""
    return load(table, line * table.shape[1] + start, LANES)


@inlined
def lanes3(table: Floats, line: int, start: int) -> tuple[Vector, Vector, Vector]:
    return lanes(table, line, start), lanes(table, line + 1, start), lanes(table, line + 2, start)


@inlined
def put(table: Floats, line: int, start: int, vector: Vector) -> None:
    store(table, line * table.shape[1] + start, vector)


@inlined
def put3(table: Floats, line: int, every: int, start: int, vectors: tuple[Vector, Vector, Vector]) -> None:
    """Write three vectors to lines that lie `every` apart."""
    put(table, line, start, vectors[0])
    put(table, line + every, start, vectors[1])
    put(table, line + 2 * every, start, vectors[2])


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
