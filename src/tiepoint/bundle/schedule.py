"""The loss's scale through an adjustment: wide while the start is rough, then narrowing to suit the noise."""

import math
from collections.abc import Callable

from tiepoint.bundle.noise import rough_noise
from tiepoint.bundle.placement import place_by_priors
from tiepoint.bundle.prior_terms import prior_cost
from tiepoint.bundle.problem import BundleProblem
from tiepoint.bundle.weighting import Loss, total_cost
from tiepoint.estimation.levenberg_marquardt import INTERRUPTED, Summary, minimise
from tiepoint.estimation.losses import ABSOLUTE, CAUCHY, GEMAN_MCCLURE, HUBER, SOFT_L1, SQUARED, TUKEY

INITIAL_DAMPING = 1e-5
# In standard deviations of one coordinate. Each keeps about 95% efficiency on Gaussian noise in two dimensions.
SCALE_IN_SIGMAS = {SQUARED: 1.0, ABSOLUTE: 1.0, HUBER: 1.5, SOFT_L1: 1.5, CAUCHY: 2.55, GEMAN_MCCLURE: 4.1, TUKEY: 5.1}
REDESCENDING = CAUCHY, GEMAN_MCCLURE, TUKEY
SETTLED = 0.8  # a scale that shrinks less than this is final


def descend(
    problem: BundleProblem,
    loss: int,
    scale: float | None,
    max_iterations: int,
    tolerance: float,
    callback: Callable[[int, float], bool | None] | None,
) -> Summary:
    """Run the driver a step at a time while the scale narrows, and then to convergence."""
    done, interrupted = 0, False
    initial_squared, initial_prior_cost = problem.current.points.squared, prior_cost(problem.priors, problem.current)
    problem.tolerance = tolerance
    problem.proceeds = lambda iteration, cost: callback is None or callback(done + iteration, cost) not in (False,)
    if max_iterations:
        initial_squared = initial_squared.copy()
        place_by_priors(problem, from_afar=True)

    stage_scale = math.inf
    while (scale is None and loss != SQUARED) or loss in REDESCENDING:
        previous, noise = stage_scale, rough_noise(problem)
        stage_scale = SCALE_IN_SIGMAS[loss] * noise if scale is None else max(scale, noise)
        if stage_scale == scale or stage_scale > SETTLED * previous or done + 1 >= max_iterations or interrupted:
            break
        problem.set_loss(Loss(loss, stage_scale))
        interrupted = minimise(problem, 1, tolerance, INITIAL_DAMPING).stop == INTERRUPTED
        done += 1

    problem.set_loss(Loss(loss, scale or (1.0 if loss == SQUARED else stage_scale)))
    summary = minimise(problem, 0 if interrupted else max_iterations - done, tolerance, INITIAL_DAMPING)
    if max_iterations:
        place_by_priors(problem, from_afar=False)
    initial_cost = total_cost(problem.loss, initial_squared) + initial_prior_cost
    return Summary(
        initial_cost, problem.linearise(), done + summary.iterations, INTERRUPTED if interrupted else summary.stop
    )
