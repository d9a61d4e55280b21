"""The two kinds of matches that leave a relative pose open: those on one plane, and those without parallax."""

import math

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.geometry.algebra import (
    Vector3,
    add,
    cross,
    dot,
    inverse,
    multiply,
    multiply_transposed,
    normalised,
    product,
    scaled,
    subtract,
)
from tiepoint.geometry.rotation import rotation_from_vector
from tiepoint.jit import inlined, kernel
from tiepoint.models.five_point import RAY1, RAY2
from tiepoint.models.small_algebra import (
    IDENTITY,
    ZERO,
    blend,
    matrix_of,
    outer,
    perpendiculars,
    point_at,
    rotation_between,
    set_matrix,
    vector_at,
)


@kernel
def fit_plane(params: Floats, data: Floats, rows: Integers, tolerance_rad: float) -> tuple[Vector3, float]:
    """Fit inverse depth = plane · ray to these rows. Also return the share of them on that plane."""
    rotation, direction, plane, share = matrix_of(params), vector_at(params, 9), ZERO, 0.0
    for attempt in range(5):
        normal, right, share = (ZERO, ZERO, ZERO), ZERO, 0.0
        for row in rows:
            ray, ray2 = _rays(data, row)
            parallax, lever = cross(multiply(rotation, ray), ray2), cross(ray2, direction)
            miss = subtract(parallax, scaled(lever, dot(plane, ray)))
            ratio = dot(miss, miss) / tolerance_rad**2
            weight, share = 1 / (1 + ratio) if attempt else 1.0, share + (ratio < 1) / len(rows)
            right = add(right, scaled(ray, weight * dot(lever, parallax)))
            normal = blend(normal, 1.0, outer(ray, ray), weight * dot(lever, lever))
        plane = multiply(inverse(normal), right)
    return plane, share


@kernel
def fit_turn(params: Floats, data: Floats, rows: Integers, tolerance_rad: float) -> float:
    """Change the rotation to the one that best explains these rows alone. Return the share of them that it does."""
    rotation, share = matrix_of(params), 0.0
    for _ in range(4):
        normal, right, weights, share = (ZERO, ZERO, ZERO), ZERO, 0.0, 0.0
        for row in rows:
            ray, ray2 = _rays(data, row)
            ray = multiply(rotation, ray)
            ratio = 2 * (1 - dot(ray, ray2)) / tolerance_rad**2
            weight, share = 1 / (1 + abs(ratio)), share + (ratio < 1) / len(rows)
            right, weights = add(right, scaled(cross(ray, ray2), weight)), weights + weight
            normal = blend(normal, 1.0, outer(ray, ray), weight)
        turn = multiply(inverse(blend(IDENTITY, weights, normal, -1.0)), right)
        rotation = product(rotation_from_vector(turn), rotation)
    set_matrix(params, rotation)
    return share


def other_pose_of_plane(params: Floats, plane: Vector3, view: Vector3) -> Floats | None:
    """The second way to write the homography R + t planeᵀ, with its plane ahead along the ray `view`."""
    values = params.tolist()
    rotation, direction = matrix_of(values), vector_at(values, 9)
    homography = blend(rotation, 1.0, outer(direction, plane), 1.0)
    # The homography keeps lengths within two planes through the origin; either may be parallel to the scene's.
    normal = add(scaled(multiply_transposed(rotation, direction), 2.0), plane)
    if not 0 < dot(normal, normal) < math.inf:
        return None
    first, second = perpendiculars(normalised(normal))
    images = multiply(homography, first), multiply(homography, second)
    other = rotation_between((first, second, cross(first, second)), (*images, cross(*images)))
    translation = scaled(multiply(blend(homography, 1.0, other, -1.0), normal), dot(normal, view))
    return np.ravel((*other, normalised(translation))) if dot(translation, translation) > 0 else None


@inlined
def _rays(data: Floats, row: int) -> tuple[Vector3, Vector3]:
    return normalised(point_at(data, RAY1, row)), normalised(point_at(data, RAY2, row))
