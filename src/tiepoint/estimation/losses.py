"""The robust losses. Cost is ½ Σ ρ(s), where s is a squared residual norm; huber to tukey follow Ceres."""

import math
from typing import NamedTuple

from tiepoint.errors import InputError
from tiepoint.jit import inlined

LOSSES = ("squared", "absolute", "huber", "soft_l1", "cauchy", "geman_mcclure", "tukey")
SQUARED, ABSOLUTE, HUBER, SOFT_L1, CAUCHY, GEMAN_MCCLURE, TUKEY = range(len(LOSSES))
REDESCENDING = CAUCHY, GEMAN_MCCLURE, TUKEY  # they let go of outliers, and so are not convex

# |r| has no derivative at zero, so its weight stops growing below this share of the scale.
ABSOLUTE_FLOOR = 1e-6
NO_CUTOFF = 1e150  # its square is finite, so a residual that is NaN has a cost, and a prohibitive one


class Loss(NamedTuple):
    code: int = SQUARED
    scale: float = 1.0
    cutoff: float = NO_CUTOFF  # residuals beyond it have a constant cost
    enough: float = 0.0  # a cost so low that `refine` may stop


def loss_code(name: str) -> int:
    """The integer by which kernels know a loss."""
    spelling = str(name).lower().replace("-", "_")
    if spelling not in LOSSES:
        raise InputError(f"Unknown loss {name!r}. Use one of {', '.join(LOSSES)}.")
    return LOSSES.index(spelling)


@inlined
def rho(loss: int, squared: float, scale: float) -> tuple[float, float]:
    """ρ(s) and ρ'(s), which is the residual's weight in reweighted least squares."""
    if loss == SQUARED:
        return squared, 1.0
    if loss == ABSOLUTE:
        norm = math.sqrt(squared)
        return 2 * norm, 1 / max(norm, ABSOLUTE_FLOOR * scale)
    scale2 = scale * scale
    ratio = squared / scale2
    if loss == HUBER:
        root = math.sqrt(ratio)
        return (squared, 1.0) if ratio <= 1 else (scale2 * (2 * root - 1), 1 / root)
    if loss == SOFT_L1:
        root = math.sqrt(1 + ratio)
        return 2 * squared / (root + 1), 1 / root
    if loss == CAUCHY:
        return scale2 * math.log1p(ratio), 1 / (1 + ratio)
    if loss == GEMAN_MCCLURE:
        return squared / (1 + ratio), 1 / (1 + ratio) ** 2
    capped = min(ratio, 1.0)
    return scale2 * capped * (1 - capped + capped * capped / 3), (1 - capped) ** 2
