"""Measured positions of cameras or points: how accurate they are, and which of them are blunders."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from tiepoint.arrays import Floats, Mask
from tiepoint.bundle.priors import PointPrior, PositionPrior, ScenePrior

BLUNDER_SIGMAS = 6.0
MEDIAN_IN_SIGMAS = np.array([1.1774, 0.6745])  # of a horizontal and of a vertical Gaussian error
FITTED_ANCHORS = 7 / 3  # as many as a similarity absorbs
MIN_TO_OUTVOTE = 4  # with fewer, a blunder cannot be told from the rest
SETTLED_RATIO = 1.5  # between a new estimate of sigma and the one that it was found with
MAX_STATED_EXCESS = 3.0  # of the scatter over a stated accuracy, before the user is told
USUAL_HEIGHT_RATIO = 1.5  # of an instrument's vertical sigma to its horizontal


@dataclass(frozen=True)
class Anchors:
    """A row for each photo or each marked point. Sigmas are horizontal, then vertical."""

    targets: Floats  # NaN where nothing was measured
    stated_sigmas_m: Floats  # NaN where none were stated
    least_sigma_m: float
    trusted: Mask
    sigmas_m: Floats

    @staticmethod
    def at(targets: Floats, stated_sigmas_m: ArrayLike, least_sigma_m: float) -> "Anchors":
        stated = np.broadcast_to(np.asarray(stated_sigmas_m, float), (len(targets), 2))
        return Anchors(targets, stated, least_sigma_m, np.isfinite(targets[:, 0]), np.ones(stated.shape))

    @property
    def usual_sigmas_m(self) -> Floats:
        return medians(self.sigmas_m[self.trusted])

    @property
    def weights(self) -> Floats:
        """Along each axis."""
        return self.trusted[:, None] * np.isfinite(self.targets) / self.sigmas_m[:, [0, 0, 1]] ** 2

    @property
    def tilt_sigma_deg(self) -> float:
        """How well their heights alone give the vertical, about its least certain axis."""
        if np.count_nonzero(weights := self.weights[:, 2]) < 3:
            return np.inf
        spread = np.cov(np.nan_to_num(self.targets[:, :2]).T, aweights=weights, bias=True)
        return float(np.degrees((weights.sum() * max(np.linalg.eigvalsh(spread)[0], 1e-30)) ** -0.5))

    @property
    def belies_stated_accuracy(self) -> bool:
        excess = (self.sigmas_m / np.hypot(self.stated_sigmas_m, self.least_sigma_m))[self.trusted]
        return bool(medians(excess).max() > MAX_STATED_EXCESS)

    def judged(self, positions: Floats, *, bending_m: float = 0.0) -> "Anchors":
        """With blunders and sigmas taken from a model's positions. One that may still be bent is given latitude.

        A stated accuracy is a floor: measurements that scatter by more are not believed to be better.
        """
        residuals = positions - self.targets
        misses = np.column_stack([np.hypot(residuals[:, 0], residuals[:, 1]), np.abs(residuals[:, 2])])
        trusted, is_stated = np.isfinite(misses[:, 0]), np.isfinite(self.stated_sigmas_m[:, 0])
        count, sigmas = trusted.sum(), np.where(is_stated[:, None], self.stated_sigmas_m, self.least_sigma_m)
        inflation = np.sqrt(count / max(count - FITTED_ANCHORS, 0.5))
        for rows in np.flatnonzero(trusted & is_stated), np.flatnonzero(trusted & ~is_stated):
            floors = sigmas[rows]
            if count >= MIN_TO_OUTVOTE:
                typical = np.maximum(medians(misses[rows] / floors) / MEDIAN_IN_SIGMAS * inflation, 1) * floors
                trusted[rows] = ~(misses[rows] > np.maximum(BLUNDER_SIGMAS * typical, bending_m)).any(axis=1)
            kept = known_entries((misses[rows] / floors)[trusted[rows]] / (np.sqrt(2), 1))
            scatter = np.sqrt([np.mean(each**2) for each in kept]) * inflation * floors
            if bending_m:  # bending shows in heights, where it must not pass for the instrument's error
                scatter[:, 1] = np.minimum(scatter[:, 1], USUAL_HEIGHT_RATIO * scatter[:, 0])
            sigmas[rows] = np.maximum(scatter, floors)
        return replace(self, trusted=trusted, sigmas_m=sigmas)

    def misses_of(self, positions: Floats) -> tuple[Floats, Floats]:
        """The trusted positions, and those less their targets."""
        return positions[self.trusted], (positions - self.targets)[self.trusted]

    def agrees_with(self, earlier: "Anchors") -> bool:
        is_settled = (np.abs(np.log(self.sigmas_m / earlier.sigmas_m)) < np.log(SETTLED_RATIO)).all()
        return bool(is_settled and np.array_equal(self.trusted, earlier.trusted))

    def priors(self, kind: type[PositionPrior | PointPrior], first_row: int = 0) -> list[ScenePrior]:
        targets = self.targets[rows := np.flatnonzero(self.trusted)]
        sigmas = np.where(np.isfinite(targets), self.sigmas_m[rows][:, [0, 0, 1]], np.inf)
        return [kind(first_row + rows, targets, sigmas, loss="cauchy", scale=BLUNDER_SIGMAS)] if len(rows) else []


def stated_sigmas(accuracy_m: float | None) -> tuple[float, float]:
    return (accuracy_m, USUAL_HEIGHT_RATIO * accuracy_m) if accuracy_m else (np.nan, np.nan)


def medians(table: Floats) -> Floats:
    """Of the known entries of each column; 0 where there is none."""
    return np.array([np.median(column) for column in known_entries(table)])


def known_entries(table: Floats) -> list[Floats]:
    """Each column without its NaNs, or a single zero if it has nothing else."""
    return [column[np.isfinite(column)] if np.isfinite(column).any() else np.zeros(1) for column in table.T]
