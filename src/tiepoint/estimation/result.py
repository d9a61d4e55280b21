"""What `fit` and `ransac` return. Uncertainty is worked out when it is first asked for."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats, Mask
from tiepoint.checks import as_numbers, as_rows
from tiepoint.errors import InputError
from tiepoint.estimation.influence import shift_without_suspects
from tiepoint.estimation.losses import SQUARED, Loss
from tiepoint.estimation.model import Model, Verdict
from tiepoint.estimation.noise import truncated_sigma, variance_factor
from tiepoint.estimation.posterior import Belief, Posterior, published_jacobian
from tiepoint.estimation.problem import Problem
from tiepoint.estimation.ties import rounding_step

_SMALL_SIGMAS = 1e-3  # a step over which a prediction is linear in the parameters


class Solution(NamedTuple):
    """An estimate as the engine holds it."""

    problem: Problem
    verdict: Verdict
    loss: Loss
    threshold: float
    iterations: int
    belief: Belief | None = None
    noise: float | None = None  # where the estimate rests on a value of it


@dataclass(frozen=True, eq=False)
class Fit:
    """A fitted model. Arrays over rows cover all that were given; one with a missing value has a NaN residual."""

    params: Floats
    inliers: Mask = field(repr=False)
    residuals: Floats = field(repr=False)
    threshold: float  # inliers' residuals are within it, in sigmas if those were given; infinite for least squares
    iterations: int  # samples drawn by `ransac`, or steps taken by `fit`
    ambiguity: str | None  # what the data leaves open, if anything
    alternatives: tuple[Floats, ...] = field(repr=False)  # parameters that fit as well
    _solution: Solution = field(repr=False)

    @classmethod
    def of(cls, solution: Solution, residuals: Floats, inliers: Mask) -> "Fit":
        """From the residuals and inliers of the usable rows."""
        problem, verdict = solution.problem, solution.verdict
        if problem.sigma is not None:
            residuals = residuals * problem.sigma
        if problem.usable is not None:
            all_residuals, all_inliers = np.full(len(problem.usable), np.nan), np.zeros(len(problem.usable), bool)
            all_residuals[problem.usable], all_inliers[problem.usable] = residuals, inliers
            residuals, inliers = all_residuals, all_inliers
        publish = problem.model.publish
        params, others = (
            publish(verdict.params, problem),
            tuple(publish(each, problem) for each in verdict.alternatives),
        )
        fit = cls(
            params, inliers, residuals, solution.threshold, solution.iterations, verdict.ambiguity, others, solution
        )
        if problem.compiled.calls_python:  # by the time they are asked for, the function's globals may have changed
            _ = fit.noise, fit._deviations
        return fit

    @property
    def model(self) -> Model:
        return self._solution.problem.model

    @property
    def missing_rows(self) -> int:
        """How many rows were left out for a missing value."""
        return len(self.inliers) - self._solution.problem.count

    @property
    def scale(self) -> float | None:
        """The scale of the loss, as given or estimated."""
        return None if self._solution.loss.code == SQUARED else self._solution.loss.scale

    @property
    def param_names(self) -> list[str]:
        """What the rows of `covariance` stand for."""
        return self.model.param_names(self.params)

    @cached_property
    def noise(self) -> float:
        """The inliers' standard deviation in each component of a residual; in sigmas if those were given."""
        problem, distances = self._solution.problem, self._distances[self._usable_inliers]
        distances, compiled = distances[np.isfinite(distances)], problem.compiled
        sigma = truncated_sigma(distances, self.threshold, compiled.residual_size, compiled.freedom)
        if len(distances) == problem.count:
            return sigma
        # A threshold narrower than the data's rounding keeps exact rows only, which are no more exact for that.
        reach = max(distances.max(initial=0), problem.resolution)
        return max(sigma, rounding_step(problem, self._solution.verdict.params, reach) / math.sqrt(12))

    @cached_property
    def covariance(self) -> Floats:
        """Of `params.ravel()`; for a pose, of a small rotation on the left and then the translation.

        It rests on `sigma` if that was given, else on `noise`. An undetermined parameter has infinite variance. Any
        `alternatives` count as equally likely.
        """
        jacobian = published_jacobian(self._solution.problem, self._solution.verdict.params, self.params)
        fixed, free = (jacobian @ each for each in self._deviations)
        if self.alternatives:
            misses = np.column_stack([self.model.difference(each, self.params) for each in self.alternatives])
            fixed = np.hstack([fixed, misses / math.sqrt(1 + len(self.alternatives))])
        return fixed @ fixed.T + np.diag(np.where(free.any(axis=1), np.inf, 0.0))

    @property
    def standard_errors(self) -> Floats:
        return np.sqrt(self.covariance.diagonal())

    def margin(self, level: float = 0.95) -> float:
        """How many standard errors a confidence interval reaches to each side: Student's t, unless sigma was given."""
        from scipy.special import stdtrit

        if not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, not {level}.")
        problem = self._solution.problem
        redundancy = np.count_nonzero(self.inliers) * problem.compiled.residual_size - problem.compiled.freedom
        return float(stdtrit(redundancy if problem.sigma is None else math.inf, (1 + level) / 2))

    def predict(self, x: ArrayLike) -> Floats:
        """y for x; the targets of source points; the pixels of 3D points; or the nearest points on a shape."""
        rows, is_single = self._rows(x)
        predicted = self.model.predict(self._solution.verdict.params, self._solution.problem, rows)
        return predicted[0] if is_single else predicted

    def predict_sigma(self, x: ArrayLike) -> Floats:
        """The standard errors of `predict(x)` that come from the parameters' own, without the noise of a new row."""
        (rows, is_single), problem, params = self._rows(x), self._solution.problem, self._solution.verdict.params
        variance = np.zeros_like(predicted := self.model.predict(params, problem, rows))
        for other in self._solution.verdict.alternatives:
            variance += (self.model.predict(other, problem, rows) - predicted) ** 2 / (1 + len(self.alternatives))
        for step in self._deviations[0].T * _SMALL_SIGMAS:
            ahead, behind = (self.model.predict(problem.moved(params, each), problem, rows) for each in (step, -step))
            variance += ((ahead - behind) / (2 * _SMALL_SIGMAS)) ** 2
        return np.sqrt(variance[0] if is_single else variance)

    def _rows(self, x: ArrayLike) -> tuple[Floats, bool]:
        problem = self._solution.problem
        values, width = as_numbers(x, "x", problem.time_unit), problem.widths[self.model.predicts_from]
        is_single = values.ndim == (width > 1)
        rows = as_rows(values.reshape(1, -1) if is_single else values, "x")
        if rows.shape[1] != width:
            raise InputError(f"This fit predicts from {width} columns, not {rows.shape[1]}.")
        return rows, is_single

    @property
    def _usable_inliers(self) -> Mask:
        usable = self._solution.problem.usable
        return self.inliers if usable is None else self.inliers[usable]

    @cached_property
    def _distances(self) -> Floats:
        return self._solution.problem.distances(self._solution.verdict.params)

    @cached_property
    def _deviations(self) -> tuple[Floats, Floats]:
        """As `Posterior.deviations`, for least squares on the inliers with the noise that makes up for the loss."""
        problem, verdict, loss, threshold, _, belief, noise = self._solution
        inliers = self._usable_inliers
        sigma = 1.0 if problem.sigma is not None else self.noise if noise is None else noise
        if math.isfinite(threshold) and sigma > 0 and inliers.any():
            outliers, size = self._distances[~inliers], problem.compiled.residual_size
            sigma *= math.sqrt(variance_factor(loss, sigma, size, threshold, outliers, int(inliers.sum())))
        support = problem if inliers.all() else problem.subset(np.flatnonzero(inliers))
        fixed, free = Posterior(support, verdict.params, Loss(), belief and belief.times(sigma)).deviations()
        if math.isnan(sigma):
            return fixed, np.hstack([fixed, free])
        is_epipolar = problem.model.is_matching and problem.compiled.residual_size == 1
        if is_epipolar and belief is None and 0 < (outlier_count := problem.count - support.count) < problem.count:
            shift = shift_without_suspects(support, verdict.params, loss, outlier_count)
            return np.column_stack([fixed * sigma, shift]), free
        return fixed * sigma, free


def residuals_for_caller(problem: Problem, params: Floats) -> tuple[Floats, Floats]:
    """The residuals that a result holds, and their sizes."""
    residuals = problem.model.residuals(problem, params)
    distances = np.abs(residuals)
    return residuals if problem.model.is_signed else distances, distances
