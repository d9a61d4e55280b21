"""Orientations and descriptors: SIFT's (Lowe 2004, sections 5 and 6) with the square-root kernel of Arandjelović
and Zisserman (2012), taken on a fixed 16×16 grid so that a row of samples is one vector whatever the scale.
"""

import math

import numpy as np

from tiepoint.arrays import Bytes, Floats, Integers
from tiepoint.features.sampling import GRID, OFFSETS, sample
from tiepoint.features.scale_space import BASE_SIGMA, STEPS
from tiepoint.jit import inlined, jitable, kernel, simd
from tiepoint.jit.simd import Vector

CELLS, DIRECTIONS = 4, 8
DESCRIPTOR_SIZE = CELLS * CELLS * DIRECTIONS
DESCRIPTOR_NORM, MAX_ENTRY = 512, 127  # COLMAP's norm; the cap lets matching use byte instructions
ORIENTATION_BINS, MAX_ORIENTATIONS, SECOND_PEAK_SHARE = 36, 2, 0.8
ORIENTATION_SPACING, DESCRIPTOR_SPACING = 0.55, 0.9  # between samples, in keypoint scales

_ORIENTATION_WINDOW = np.exp(-0.5 * (OFFSETS * ORIENTATION_SPACING / 1.5) ** 2)
_IN_CELLS = OFFSETS * DESCRIPTOR_SPACING / 3
_CELL_WINDOWS = (
    np.maximum(1 - abs(_IN_CELLS - np.arange(CELLS)[:, None] + (CELLS - 1) / 2), 0) * np.exp(-(_IN_CELLS**2) / 8)
).astype(np.float32)


def describe_blobs(levels: Integers, blobs: Floats) -> tuple[Integers, Floats, Bytes]:
    """For each main orientation of each blob: the blob's row, the orientation, and the descriptor.

    The lowest bit of a descriptor's first byte tells a dark blob from a bright one, which never match.
    """
    most = MAX_ORIENTATIONS * len(blobs)
    rows, orientations = np.empty(most, np.int64), np.empty(most, np.float32)
    descriptors = np.empty((most, DESCRIPTOR_SIZE), np.uint8)
    count = _describe_all(levels, blobs, rows, orientations, descriptors, np.empty((3, 512), np.float32))
    return rows[:count], orientations[:count], descriptors[:count]


@kernel
def _describe_all(
    levels: Integers, blobs: Floats, rows: Integers, orientations: Floats, descriptors: Bytes, scratch: Floats
) -> int:
    sizes, turns, sums = scratch[0], scratch[1], scratch[2]
    count = 0
    for row in range(len(blobs)):
        x, y, level = blobs[row, 0], blobs[row, 1], blobs[row, 2]
        image, sigma = levels[int(level + 0.5)], BASE_SIGMA * 2 ** (level / STEPS)
        _sample_gradients(image, x, y, sigma * ORIENTATION_SPACING, 0.0, sizes, turns)
        for angle in _main_orientations(sizes, turns, sums):
            if math.isfinite(angle):
                _sample_gradients(image, x, y, sigma * DESCRIPTOR_SPACING, angle, sizes, turns)
                _pool(sizes, turns, sums)
                _quantise(sizes, descriptors, count)
                descriptors[count, 0] = descriptors[count, 0] & 254 | (blobs[row, 3] > 0)
                rows[count], orientations[count] = row, angle
                count += 1
    return count


@inlined
def _turn_of(x: Vector, y: Vector) -> Vector:
    """atan2(y, x) as a share of the full circle, from 0 to 1, good to 0.1°."""
    size_x, size_y = simd.maximum(x, -x), simd.maximum(y, -y)
    ratio = simd.minimum(size_x, size_y) / (simd.maximum(size_x, size_y) + 1e-9)
    turn = ratio * (0.125 + (1 - ratio) * (0.03895 + 0.01055 * ratio))
    turn = simd.where(size_y > size_x, 0.25 - turn, turn)
    turn = simd.where(x < 0, 0.5 - turn, turn)
    return simd.where(y < 0, 1 - turn, turn)


