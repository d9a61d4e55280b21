from typing import NamedTuple

import numba
import numpy as np
import pytest

from tiepoint.estimation.levenberg_marquardt import CONVERGED, minimise
from tiepoint.jit import jitable_methods


@jitable_methods
class SquareRoot(NamedTuple):
    target: float
    estimates: np.ndarray

    def cost_at(self, x):
        return (x * x - self.target) ** 2 / 2

    def linearise(self):
        return self.cost_at(self.estimates[0])

    def propose(self, damping):
        x = self.estimates[0]
        self.estimates[1] = x - (x * x - self.target) / (2 * x * (1 + damping))
        return self.cost_at(self.estimates[1]), self.cost_at(x) * (1 - (damping / (1 + damping)) ** 2)

    def accept(self):
        self.estimates[0] = self.estimates[1]

    def proceeds(self, iteration, cost):
        return True


@numba.njit
def compiled(problem, max_iterations, tolerance, damping):
    return minimise(problem, max_iterations, tolerance, damping)


@pytest.mark.parametrize("driver", [minimise, compiled])
def test_one_driver_runs_compiled_and_interpreted(driver):
    problem = SquareRoot(4.0, np.array([0.01, 0]))
    summary = driver(problem, 100, 1e-12, 1e-4)
    assert summary.stop == CONVERGED
    assert problem.estimates[0] == pytest.approx(2, abs=1e-12)
