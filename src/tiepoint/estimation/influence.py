"""How far wrong matches that happen to lie within the threshold may have bent an epipolar fit.

A match has only to be near a line, so about one wrong one in a hundred passes. Its two ends are far apart, which gives
it great leverage: it moves the estimate, and makes it seem the more certain.
"""

import math

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.losses import Loss, rho
from tiepoint.estimation.problem import Problem

_SUSPECT_LEVERAGE = 4.0  # in mean leverages
_MAX_PASSING_SHARE = 0.05  # of the outliers
_ROUNDS = 3  # rows of high leverage mask each other


def shift_without_suspects(inliers: Problem, params: Floats, loss: Loss, outlier_count: int) -> Floats:
    """The Gauss-Newton step to the fit without the inliers of highest leverage. For scalar residuals."""
    lines = (inliers.linearised(params) * inliers.data[-1])[:, : inliers.count]
    lines *= np.sqrt([rho(loss.code, square, loss.scale)[1] for square in (lines[0] ** 2).tolist()])
    rows, budget = np.nan_to_num(lines.T), math.ceil(_MAX_PASSING_SHARE * outlier_count)
    for _ in range(_ROUNDS):
        leverages = (np.linalg.qr(rows[:, 1:])[0] ** 2).sum(axis=1)
        suspects = np.argsort(-leverages)[: min(budget, (leverages > _SUSPECT_LEVERAGE * leverages.mean()).sum())]
        rows, budget = np.delete(rows, suspects, axis=0), budget - len(suspects)
    return -np.linalg.lstsq(rows[:, 1:], rows[:, 0])[0]
