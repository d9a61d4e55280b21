"""`fit`: the model that minimises a loss over all the data."""

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.estimation.inputs import as_numbers, make_problem, positive
from tiepoint.estimation.losses import SQUARED, loss_code
from tiepoint.estimation.model import Model, Verdict
from tiepoint.estimation.posterior import descend
from tiepoint.estimation.refinement import Loss
from tiepoint.estimation.result import Fit, make_fit


def fit(
    model: Model,
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    start: ArrayLike,
    loss: str = "squared",
    scale: float = 1.0,
) -> Fit:
    """Refine `start`."""
    problem, code = make_problem(model, a, b, None), loss_code(loss)
    params = model.adopt(as_numbers(start, "start"), problem)
    descent = descend(problem, params, Loss(code, positive(scale, "scale")), 50, 1e-8)
    distances = np.abs(model.residuals(problem, params))
    inliers = distances <= (np.inf if code == SQUARED else scale)
    return make_fit(problem, Verdict(params), distances, inliers, descent.summary.iterations)
