"""Extrema of the difference of Gaussians, located to a fraction of a pixel (Lowe 2004, sections 3.1 and 4)."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tiepoint import simd
from tiepoint.arrays import Floats, Integers
from tiepoint.features.scale_space import STEPS, UNITS_PER_GREY
from tiepoint.geometry.algebra import dot, inverse, multiply
from tiepoint.jit import inlined, jitable, kernel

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
                    x = start + trailing_zeros(found)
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
def _slopes(levels: Integers, level: int, y: int, x: int) -> tuple[float, float]:
    return (
        (_difference(levels, level, y, x + 1) - _difference(levels, level, y, x - 1)) / 2,
        (_difference(levels, level, y + 1, x) - _difference(levels, level, y - 1, x)) / 2,
    )


@jitable
def _locate(levels: Integers, width: int, level: int, y: int, x: int, blobs: Floats, row: int) -> bool:
    """Write the peak of the quadratic through the samples around an extremum, if it is a sound one."""
    for _ in range(4):
        if not (BORDER <= x < width - BORDER and BORDER <= y < levels.shape[1] - BORDER):
            return False
        value = _difference(levels, level, y, x)
        finer, coarser = _difference(levels, level - 1, y, x), _difference(levels, level + 1, y, x)
        by_x, by_y = _slopes(levels, level, y, x)
        fine_x, fine_y = _slopes(levels, level - 1, y, x)
        coarse_x, coarse_y = _slopes(levels, level + 1, y, x)
        xx = 2 * (_difference(levels, level, y, x + 1) - value - by_x)
        yy = 2 * (_difference(levels, level, y + 1, x) - value - by_y)
        xy = (_slopes(levels, level, y + 1, x)[0] - _slopes(levels, level, y - 1, x)[0]) / 2
        xs, ys, ss = (coarse_x - fine_x) / 2, (coarse_y - fine_y) / 2, finer + coarser - 2 * value
        if (xx + yy) ** 2 * MAX_CURVATURE_RATIO >= (MAX_CURVATURE_RATIO + 1) ** 2 * (xx * yy - xy * xy):
            return False
        downhill = -by_x, -by_y, (finer - coarser) / 2
        step = multiply(inverse(((xx, xy, xs), (xy, yy, ys), (xs, ys, ss))), downhill)
        if abs(step[0]) < 0.6 and abs(step[1]) < 0.6:
            contrast = (value - dot(downhill, step) / 2) / UNITS_PER_GREY
            blobs[row, 0], blobs[row, 1] = x + step[0], y + step[1]
            blobs[row, 2], blobs[row, 3] = level + step[2], contrast
            return abs(step[2]) < 1 and abs(contrast) >= MIN_CONTRAST_GREYS
        x += (step[0] > 0.6) - (step[0] < -0.6)
        y += (step[1] > 0.6) - (step[1] < -0.6)
    return False
