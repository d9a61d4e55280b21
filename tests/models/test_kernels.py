"""Each model's three kernels, against exact problems and finite differences."""

import numpy as np
import pytest
from fitting_data import CASES

from tiepoint.estimation.inputs import make_problem
from tiepoint.estimation.losses import Loss
from tiepoint.estimation.posterior import Posterior

pytestmark = pytest.mark.parametrize("name", CASES)


def test_minimal_solver_finds_the_truth(name, rng):
    errors = []
    for _ in range(200):
        case = CASES[name](rng, 12)
        problem = make_problem(case.model, case.a, case.b, None)
        if problem.compiled.sample_steps:
            pytest.skip("its samples are fitted by Gauss-Newton")
        found = []
        for each in problem.solutions():
            problem.model.make_canonical(each)
            found.append(problem.model.publish(each, problem))
        errors.append(min(map(case.error, found), default=np.inf))
    assert np.median(errors) < 1e-10
    assert np.mean(np.array(errors) < 1e-5) >= 0.98


def test_normal_equations_match_finite_differences(name, rng):
    case = CASES[name](rng, 150).spoilt(rng, noise=3)
    problem = make_problem(case.model, case.a, case.b, rng.uniform(0.5, 2, 150))
    params = problem.model.adopt(case.truth, problem)
    assert case.error(problem.model.publish(params, problem)) < 1e-11

    def gradient_at(delta):
        return (problem.residuals(problem.moved(params, delta)) ** 2).sum() / 4e-7

    numeric = [gradient_at(step) - gradient_at(-step) for step in 1e-7 * np.eye(problem.compiled.freedom)]
    system = Posterior(problem, params, Loss()).system
    assert system[0, 0] == pytest.approx((problem.residuals(params) ** 2).sum() / 2)
    np.testing.assert_allclose(system[1:, 0], numeric, rtol=1e-4, atol=1e-6 * np.abs(numeric).max())
