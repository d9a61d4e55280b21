"""One octave of the Gaussian scale space (Lowe 2004, section 3), in 16-bit fixed point to halve its memory traffic."""

from functools import cache

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.jit import kernel, simd

STEPS = 3  # levels for each doubling of the blur
LEVELS = STEPS + 3
BASE_SIGMA = 1.6
UNITS_PER_GREY = 128  # so that the sum of two pixels fits 16 bits
LANES = 4 * simd.REGISTER_LANES
ROW_MULTIPLE = 64  # rows are padded, so that no loop needs a scalar remainder
MARGIN = 16  # exceeds every blur's radius


def build_octave(image: Integers, blur: float) -> Integers:
    """LEVELS blurred copies of a fixed-point image whose own blur is `blur` pixels. Rows are padded on the right."""
    height, width = image.shape
    levels = np.empty((LEVELS, height, -(-width // ROW_MULTIPLE) * ROW_MULTIPLE), np.uint16)
    source = levels[0] if blur == BASE_SIGMA else levels[1]
    source[:, :width], source[:, width:] = image, image[:, -1:]
    if blur != BASE_SIGMA:
        _blur(source, _half_gaussian(blur, BASE_SIGMA), levels[0])
    for level in range(1, LEVELS):
        _blur(levels[level - 1], _half_gaussian(sigma_of(level - 1), sigma_of(level)), levels[level])
    return levels


def sigma_of(level: float) -> float:
    return BASE_SIGMA * 2 ** (level / STEPS)


@cache
def _half_gaussian(sigma_before: float, sigma_after: float) -> Floats:
    sigma = np.sqrt(sigma_after**2 - sigma_before**2)
    weights = np.exp(-0.5 * (np.arange(round(3.3 * sigma) + 1) / sigma) ** 2)
    return (weights / (2 * weights.sum() - weights[0])).astype(np.float32)


@kernel
def _blur(source: Integers, weights: Floats, target: Integers) -> None:
    height, width = source.shape
    row = np.empty(width + 2 * MARGIN, np.float32)
    for y in range(height):
        for x in range(0, width, LANES):
            total = weights[0] * simd.convert(simd.load(source, y * width + x, LANES), np.float32)
            for reach in range(1, len(weights)):
                above = simd.load(source, max(y - reach, 0) * width + x, LANES)
                below = simd.load(source, min(y + reach, height - 1) * width + x, LANES)
                total += weights[reach] * simd.convert(above + below, np.float32)
            simd.store(row, MARGIN + x, total)
        simd.store(row, 0, simd.splat(row[MARGIN], MARGIN))
        simd.store(row, MARGIN + width, simd.splat(row[MARGIN + width - 1], MARGIN))
        for x in range(MARGIN, MARGIN + width, LANES):
            total = weights[0] * simd.load(row, x, LANES) + 0.5
            for reach in range(1, len(weights)):
                total += weights[reach] * (simd.load(row, x - reach, LANES) + simd.load(row, x + reach, LANES))
            simd.store(target, y * width + x - MARGIN, simd.convert(simd.convert(total, np.int32), np.uint16))