@jitable
def _sample_gradients(
    image: Integers, x: float, y: float, spacing: float, angle: float, sizes: Floats, turns: Floats
) -> None:
    """The gradient's size and direction on a grid turned by `angle`, in the grid's own frame."""
    cos, sin = math.cos(angle), math.sin(angle)
    across = simd.load(OFFSETS, 0, GRID) * spacing
    for row in range(GRID):
        down = OFFSETS[row] * spacing
        _, by_x, by_y = sample(image, across * cos + (x - down * sin), across * sin + (y + down * cos))
        simd.store(sizes, row * GRID, simd.sqrt(by_x * by_x + by_y * by_y))
        simd.store(turns, row * GRID, _turn_of(by_x * cos + by_y * sin, by_y * cos - by_x * sin))


@jitable
def _main_orientations(sizes: Floats, turns: Floats, histogram: Floats) -> tuple[float, float]:
    """The two highest peaks of the histogram of directions; NaN for one that is missing or low."""
    bins, smooth = ORIENTATION_BINS, 64
    simd.store(histogram, 0, simd.splat(np.float32(0), 64))
    for column in range(GRID):
        for row in range(GRID):
            weight = sizes[row * GRID + column] * _ORIENTATION_WINDOW[row] * _ORIENTATION_WINDOW[column]
            histogram[int(turns[row * GRID + column] * bins + 0.5)] += weight
    histogram[0] += histogram[bins]
    for index in range(bins, bins + 12):
        histogram[index] = histogram[index - bins]
    total = simd.splat(np.float32(0), 48)
    for shift, weight in enumerate((1, 4, 9, 14, 16, 14, 9, 4, 1)):
        total += weight * simd.load(histogram, shift, 48)
    simd.store(histogram, smooth, total)  # entry i is centred on bin i + 4
    best, second, best_angle, second_angle = 0.0, 0.0, math.nan, math.nan
    for index in range(1, bins + 1):
        before, peak, after = histogram[smooth + index - 1], histogram[smooth + index], histogram[smooth + index + 1]
        if peak > before and peak >= after and peak > second:
            angle = (index + 4 + (after - before) / (2 * (2 * peak - before - after))) % bins * (2 * math.pi / bins)
            if peak > best:
                best, second, best_angle, second_angle = peak, best, angle, best_angle
            else:
                second, second_angle = peak, angle
    return best_angle, second_angle if second >= SECOND_PEAK_SHARE * best else math.nan


@jitable
def _pool(sizes: Floats, turns: Floats, sums: Floats) -> None:
    """Share the gradients among cells and directions. The histogram replaces the start of `sizes`."""
    for direction in range(DIRECTIONS):
        top = upper = lower = bottom = simd.splat(np.float32(0), GRID)
        for row in range(GRID):
            away = simd.load(turns, row * GRID, GRID) * DIRECTIONS - direction
            away = simd.maximum(away, -away)
            share = simd.maximum(simd.maximum(1 - away, away - (DIRECTIONS - 1)), 0) * simd.load(
                sizes, row * GRID, GRID
            )
            top, upper = top + share * _CELL_WINDOWS[0, row], upper + share * _CELL_WINDOWS[1, row]
            lower, bottom = lower + share * _CELL_WINDOWS[2, row], bottom + share * _CELL_WINDOWS[3, row]
        for cell_row, band in enumerate((top, upper, lower, bottom)):
            simd.store(sums, (cell_row * DIRECTIONS + direction) * GRID, band)
    for cell in range(CELLS * CELLS):
        window = simd.load(_CELL_WINDOWS, cell % CELLS * GRID, GRID)
        for direction in range(DIRECTIONS):
            band = simd.load(sums, (cell // CELLS * DIRECTIONS + direction) * GRID, GRID)
            sizes[cell * DIRECTIONS + direction] = simd.total(band * window)


@jitable
def _quantise(histogram: Floats, descriptors: Bytes, row: int) -> None:
    entries = simd.sqrt(simd.load(histogram, 0, DESCRIPTOR_SIZE))
    for _ in range(2):
        entries = simd.minimum(entries * (DESCRIPTOR_NORM / math.sqrt(simd.total(entries * entries) + 1e-9)), MAX_ENTRY)
    simd.store(descriptors, row * DESCRIPTOR_SIZE, simd.convert(simd.convert(entries + 0.5, np.int32), np.uint8))
