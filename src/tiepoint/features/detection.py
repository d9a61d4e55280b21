"""Extrema of the difference of Gaussians, located to a fraction of a pixel (Lowe 2004, sections 3.1 and 4)."""

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.features.scale_space import STEPS, UNITS_PER_GREY
from tiepoint.geometry.algebra import Vector3, add, dot, inverse, scaled, subtract
from tiepoint.jit import inlined, jitable, kernel, simd

MIN_CONTRAST_GREYS = 1.0
MAX_CURVATURE_RATIO = 10.0  # beyond it a blob is an edge, along which its position is loose
BORDER = 5
LANES = 2 * simd.REGISTER_LANES


def detect_blobs(levels: Integers, width: int) -> Floats:
    """Rows of x, y, fractional level and signed contrast in grey levels, from the top of the octave down."""
    blobs = np.empty((levels[0].size // 16 + 1, 4), np.float32)
    return blobs[: _scan(levels, width, blobs)].copy()


@kernel
def _scan(levels: Integers, width: int, blobs: Floats) -> int:
    _, height, stride = levels.shape
    plane, count = height * stride, 0
    floor = int(0.8 * MIN_CONTRAST_GREYS * UNITS_PER_GREY)  # interpolation may yet raise it
    for y in range(BORDER, height - BORDER):
        for start in range(0, width - BORDER, LANES):
            for level in range(1, STEPS + 1):
                found = _extrema(levels, level * plane + y * stride + start, plane, stride, floor)
                while found and count < len(blobs):
                    x = start + simd.trailing_zeros(found)
                    found &= found - 1
                    count += _locate(levels, width, level, y, x, blobs, count)
    return count


@inlined
def _differences(levels: Integers, offset: int, plane: int) -> simd.Vector:
    return simd.convert(simd.load(levels, offset + plane, LANES) - simd.load(levels, offset, LANES), np.int16)


@inlined
def _extrema(levels: Integers, offset: int, plane: int, stride: int, floor: int) -> int:
    """A bit for each lane that beats its 26 neighbours. Of two equals the first wins."""
    centre = _differences(levels, offset, plane)
    high, low = simd.splat(np.int16(floor), LANES), simd.splat(np.int16(-floor), LANES)
    found = simd.mask_bits((centre > high) | (centre < low))
    for layer in (0, -plane, plane):
        if not found:
            break
        for row in range(-1, 2):
            for column in range(-1, 2):
                step = layer + row * stride + column
                neighbour, tie = _differences(levels, offset + step, plane), int(step >= 0)
                high, low = simd.maximum(high, neighbour - tie), simd.minimum(low, neighbour + tie)
        found = simd.mask_bits((centre > high) | (centre < low))
    return found


@inlined
def _difference(levels: Integers, level: int, y: int, x: int) -> float:
    return float(levels[level + 1, y, x]) - float(levels[level, y, x])


@inlined
def _surface(levels: Integers, level: int, y: int, x: int) -> tuple[Vector3, Vector3]:
    """The difference at a sample with its slopes along x and y, and its curvatures xx, xy and yy."""
    value = _difference(levels, level, y, x)
    left, right = _difference(levels, level, y, x - 1), _difference(levels, level, y, x + 1)
    above, below = _difference(levels, level, y - 1, x), _difference(levels, level, y + 1, x)
    twist = _difference(levels, level, y + 1, x + 1) - _difference(levels, level, y + 1, x - 1)
    twist -= _difference(levels, level, y - 1, x + 1) - _difference(levels, level, y - 1, x - 1)
    slopes = value, (right - left) / 2, (below - above) / 2
    return slopes, (left + right - 2 * value, twist / 4, above + below - 2 * value)


@inlined
def _between_levels(finer: Vector3, own: Vector3, coarser: Vector3, offset: float) -> Vector3:
    """The parabola through three levels' values."""
    outer = add(scaled(finer, offset * (offset - 1) / 2), scaled(coarser, offset * (offset + 1) / 2))
    return add(outer, scaled(own, 1 - offset * offset))


@jitable
def _locate(levels: Integers, width: int, level: int, y: int, x: int, blobs: Floats, row: int) -> bool:
    """Write the peak of the samples around an extremum, if it is a sound one.

    One quadratic in x, y and scale gives the scale. The position comes from the surface at that scale, because its
    curvature changes between levels too.
    """
    for _ in range(4):
        if not (BORDER <= x < width - BORDER and BORDER <= y < levels.shape[1] - BORDER):
            return False
        own, curvatures = _surface(levels, level, y, x)
        (value, by_x, by_y), (xx, xy, yy) = own, curvatures
        if (xx + yy) ** 2 * MAX_CURVATURE_RATIO >= (MAX_CURVATURE_RATIO + 1) ** 2 * (xx * yy - xy * xy):
            return False
        finer, fine_curvatures = _surface(levels, level - 1, y, x)
        coarser, coarse_curvatures = _surface(levels, level + 1, y, x)
        by_scale, xs, ys = scaled(subtract(coarser, finer), 0.5)
        hessian = (xx, xy, xs), (xy, yy, ys), (xs, ys, finer[0] + coarser[0] - 2 * value)
        up = -dot(inverse(hessian)[2], (by_x, by_y, by_scale))
        value, by_x, by_y = _between_levels(finer, own, coarser, up)
        xx, xy, yy = _between_levels(fine_curvatures, curvatures, coarse_curvatures, up)
        determinant = xx * yy - xy * xy
        if not (abs(up) < 1 and determinant > 0):
            return False
        right, down = (xy * by_y - yy * by_x) / determinant, (xy * by_x - xx * by_y) / determinant
        if abs(right) < 0.6 and abs(down) < 0.6:
            contrast = (value + (by_x * right + by_y * down) / 2) / UNITS_PER_GREY
            blobs[row, 0], blobs[row, 1], blobs[row, 2], blobs[row, 3] = x + right, y + down, level + up, contrast
            return abs(contrast) >= MIN_CONTRAST_GREYS
        x += (right > 0.6) - (right < -0.6)
        y += (down > 0.6) - (down < -0.6)
    return False
