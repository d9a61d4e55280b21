"""The loss, applied to runs of squared residuals."""

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.losses import ABSOLUTE, CAUCHY, GEMAN_MCCLURE, HUBER, SOFT_L1, SQUARED, TUKEY, Loss, rho
from tiepoint.jit import inlined, jitable, kernel
from tiepoint.lanes import number

_GROUP = 8


@jitable
def weigh(loss: Loss, squared: Floats, start: int, count: int, weights: Floats) -> None:
    """Fill `weights` from its beginning. Naming each loss gives it a loop of its own, which LLVM vectorises."""
    code, scale = loss.code, loss.scale
    if code == SQUARED:
        _weigh(SQUARED, scale, squared, start, count, weights)
    elif code == HUBER:
        _weigh(HUBER, scale, squared, start, count, weights)
    elif code == CAUCHY:
        _weigh(CAUCHY, scale, squared, start, count, weights)
    elif code == GEMAN_MCCLURE:
        _weigh(GEMAN_MCCLURE, scale, squared, start, count, weights)
    elif code == SOFT_L1:
        _weigh(SOFT_L1, scale, squared, start, count, weights)
    elif code == ABSOLUTE:
        _weigh(ABSOLUTE, scale, squared, start, count, weights)
    else:
        _weigh(TUKEY, scale, squared, start, count, weights)


@inlined
def _weigh(code: int, scale: float, squared: Floats, start: int, count: int, weights: Floats) -> None:
    for index in range(count):
        weights[index] = rho(code, number(squared, start + index), scale)[1]


@kernel
def total_cost(loss: Loss, squared: Floats) -> float:
    cost, grouped = 0.0, len(squared) // _GROUP * _GROUP if loss.code == CAUCHY else 0
    for start in range(0, grouped, _GROUP):  # ρ(a) + ρ(b) = ρ(a + b + ab/scale²), which saves most of the logarithms
        joint = 0.0
        for index in range(_GROUP):
            value = number(squared, start + index)
            joint = joint * (1 + value / loss.scale**2) + value
        cost += rho(CAUCHY, joint, loss.scale)[0]
    for index in range(grouped, len(squared)):
        cost += rho(loss.code, squared[index], loss.scale)[0]
    return cost / 2


def weights_of(loss: Loss, squared: Floats) -> Floats:
    weights = np.empty(len(squared))
    _fill_weights(loss, squared, weights)
    return weights


@kernel
def _fill_weights(loss: Loss, squared: Floats, weights: Floats) -> None:
    weigh(loss, squared, 0, len(squared), weights)
