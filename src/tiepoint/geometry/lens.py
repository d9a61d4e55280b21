"""One general lens, of which each of COLMAP's camera models is a special case, with its derivatives.

A direction is mapped to the ideal plane (by perspective, or equidistantly for a fisheye), distorted there by the
rational, tangential and thin-prism terms of Brown's model, and scaled to pixels. Functions without a branch also take
vectors of numbers in place of numbers.
"""

import math
from typing import Any

from tiepoint.geometry.algebra import Vector3, add, normalised, scaled
from tiepoint.jit import inlined, jitable

# A lens is a sequence of floats in this order, then a flag for the fisheye mapping.
# k1-k4 are the radial numerator's coefficients and d1-d3 the denominator's.
TERMS = ("fx", "fy", "cx", "cy", "k1", "k2", "k3", "k4", "d1", "d2", "d3", "p1", "p2", "sx", "sy")
FX, FY, CX, CY, K1, K2, K3, K4, D1, D2, D3, P1, P2, SX, SY, IS_FISHEYE = range(len(TERMS) + 1)
LENS_SIZE = IS_FISHEYE + 1

Lens = Any
Pair = tuple[float, float]
Projection = tuple[float, float, Vector3, Vector3]  # two coordinates, and their gradients by the point


@inlined
def perspective(point_in_cam: Vector3) -> Projection:
    w = 1 / point_in_cam[2]
    u, v, zero = point_in_cam[0] * w, point_in_cam[1] * w, 0 * w
    return u, v, (w, zero, zero - u * w), (zero, w, zero - v * w)


@inlined
def to_plane(lens: Lens, point_in_cam: Vector3) -> Projection:
    """A point's (u, v) on the ideal plane."""
    x, y, z = point_in_cam[0], point_in_cam[1], point_in_cam[2]
    radius_squared = x * x + y * y
    if not lens[IS_FISHEYE] or radius_squared < 1e-16 * z * z:
        return perspective(point_in_cam)
    radius = math.sqrt(radius_squared)
    gain, by_z = math.atan2(radius, z) / radius, -1 / (radius_squared + z * z)
    slope = (-z * by_z - gain) / radius_squared
    return (
        x * gain,
        y * gain,
        (gain + x * x * slope, x * y * slope, x * by_z),
        (x * y * slope, gain + y * y * slope, y * by_z),
    )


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
def to_pixel(lens: Lens, on_plane: Projection) -> Projection:
    u, v, u_by_point, v_by_point = on_plane
    bent_u, bent_v, u_by_plane, v_by_plane = distort(lens, u, v)
    fx, fy = lens[FX], lens[FY]
    return (
        fx * bent_u + lens[CX],
        fy * bent_v + lens[CY],
        add(scaled(u_by_point, fx * u_by_plane[0]), scaled(v_by_point, fx * u_by_plane[1])),
        add(scaled(u_by_point, fy * v_by_plane[0]), scaled(v_by_point, fy * v_by_plane[1])),
    )


@inlined
def project_with_gradient(lens: Lens, point_in_cam: Vector3) -> Projection:
    """A point's pixel (x, y), and their gradients by the point."""
    return to_pixel(lens, to_plane(lens, point_in_cam))


@inlined
def project(lens: Lens, point_in_cam: Vector3) -> Pair:
    x, y, _, _ = project_with_gradient(lens, point_in_cam)
    return x, y


@inlined
def gradient_by_lens(lens: Lens, u: float, v: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The gradients of pixel x and y by each of TERMS, for a point of the ideal plane."""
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
def unproject(lens: Lens, x: float, y: float) -> Vector3:
    """The unit ray through a pixel, by Newton's method; NaN where the lens maps no ray to it."""
    target_u, target_v = (x - lens[CX]) / lens[FX], (y - lens[CY]) / lens[FY]
    u, v = target_u, target_v
    for _ in range(30):
        bent_u, bent_v, (a, b), (c, d) = distort(lens, u, v)
        miss_u, miss_v, determinant = bent_u - target_u, bent_v - target_v, a * d - b * c
        if determinant <= 0 or a <= 0:  # past the radius where the distortion folds back
            u, v = 0.8 * u, 0.8 * v
        elif miss_u * miss_u + miss_v * miss_v > 1e-26:
            u, v = u - (d * miss_u - b * miss_v) / determinant, v - (a * miss_v - c * miss_u) / determinant
        elif lens[IS_FISHEYE] and u * u + v * v > 0:
            angle = math.sqrt(u * u + v * v)
            return u * math.sin(angle) / angle, v * math.sin(angle) / angle, math.cos(angle)
        else:
            return normalised((u, v, 1.0))
    return math.nan, math.nan, math.nan
