"""One general lens, of which each of COLMAP's camera models is a special case, with its derivatives.

A direction is mapped to the ideal plane by one of several projections, distorted there by the rational, tangential and
thin-prism terms of Brown's model, and scaled to pixels. A projection that has shape terms of its own has none of
Brown's. Functions without a branch also take vectors of numbers in place of numbers, and need only the common terms.
"""

import math
from typing import Any

from tiepoint.geometry.algebra import Vector3, add, normalised, scaled
from tiepoint.geometry.fisheye624 import bend624, gradient624
from tiepoint.geometry.projections import (
    Gain,
    Projection,
    angles_from,
    compass,
    division_gain,
    division_ray,
    equidistant_gain,
    equidistant_ray,
    equirectangular,
    field_of_view_gain,
    field_of_view_ray,
    perspective,
    symmetric,
    unified_gain,
    unified_ray,
)
from tiepoint.jit import inlined, jitable

# A lens is a sequence of floats: the common terms, the number of its projection, and the shape terms.
# k1-k4 are the radial numerator's coefficients and d1-d3 the denominator's.
COMMON_TERMS = ("fx", "fy", "cx", "cy", "k1", "k2", "k3", "k4", "d1", "d2", "d3", "p1", "p2", "sx", "sy")
SHAPE_TERMS = ("omega", "division", "alpha", "beta", *(f"fisheye624 {index}" for index in range(12)))
TERMS = (*COMMON_TERMS, "projection", *SHAPE_TERMS)
FX, FY, CX, CY, K1, K2, K3, K4, D1, D2, D3, P1, P2, SX, SY, PROJECTION = range(len(COMMON_TERMS) + 1)
OMEGA, DIVISION_K, ALPHA, BETA, FIRST_OF_624 = range(PROJECTION + 1, PROJECTION + 6)
LENS_SIZE = len(TERMS)
PERSPECTIVE, EQUIDISTANT, FIELD_OF_VIEW, DIVISION, UNIFIED, FISHEYE624, SPHERICAL = range(7)

Lens = Any
Pair = tuple[float, float]


@inlined
def _gains(lens: Lens, point_in_cam: Vector3) -> Gain:
    r2, z = point_in_cam[0] * point_in_cam[0] + point_in_cam[1] * point_in_cam[1], point_in_cam[2]
    if lens[PROJECTION] == FIELD_OF_VIEW:
        return field_of_view_gain(r2, z, lens[OMEGA])
    if lens[PROJECTION] == DIVISION:
        return division_gain(r2, z, lens[DIVISION_K])
    if lens[PROJECTION] == UNIFIED:
        return unified_gain(r2, z, lens[ALPHA], lens[BETA])
    return equidistant_gain(r2, z)


@inlined
def _terms624(lens: Lens) -> tuple[float, ...]:
    at = FIRST_OF_624
    radial = lens[at], lens[at + 1], lens[at + 2], lens[at + 3], lens[at + 4], lens[at + 5]
    return radial + (lens[at + 6], lens[at + 7], lens[at + 8], lens[at + 9], lens[at + 10], lens[at + 11])  # noqa: RUF005


@inlined
def to_plane(lens: Lens, point_in_cam: Vector3) -> Projection:
    """A point's (u, v) on the ideal plane."""
    if lens[PROJECTION] == PERSPECTIVE:
        return perspective(point_in_cam)
    if lens[PROJECTION] == SPHERICAL:
        return equirectangular(point_in_cam)
    on_plane = symmetric(point_in_cam, _gains(lens, point_in_cam))
    if lens[PROJECTION] == FISHEYE624:
        return _chained(on_plane, bend624(_terms624(lens), on_plane[0], on_plane[1]), 1.0, 1.0)
    return on_plane


@inlined
def to_plane_near(lens: Lens, point_in_cam: Vector3, x: float, y: float) -> Projection:
    """As `to_plane`, to be compared with the pixel (x, y).

    A sphere is laid flat about that pixel, so it has no seam and no poles, and distances from it are angles in pixels
    of the equator. That is COLMAP's reprojection error too.
    """
    if lens[PROJECTION] != SPHERICAL:
        return to_plane(lens, point_in_cam)
    u, v, aspect = (x - lens[CX]) / lens[FX], (y - lens[CY]) / lens[FY], lens[FX] / lens[FY]
    right, down, right_by_point, down_by_point = angles_from(u, v, point_in_cam)
    return u + right, v + down * aspect, right_by_point, scaled(down_by_point, aspect)


