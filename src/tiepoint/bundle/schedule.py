"""The course of an adjustment: a wide loss and short steps while the start is rough, then one that suits the noise."""

from collections.abc import Callable

from tiepoint.bundle.noise import rough_noise
from tiepoint.bundle.placement import place_by_priors
from tiepoint.bundle.prior_terms import prior_cost
from tiepoint.bundle.problem import BundleProblem
from tiepoint.bundle.weighting import total_cost
from tiepoint.estimation.levenberg_marquardt import INTERRUPTED, Summary, minimise
from tiepoint.estimation.losses import (
    ABSOLUTE,
    CAUCHY,
    GEMAN_MCCLURE,
    HUBER,
    REDESCENDING,
    SOFT_L1,
    SQUARED,
    TUKEY,
    Loss,
)
from tiepoint.geometry.lens import FX

MIN_INITIAL_DAMPING = 1e-5
# In standard deviations of one coordinate. Each keeps about 95% efficiency on Gaussian noise in two dimensions.
SCALE_IN_SIGMAS = {ABSOLUTE: 1.0, HUBER: 1.5, SOFT_L1: 1.5, CAUCHY: 2.55, GEMAN_MCCLURE: 4.1, TUKEY: 5.1}
MIN_SCALE_SHARE = 0.4  # a given scale further below the one that suits the start is approached in stages
# Priors are weighed against observations of one sigma. A scale far below that would make it cheaper to give up every
# observation as an outlier than to miss a prior.
MIN_NOISE_BESIDE_PRIORS = 0.25
SETTLED_NOISE, SETTLED_COST = 0.8, 0.99  # what a step shrinks less than this is final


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
    if callback:
        problem.proceeds = lambda iteration, cost: (answer := callback(done + iteration, cost)) is None or bool(answer)
    if max_iterations:
        initial_squared = initial_squared.copy()
        place_by_priors(problem, from_afar=True)

    least_noise = MIN_NOISE_BESIDE_PRIORS if problem.priors and scale is None else 0.0
    noise, settled = max(rough_noise(problem), least_noise), False
    is_rough = loss in REDESCENDING and scale is not None and scale < MIN_SCALE_SHARE * SCALE_IN_SIGMAS[loss] * noise
    if is_rough or (scale is None and loss != SQUARED):
        # Cauchy's loss stands in for those that would let go of a photo that lags behind the rest.
        stage_loss = CAUCHY if loss in REDESCENDING else loss
        while not settled and done + 1 < max_iterations and not interrupted:
            problem.set_loss(Loss(stage_loss, SCALE_IN_SIGMAS[stage_loss] * noise))
            stage = minimise(problem, 1, tolerance, _damping(problem, noise))
            done, interrupted = done + 1, stage.stop == INTERRUPTED
            previous, noise = noise, max(rough_noise(problem), least_noise)
            is_lagging = stage_loss != loss and stage.final_cost < SETTLED_COST * stage.initial_cost
            settled = noise > SETTLED_NOISE * previous and not is_lagging

    problem.set_loss(Loss(loss, scale or (1.0 if loss == SQUARED else SCALE_IN_SIGMAS[loss] * noise)))
    summary = minimise(problem, 0 if interrupted else max_iterations - done, tolerance, _damping(problem, noise))
    if max_iterations:
        place_by_priors(problem, from_afar=False)
    initial_cost = total_cost(problem.loss, initial_squared) + initial_prior_cost
    stop = INTERRUPTED if interrupted else summary.stop
    return Summary(initial_cost, problem.linearise(), done + summary.iterations, stop)


def _damping(problem: BundleProblem, noise: float) -> float:
    """A linear model is off by the square of the angles by which the rays miss."""
    sigmas = problem.current.start.sigmas
    noise_px = noise if sigmas is None else noise * sigmas[:: len(sigmas) // 100 + 1].mean()
    miss_rad = noise_px / problem.current.lenses[:, FX].mean()
    return max(float(miss_rad**2 / 2), MIN_INITIAL_DAMPING)
