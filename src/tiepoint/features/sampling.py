"""Reading an image between its pixels, a vector of places at a time."""

import numpy as np

from tiepoint.arrays import Integers
from tiepoint.jit import inlined, simd
from tiepoint.jit.simd import Vector

GRID = 16  # samples along each side of a patch: a row is one vector
OFFSETS = np.arange(GRID, dtype=np.float32) - np.float32((GRID - 1) / 2)


@inlined
def sample(image: Integers, x: Vector, y: Vector) -> tuple[Vector, Vector, Vector]:
    """The bilinear value of a uint16 image and its slopes along x and y. Outside, the border continues."""
    height, stride = image.shape
    inside_x = simd.minimum(simd.maximum(x, 0), stride - 1.01)  # in this order NaN becomes 0
    inside_y = simd.minimum(simd.maximum(y, 0), height - 1.01)
    column, row = simd.convert(inside_x, np.int32), simd.convert(inside_y, np.int32)
    right, down = inside_x - simd.convert(column, np.float32), inside_y - simd.convert(row, np.float32)
    top_left, top_right = simd.gather_pairs(image, row * stride + column)
    low_left, low_right = simd.gather_pairs(image, row * stride + column + stride)
    top_slope, low_slope = top_right - top_left, low_right - low_left
    top = top_left + right * top_slope
    by_y = low_left + right * low_slope - top
    by_x = top_slope + down * (low_slope - top_slope)
    return top + down * by_y, simd.where(x == inside_x, by_x, 0), simd.where(y == inside_y, by_y, 0)