@inlined
def is_in_view(lens: Lens, point_in_cam: Vector3) -> bool:
    """Whether a point is ahead of the lens, or no further round than its projection reaches."""
    x, y, z = point_in_cam
    if z > 0 or lens[PROJECTION] == PERSPECTIVE:
        return z > 0
    if lens[PROJECTION] == DIVISION:
        return lens[DIVISION_K] < 0
    if lens[PROJECTION] == UNIFIED:
        alpha, squared = lens[ALPHA], lens[BETA] * (x * x + y * y) + z * z
        return 0 < alpha < 1 and z * z < min(alpha / (1 - alpha), (1 - alpha) / alpha) ** 2 * squared
    return True


@inlined
def sideways_stretch(lens: Lens, y: float) -> float:
    """By how much a row of a sphere is longer in the photo than it should be; 1 for other lenses."""
    return 1 / max(math.cos((y - lens[CY]) / lens[FY]), 1e-3) if lens[PROJECTION] == SPHERICAL else 1.0


@inlined
def radial_gain(lens: Lens, r2: float) -> tuple[float, float, float]:
    """The radial factor at a squared radius, its derivative by that, and the reciprocal of its denominator."""
    reciprocal = 1 / (1 + r2 * (lens[D1] + r2 * (lens[D2] + r2 * lens[D3])))
    gain = (1 + r2 * (lens[K1] + r2 * (lens[K2] + r2 * (lens[K3] + r2 * lens[K4])))) * reciprocal
    numerator_slope = lens[K1] + r2 * (2 * lens[K2] + r2 * (3 * lens[K3] + r2 * 4 * lens[K4]))
    denominator_slope = lens[D1] + r2 * (2 * lens[D2] + r2 * 3 * lens[D3])
    return gain, (numerator_slope - gain * denominator_slope) * reciprocal, reciprocal


@inlined
def distort(lens: Lens, u: float, v: float) -> tuple[float, float, Pair, Pair]:
    """The distorted (u, v), and their gradients by the ideal ones."""
    r2, p1, p2 = u * u + v * v, lens[P1], lens[P2]
    gain, slope, _ = radial_gain(lens, r2)
    common = gain + 2 * (p1 * v + p2 * u)
    along_u, along_v = 2 * (u * slope + p2 + lens[SX]), 2 * (v * slope + p1 + lens[SY])
    return (
        u * common + r2 * (p2 + lens[SX]),
        v * common + r2 * (p1 + lens[SY]),
        (common + u * (along_u + 2 * p2), v * along_u + 2 * p1 * u),
        (u * along_v + 2 * p2 * v, common + v * (along_v + 2 * p1)),
    )


@inlined
def _chained(on_plane: Projection, bent: tuple[float, float, Pair, Pair], fx: float, fy: float) -> Projection:
    (_, _, u_by_point, v_by_point), (bent_u, bent_v, u_by_plane, v_by_plane) = on_plane, bent
    return (
        fx * bent_u,
        fy * bent_v,
        add(scaled(u_by_point, fx * u_by_plane[0]), scaled(v_by_point, fx * u_by_plane[1])),
        add(scaled(u_by_point, fy * v_by_plane[0]), scaled(v_by_point, fy * v_by_plane[1])),
    )


@inlined
def to_pixel(lens: Lens, on_plane: Projection) -> Projection:
    x, y, x_by_point, y_by_point = _chained(on_plane, distort(lens, on_plane[0], on_plane[1]), lens[FX], lens[FY])
    return x + lens[CX], y + lens[CY], x_by_point, y_by_point


@inlined
def project_with_gradient(lens: Lens, point_in_cam: Vector3) -> Projection:
    """A point's pixel (x, y), and their gradients by the point."""
    return to_pixel(lens, to_plane(lens, point_in_cam))


@inlined
def project(lens: Lens, point_in_cam: Vector3) -> Pair:
    x, y, _, _ = project_with_gradient(lens, point_in_cam)
    return x, y


