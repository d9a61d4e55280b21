"""What the residuals say of the noise in the observations, in pixels, or in sigmas where the scene has them."""

import math
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.bundle.problem import BundleProblem
from tiepoint.estimation.losses import SQUARED
from tiepoint.geometry.graphs import expand_ranges
from tiepoint.lanes import LANES
from tiepoint.scene.scene import Scene

MIN_NOISE = 1e-6  # that of exact data
MIN_REDUNDANCY = 0.1
MAX_CLEAN_RESIDUAL = 5.0  # in rough standard deviations; a track with a larger one is taken to hold an outlier
SAMPLE_BATCHES = 250


class _Sample(NamedTuple):
    squared: Floats  # rows×lanes
    real: Mask
    starts: Integers  # of each batch's rows
    freedoms: Floats  # batches×lanes: each track's coordinates, less the unknowns that it bears
    least_noise: float


def rough_noise(problem: BundleProblem) -> float:
    """The standard deviation of one coordinate, from the median residual. It holds at any stage."""
    return _rough_noise(_sample(problem))


def fitted_noise(problem: BundleProblem) -> tuple[float, Floats]:
    """The standard deviation at a solution, and the squared residuals that it rests on.

    A robust fit shifts error between a track's observations, which biases the median but hardly the track's sum.
    """
    sample = _sample(problem)
    limit = np.inf if problem.loss.code == SQUARED else (MAX_CLEAN_RESIDUAL * _rough_noise(sample)) ** 2
    worst = np.maximum.reduceat(sample.squared, sample.starts)
    clean = worst <= max(limit, np.quantile(worst[sample.real[sample.starts]], 0.1, method="higher"))
    squared = sample.squared[sample.real & np.repeat(clean, np.diff(sample.starts, append=len(sample.real)), axis=0)]
    variance = squared.sum() / max(sample.freedoms[clean].sum(), 2 * MIN_REDUNDANCY * len(squared))
    return max(math.sqrt(variance), sample.least_noise), squared


def _rough_noise(sample: _Sample) -> float:
    squared = sample.squared[sample.real]
    median = np.partition(squared, len(squared) // 2)[len(squared) // 2]
    redundancy = max(sample.freedoms.sum() / (2 * len(squared)), MIN_REDUNDANCY)
    return max(math.sqrt(median / math.log(4) / redundancy), sample.least_noise)


def _sample(problem: BundleProblem) -> _Sample:
    batches, points = problem.batches, problem.current.points
    count = len(batches.point)
    chosen = (
        np.arange(count) if count <= SAMPLE_BATCHES else (np.arange(SAMPLE_BATCHES) * 0.618034 % 1 * count).astype(int)
    )
    lengths = batches.length[chosen]
    owner, rows = expand_ranges(batches.starts[chosen], lengths[:, 0])
    share_of_cameras = problem.unknowns.free.sum() / problem.observation_count
    return _Sample(
        points.squared.reshape(-1, LANES)[rows],
        (rows - batches.starts[chosen][owner])[:, None] < lengths[owner],
        lengths[:, 0].cumsum() - lengths[:, 0],
        (2 - share_of_cameras) * lengths - 3 * points.movable[chosen],
        _rounding_noise(problem.current.start),
    )


def _rounding_noise(scene: Scene) -> float:
    """Whole pixels have at least this much, although most of them may fit exactly, as in a rectified pair."""
    if ((scene.pixels[0] - scene.pixels[-1]) % 1).any():
        return MIN_NOISE
    rows = np.s_[:: len(scene.pixels) // SAMPLE_BATCHES + 1]
    if ((scene.pixels[rows] - scene.pixels[0]) % 1).any():
        return MIN_NOISE
    return 1 / math.sqrt(12) / (1.0 if scene.sigmas is None else float(np.median(scene.sigmas[rows])))
