"""Laying an upright model onto its photos' GPS fixes, where those can tell its scale."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.errors import EstimationError
from tiepoint.photos.photo import Photo
from tiepoint.placing.alignment import BENDING_SHARE, UP, UPRIGHT_SIGMA_DEG, Upright, aligning, moved, radius_of
from tiepoint.placing.anchors import Anchors, medians, stated_sigmas
from tiepoint.placing.flights import Vertical, find_flights, fit_offsets, median_offsets
from tiepoint.placing.survey import Survey

USUAL_GPS_SIGMA_M = 1.5  # unless told otherwise: GPS drifts smoothly, so a good fit to a short path proves nothing
MIN_SPREAD_SIGMAS = 3.0  # of the fixes about their centre, for GPS to tell the scale
MAX_SCALE_SIGMA = 0.05  # as a share of the scale, by the scatter that the fixes show
MAX_CHANCE = 1e-3  # that fixes which are all noise pass for a measurement
LEAST_SIGMA_M = 1e-3
MIRROR = np.array([-1.0, 1.0, 1.0])


@dataclass(frozen=True)
class GpsAlignment:
    similarity: Floats
    fixes: Anchors  # as they were measured, with their flights' offsets still in them
    flights: Integers
    is_mirrored: bool  # the fixes had to be, so they give a scale and no place


def align_to_gps(model: Upright, photos: Sequence[Photo], survey: Survey) -> GpsAlignment | None:
    """None without fixes. Raises EstimationError, with the reason, where they cannot be used."""
    targets = np.array([survey.fixes.get(photo.name, np.full(3, np.nan)) for photo in photos])
    if not (has_fix := np.isfinite(targets[:, 0])).any():
        return None
    if len(np.unique(targets[has_fix, :2], axis=0)) < 3:
        raise EstimationError("the photos have fewer than three different fixes")
    given = stated_sigmas(survey.gps_accuracy_m)
    stated = [given if survey.gps_accuracy_m else photo.gps_sigmas_m or given for photo in photos]
    centres = model.scene.centres

    def laid_on(positions: Floats, sigma_deg: float = model.sigma_deg) -> tuple[Floats, float]:
        similarity = aligning(centres[has_fix], positions[has_fix], sigma_deg)
        return similarity, float(np.median(np.hypot(*(moved(centres, similarity) - positions)[has_fix, :2].T)))

    # Heights are left out at first, since a flight's offset would tilt the model.
    level, miss_m = laid_on(targets * (1, 1, np.nan), UPRIGHT_SIGMA_DEG)
    # A mirrored plan turns the model over. So does a camera that was mounted upside down, but not to face the sky.
    looks_down = np.median(model.scene.cam_from_world[:, 2, 2]) < -0.5
    if is_mirrored := bool(level[2, 2] < 0 and (looks_down or not survey.has_hemispheres)):
        targets = targets * MIRROR
        level, miss_m = laid_on(targets * (1, 1, np.nan), UPRIGHT_SIGMA_DEG)
    fixes, (similarity, tilted_miss_m) = Anchors.at(targets, stated, LEAST_SIGMA_M), laid_on(targets)
    lay_on_its_side = similarity[2, 2] < 0.5 * np.linalg.norm(similarity[2, :3]) and tilted_miss_m < miss_m / 2
    aligned = moved(centres, similarity if lay_on_its_side else level)
    aligned[:, 2] += medians(targets - aligned)[2]

    flights, offsets = find_flights(photos, aligned, fixes, model.sigma_deg), np.zeros_like(targets)
    if flights.any():
        judged = _judged(fixes, aligned + median_offsets(flights, targets - aligned))
        offsets = fit_offsets(flights, aligned, judged, Vertical(UP, model.sigma_deg)).metres
        similarity, _ = laid_on(targets - offsets)
    _check_scale(replace(fixes, targets=targets - offsets), moved(centres, similarity))
    return GpsAlignment(similarity, fixes, flights, is_mirrored)


def _judged(fixes: Anchors, centres: Floats) -> Anchors:
    return fixes.judged(centres, bending_m=BENDING_SHARE * radius_of(centres[fixes.trusted]))


def _check_scale(fixes: Anchors, centres: Floats) -> None:
    judged = _judged(Anchors.at(fixes.targets, np.nan, LEAST_SIGMA_M), centres)
    spread_m, scatter_m = radius_of(centres[judged.trusted]), judged.usual_sigmas_m[0]
    sigma_m = max(scatter_m, np.median(np.nan_to_num(fixes.stated_sigmas_m[judged.trusted, 0], nan=USUAL_GPS_SIGMA_M)))
    # Noise alone fits a few fixes k times better than it spreads them about once in k to the power of their freedoms.
    count = len(np.unique(fixes.targets[judged.trusted, :2], axis=0))
    allowed_share = min(MAX_CHANCE ** (1 / max(2 * count - 4, 1)), MAX_SCALE_SIGMA * np.sqrt(count))
    if not spread_m >= max(MIN_SPREAD_SIGMAS * sigma_m, scatter_m / allowed_share):
        raise EstimationError(f"its error of {sigma_m:.2g} m is too large to measure a capture this small")
