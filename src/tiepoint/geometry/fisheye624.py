"""The distortion of COLMAP's RAD_TAN_THIN_PRISM_FISHEYE, which is Project Aria's Fisheye624.

Its terms are six radial, two tangential and four thin-prism ones. Unlike in Brown's model, the last six act on what the
radial ones give.
"""

from tiepoint.jit import jitable

Pair = tuple[float, float]
Bent = tuple[float, float, Pair, Pair]  # two coordinates, and their gradients by the two given

RADIAL_TERMS = 6


@jitable
def bend624(terms: tuple[float, ...], u: float, v: float) -> Bent:
    gain, slope = _radial(terms, u * u + v * v)
    x, y, (a, b), (c, d) = _decentred(terms, u * gain, v * gain)
    along_x, along_y = 2 * slope * (a * u + b * v), 2 * slope * (c * u + d * v)
    return x, y, (a * gain + along_x * u, b * gain + along_x * v), (c * gain + along_y * u, d * gain + along_y * v)


@jitable
def gradient624(terms: tuple[float, ...], u: float, v: float, term: int) -> Pair:
    """The derivatives of the two coordinates by one of the terms."""
    gain, _ = _radial(terms, u * u + v * v)
    x, y = u * gain, v * gain
    if term < RADIAL_TERMS:
        (_, _, (a, b), (c, d)), power = _decentred(terms, x, y), (u * u + v * v) ** (term + 1)
        return (a * u + b * v) * power, (c * u + d * v) * power
    r2 = x * x + y * y
    by_x, by_y = (r2 + 2 * x * x, 2 * x * y, r2, r2 * r2, 0.0, 0.0), (2 * x * y, r2 + 2 * y * y, 0.0, 0.0, r2, r2 * r2)
    return by_x[term - RADIAL_TERMS], by_y[term - RADIAL_TERMS]


@jitable
def _radial(terms: tuple[float, ...], r2: float) -> Pair:
    """The factor at a squared radius, and its derivative by that."""
    series = slope = 0.0
    for power in range(RADIAL_TERMS, 0, -1):
        series, slope = series * r2 + terms[power - 1], slope * r2 + power * terms[power - 1]
    return 1 + series * r2, slope


@jitable
def _decentred(terms: tuple[float, ...], x: float, y: float) -> Bent:
    p0, p1, s0, s1, s2, s3 = terms[6:]
    r2, common = x * x + y * y, 1 + 2 * (p0 * x + p1 * y)
    along_x, along_y = 2 * (p0 + s0 + 2 * s1 * r2), 2 * (p1 + s2 + 2 * s3 * r2)
    return (
        x * common + r2 * (p0 + s0 + s1 * r2),
        y * common + r2 * (p1 + s2 + s3 * r2),
        (common + x * (along_x + 2 * p0), y * along_x + 2 * p1 * x),
        (x * along_y + 2 * p0 * y, common + y * (along_y + 2 * p1)),
    )
