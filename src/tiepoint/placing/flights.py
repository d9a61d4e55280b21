"""The flights of a survey, whose GPS fixes each share an offset from the truth.

Between flights, satellites move and a barometer is set afresh. Where flights lie side by side, their offsets look just
like a tilt of the site, and only the photos' own vertical tells the two apart.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.bundle.gauge import FREEDOMS, Motions
from tiepoint.photos.photo import Photo
from tiepoint.placing.alignment import UP
from tiepoint.placing.anchors import MEDIAN_IN_SIGMAS, Anchors, medians
from tiepoint.placing.destination import USUAL_GPS_ACCURACY_M

MIN_FIXES = 3  # fewer that stand apart are blunders
MAX_PAUSE_S = 120.0  # a change of battery takes longer
MAX_CORRECTED_SIGMA_M = 0.3  # fixes as good as this have a base station's corrections, and no offset of their own
OFFSET_SIGMAS_M = USUAL_GPS_ACCURACY_M * np.array([1, 1, 10])  # of an uncorrected receiver
UNKNOWN_OFFSET_M = 1e3
JUMP_SIGMAS, LEAST_STEP_SIGMAS_M = 5.0, (0.6, 0.6, 0.2)  # a late shutter moves fixes by a metre at each turn
MAX_JUMPS = 200  # along each axis


class Vertical(NamedTuple):
    """By the photos alone, in the model's present frame."""

    direction: Floats
    sigma_deg: float


class Offsets(NamedTuple):
    metres: Floats  # photos×3: the fix minus the truth
    pose_errors: Floats  # photos×6×7: independent motions, of one sigma each, that their doubt adds to the model's


def find_flights(photos: Sequence[Photo], centres: Floats, fixes: Anchors, vertical_sigma_deg: float) -> Integers:
    """A number for each photo, with 0 for the flight that places the model. `centres` are upright and near the fixes.

    A flight ends with a pause, with another camera, or where the fixes jump and the photos do not.
    """
    cameras = np.unique([f"{photo.device} {photo.serial}" for photo in photos], return_inverse=True)[1]
    times = np.array([np.nan if photo.taken_at_s is None else photo.taken_at_s for photo in photos])
    order = (order := np.lexsort((times, cameras)))[fixes.trusted[order]]
    is_corrected, flights = fixes.stated_sigmas_m[:, 0] < MAX_CORRECTED_SIGMA_M, np.zeros(len(photos), int)
    for _ in range(2):  # the second time without the blunders, each of which jumps there and back
        pauses = (np.diff(cameras[order]) != 0) | (np.diff(times[order]) > MAX_PAUSE_S)
        starts = pauses & ~(is_corrected[order[:-1]] & is_corrected[order[1:]])
        moves, steps = (np.diff(each[order], axis=0) for each in (centres[:, :2], fixes.targets - centres))
        stated = fixes.stated_sigmas_m[order][:, [0, 0, 1]]
        floors = np.fmax(np.hypot(stated[:-1], stated[1:]), LEAST_STEP_SIGMAS_M)
        for axis in range(3):
            rows = np.flatnonzero(~starts & np.isfinite(steps[:, axis]))
            jumps = _jumps(moves[rows], steps[rows, axis], floors[rows, axis], np.radians(vertical_sigma_deg))
            starts[rows[jumps]] = True
        runs = np.r_[0, starts.cumsum()]
        is_long = np.bincount(runs)[runs] >= MIN_FIXES
        if not is_long.any():
            return flights
        flights[:] = -1
        flights[order] = runs
        order = order[is_long]
    votes = np.bincount(flights[order], 1 + len(photos) * is_corrected[order])
    is_other = np.isin(np.arange(len(photos)), order) & (flights != votes.argmax())
    return np.unique(np.where(is_other, flights, -1), return_inverse=True)[1]


def _jumps(moves: Floats, steps: Floats, least_sigmas: Floats, slope_sigma: float) -> Mask:
    """The steps that neither noise nor a slope explains, by their leave-one-out residuals."""
    is_smooth, residuals = np.ones(len(steps), bool), steps
    while is_smooth.any() and (~is_smooth).sum() < MAX_JUMPS:
        for _ in range(2):  # the noise is what the slope leaves
            sigmas = np.maximum(np.median(np.abs(residuals[is_smooth])) / MEDIAN_IN_SIGMAS[1], least_sigmas)
            weighted = moves * (is_smooth / sigmas**2)[:, None]
            gains = weighted @ np.linalg.inv(moves.T @ weighted + np.eye(2) / slope_sigma**2)
            residuals = steps - moves @ (steps @ gains)
        scores = is_smooth * np.abs(residuals) / sigmas / np.sqrt(np.maximum(1 - np.sum(gains * moves, axis=1), 1e-12))
        if scores.max() < JUMP_SIGMAS:
            break
        is_smooth[scores.argmax()] = False
    return ~is_smooth


def median_offsets(flights: Integers, misses: Floats) -> Floats:
    """For each photo, that of its flight."""
    return np.array([medians(misses[flights == each]) for each in range(flights.max() + 1)])[flights]


def fit_offsets(
    flights: Integers,
    centres: Floats,
    fixes: Anchors,
    vertical: Vertical,
    control: tuple[Floats, Anchors] | None = None,
) -> Offsets:
    """By least squares, together with a small similarity of the model. Control frees the first flight's offset too."""
    motions, count = Motions.around(centres), flights.max() + 1
    tilt_weight = np.radians(vertical.sigma_deg) ** -2
    normal = np.diag([tilt_weight, tilt_weight, *np.full(FREEDOMS - 2, 1.0)])
    descent = np.r_[tilt_weight * np.cross(vertical.direction, UP)[:2], np.zeros(FREEDOMS - 2)]
    is_controlled = (control[1].weights > 0).any(axis=0) if control else np.zeros(3, bool)  # along each axis
    for positions, anchors in [control, (centres, fixes)] if control else [(centres, fixes)]:
        jacobians, weights = motions.of_points(np.nan_to_num(positions)), anchors.weights
        misses = np.nan_to_num(anchors.targets - positions)
        normal += np.einsum("na,nai,naj->ij", weights, jacobians, jacobians)
        descent += np.einsum("na,nai,na->i", weights, jacobians, misses)

    # The offsets are eliminated: each is a weighted mean of what the similarity leaves of its flight's misses.
    variances = np.full((count, 3), np.where(is_controlled, UNKNOWN_OFFSET_M, OFFSET_SIGMAS_M) ** 2)
    variances[0] *= is_controlled
    sums = np.zeros((count, 3, FREEDOMS + 2))
    np.add.at(sums, flights, weights[..., None] * np.dstack([jacobians, misses, np.ones_like(misses)]))
    couplings, pulls, gains = sums[..., :FREEDOMS], sums[..., -2], variances / (1 + variances * sums[..., -1])
    covariance = np.linalg.inv(normal - np.einsum("fa,fai,faj->ij", gains, couplings, couplings))
    motion = covariance @ (descent - np.einsum("fa,fai,fa->i", gains, couplings, pulls))
    added, directions = np.linalg.eigh(covariance - np.linalg.inv(normal))
    pose_errors = motions.of_poses(centres) @ (directions * np.sqrt(added.clip(0)))
    return Offsets((gains * (pulls - couplings @ motion))[flights], pose_errors)
