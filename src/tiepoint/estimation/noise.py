"""The size of the noise, from residuals among which there are outliers.

Noise is taken as Gaussian with one sigma in each of a residual's components, so that a distance follows the chi law.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.estimation.losses import Loss, rho

INLIER_SHARE = 0.999  # of true inliers, which an automatic threshold lets in
_NODES = 1000
_NONE = np.empty(0)


class _Chi(NamedTuple):
    """The law of a distance in sigmas, on a grid."""

    radii: Floats
    masses: Floats
    edges: Floats
    below: Floats  # the mass up to each edge


@cache
def _chi(size: int) -> _Chi:
    edges = np.linspace(0, math.sqrt(size) + 7, _NODES + 1)
    radii = (edges[1:] + edges[:-1]) / 2
    masses = np.exp((size - 1) * np.log(radii / math.sqrt(size)) - (radii**2 - size) / 2)
    masses /= masses.sum()
    return _Chi(radii, masses, edges, np.append(0, masses.cumsum()))


@cache
def inlier_sigmas(size: int) -> float:
    """The distance within which INLIER_SHARE of residuals with this many components lie."""
    return float(np.interp(INLIER_SHARE, _chi(size).below, _chi(size).edges))


def threshold_for(sigma: float, size: int, redundancy: float) -> float:
    """`inlier_sigmas`, widened as by Student's t for a sigma that few rows gave."""
    sigmas, redundancy = inlier_sigmas(size), max(redundancy, 1.0)
    return sigma * sigmas * (1 + (sigmas**2 + 1) / (4 * redundancy) + 10 / redundancy**2)


def mixture_sigma(distances: Floats, threshold: float, size: int, freedom: int) -> tuple[float, float]:
    """The inliers' sigma and its degrees of freedom, where outliers are as dense within the threshold as just beyond.

    This is expectation-maximisation of a Gaussian on a uniform background.
    """
    squares = (distances[distances <= 2 * threshold] / threshold) ** 2
    background = int(np.count_nonzero(squares > 1)) / (2.0**size - 1)  # for each ball of the threshold's radius
    shares, variance, redundancy = (squares <= 1).astype(float), 0.0, 0.0
    for _ in range(30):
        before, count = variance, float(shares.sum())
        redundancy = count * size - freedom
        variance = float(shares @ squares) / max(redundancy, 1.0)
        if not (background and variance and count) or abs(variance - before) <= 0.01 * variance:
            break
        log_peak = math.log(count) - size / 2 * math.log(2 * variance) - math.lgamma(size / 2 + 1)
        densities = np.exp(np.minimum(log_peak - squares / (2 * variance), 700))
        shares = densities / (densities + background)
        background = (len(shares) - float(shares.sum())) / 2.0**size
    return math.sqrt(variance) * threshold, redundancy


def truncated_sigma(inlier_distances: Floats, threshold: float, size: int, freedom: int) -> float:
    """The sigma of the noise whose part within the threshold has these distances; NaN without redundancy."""
    redundancy = len(inlier_distances) * size - freedom
    if redundancy <= 0:
        return math.nan
    sigma, chi = math.sqrt(float(inlier_distances @ inlier_distances) / redundancy), _chi(size)
    if not sigma * chi.edges[-1] > threshold:
        return sigma
    # At each cut, the ratio of the cut to the spread of what it keeps. Below one sigma that says next to nothing.
    cuts, kept = chi.edges[1:], np.sqrt((chi.masses * chi.radii**2).cumsum() / (size * chi.below[1:]))
    return max(threshold / float(np.interp(threshold / sigma, (cuts / kept)[cuts > 1], cuts[cuts > 1])), sigma)


def variance_factor(
    loss: Loss, sigma: float, size: int, threshold: float = math.inf, outliers: Floats = _NONE, inliers: int = 1
) -> float:
    """How much more an estimate under this loss varies than least squares on its inliers would claim.

    It is the M-estimator's E[ψ²] / E[ψ']² (Huber 1964), with E[ψ'] from Stein's identity so that cutoffs count.
    `outliers` are the distances of the other rows, which still pull on a loss that does not let go.
    """

    def weight(distance: float) -> float:
        return rho(loss.code, distance * distance, loss.scale)[1] if distance <= loss.cutoff else 0.0

    chi = _chi(size)
    weights, moments = np.array([weight(radius * sigma) for radius in chi.radii]), chi.masses * chi.radii**2 / size
    kept = float(np.interp(threshold / sigma, chi.edges, chi.below))
    pull = float(moments @ weights**2)
    if len(outliers):
        typical = float(np.median(outliers))
        extra = max(len(outliers) / inliers * kept - (1 - kept), 0.0)
        pull += extra * np.square(weight(typical) * typical / sigma) / size if typical < loss.cutoff else 0.0
    return kept * pull / float(moments @ weights) ** 2 if weights[0] else 1.0
