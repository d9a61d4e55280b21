"""The ways in which lenses map a direction to their ideal plane, each with its derivatives and its inverse.

The equidistant, field-of-view, division and unified projections are symmetric about the axis: each multiplies a
point's x and y by a gain that depends on x² + y² and z.
"""

import math

from tiepoint.geometry.algebra import Matrix3, Vector3, multiply, multiply_transposed, normalised
from tiepoint.jit import inlined, jitable

Projection = tuple[float, float, Vector3, Vector3]  # two coordinates, and their gradients by the point
Gain = tuple[float, float, float, float, float]  # and its derivatives by x² + y², by z, and by two parameters

_TINY = 1e-12  # keeps roots and quotients finite in directions that a lens cannot see
_LEAST_OMEGA = 1e-6


@inlined
def perspective(point_in_cam: Vector3) -> Projection:
    w = 1 / point_in_cam[2]
    u, v, zero = point_in_cam[0] * w, point_in_cam[1] * w, 0 * w
    return u, v, (w, zero, zero - u * w), (zero, w, zero - v * w)


@inlined
def symmetric(point_in_cam: Vector3, gains: Gain) -> Projection:
    x, y, gain, slope, by_z = point_in_cam[0], point_in_cam[1], gains[0], 2 * gains[1], gains[2]
    return (
        x * gain,
        y * gain,
        (gain + x * x * slope, x * y * slope, x * by_z),
        (x * y * slope, gain + y * y * slope, y * by_z),
    )


@jitable
def equidistant_gain(r2: float, z: float) -> Gain:
    if z > 0 and r2 < 1e-16 * z * z:
        return 1 / z, 0.0, -1 / (z * z), 0.0, 0.0
    r2 = max(r2, _TINY**2 * z * z)
    radius = math.sqrt(r2)
    gain, by_z = math.atan2(radius, z) / radius, -1 / (r2 + z * z)
    return gain, (-z * by_z - gain) / (2 * r2), by_z, 0.0, 0.0


@jitable
def equidistant_ray(u: float, v: float) -> Vector3:
    angle = math.sqrt(u * u + v * v)
    shrink = math.sin(angle) / angle if angle > 0 else 1.0
    return u * shrink, v * shrink, math.cos(angle)


@jitable
def field_of_view_gain(r2: float, z: float, omega: float) -> Gain:
    """Devernay and Faugeras 2001: equidistant, once x and y are stretched by 2 tan(ω/2)."""
    omega = math.copysign(max(abs(omega), _LEAST_OMEGA), omega)
    stretch = 2 * math.tan(omega / 2)
    gain, by_r2, by_z, _, _ = equidistant_gain(stretch * stretch * r2, z)
    scale = stretch / omega
    by_omega = (-z * by_z * (1 + stretch * stretch / 4) - gain * scale) / omega
    return gain * scale, by_r2 * scale * stretch * stretch, by_z * scale, by_omega, 0.0


@jitable
def field_of_view_ray(u: float, v: float, omega: float) -> Vector3:
    omega = max(abs(omega), _LEAST_OMEGA)
    x, y, z = equidistant_ray(u * omega, v * omega)
    return normalised((x, y, z * 2 * math.tan(omega / 2)))


@jitable
def division_gain(r2: float, z: float, k: float) -> Gain:
    """Fitzgibbon 2001: the ray through (u, v) is (u, v, 1 + k (u² + v²))."""
    least = _TINY * (r2 + z * z)
    root = math.sqrt(max(z * z - 4 * k * r2, least))
    gain = 2 / max(z + root, math.sqrt(least))
    slope = gain * gain / root
    return gain, k * slope, -gain / root, r2 * slope, 0.0


@jitable
def division_ray(u: float, v: float, k: float) -> Vector3:
    bend = k * (u * u + v * v)
    return normalised((u, v, 1 + bend if bend < 1 else math.nan))


@jitable
def unified_gain(r2: float, z: float, alpha: float, beta: float) -> Gain:
    """The enhanced unified model (Khomutenko, Garcia and Martinet 2016)."""
    least = _TINY * (r2 + z * z)
    distance = math.sqrt(max(beta * r2 + z * z, least))
    gain = 1 / max(alpha * distance + (1 - alpha) * z, math.sqrt(least))
    fall, lean = -gain * gain, alpha / (2 * distance)
    return gain, fall * lean * beta, fall * (2 * lean * z + 1 - alpha), fall * (distance - z), fall * lean * r2


@jitable
def unified_ray(u: float, v: float, alpha: float, beta: float) -> Vector3:
    r2 = beta * (u * u + v * v)
    squared = 1 - (2 * alpha - 1) * r2
    if squared < 0:
        return math.nan, math.nan, math.nan
    return normalised((u, v, (1 - alpha * alpha * r2) / (alpha * math.sqrt(squared) + 1 - alpha)))


@jitable
def equirectangular(point_in_cam: Vector3) -> Projection:
    """The longitude to the right of z, and the latitude downwards."""
    x, y, z = point_in_cam
    level_squared = max(x * x + z * z, _TINY**2 * y * y)
    level, inverse_squared = math.sqrt(level_squared), 1 / (level_squared + y * y)
    tilt = -y * inverse_squared / level
    return (
        math.atan2(x, z),
        math.atan2(y, level),
        (z / level_squared, 0.0, -x / level_squared),
        (x * tilt, level * inverse_squared, z * tilt),
    )


@jitable
def compass(longitude: float, latitude: float) -> Matrix3:
    """At a place on the sphere, the unit vectors to its right, down, and along its ray."""
    sin_u, cos_u, sin_v, cos_v = math.sin(longitude), math.cos(longitude), math.sin(latitude), math.cos(latitude)
    return (cos_u, 0.0, -sin_u), (-sin_v * sin_u, cos_v, -sin_v * cos_u), (cos_v * sin_u, sin_v, cos_v * cos_u)


@jitable
def angles_from(longitude: float, latitude: float, point_in_cam: Vector3) -> Projection:
    """How far right and down of a place on the sphere a point lies. Their norm is the angle between the two."""
    axes = compass(longitude, latitude)
    x, y, z = local = multiply(axes, point_in_cam)
    right, down, right_by_local, down_by_local = symmetric(local, equidistant_gain(x * x + y * y, z))
    return right, down, multiply_transposed(axes, right_by_local), multiply_transposed(axes, down_by_local)
