"""Levenberg-Marquardt from Python: for data worth several threads, and for a prior on the published parameters."""

from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.levenberg_marquardt import Summary, minimise
from tiepoint.estimation.model import ROWS_PER_TASK, Problem
from tiepoint.estimation.refinement import Loss, damped_step, first_damping, normal_equations, refine

_FIRM_PIVOT = 1e-10
_DIFFERENCE_STEP = 1e-4  # in the table's frame, where parameters are about one


class Belief(NamedTuple):
    """A prior in the units of the cost, so that its residual is `whitening @ difference(params, mean)`."""

    mean: Floats
    whitening: Floats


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
        posterior = _Posterior(problem, params, loss, belief)
        summary = minimise(posterior, max_steps, tolerance, first_damping(problem.compiled))
        pivot = posterior.solve(0.0)[1]
    return Descent(summary, pivot > _FIRM_PIVOT)


def system_at(problem: Problem, params: Floats, loss: Loss, belief: Belief | None = None) -> Floats:
    """The normal equations of all rows and the prior, laid out as by `normal_equations`."""
    size = problem.compiled.freedom + 1

    def of_rows(start: int, stop: int) -> Floats:
        system = np.empty((size, size))
        normal_equations(problem.compiled, params, problem.data, start, stop, loss, system)
        return system

    system = np.sum(problem.in_pieces(of_rows), axis=0)
    if belief is not None:
        miss = problem.model.difference(problem.model.publish(params, problem), belief.mean)
        lines = belief.whitening @ np.column_stack([miss, published_jacobian(problem, params, belief.mean)])
        prior = np.tril(lines.T @ lines)
        prior[0, 0] /= 2
        system += prior
    return system


def published_jacobian(problem: Problem, params: Floats, reference: Floats) -> Floats:
    """The derivatives of the published parameters' difference from `reference`, by the degrees of freedom."""
    model = problem.model
    if (exact := model.linear_map(problem)) is not None:
        return exact

    def at(delta: Floats) -> Floats:
        return model.difference(model.publish(problem.moved(params, delta), problem), reference)

    steps = _DIFFERENCE_STEP * np.eye(problem.compiled.freedom)
    return np.column_stack([at(step) - at(-step) for step in steps]) / (2 * _DIFFERENCE_STEP)


class _Posterior:
    def __init__(self, problem: Problem, params: Floats, loss: Loss, belief: Belief | None) -> None:
        self.problem, self.params, self.loss, self.belief = problem, params, loss, belief
        self.system = system_at(problem, params, loss, belief)
        self.scaling, self.delta = np.zeros((2, problem.compiled.freedom))

    def solve(self, damping: float) -> tuple[float, float]:
        return damped_step(self.system, damping, self.scaling, np.empty_like(self.system), self.delta)

    def linearise(self) -> float:
        return self.system[0, 0]

    def propose(self, damping: float) -> tuple[float, float]:
        gain, _ = self.solve(damping)
        self.candidate = self.problem.moved(self.params, self.delta)
        self.candidate_system = system_at(self.problem, self.candidate, self.loss, self.belief)
        return self.candidate_system[0, 0], gain

    def accept(self) -> None:
        self.params[:], self.system = self.candidate, self.candidate_system

    def proceeds(self, iteration: int, cost: float) -> bool:
        return True
