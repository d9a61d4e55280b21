"""Measured positions of cameras or points: how accurate they are, and which of them are blunders."""

from dataclasses import dataclass, replace

import numpy as np

from tiepoint.arrays import Floats, Mask
from tiepoint.bundle.priors import PointPrior, PositionPrior, ScenePrior

BLUNDER_SIGMAS = 6.0
MEDIAN_IN_SIGMAS = np.array([1.1774, 0.6745])  # of a horizontal and of a vertical Gaussian error
FITTED_ANCHORS = 7 / 3  # as many as a similarity absorbs
MIN_TO_OUTVOTE = 4  # with fewer, a blunder cannot be told from the rest
SETTLED_RATIO = 1.5  # between a new estimate of sigma and the one that it was found with
USUAL_HEIGHT_RATIO = 1.5  # of an instrument's vertical sigma to its horizontal


@dataclass(frozen=True)
class Anchors:
    """A row for each photo or each marked point. Sigmas are horizontal, then vertical."""

    targets: Floats  # NaN where nothing was measured
    stated_sigmas_m: Floats | None
    least_sigma_m: float
    trusted: Mask
    sigmas_m: Floats

    @staticmethod
    def at(targets: Floats, accuracy_m: float | None, least_sigma_m: float) -> "Anchors":
        stated = np.array([accuracy_m, accuracy_m * USUAL_HEIGHT_RATIO]) if accuracy_m else None
        return Anchors(targets, stated, least_sigma_m, np.isfinite(targets[:, 0]), np.ones(2))

    def judged(self, positions: Floats, *, bending_m: float = 0.0) -> "Anchors":
        """With blunders and sigmas taken from a model's positions. One that may still be bent is given latitude."""
        residuals = positions - self.targets
        misses = np.column_stack([np.hypot(residuals[:, 0], residuals[:, 1]), np.abs(residuals[:, 2])])
        trusted = np.isfinite(misses[:, 0])
        count = trusted.sum()
        inflation = np.sqrt(count / max(count - FITTED_ANCHORS, 0.5))
        least = self.least_sigma_m if self.stated_sigmas_m is None else self.stated_sigmas_m
        if count >= MIN_TO_OUTVOTE:
            typical = np.array([np.median(each) for each in known_entries(misses)]) / MEDIAN_IN_SIGMAS * inflation
            limits = np.maximum(BLUNDER_SIGMAS * np.maximum(typical, least), bending_m)
            trusted &= ~(misses > limits).any(axis=1)
        scatter = np.sqrt([np.mean(each**2) for each in known_entries(misses[trusted] / (np.sqrt(2), 1))]) * inflation
        if bending_m:  # bending shows in heights, where it must not pass for the instrument's error
            scatter[1] = min(scatter[1], USUAL_HEIGHT_RATIO * scatter[0])
        # A stated accuracy is approached in two steps, or the robust loss would let go of where the model is bent.
        sigmas = np.maximum(scatter if self.stated_sigmas_m is None or bending_m else np.zeros(2), least)
        return replace(self, trusted=trusted, sigmas_m=sigmas)

    def agrees_with(self, earlier: "Anchors") -> bool:
        is_settled = (np.abs(np.log(self.sigmas_m / earlier.sigmas_m)) < np.log(SETTLED_RATIO)).all()
        return bool(is_settled and np.array_equal(self.trusted, earlier.trusted))

    def priors(self, kind: type[PositionPrior | PointPrior], first_row: int = 0) -> list[ScenePrior]:
        targets = self.targets[rows := np.flatnonzero(self.trusted)]
        sigmas = np.where(np.isfinite(targets), self.sigmas_m[[0, 0, 1]], np.inf)
        return [kind(first_row + rows, targets, sigmas, loss="cauchy", scale=BLUNDER_SIGMAS)] if len(rows) else []


def known_entries(table: Floats) -> list[Floats]:
    """Each column without its NaNs, or a single zero if it has nothing else."""
    return [column[np.isfinite(column)] if np.isfinite(column).any() else np.zeros(1) for column in table.T]
