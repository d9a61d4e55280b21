"""Least-squares matching of image patches, under an affine warp and a change of brightness (Gruen 1985)."""

import math

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.features.sampling import GRID, OFFSETS, sample
from tiepoint.jit import inlined, jitable, kernel, simd

SAMPLES = GRID * GRID
UNKNOWNS = 8  # shift (2), warp (4), gain and bias
MAX_ITERATIONS, SETTLED_PX = 6, 0.03
WARP_SIGMA = 0.1  # how far one step may be expected to change the warp, relative to its size
INDEPENDENT_SAMPLES = 40  # neighbouring samples share their noise
_ROOT_WINDOW = np.exp(-((OFFSETS / 4.5) ** 2) / 4)


@inlined
def _grid_row(frames: Floats, index: int, row: int) -> tuple[simd.Vector, simd.Vector]:
    """A frame is x, y and the 2×2 matrix that takes grid steps to pixels."""
    across, down = simd.load(OFFSETS, 0, GRID), OFFSETS[row]
    return (
        across * frames[index, 2] + (frames[index, 0] + down * frames[index, 3]),
        across * frames[index, 4] + (frames[index, 1] + down * frames[index, 5]),
    )


@kernel
def cut_patches(image: Integers, frames: Floats, slots: Integers, patches: Integers) -> None:
    """Sample each frame into its slot of `patches`."""
    for index, slot in enumerate(slots):
        for row in range(GRID):
            x, y = _grid_row(frames, index, row)
            values = simd.convert(simd.convert(sample(image, x, y)[0], np.int32), np.uint16)
            simd.store(patches, (slot * GRID + row) * GRID, values)


@kernel
def align_patches(image: Integers, frames: Floats, slots: Integers, patches: Integers, quality: Floats) -> None:
    """Move each frame to where it shows its slot's patch.

    `quality` gets the share of the variance that the patch leaves unexplained (infinite if the frame does not settle)
    and the standard deviation of the position in pixels.
    """
    columns, system = np.empty((UNKNOWNS + 1, SAMPLES), np.float32), np.empty((UNKNOWNS + 1, 16), np.float32)
    for index, slot in enumerate(slots):
        quality[index, 0] = quality[index, 1] = math.inf
        size = math.sqrt(abs(frames[index, 2] * frames[index, 5] - frames[index, 3] * frames[index, 4]))
        for _ in range(MAX_ITERATIONS):
            _linearise(image, frames, index, patches, slot, columns)
            unexplained, variance = _solve(columns, system, size)
            for unknown in range(6):
                frames[index, unknown] -= system[unknown, UNKNOWNS]
            if system[0, UNKNOWNS] ** 2 + system[1, UNKNOWNS] ** 2 < SETTLED_PX**2 + variance / 4:
                quality[index, 0], quality[index, 1] = unexplained, math.sqrt(variance)
                break


@jitable
def _linearise(image: Integers, frames: Floats, index: int, patches: Integers, slot: int, columns: Floats) -> None:
    """The weighted Jacobian's columns, then the image's values. Both pictures are taken about a middle grey level."""
    across, size = simd.load(OFFSETS, 0, GRID), SAMPLES
    middle = np.float32(patches[slot, (size + GRID) // 2])
    for row in range(GRID):
        x, y = _grid_row(frames, index, row)
        value, by_x, by_y = sample(image, x, y)
        weight, down = simd.load(_ROOT_WINDOW, 0, GRID) * _ROOT_WINDOW[row], OFFSETS[row]
        patch = simd.convert(simd.load(patches, slot * size + row * GRID, GRID), np.float32) - middle
        by_x, by_y = by_x * weight, by_y * weight
        entries = by_x, by_y, by_x * across, by_x * down, by_y * across, by_y * down, patch * weight, weight
        for column, entry in enumerate(entries):
            simd.store(columns, column * size + row * GRID, entry)
        simd.store(columns, UNKNOWNS * size + row * GRID, (value - middle) * weight)


@jitable
def _solve(columns: Floats, system: Floats, frame_size: float) -> tuple[float, float]:
    """Gauss-Jordan elimination on the normal equations, beside two columns of the identity for the shift's variance."""
    for first in range(UNKNOWNS + 1):
        simd.store(system, first * 16, simd.splat(np.float32(0), 16))
        own = simd.load(columns, first * SAMPLES, SAMPLES)
        for second in range(first + 1):
            products = own * simd.load(columns, second * SAMPLES, SAMPLES)
            system[first, second] = system[second, first] = simd.total(products)
    system[0, UNKNOWNS + 1] = system[1, UNKNOWNS + 2] = 1
    spread = residual = 0.0
    for pivot in range(UNKNOWNS - 1, -1, -1):
        if 2 <= pivot < 6:
            system[pivot, pivot] += residual / INDEPENDENT_SAMPLES / (WARP_SIGMA * frame_size) ** 2
        unit = simd.load(system, pivot * 16, 16) / system[pivot, pivot]
        for row in range(UNKNOWNS + 1):
            simd.store(system, row * 16, simd.load(system, row * 16, 16) - unit * system[row, pivot])
        simd.store(system, pivot * 16, unit)
        residual = max(system[UNKNOWNS, UNKNOWNS], 0.0)
        spread = residual if pivot == UNKNOWNS - 1 else spread
    variance = residual / INDEPENDENT_SAMPLES * (system[0, UNKNOWNS + 1] + system[1, UNKNOWNS + 2]) / 2
    return residual / spread if system[6, UNKNOWNS] > 0 and variance >= 0 else math.inf, variance