@inlined
def project_near(lens: Lens, point_in_cam: Vector3, x: float, y: float) -> Projection:
    """As `project_with_gradient`, to be compared with the pixel (x, y): see `to_plane_near`."""
    return to_pixel(lens, to_plane_near(lens, point_in_cam, x, y))


@inlined
def reprojection_error(lens: Lens, point_in_cam: Vector3, x: float, y: float) -> float:
    """In pixels; infinite where the point is not in view."""
    found_x, found_y, _, _ = project_near(lens, point_in_cam, x, y)
    error = math.sqrt((found_x - x) ** 2 + (found_y - y) ** 2)
    return error if is_in_view(lens, point_in_cam) and error < math.inf else math.inf


@inlined
def gradient_by_lens(lens: Lens, u: float, v: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The gradients of pixel x and y by each of the common terms, for a point of the ideal plane."""
    r2, fx, fy = u * u + v * v, lens[FX], lens[FY]
    bent_u, bent_v, _, _ = distort(lens, u, v)
    gain, _, reciprocal = radial_gain(lens, r2)
    x, y, r4, r6 = fx * u * r2 * reciprocal, fy * v * r2 * reciprocal, r2 * r2, r2 * r2 * r2
    zero, one, less = 0 * u, 0 * u + 1, 0 - gain
    return (
        (bent_u, zero, one, zero, x, x * r2, x * r4, x * r6, less * x, less * x * r2, less * x * r4,
         fx * 2 * u * v, fx * (r2 + 2 * u * u), fx * r2, zero),
        (zero, bent_v, zero, one, y, y * r2, y * r4, y * r6, less * y, less * y * r2, less * y * r4,
         fy * (r2 + 2 * v * v), fy * 2 * u * v, zero, fy * r2),
    )  # fmt: skip


@jitable
def gradient_by_shape(lens: Lens, point_in_cam: Vector3, term: int) -> Pair:
    """The derivatives of pixel x and y by one of the shape terms, which must be among the lens's own."""
    gains, (x, y, _) = _gains(lens, point_in_cam), point_in_cam
    if term >= FIRST_OF_624:
        by_u, by_v = gradient624(_terms624(lens), x * gains[0], y * gains[0], term - FIRST_OF_624)
        return lens[FX] * by_u, lens[FY] * by_v
    slope = gains[4] if term == BETA else gains[3]
    return lens[FX] * x * slope, lens[FY] * y * slope


@jitable
def unproject(lens: Lens, x: float, y: float) -> Vector3:
    """The unit ray through a pixel; NaN where the lens maps no ray to it."""
    u, v = _undistorted(lens, (x - lens[CX]) / lens[FX], (y - lens[CY]) / lens[FY])
    if lens[PROJECTION] == PERSPECTIVE:
        return normalised((u, v, 1.0))
    if lens[PROJECTION] == SPHERICAL:
        return compass(u, v)[2]
    if lens[PROJECTION] == FIELD_OF_VIEW:
        return field_of_view_ray(u, v, lens[OMEGA])
    if lens[PROJECTION] == DIVISION:
        return division_ray(u, v, lens[DIVISION_K])
    if lens[PROJECTION] == UNIFIED:
        return unified_ray(u, v, lens[ALPHA], lens[BETA])
    return equidistant_ray(u, v)


@inlined
def _undistorted(lens: Lens, target_u: float, target_v: float) -> Pair:
    """By Newton's method."""
    u, v, is_624 = target_u, target_v, lens[PROJECTION] == FISHEYE624
    for _ in range(30):
        bent_u, bent_v, (a, b), (c, d) = bend624(_terms624(lens), u, v) if is_624 else distort(lens, u, v)
        miss_u, miss_v, determinant = bent_u - target_u, bent_v - target_v, a * d - b * c
        if determinant <= 0 or a <= 0:  # past the radius where the distortion folds back
            u, v = 0.8 * u, 0.8 * v
        elif miss_u * miss_u + miss_v * miss_v > 1e-26:
            u, v = u - (d * miss_u - b * miss_v) / determinant, v - (a * miss_v - c * miss_u) / determinant
        else:
            return u, v
    return math.nan, math.nan
