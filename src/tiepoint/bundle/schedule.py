"""The loss's scale through an adjustment: wide while the start is rough, then narrowing to suit the noise."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tiepoint.bundle.problem import BundleProblem
from tiepoint.bundle.weighting import Loss
from tiepoint.estimation.levenberg_marquardt import INTERRUPTED, Summary, minimise
from tiepoint.estimation.losses import ABSOLUTE, CAUCHY, GEMAN_MCCLURE, HUBER, SOFT_L1, SQUARED, TUKEY

INITIAL_DAMPING = 1e-4
# In standard deviations of one coordinate. Each keeps about 95% efficiency on Gaussian noise in two dimensions.
SCALE_IN_SIGMAS = {SQUARED: 1.0, ABSOLUTE: 1.0, HUBER: 1.5, SOFT_L1: 1.5, CAUCHY: 2.55, GEMAN_MCCLURE: 4.1, TUKEY: 5.1}
REDESCENDING = CAUCHY, GEMAN_MCCLURE, TUKEY
MIN_NOISE = 1e-6  # pixels or sigmas: the noise of exact data
SETTLED = 0.8  # a scale that shrinks less than this is final
NOISE_SAMPLE = 20_000


def descend(
    problem: BundleProblem,
    loss: int,
    scale: float | None,
    max_iterations: int,
    tolerance: float,
    callback: Callable[[int, float], bool | None] | None,
) -> Summary:
    """Run the driver a step at a time while the scale narrows, and then to convergence."""
    done, start = 0, problem.current
    problem.tolerance = tolerance
    problem.proceeds = lambda iteration, cost: callback is None or callback(done + iteration, cost) is not False
    narrowing = (scale is None and loss != SQUARED) or loss in REDESCENDING
    if narrowing:
        start = replace(
            start,
            points=start.points._replace(positions=start.points.positions.copy(), squared=start.points.squared.copy()),
        )
    stage_scale, stop = math.inf, None
    while narrowing:
        previous, noise = stage_scale, noise_of(problem)
        stage_scale = SCALE_IN_SIGMAS[loss] * noise if scale is None else max(scale, noise)
        if stage_scale == scale or stage_scale > SETTLED * previous or done + 2 >= max_iterations:
            break
        problem.set_loss(Loss(loss, stage_scale))
        summary = minimise(problem, 1, tolerance, INITIAL_DAMPING)
        done += summary.iterations
        if (stop := summary.stop) == INTERRUPTED:
            break
    problem.set_loss(Loss(loss, scale or (stage_scale if narrowing else 1.0)))
    initial_cost = problem.cost_of(start) if done else problem.linearise()
    summary = minimise(problem, 0 if stop == INTERRUPTED else max_iterations - done, tolerance, INITIAL_DAMPING)
    return Summary(
        initial_cost,
        summary.final_cost,
        done + summary.iterations,
        INTERRUPTED if stop == INTERRUPTED else summary.stop,
    )


def noise_of(problem: BundleProblem) -> float:
    """The standard deviation of one coordinate, from the median residual and the share that fitting absorbs."""
    squared = problem.current.points.squared
    chosen = np.arange(0, len(squared), len(squared) // NOISE_SAMPLE | 1)
    real = problem.batches.measured[chosen // 8, 2, chosen % 8] > 0
    unknowns = 3 * problem.current.points.movable.sum() + problem.unknowns.free.sum()
    redundancy = max(1 - unknowns / (2 * problem.observation_count), 0.1)
    return max(math.sqrt(np.median(squared[chosen[real]]) / math.log(4) / redundancy), MIN_NOISE)
