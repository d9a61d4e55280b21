"""A constant with noise, which has no trend and no outliers to stand out against, and still is not formless."""

import math

import numpy as np

from tiepoint.arrays import Mask
from tiepoint.estimation.chance import NEARLY_ALL
from tiepoint.estimation.noise import inlier_sigmas
from tiepoint.estimation.problem import Problem

_THIN = 2.7  # in standard deviations of the noise; scatter that starts at zero has its mean at 1.7
_FEW_LEVELS = 3  # rounded to so few values, noise has no shape
_STATED_NOISE_SLACK = 1.5  # an estimate of the noise within this factor of the caller's sigma confirms it


def has_response(problem: Problem) -> bool:
    """A user's own model is taken to explain its second input if that is one column."""
    return problem.model.is_regression or problem.widths[1] == 1


def is_level(problem: Problem, inliers: Mask, threshold: float) -> bool:
    """Whether y is a constant with noise, and not scatter that fills a box or a blob.

    Noise is thin beside the constant and beside the run of x. It is bell-shaped too, which few rows cannot show: range
    over standard deviation tells a bell from a box (David, Hartley and Pearson 1954).
    """
    if inliers.mean() < NEARLY_ALL:
        return False
    if problem.sigma is not None and threshold < _STATED_NOISE_SLACK * inlier_sigmas(problem.compiled.residual_size):
        return True
    rows = problem.columns()[:, inliers]
    centre, scale = problem.frame
    x, y, count, deviations = np.s_[: problem.split], np.s_[problem.split :], rows.shape[1], rows.std(axis=1) + 1e-300
    noise, ranges = (deviations * scale)[y].max(), np.ptp(rows, axis=1) / deviations
    is_above_noise = np.abs(rows.mean(axis=1) * scale + centre)[y].max() > _THIN * noise
    is_long = np.median((deviations * scale)[x]) > _THIN * noise
    # Each bound is passed by about one data set in two hundred of the other shape.
    may_be_bell = ranges > min(1 + 0.655 * math.log(count), 4.2)
    is_no_box = ranges > math.sqrt(12) * math.exp(1.25 / math.sqrt(count) - 2 / count)
    if is_above_noise and is_long:
        return True
    if is_above_noise or is_long:
        return bool(may_be_bell[y].all() or len(np.unique(rows[-1])) <= _FEW_LEVELS)
    return bool(is_no_box[y].all() and not may_be_bell[x].any())
