"""3-vectors and 3×3 matrices as tuples, which kernels keep in registers. Arrays of those shapes are accepted too."""

import math
from typing import Any

from tiepoint.jit import inlined

Vector3 = Any  # three floats
Matrix3 = Any  # three rows of three floats


@inlined
def row3(array: Any, row: int) -> Vector3:
    """The first three entries of a row, without making a view."""
    return array[row, 0], array[row, 1], array[row, 2]


@inlined
def set_row3(array: Any, row: int, vector: Vector3) -> None:
    array[row, 0], array[row, 1], array[row, 2] = vector


@inlined
def matrix3(array: Any) -> Matrix3:
    """The top-left 3×3 block of an array: of a 3×4 pose, its rotation."""
    return row3(array, 0), row3(array, 1), row3(array, 2)


@inlined
def add(a: Vector3, b: Vector3) -> Vector3:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def subtract(a: Vector3, b: Vector3) -> Vector3:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def scaled(a: Vector3, factor: float) -> Vector3:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def dot(a: Vector3, b: Vector3) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def cross(a: Vector3, b: Vector3) -> Vector3:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def normalised(a: Vector3) -> Vector3:
    return scaled(a, 1.0 / math.sqrt(dot(a, a)))


@inlined
def multiply(m: Matrix3, v: Vector3) -> Vector3:
    return dot(m[0], v), dot(m[1], v), dot(m[2], v)


@inlined
def multiply_transposed(m: Matrix3, v: Vector3) -> Vector3:
    return add(add(scaled(m[0], v[0]), scaled(m[1], v[1])), scaled(m[2], v[2]))


@inlined
def transposed(m: Matrix3) -> Matrix3:
    return (m[0][0], m[1][0], m[2][0]), (m[0][1], m[1][1], m[2][1]), (m[0][2], m[1][2], m[2][2])


@inlined
def product(a: Matrix3, b: Matrix3) -> Matrix3:
    return multiply_transposed(b, a[0]), multiply_transposed(b, a[1]), multiply_transposed(b, a[2])


@inlined
def determinant(m: Matrix3) -> float:
    return dot(m[0], cross(m[1], m[2]))


@inlined
def cofactors(m: Matrix3) -> Matrix3:
    return cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1])


@inlined
def inverse(m: Matrix3) -> Matrix3:
    """By cofactors; a singular matrix gives infinities."""
    first, second, third = cofactors(m)
    factor = 1.0 / dot(m[0], first)
    return transposed((scaled(first, factor), scaled(second, factor), scaled(third, factor)))
