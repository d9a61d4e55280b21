"""Relative pose from five pairs of rays (Nistér 2004).

The ten cubic constraints on E = xX + yY + zZ + W are not expanded by hand. They are evaluated at twenty fixed points,
a vector at a time, and their coefficients come from interpolation.
"""

import math
from itertools import combinations

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.geometry.algebra import (
    Matrix3,
    Vector3,
    add,
    cofactors,
    cross,
    dot,
    multiply,
    multiply_transposed,
    normalised,
    product,
    scaled,
    subtract,
    transposed,
)
from tiepoint.jit import inlined, jitable, kernel
from tiepoint.jit.intrinsics import scratch
from tiepoint.jit.simd import splat
from tiepoint.lanes import LANES, lanes, lanes3, put, put3
from tiepoint.models.polynomial_roots import real_roots
from tiepoint.models.small_algebra import (
    blend,
    inner,
    longest_row,
    matrix_in_lane,
    null_space,
    point_at,
    put_epipolar_constraints,
    rotation_between,
    set_matrix,
    set_vector,
    skew,
    triad,
)

RAY1, RAY2 = 0, 9  # where the rays start among the table's columns
# Noise puts distant points behind the cameras, so a point counts as behind only if its rays diverge by more.
MAX_DIVERGENCE_RAD = 0.004

_TERMS, _WIDTH = 20, 24
_MONOMIALS = "xxx yyy xxy xyy xxz xx yyz yy xyz xy x xz xzz y yz yzz 1 z zz zzz".split()  # noqa: SIM905


def _interpolation() -> tuple[Floats, Floats]:
    """Twenty points (x, y, z, w), and the matrix that takes a cubic form's values there to its coefficients."""
    axes = np.eye(4)
    pairs = [(a + sign * b) / math.sqrt(2) for a, b in combinations(axes, 2) for sign in (1, -1)]
    points = np.array([*axes, *pairs, *(1 - axes) / math.sqrt(3)])
    powers = np.array([[*map(term.count, "xyz"), 3 - len(term.strip("1"))] for term in _MONOMIALS])
    inverse = np.linalg.inv(np.prod(points[:, None] ** powers, axis=2))
    padded = np.zeros((4 + _TERMS, _WIDTH))
    padded[:, :_TERMS] = np.vstack([points.T, inverse.T])
    return padded[:4].copy(), padded[4:].copy()


_POINTS, _COEFFICIENTS_FROM_VALUES = _interpolation()


@kernel
def solve(constants: Floats, sample: Floats, solutions: Floats) -> int:
    constraints, basis, system = scratch(9, LANES), scratch(9, LANES), scratch(10, _WIDTH)
    put_epipolar_constraints(constraints, lanes3(sample, RAY1, 0), lanes3(sample, RAY2, 0))
    null_space(constraints, 5, basis)
    _mix(basis)
    _cubic_constraints(basis, system)
    _eliminate(system)
    hidden, polynomial, roots = scratch(9, 5), scratch(1, 11), scratch(1, 16)
    _hide_z(system, hidden, polynomial)
    count = _add_pure_rotation(sample, solutions)
    for root in range(real_roots(polynomial, roots)):
        z = roots[0, root]
        x, y, w = longest_row(cofactors((_row_at(hidden, 0, z), _row_at(hidden, 3, z), _row_at(hidden, 6, z))))
        first = blend(matrix_in_lane(basis, 0), x, matrix_in_lane(basis, 1), y)
        essential = blend(first, 1.0, blend(matrix_in_lane(basis, 2), z, matrix_in_lane(basis, 3), 1.0), w)
        count += _pose_in_front(essential, sample, solutions[count])
    return count


@jitable
def _mix(basis: Floats) -> None:
    """Reflect the basis in an arbitrary mirror, or motion along an axis would put the solution at infinity."""
    mirror = (0.3, -0.5, 0.1 * math.sqrt(17), 0.7)
    for i in range(9):
        along = 0.0
        for j in range(4):
            along += 2 * mirror[j] * basis[i, j]
        for j in range(4):
            basis[i, j] -= along * mirror[j]


@jitable
def _cubic_constraints(basis: Floats, system: Floats) -> None:
    """det E = 0, and E Eᵀ E - ½ trace(E Eᵀ) E = 0."""
    entries, values = scratch(9, LANES), scratch(10, _WIDTH)
    for first in range(0, _WIDTH, LANES):
        for i in range(9):
            entry = splat(0.0, LANES)
            for j in range(4):
                entry += lanes(_POINTS, j, first) * basis[i, j]
            put(entries, i, 0, entry)
        e = lanes3(entries, 0, 0), lanes3(entries, 3, 0), lanes3(entries, 6, 0)
        half_trace = (dot(e[0], e[0]) + dot(e[1], e[1]) + dot(e[2], e[2])) * 0.5
        for i in range(3):
            row = multiply_transposed(e, multiply(e, e[i]))
            put3(values, 3 * i, 1, first, subtract(row, scaled(e[i], half_trace)))
        put(values, 9, first, dot(e[0], cross(e[1], e[2])))
    for i in range(10):
        low = middle = high = splat(0.0, LANES)
        for point in range(_TERMS):
            low += lanes(_COEFFICIENTS_FROM_VALUES, point, 0) * values[i, point]
            middle += lanes(_COEFFICIENTS_FROM_VALUES, point, LANES) * values[i, point]
            high += lanes(_COEFFICIENTS_FROM_VALUES, point, 2 * LANES) * values[i, point]
        put(system, i, 0, low)
        put(system, i, LANES, middle)
        put(system, i, 2 * LANES, high)


