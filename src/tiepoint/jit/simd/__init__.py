"""Short vectors for kernels, where Numba's loop vectoriser cannot find them.

A vector is an LLVM value of fixed length, so it runs on any processor and uses the widest registers at hand.
Vectors support `+ - * /`, unary minus and comparisons (which give masks for `where`, `&`, `|` and `mask_bits`);
a scalar operand is spread over the lanes. `lanes` must be a compile-time constant. Nothing checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, config, types
from numba.core.codegen import get_host_cpu_features
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, overload, register_model

Vector = Any  # exists only inside kernels, where annotations are not checked

CPU_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
REGISTER_LANES = 16 if "+avx512f" in CPU_FEATURES else 8 if "+avx2" in CPU_FEATURES else 4  # of 32 bits


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, target: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), target.as_pointer())


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(lanes)), lanes))


def as_vector(context: Any, builder: Any, value: Any, given: Any, vector: VectorType) -> Any:
    if isinstance(given, VectorType):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, given, vector.dtype), ir.IntType(32)(0))
    return shuffle(builder, first, empty, [0] * vector.lanes)


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    function_type = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), arguments)


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """`lanes` consecutive elements of a contiguous array, from a flat offset."""
    if not isinstance(lanes, types.IntegerLiteral) or array.layout != "C":
        return None
    vector = VectorType(array.dtype, lanes.literal_value)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(
            _address(context, builder, array, values[0], values[1], context.get_value_type(vector)), align=1
        )

    return vector(array, types.intp, lanes), generate


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector to a contiguous array of its type, at a flat offset."""
    if array.dtype != vector.dtype or array.layout != "C":
        return None

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, values[0], values[1], values[2].type), align=1)

    return types.void(array, types.intp, vector), generate


@intrinsic
def gather_pairs(_: Any, array: Any, offsets: Any) -> Any:
    """From a contiguous uint16 array, the elements at flat `offsets` and those after them: two float32 vectors."""
    if array.dtype != types.uint16 or array.layout != "C":
        return None
    floats = VectorType(types.float32, offsets.lanes)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = ir.IntType(32)
        words = ir.Constant(ir.VectorType(word, offsets.lanes), ir.Undefined)
        for index in map(word, range(offsets.lanes)):
            address = _address(context, builder, array, values[0], builder.extract_element(values[1], index), word)
            words = builder.insert_element(words, builder.load(address, align=2), index)
        halves = builder.bitcast(words, ir.VectorType(ir.IntType(16), 2 * offsets.lanes))
        both = [shuffle(builder, halves, halves, range(start, 2 * offsets.lanes, 2)) for start in (0, 1)]
        both = [builder.uitofp(half, context.get_value_type(floats)) for half in both]
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(floats, 2)(array, offsets), generate


@intrinsic(prefer_literal=True)
def splat(_: Any, value: Any, lanes: Any) -> Any:
    """A vector with `value`, whose type it takes, in every lane."""
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = VectorType(types.unliteral(value), lanes.literal_value)
    return vector(value, lanes), lambda context, builder, _, values: as_vector(
        context, builder, values[0], value, vector
    )


@intrinsic
def convert(_: Any, vector: Any, dtype: Any) -> Any:
    """The lanes as another type, such as `np.float32`. Floats become integers by truncation."""
    source, target = vector.dtype, dtype.instance_type
    result = VectorType(target, vector.lanes)
    widens = target.bitwidth > source.bitwidth
    if isinstance(source, types.Float):
        name = ("fpext" if widens else "fptrunc") if isinstance(target, types.Float) else "fptosi"
    elif isinstance(target, types.Float):
        name = "sitofp" if source.signed else "uitofp"
    else:
        name = ("sext" if source.signed else "zext") if widens else "trunc"
    return result(vector, dtype), lambda context, builder, _, values: getattr(builder, name)(
        values[0], context.get_value_type(result)
    )


@intrinsic
def lane(_: Any, vector: Any, index: Any) -> Any:
    """One lane's value."""
    return vector.dtype(vector, types.intp), lambda _, builder, __, values: builder.extract_element(*values)


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, whose number must be a power of two."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        add = builder.fadd if isinstance(vector.dtype, types.Float) else builder.add
        value, half = values[0], vector.lanes // 2
        while half:
            value = add(*(shuffle(builder, value, value, range(start, start + half)) for start in (0, half)))
            half //= 2
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), generate


@intrinsic
def sqrt(_: Any, vector: Any) -> Any:
    """The square root of each lane."""
    name = f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}"
    return vector(vector), lambda _, builder, __, values: call_llvm(builder, name, values[0].type, values[0])


