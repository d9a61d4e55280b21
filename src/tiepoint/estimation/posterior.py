"""Levenberg-Marquardt from Python, for data worth several threads and for priors; and the covariance at its end."""

import functools
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.levenberg_marquardt import Summary, minimise
from tiepoint.estimation.losses import Loss
from tiepoint.estimation.problem import ROWS_PER_TASK, Problem
from tiepoint.estimation.refinement import damped_step, next_stretch, normal_equations, refine
from tiepoint.estimation.table import new_block

DIFFERENCE_STEP = 1e-5  # in the table's frame, where parameters are about one
_FIRM_PIVOT = 1e-10
_MIN_EIGENVALUE = 1e-14  # of the correlation of the normal equations; below it, rounding is all there is


class Belief(NamedTuple):
    """A prior whose residual is `whitening @ difference(params, mean)`."""

    mean: Floats
    whitening: Floats

    def times(self, factor: float) -> "Belief":
        return Belief(self.mean, self.whitening * factor)


class Descent(NamedTuple):
    summary: Summary
    is_firm: bool  # False is a reason to look for degenerate data, not proof of it


def descend(
    problem: Problem, params: Floats, loss: Loss, max_steps: int, tolerance: float, belief: Belief | None = None
) -> Descent:
    """Minimise the cost, changing `params` in place."""
    if belief is None and problem.count <= ROWS_PER_TASK:
        summary, pivot = refine(problem.compiled, params, problem.data, problem.count, loss, max_steps, tolerance)
    else:
        posterior = Posterior(problem, params, loss, belief)
        summary = minimise(posterior, max_steps, tolerance, problem.compiled.damping)
        pivot = posterior.solve(0.0)[1]
    return Descent(summary, pivot > _FIRM_PIVOT)


def published_jacobian(problem: Problem, params: Floats, reference: Floats) -> Floats:
    """The derivatives of the published parameters' difference from `reference`, by the degrees of freedom."""
    model = problem.model
    if (exact := model.linear_map(problem)) is not None:
        return exact

    def at(delta: Floats) -> Floats:
        return model.difference(model.publish(problem.moved(params, delta), problem), reference)

    steps = DIFFERENCE_STEP * np.eye(problem.compiled.freedom)
    return np.column_stack([at(step) - at(-step) for step in steps]) / (2 * DIFFERENCE_STEP)


class Posterior:
    """The rows and the prior as one least-squares problem. `system` is laid out as by `normal_equations`.

    It is expressed along the prior's own axes, where a tight prior cannot drown the data in rounding.
    """

    def __init__(self, problem: Problem, params: Floats, loss: Loss, belief: Belief | None = None) -> None:
        self.problem, self.params, self.loss, self.belief = problem, params, loss, belief
        self.axes = np.eye(problem.compiled.freedom + 1)
        if belief is not None:
            self.axes[1:, 1:] = np.linalg.svd(self._prior_lines(params, belief)[:, 1:])[2].T
        self.system, self.stretch = self._system_at(params), 1.0
        self.scaling, self.delta = np.zeros((2, problem.compiled.freedom))

    def _prior_lines(self, params: Floats, belief: Belief) -> Floats:
        miss = self.problem.model.difference(self.problem.model.publish(params, self.problem), belief.mean)
        return belief.whitening @ np.column_stack([miss, published_jacobian(self.problem, params, belief.mean)])

    def _system_at(self, params: Floats) -> Floats:
        def of_rows(start: int, stop: int) -> Floats:
            model, system = self.problem.compiled, np.empty_like(self.axes)
            block = new_block(model, stop - start, True)
            normal_equations(model, params, self.problem.data, start, stop, self.loss, block, system)
            return system

        system = functools.reduce(np.add, self.problem.in_pieces(of_rows))
        if self.belief is None:
            return system
        system += np.tril(system, -1).T
        lines = self._prior_lines(params, self.belief) @ self.axes
        prior = lines.T @ lines
        prior[0, 0] /= 2
        return self.axes.T @ system @ self.axes + prior

    def solve(self, damping: float) -> tuple[float, float]:
        return damped_step(self.system, damping, self.scaling, np.empty_like(self.system), self.delta)

    def linearise(self) -> float:
        return self.system[0, 0]

    def propose(self, damping: float) -> tuple[float, float]:
        gain, _ = self.solve(damping)
        self.candidate = self.problem.moved(self.params, self.axes[1:, 1:] @ self.delta * self.stretch)
        self.candidate_system = self._system_at(self.candidate)
        cost = self.candidate_system[0, 0]
        self.stretch = next_stretch(self.loss, self.stretch, gain, self.system[0, 0] - cost)
        return cost, gain

    def accept(self) -> None:
        self.params[:], self.system = self.candidate, self.candidate_system

    def proceeds(self, iteration: int, cost: float) -> bool:
        return True

    def deviations(self) -> tuple[Floats, Floats]:
        """Steps of one sigma along independent directions, as columns; and the directions that nothing determines."""
        sizes = np.sqrt(np.abs(np.nan_to_num(self.system.diagonal()[1:])))
        sizes[sizes == 0] = 1.0
        values, vectors = np.linalg.eigh(np.nan_to_num(self.system[1:, 1:]) / sizes / sizes[:, None])
        is_fixed, axes = values > _MIN_EIGENVALUE, self.axes[1:, 1:] / sizes
        free = np.where(np.abs(vectors[:, ~is_fixed]) > 1e-5, vectors[:, ~is_fixed], 0.0)
        return axes @ vectors[:, is_fixed] / np.sqrt(values[is_fixed]), axes @ free
