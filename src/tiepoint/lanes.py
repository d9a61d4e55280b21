"""The unit of work in fitting and adjusting: vectors of eight doubles, and 8×8 tiles. Offsets are not checked."""

import math
from typing import Any

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.jit import inlined
from tiepoint.jit.simd import Vector, lane, load, splat, store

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
