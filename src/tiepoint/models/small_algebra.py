"""Fixed-size pieces that the minimal solvers share."""

import math

from tiepoint.arrays import Floats
from tiepoint.geometry.algebra import (
    Matrix3,
    Vector3,
    add,
    cofactors,
    cross,
    determinant,
    dot,
    normalised,
    product,
    scaled,
    subtract,
    transposed,
)
from tiepoint.geometry.rotation import rotation_from_vector
from tiepoint.jit import inlined, jitable
from tiepoint.jit.intrinsics import scratch
from tiepoint.jit.simd import splat
from tiepoint.lanes import LANES, lanes, put

MIN_SINE = 1e-7  # a sample whose points subtend less is collinear
ZERO = 0.0, 0.0, 0.0
IDENTITY = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


@inlined
def point_at(sample: Floats, column: int, row: int) -> Vector3:
    return sample[column, row], sample[column + 1, row], sample[column + 2, row]


@inlined
def corner_of(sample: Floats, column: int, size: int) -> tuple[Vector3, Vector3, Vector3]:
    """The sample's centre and two sides. In the plane, the second side is the z axis."""
    x, y, z = sample[column], sample[column + 1], sample[column + 2]
    if size == 2:
        return ((x[0] + x[1]) / 2, (y[0] + y[1]) / 2, 0.0), (x[1] - x[0], y[1] - y[0], 0.0), (0.0, 0.0, 1.0)
    centre = scaled((x[0] + x[1] + x[2], y[0] + y[1] + y[2], z[0] + z[1] + z[2]), 1 / 3)
    return centre, (x[1] - x[0], y[1] - y[0], z[1] - z[0]), (x[2] - x[0], y[2] - y[0], z[2] - z[0])


@inlined
def simplex_of(sample: Floats, size: int) -> tuple[Vector3, Matrix3, bool]:
    """A triangle's or tetrahedron's first point, its edges from there (in the plane, then z), and if they span."""
    first = _spatial_point(sample, size, 0)
    a, b = subtract(_spatial_point(sample, size, 1), first), subtract(_spatial_point(sample, size, 2), first)
    c = subtract(point_at(sample, 0, 3), first) if size == 3 else (0.0, 0.0, 1.0)
    return first, (a, b, c), determinant((a, b, c)) ** 2 > MIN_SINE**2 * dot(a, a) * dot(b, b) * dot(c, c)


@inlined
def _spatial_point(sample: Floats, size: int, row: int) -> Vector3:
    return sample[0, row], sample[1, row], sample[2, row] if size == 3 else 0.0


@inlined
def spatial_lanes(data: Floats, size: int, row: int) -> Vector3:
    """Points from the table's first two or three columns."""
    return lanes(data, 0, row), lanes(data, 1, row), lanes(data, 2, row) if size == 3 else splat(0.0, LANES)


@inlined
def vector_at(params: Floats, first: int) -> Vector3:
    return params[first], params[first + 1], params[first + 2]


@inlined
def matrix_of(params: Floats) -> Matrix3:
    """The first nine parameters, row by row."""
    return (params[0], params[1], params[2]), (params[3], params[4], params[5]), (params[6], params[7], params[8])


@inlined
def set_vector(params: Floats, first: int, vector: Vector3) -> None:
    params[first], params[first + 1], params[first + 2] = vector


@inlined
def set_matrix(params: Floats, m: Matrix3) -> None:
    (params[0], params[1], params[2]), (params[3], params[4], params[5]), (params[6], params[7], params[8]) = m


@inlined
def blend(a: Matrix3, weight_a: float, b: Matrix3, weight_b: float) -> Matrix3:
    return (
        add(scaled(a[0], weight_a), scaled(b[0], weight_b)),
        add(scaled(a[1], weight_a), scaled(b[1], weight_b)),
        add(scaled(a[2], weight_a), scaled(b[2], weight_b)),
    )


@inlined
def inner(a: Matrix3, b: Matrix3) -> float:
    return dot(a[0], b[0]) + dot(a[1], b[1]) + dot(a[2], b[2])


@inlined
def outer(a: Vector3, b: Vector3) -> Matrix3:
    return scaled(b, a[0]), scaled(b, a[1]), scaled(b, a[2])


@inlined
def skew(v: Vector3) -> Matrix3:
    """The matrix of the cross product with `v`."""
    return (0.0, -v[2], v[1]), (v[2], 0.0, -v[0]), (-v[1], v[0], 0.0)


@jitable
def longest_row(m: Matrix3) -> Vector3:
    """As a unit vector."""
    row = m[0] if dot(m[0], m[0]) > dot(m[1], m[1]) else m[1]
    return normalised(row if dot(row, row) > dot(m[2], m[2]) else m[2])


@jitable
def perpendiculars(unit: Vector3) -> tuple[Vector3, Vector3]:
    """Two unit vectors that complete a basis. For a vector in the xy plane, the first lies in that plane."""
    first = normalised((-unit[1], unit[0], 0.0) if abs(unit[2]) < 0.7 else (0.0, -unit[2], unit[1]))
    return first, cross(unit, first)


