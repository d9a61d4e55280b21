"""What kernels need and Numba lacks: calls by address, arrays on the stack, and arrays without reference counts."""

from collections.abc import Callable
from typing import Any

from numba.core import cgutils, types
from numba.extending import intrinsic

VECTOR, TABLE = types.float64[::1], types.float64[:, ::1]
CACHE_LINE_BYTES = 64


@intrinsic
def borrowed(_: Any, value: Any) -> Any:
    """The same array, or tuple that holds arrays, but free of reference counting, over which threads would contend.

    It is valid for as long as the kernel's caller holds the original.
    """
    return value(value), lambda context, builder, _, values: _borrow(context, builder, value, values[0])


def _borrow(context: Any, builder: Any, kind: Any, given: Any) -> Any:
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, given)
        array.meminfo = cgutils.get_null_value(array.meminfo.type)
        return array._getvalue()
    if isinstance(kind, types.BaseTuple):
        members = zip(kind, cgutils.unpack_tuple(builder, given), strict=True)
        return context.make_tuple(builder, kind, [_borrow(context, builder, *member) for member in members])
    return given


def address_of(function: Any, signature: Any) -> int:
    """Compile or load a kernel."""
    function.compile(signature.args)
    compiled = function.overloads[signature.args]
    assert types.unliteral(compiled.signature.return_type) == signature.return_type
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def caller_of(callee: Any) -> Callable[..., Any]:
    """`call(address, arguments)` for kernels of one signature. They borrow their arrays, and may raise."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        convention = context.call_conv
        pointer = convention.get_function_type(callee.return_type, callee.args).as_pointer()
        function, given = builder.inttoptr(values[0], pointer), cgutils.unpack_tuple(builder, values[1])
        arguments = [_borrow(context, builder, *each) for each in zip(callee.args, given, strict=True)]
        status, result = convention.call_function(builder, function, callee.return_type, callee.args, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    def call(_: Any, address: Any, arguments: Any) -> Any:
        return callee.return_type(types.intp, types.Tuple(callee.args)), generate

    return intrinsic(call)


@intrinsic(prefer_literal=True)
def scratch(_: Any, rows: Any, columns: Any) -> Any:
    """An uninitialised table of constant size on the stack. It must not outlive the function that asks for it."""
    if not (isinstance(rows, types.IntegerLiteral) and isinstance(columns, types.IntegerLiteral)):
        return None
    shape = rows.literal_value, columns.literal_value

    def generate(context: Any, builder: Any, *_: Any) -> Any:
        table = context.make_array(TABLE)(context, builder)
        memory = cgutils.alloca_once(builder, context.get_value_type(types.float64), size=shape[0] * shape[1])
        memory.align = CACHE_LINE_BYTES
        sizes = [context.get_constant(types.intp, each) for each in (*shape, 8 * shape[1], 8)]
        context.populate_array(table, data=memory, shape=sizes[:2], strides=sizes[2:], itemsize=sizes[3], meminfo=None)
        return table._getvalue()

    return TABLE(rows, columns), generate
