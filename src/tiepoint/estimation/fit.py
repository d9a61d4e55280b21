"""`fit`: the model that minimises a loss over all the data, and a prior if there is one."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats
from tiepoint.checks import Seed, positive, seed_from
from tiepoint.errors import EstimationError, InputError
from tiepoint.estimation.consensus import Search
from tiepoint.estimation.exploration import explore
from tiepoint.estimation.inputs import adopted, make_problem
from tiepoint.estimation.levenberg_marquardt import ITERATION_LIMIT
from tiepoint.estimation.losses import ABSOLUTE, NO_CUTOFF, REDESCENDING, SQUARED, Loss, loss_code
from tiepoint.estimation.model import Model, Verdict
from tiepoint.estimation.noise import inlier_sigmas, truncated_sigma
from tiepoint.estimation.posterior import Belief, Descent, descend
from tiepoint.estimation.prior import Prior
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.ransac import CONFIDENCE
from tiepoint.estimation.result import Fit, Solution, residuals_for_caller
from tiepoint.estimation.starts import judge_freedom, judge_minimal, least_squares_start
from tiepoint.estimation.unknown_scale import search_at_any_scale

# By loss: the scale, in sigmas, that keeps 95% of the efficiency of least squares under Gaussian noise...
_SCALE_SIGMAS = (1.0, 1.0, 1.345, 1.287, 2.385, 3.787, 4.685)
# ...and the residual, in scales, at which a row is down to a third of its weight and is no longer an inlier.
_INLIER_SCALES = (math.inf, 3.0, 3.0, 8**0.5, 2**0.5, (3**0.5 - 1) ** 0.5, (1 - 3**-0.5) ** 0.5)
_MAX_STEPS, _MAX_REWEIGHTINGS = 5000, 500
_TOLERANCE, _REWEIGHTING_TOLERANCE = 1e-14, 1e-12  # of the cost


def fit(
    model: Model,
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    loss: str = "squared",
    scale: float | None = None,
    sigma: ArrayLike | None = None,
    prior: Prior | None = None,
    start: ArrayLike | None = None,
    seed: Seed = 0,
    threads: int | None = None,
) -> Fit:
    """Minimise ½ Σ ρ(‖residual / sigma‖²), plus the prior's cost.

    `loss` is squared, absolute, huber, soft_l1, cauchy, geman_mcclure or tukey. Its `scale` is in the residuals' unit,
    or in sigmas if `sigma` is given (one number, or one a row); None estimates it. A robust fit finds its own start by
    sampling, which `seed` makes repeatable. Given `start`, it only refines that.
    """
    code, scale = loss_code(loss), None if scale is None else positive(scale, "scale")
    problem = make_problem(model, a, b, sigma, has_prior=prior is not None)
    options = Search(1.0, CONFIDENCE, problem.max_iterations, 0, problem.compiled.minimal, seed_from(seed))
    with problem.threads(threads):
        starts = [] if start is None else [adopted(problem, start, "start")[1]]
        if start is None and (prior is None or _stands_alone(problem)):
            starts.append(least_squares_start(problem))
            if problem.model.is_matching:
                problem.check_spans()  # matches to one point determine a map, though not one that anybody wants
        noise = None
        if (code != SQUARED and scale is None) or (prior is not None and sigma is None):
            noise, consensus = _estimate_noise(problem, starts, code, options)
            starts = consensus if consensus and start is None else starts
        if scale is None:
            scale = (
                _SCALE_SIGMAS[code] * (noise or 1) * inlier_sigmas(problem.compiled.residual_size) / inlier_sigmas(1)
            )
        elif code != SQUARED and start is None and starts and not _wins_majority(problem, starts[0], code, scale):
            starts.append(_consensus(problem, starts[0], options._replace(threshold=scale * _INLIER_SCALES[code])))
        belief = weighted_belief = None
        if prior is not None:
            belief, at_mean = _belief_of(prior, problem)
            starts += [at_mean] if start is None else []
            # The cost is in the residuals' own units, so the prior is weighed by their noise.
            weight = 1.0 if sigma is not None or noise is None else noise ** (0.5 if code == ABSOLUTE else 1.0)
            weighted_belief = belief.times(weight)
        cost, threshold = Loss(code, scale, NO_CUTOFF), scale * _INLIER_SCALES[code]
        params, descent = _lowest(problem, starts, cost, weighted_belief)
        verdict = (
            Verdict(params) if prior is not None else _review(problem, params, descent, cost, options, start is None)
        )
        problem.model.make_canonical(verdict.params)
        residuals, distances = residuals_for_caller(problem, verdict.params)
    solution = Solution(
        problem, verdict, cost, threshold, descent.summary.iterations, belief, noise if belief else None
    )
    return Fit.of(solution, residuals, distances <= threshold)


def _stands_alone(problem: Problem) -> bool:
    """Whether the rows determine the model without the prior."""
    try:
        problem.check_spans()
    except EstimationError:
        return False
    return problem.count >= problem.compiled.minimal


def _belief_of(prior: Prior, problem: Problem) -> tuple[Belief, Floats]:
    if not isinstance(prior, Prior):
        raise InputError(f"prior must be a tiepoint.Prior(mean, sigma), not {prior!r}.")
    mean, params = adopted(problem, prior.mean, "The prior's mean")
    return Belief(mean, prior.whitening(len(problem.model.difference(mean, mean)))), params


def _estimate_noise(problem: Problem, starts: list[Floats], code: int, options: Search) -> tuple[float, list[Floats]]:
    """From the rows alone: by least squares, or for a robust loss from the best consensus of half of them or more."""
    compiled = problem.compiled
    if not starts or problem.count * compiled.residual_size <= compiled.freedom:
        if problem.sigma is None and (not starts or code == SQUARED):
            raise InputError("These rows cannot show their own noise, which weighs them against the prior. Give sigma.")
        return 1.0 if problem.sigma is not None else problem.resolution, []
    params = starts[0].copy()
    descend(problem, params, Loss(), _MAX_REWEIGHTINGS, 1e-8)
    is_robust = code != SQUARED and problem.count > compiled.minimal
    if is_robust and (found := search_at_any_scale(problem, None, options, params, needs_majority=True)):
        return found.sigma, [params]
    return _plain_noise(problem, params), []


def _plain_noise(problem: Problem, params: Floats) -> float:
    distances, compiled = problem.distances(params), problem.compiled
    sigma = truncated_sigma(distances[np.isfinite(distances)], math.inf, compiled.residual_size, compiled.freedom)
    return sigma if sigma > problem.resolution else problem.resolution


def _wins_majority(problem: Problem, params: Floats, code: int, scale: float) -> bool:
    """Descend in place under a convex loss. If most rows then agree, no search will find a better start."""
    if code in REDESCENDING:
        return False
    _descend(problem, params, Loss(code, scale), None)
    inliers = int(np.count_nonzero(problem.distances(params) <= scale * _INLIER_SCALES[code]))
    return 2 * inliers > problem.count + problem.compiled.minimal


def _consensus(problem: Problem, start: Floats, options: Search) -> Floats:
    params = start.copy()
    explore(problem, None, options, params)
    return params


def _descend(problem: Problem, params: Floats, loss: Loss, belief: Belief | None) -> Descent:
    if loss.code == SQUARED:
        return descend(problem, params, loss, _MAX_STEPS, _TOLERANCE, belief)
    return descend(problem, params, loss, _MAX_REWEIGHTINGS, _REWEIGHTING_TOLERANCE, belief)


def _lowest(problem: Problem, starts: list[Floats], loss: Loss, belief: Belief | None) -> tuple[Floats, Descent]:
    descents = [(params, _descend(problem, params, loss, belief)) for params in starts]
    params, descent = min(descents, key=lambda each: (math.isnan(cost := each[1].summary.final_cost), cost))
    if not descent.is_firm and belief is None:
        problem.check_spans()
    cost, is_stopped = descent.summary.final_cost, loss.code == SQUARED and descent.summary.stop == ITERATION_LIMIT
    # Exact data has a cost that may fall without end, far below what rounding explains.
    if (is_stopped and cost > problem.resolution**2) or not cost < NO_CUTOFF**1.9:
        raise EstimationError(f"The {problem.model.name} did not converge. Try a start nearer the answer, or a prior.")
    return params, descent


def _review(problem: Problem, params: Floats, descent: Descent, loss: Loss, options: Search, may_move: bool) -> Verdict:
    """Say what the data leaves open, and let the model replace a solution that its degeneracies favoured."""
    verdict = Verdict(params)
    if problem.count == problem.compiled.minimal:
        verdict = judge_minimal(problem, params)
    elif may_move and problem.model.has_heavy_tails:
        threshold = loss.scale * _INLIER_SCALES[loss.code]
        if loss.code == SQUARED:
            threshold = _plain_noise(problem, params) * inlier_sigmas(problem.compiled.residual_size)
        verdict = problem.model.reconsider(problem, params, options._replace(threshold=threshold))
        for each in (verdict.params, *verdict.alternatives):
            _descend(problem, each, loss, None)
    return verdict if descent.is_firm else judge_freedom(problem, verdict, loss)