@jitable
def triad(along: Vector3, beside: Vector3) -> Matrix3:
    """The rotation whose first row is along one vector, and whose second leans toward another; NaN if parallel."""
    normal = cross(along, beside)
    is_sound = dot(normal, normal) > MIN_SINE**2 * dot(along, along) * dot(beside, beside)
    first, third = normalised(along), scaled(normalised(normal), 1.0 if is_sound else math.nan)
    return first, cross(third, first), third


@jitable
def rotation_between(source_triad: Matrix3, target_triad: Matrix3) -> Matrix3:
    return product(transposed(target_triad), source_triad)


@jitable
def turned(params: Floats, delta: Floats) -> Matrix3:
    """The matrix of `params` after the small rotation that `delta` starts with."""
    return product(rotation_from_vector((delta[0], delta[1], delta[2])), matrix_of(params))


@jitable
def singular_blend(a: Matrix3, b: Matrix3) -> tuple[int, Matrix3, Matrix3, Vector3]:
    """The real roots x of det(p + x q) = 0, where p and q are `a` and `b` in the safer order: count, p, q, roots."""
    cofactors_a, cofactors_b = cofactors(a), cofactors(b)
    c0, c1, c2, c3 = dot(a[0], cofactors_a[0]), inner(cofactors_a, b), inner(cofactors_b, a), dot(b[0], cofactors_b[0])
    if abs(c3) < abs(c0):
        a, b, c0, c1, c2, c3 = b, a, c3, c2, c1, c0
    if abs(c3) <= 1e-14 * (abs(c1) + abs(c2)):
        return 1, a, b, (0.0, 0.0, 0.0)
    c0, c1, shift = c0 / c3, c1 / c3, c2 / (3 * c3)
    q, r = shift * shift - c1 / 3, shift * (shift * shift - c1 / 2) + c0 / 2
    if r * r < q * q * q:
        radius = math.sqrt(q)
        cosine = math.cos(math.acos(r / (q * radius)) / 3)
        sine = math.sqrt(3 * abs(1 - cosine * cosine))
        count, roots = 3, (-2 * radius * cosine, radius * (cosine + sine), radius * (cosine - sine))
    else:
        cube_root = -math.copysign((abs(r) + math.sqrt(r * r - q * q * q)) ** (1 / 3), r)
        count, roots = 1, (cube_root + (q / cube_root if cube_root else 0.0), 0.0, 0.0)
    polished = _newton(roots[0] - shift, c0, c1, 3 * shift), _newton(roots[1] - shift, c0, c1, 3 * shift)
    return count, a, b, (polished[0], polished[1], _newton(roots[2] - shift, c0, c1, 3 * shift))


@inlined
def _newton(x: float, c0: float, c1: float, c2: float) -> float:
    slope = c1 + x * (2 * c2 + 3 * x)
    return x - (c0 + x * (c1 + x * (c2 + x))) / slope if abs(slope) > 1e-8 else x


@jitable
def null_space(constraints: Floats, count: int, basis: Floats) -> None:
    """Orthonormal 9-vectors perpendicular to `count` given ones, by Householder reflections.

    Both tables are 9×LANES, and hold a vector in each lane.
    """
    mirrors = scratch(LANES, 9)
    for k in range(count):
        squared = 1e-300
        for i in range(k, 9):
            mirrors[k, i] = constraints[i, k]
            squared += constraints[i, k] ** 2
        norm = math.copysign(math.sqrt(squared), mirrors[k, k])
        mirrors[k, k] += norm
        mirrors[7, k] = 1 / (norm * mirrors[k, k])  # there are at most seven mirrors, so their factors fit here
        _reflect(constraints, mirrors, k)
    for i in range(9):
        put(basis, i, 0, splat(0.0, LANES))
    for i in range(count, 9):
        basis[i, i - count] = 1.0
    for k in range(count - 1, -1, -1):
        _reflect(basis, mirrors, k)


@inlined
def _reflect(vectors: Floats, mirrors: Floats, k: int) -> None:
    along = splat(0.0, LANES)
    for i in range(k, 9):
        along += lanes(vectors, i, 0) * mirrors[k, i]
    along *= mirrors[7, k]
    for i in range(k, 9):
        put(vectors, i, 0, lanes(vectors, i, 0) - along * mirrors[k, i])


@inlined
def put_epipolar_constraints(constraints: Floats, first: Vector3, second: Vector3) -> None:
    """The coefficients of a matrix M, row by row, in secondᵀ M first = 0, for vectors of points."""
    for i in range(3):
        for j in range(3):
            put(constraints, 3 * i + j, 0, second[i] * first[j])


@inlined
def matrix_in_lane(basis: Floats, lane: int) -> Matrix3:
    return point_at(basis, 0, lane), point_at(basis, 3, lane), point_at(basis, 6, lane)