@jitable
def _eliminate(system: Floats) -> None:
    """Gauss-Jordan with row pivoting. Only the last six rows are used, so the first four are left unfinished."""
    for k in range(10):
        pivot = k
        for i in range(k + 1, 10):
            pivot = i if abs(system[i, k]) > abs(system[pivot, k]) else pivot
        factor = 1 / system[pivot, k]
        for first in range(0, _WIDTH, LANES):
            row = lanes(system, pivot, first) * factor
            put(system, pivot, first, lanes(system, k, first))
            put(system, k, first, row)
        for i in range(4 if k >= 4 else k + 1, 10):
            multiple = system[i, k] if i != k else 0.0
            for first in range(0, _WIDTH, LANES):
                put(system, i, first, lanes(system, i, first) - lanes(system, k, first) * multiple)


@jitable
def _hide_z(system: Floats, hidden: Floats, determinant: Floats) -> None:
    """The 3×3 matrix of polynomials in z that has (x, y, 1) as its null vector, and its determinant."""
    for i in range(3):
        for j in range(3):
            terms, first = 3 if j < 2 else 4, 10 + 3 * j
            for power in range(5):
                kept = system[4 + 2 * i, first + power] if power < terms else 0.0
                hidden[3 * i + j, power] = kept - (system[5 + 2 * i, first + power - 1] if 0 < power <= terms else 0.0)
    for power in range(11):
        determinant[0, power] = 0.0
    for i in range(3):
        below, above = 3 * ((i + 1) % 3), 3 * ((i + 2) % 3)
        for p in range(4):
            for q in range(4):
                minor = hidden[below, p] * hidden[above + 1, q] - hidden[above, p] * hidden[below + 1, q]
                for r in range(5):
                    determinant[0, p + q + r] += minor * hidden[3 * i + 2, r]


@inlined
def _row_at(hidden: Floats, first: int, z: float) -> Vector3:
    row = point_at(hidden, first, 4)
    for power in range(3, -1, -1):
        row = add(scaled(row, z), point_at(hidden, first, power))
    return row


@jitable
def _pose_in_front(essential: Matrix3, sample: Floats, pose: Floats) -> bool:
    """Write the one of the four poses that has the sample in front of both cameras, if any has (Horn 1990)."""
    factor = math.sqrt(2 / inner(essential, essential))
    minors = cofactors(essential)
    direction = longest_row(transposed(minors))
    twist = product(skew(direction), essential)
    for sign in (factor, -factor):
        rotation = blend(minors, factor * factor, twist, sign)
        ahead = behind = True
        for row in range(5):
            ray1, ray2 = multiply(rotation, point_at(sample, RAY1, row)), point_at(sample, RAY2, row)
            normal = cross(ray1, ray2)
            if dot(normal, normal) > MAX_DIVERGENCE_RAD**2 * dot(ray1, ray2) * abs(dot(ray1, ray2)):
                depth1, depth2 = dot(normal, cross(ray2, direction)), dot(normal, cross(ray1, direction))
                ahead, behind = ahead & (depth1 > 0) & (depth2 > 0), behind & (depth1 < 0) & (depth2 < 0)
        if (ahead or behind) and math.isfinite(factor):
            set_matrix(pose, triad(rotation[0], rotation[1]))
            set_vector(pose, 9, scaled(direction, 1.0 if ahead else -1.0))
            return True
    return False


@jitable
def _add_pure_rotation(sample: Floats, solutions: Floats) -> int:
    """Without parallax the constraints vanish, and any translation serves."""
    rotation = rotation_between(
        triad(point_at(sample, RAY1, 0), point_at(sample, RAY1, 1)),
        triad(point_at(sample, RAY2, 0), point_at(sample, RAY2, 1)),
    )
    for row in range(1, 5):
        ray1, ray2 = multiply(rotation, point_at(sample, RAY1, row)), point_at(sample, RAY2, row)
        if not dot(normalised(ray1), normalised(ray2)) > 1 - MAX_DIVERGENCE_RAD**2 / 2:
            return 0
    set_matrix(solutions[0], rotation)
    set_vector(solutions[0], 9, (1.0, 0.0, 0.0))
    return 1
