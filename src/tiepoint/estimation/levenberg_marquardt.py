"""The Levenberg-Marquardt driver, with Nielsen's damping rule (Madsen, Nielsen and Tingleff 2004, section 3.2).

It runs as plain Python on any object, and compiled on a NamedTuple with `jitable_methods`.
"""

import math
from typing import NamedTuple, Protocol

from tiepoint.jit import jitable

STOP_REASONS = ("converged", "no step lowers the cost", "iteration limit", "stopped by the callback")
CONVERGED, STALLED, ITERATION_LIMIT, INTERRUPTED = range(len(STOP_REASONS))
MIN_DAMPING, MAX_DAMPING = 1e-15, 1e12


class Problem(Protocol):
    """A least-squares problem that holds its current estimate and one candidate."""

    def linearise(self) -> float:
        """Prepare steps from the current estimate, and return its cost."""

    def propose(self, damping: float) -> tuple[float, float]:
        """Make the damped step's candidate. Return its cost and the fall in cost that the linear model predicts."""

    def accept(self) -> None:
        """Make the candidate the current estimate."""

    def proceeds(self, iteration: int, cost: float) -> bool:
        """Hear of progress; False stops the solver."""


class Summary(NamedTuple):
    initial_cost: float
    final_cost: float
    iterations: int
    stop: int  # indexes STOP_REASONS


@jitable
def minimise(problem: Problem, max_iterations: int, tolerance: float, damping: float) -> Summary:
    """Step until one gains, or promises, less than `tolerance` of the cost."""
    initial_cost = cost = problem.linearise()
    growth = 2.0
    for iteration in range(1, max_iterations + 1):
        candidate_cost, predicted_gain = problem.propose(damping)
        gain = cost - candidate_cost
        improved = gain > 0 and math.isfinite(candidate_cost)
        if improved:
            problem.accept()
            cost = candidate_cost
        if (gain if improved else abs(predicted_gain)) <= tolerance * cost:
            return Summary(initial_cost, cost, iteration, CONVERGED)
        if not problem.proceeds(iteration, cost):
            return Summary(initial_cost, cost, iteration, INTERRUPTED)
        if improved:
            quality = gain / max(predicted_gain, gain)
            damping, growth = max(damping * max(0.1, 1 - (2 * quality - 1) ** 3), MIN_DAMPING), 2.0
            if iteration < max_iterations:
                problem.linearise()
        else:
            damping, growth = damping * growth, 2 * growth
            if damping > MAX_DAMPING:
                return Summary(initial_cost, cost, iteration, STALLED)
    return Summary(initial_cost, cost, max_iterations, ITERATION_LIMIT)
