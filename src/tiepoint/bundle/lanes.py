"""The adjuster's unit of work: vectors of eight doubles, and 8×8 tiles of them. Offsets are flat and unchecked."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from tiepoint.arrays import Floats
from tiepoint.jit import inlined
from tiepoint.simd import Vector, lane, load, splat, store

LANES = 8
TILE = LANES * LANES
Tile = Any  # a tuple of eight vectors


@inlined
def whole_vectors(count: int) -> int:
    """`count`, rounded up to a multiple of the lanes."""
    return (count + LANES - 1) & -LANES


def aligned_zeros(*shape: int) -> Floats:
    """An array that starts on a cache line, so that no vector in it straddles two."""
    size = int(math.prod(shape))
    spare = np.zeros(size + LANES)
    return spare[-spare.__array_interface__["data"][0] // 8 % LANES :][:size].reshape(shape)


@inlined
def zero() -> Vector:
    return splat(0.0, LANES)


@inlined
def unsigned(index: Any) -> Any:
    """An index that Numba need not test for being negative."""
    return np.uint64(index)


@inlined
def number(array: Any, offset: int) -> Any:
    """One element, without the test for a negative index."""
    return lane(load(array, offset, 1), 0)


@inlined
def vector(array: Floats, offset: int) -> Vector:
    return load(array, offset, LANES)


@inlined
def add_to(array: Floats, offset: int, addend: Vector) -> None:
    store(array, offset, vector(array, offset) + addend)


@inlined
def vectors3(array: Floats, offset: int, stride: int) -> tuple[Vector, Vector, Vector]:
    return vector(array, offset), vector(array, offset + stride), vector(array, offset + 2 * stride)


@inlined
def numbers3(array: Floats, offset: int, stride: int) -> tuple[float, float, float]:
    return number(array, offset), number(array, offset + stride), number(array, offset + 2 * stride)


@inlined
def store_all(array: Floats, offset: int, stride: int, vectors: tuple[Vector, ...]) -> None:
    for index in range(len(vectors)):
        store(array, offset + index * stride, vectors[index])


@inlined
def tile_at(array: Floats, offset: int, stride: int) -> Tile:
    last_two = vector(array, offset + 6 * stride), vector(array, offset + 7 * stride)
    return vectors3(array, offset, stride) + vectors3(array, offset + 3 * stride, stride) + last_two


@intrinsic
def transpose(_: Any, tile: Any) -> Any:
    """Exchange ever larger blocks across the diagonal: three rounds of shuffles."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, selector = cgutils.unpack_tuple(builder, values[0]), ir.VectorType(ir.IntType(32), LANES)
        for bit in 1, 2, 4:
            rows = [
                builder.shuffle_vector(
                    rows[row & ~bit],
                    rows[row | bit],
                    selector([LANES * bool(column & bit) + (column & ~bit | row & bit) for column in range(LANES)]),
                )
                for row in range(LANES)
            ]
        return context.make_tuple(builder, signature.return_type, rows)

    return tile(tile), generate


@intrinsic
def borrowed(_: Any, value: Any) -> Any:
    """The same array, or tuple that holds arrays, but free of reference counting, over which threads would contend.

    It is valid for as long as the kernel's caller holds the original.
    """

    def strip(context: Any, builder: Any, kind: Any, given: Any) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, given)
            array.meminfo = cgutils.get_null_value(array.meminfo.type)
            return array._getvalue()
        if isinstance(kind, types.BaseTuple):
            members = zip(kind, cgutils.unpack_tuple(builder, given), strict=True)
            return context.make_tuple(builder, kind, [strip(context, builder, *member) for member in members])
        return given

    return value(value), lambda context, builder, _, values: strip(context, builder, value, values[0])