@intrinsic
def where(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the mask's lanes and `otherwise` in the rest. One of the two may be a scalar."""
    vector = chosen if isinstance(chosen, VectorType) else otherwise

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values[1:], signature.args[1:], strict=True)
        return builder.select(values[0], *(as_vector(context, builder, *each, vector) for each in operands))

    return vector(mask, chosen, otherwise), generate


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, whose bit i is lane i."""
    return types.int64(mask), lambda _, builder, __, values: builder.zext(
        builder.bitcast(values[0], ir.IntType(mask.lanes)), ir.IntType(64)
    )


@intrinsic
def trailing_zeros(_: Any, bits: Any) -> Any:
    """The place of an integer's lowest set bit: of `mask_bits`, the first lane that is true."""
    return bits(bits), lambda _, builder, __, values: builder.cttz(values[0], ir.IntType(1)(False))


@intrinsic
def transpose(_: Any, tile: Any) -> Any:
    """Of a tuple of as many vectors as each has lanes, by exchanging ever larger blocks across the diagonal."""
    size = len(tile)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, selector = cgutils.unpack_tuple(builder, values[0]), ir.VectorType(ir.IntType(32), size)
        for bit in (1 << power for power in range(size.bit_length() - 1)):
            rows = [
                builder.shuffle_vector(
                    rows[row & ~bit],
                    rows[row | bit],
                    selector([size * bool(column & bit) + (column & ~bit | row & bit) for column in range(size)]),
                )
                for row in range(size)
            ]
        return context.make_tuple(builder, signature.return_type, rows)

    return tile(tile), generate


def _lanewise(build: Callable[..., Any], *, gives_mask: bool = False) -> Callable[..., Any]:
    """The signature and code of an operation on two operands, from `build(builder, is_float, left, right)`."""

    def define(_: Any, left: Any, right: Any) -> Any:
        vectors = {each for each in (left, right) if isinstance(each, VectorType)}
        if len(vectors) != 1:
            return None
        vector = vectors.pop()

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            both = [as_vector(context, builder, *each, vector) for each in zip(values, signature.args, strict=True)]
            return build(builder, isinstance(vector.dtype, types.Float), *both)

        return (VectorType(types.boolean, vector.lanes) if gives_mask else vector)(left, right), generate

    return define


def _instruction(for_floats: str, for_integers: str) -> Callable[..., Any]:
    return _lanewise(lambda builder, is_float, *both: getattr(builder, for_floats if is_float else for_integers)(*both))


def _compare(builder: Any, is_float: bool, symbol: str, left: Any, right: Any) -> Any:
    return (builder.fcmp_ordered if is_float else builder.icmp_signed)(symbol, left, right)


def _comparison(symbol: str) -> Callable[..., Any]:
    return _lanewise(lambda builder, is_float, *both: _compare(builder, is_float, symbol, *both), gives_mask=True)


def _extreme(symbol: str) -> Callable[..., Any]:
    return _lanewise(lambda builder, is_float, *both: builder.select(_compare(builder, is_float, symbol, *both), *both))


def _define_operator(define: Callable[..., Any], *operators: Any) -> None:
    """Emit the instruction in place: an `overload` would compile a function for each use."""

    class OnVectors(AbstractTemplate):
        def generic(self, operands: Any, _: Any) -> Any:
            defined = define(None, *operands) if len(operands) == 2 else None
            return defined and defined[0]

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return define(None, *signature.args)[1](context, builder, signature, values)

    for each in operators:
        infer_global(each)(OnVectors)
        for operands in (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType):
            lower_builtin(each, *operands)(lower)


minimum, maximum = intrinsic(_extreme("<")), intrinsic(_extreme(">"))
_define_operator(_instruction("fadd", "add"), operator.add, operator.iadd)
_define_operator(_instruction("fsub", "sub"), operator.sub, operator.isub)
_define_operator(_instruction("fmul", "mul"), operator.mul, operator.imul)
_define_operator(_instruction("fdiv", "sdiv"), operator.truediv, operator.itruediv)
_define_operator(_instruction("and_", "and_"), operator.and_, operator.iand)
_define_operator(_instruction("or_", "or_"), operator.or_, operator.ior)
_define_operator(_comparison("<"), operator.lt)
_define_operator(_comparison("<="), operator.le)
_define_operator(_comparison(">"), operator.gt)
_define_operator(_comparison(">="), operator.ge)
_define_operator(_comparison("=="), operator.eq)


@overload(operator.neg, strict=False, jit_options={"forceinline": True})
def _negate(vector: Any) -> Any:
    return (lambda vector: 0 - vector) if isinstance(vector, VectorType) else None
