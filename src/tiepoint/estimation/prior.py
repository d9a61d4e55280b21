"""Gaussian beliefs about parameters."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats
from tiepoint.checks import as_numbers
from tiepoint.errors import InputError


@dataclass(frozen=True, eq=False, init=False)
class Prior:
    """A Gaussian about `mean`, with independent `sigma` (infinite for no belief) or a full `covariance`.

    Both follow `params.ravel()`. For a pose the mean is 3×4, and they cover a small rotation on the left and then the
    translation. A singular covariance, such as a constrained fit gives, says nothing along its null space.
    """

    mean: Floats
    sigma: Floats | None
    covariance: Floats | None

    def __init__(self, mean: ArrayLike, sigma: ArrayLike | None = None, covariance: ArrayLike | None = None) -> None:
        if (sigma is None) == (covariance is None):
            raise InputError("A prior takes either sigma or covariance.")
        given = {"mean": mean, "sigma": sigma, "covariance": covariance}
        for name, value in given.items():
            vars(self)[name] = None if value is None else as_numbers(value, f"A prior's {name}").copy()
        if self.sigma is not None and self.sigma.ndim == 2 and self.sigma.shape != self.mean.shape:
            vars(self).update(sigma=None, covariance=self.sigma)  # as SciPy's curve_fit reads a matrix
        if not np.isfinite(self.mean).all():
            raise InputError("A prior's mean must be finite.")
        if self.sigma is not None and not (self.sigma > 0).all():
            raise InputError("A prior's sigma must be positive. Use infinity for a parameter that it leaves free.")
        if self.covariance is not None:
            self.whitening(len(np.atleast_1d(self.covariance)))

    def whitening(self, size: int) -> Floats:
        """The matrix that turns a difference from the mean into independent residuals of unit variance."""
        if self.sigma is not None:
            if self.sigma.size not in (1, size):
                raise InputError(f"The prior needs one sigma or {size}, not {self.sigma.size}.")
            return np.eye(size) / self.sigma.ravel()
        covariance = np.atleast_2d(np.asarray(self.covariance))
        if covariance.shape != (size, size) or not np.isfinite(covariance).all():
            raise InputError(
                f"The prior's covariance must be finite and {size}×{size}; its shape is {covariance.shape}."
            )
        sigmas = np.sqrt(np.abs(covariance.diagonal()))
        sigmas[sigmas == 0] = np.inf
        correlation = covariance / np.outer(sigmas, sigmas)
        variances, axes = np.linalg.eigh(correlation)
        if variances[0] < -1e-8 or variances[-1] <= 0 or not np.allclose(correlation, correlation.T, atol=1e-8):
            raise InputError("The prior's covariance must be symmetric and positive semi-definite.")
        kept = variances > 1e-13
        return (axes[:, kept] / np.sqrt(variances[kept])).T / sigmas
