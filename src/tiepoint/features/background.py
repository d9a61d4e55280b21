"""Finding the features of a still background, before which the subject turns.

On a turntable the room stays put while the subject moves, and matches of the room would say that the camera did not
move. Such a capture is known by photos far apart in the sequence that show the same surroundings in the same place,
around something that has changed, and that other photos show moving as one body.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.errors import EstimationError
from tiepoint.estimation.ransac import ransac
from tiepoint.features.matching import most_salient
from tiepoint.features.neighbours import match_descriptors
from tiepoint.features.verification import STRICT_RATIO, match_pair
from tiepoint.models import Homography
from tiepoint.parallel import run
from tiepoint.photos.photo import Photo
from tiepoint.scene.matches import MIN_MATCHES, Features, Pair

log = logging.getLogger(__name__)

SAMPLED_PHOTOS = 7
NEAR_LAGS, FAR_LAGS = (1, 2, 3), (6, 12, 24, 48)  # in photos; a burst or a bracket is shorter than the far ones
# As shares of the longest side: how far a hand-held camera moves the background, and how far from a homography.
MAX_SHIFT, STILL_TOLERANCE = 0.08, 0.006
MASK_CELLS, SURVEY_CELLS = 96, 32  # along a side; a feature is beside another in the same cell or the next


@dataclass(frozen=True)
class Subject(Sequence[Features]):
    """Each photo's features without the background's."""

    features: Sequence[Features]
    rows: list[Integers]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, photo: Any) -> Any:
        return _chosen(self.features[photo], self.rows[photo])

    def renumbered(self, pair: Pair) -> Pair:
        """From the subject's features to all."""
        first, second = self.rows[pair.first], self.rows[pair.second]
        matches, unverified = (
            np.column_stack([first[each[:, 0]], second[each[:, 1]]]) for each in (pair.matches, pair.unverified)
        )
        return replace(pair, matches=matches, unverified=unverified)

    def holds(self, pair: Pair) -> bool:
        """Whether a pair has no match in the background."""
        ends = zip((pair.first, pair.second), pair.matches.T, strict=True)
        return all(np.isin(rows, self.rows[photo]).all() for photo, rows in ends)


def turning_subject(photos: Sequence[Photo], features: Sequence[Features]) -> Subject | None:
    """None unless most of the photos are of a turntable."""
    sampled = np.unique(np.linspace(0, len(photos) - 1, SAMPLED_PHOTOS).astype(int)).tolist()
    lags = [lag for lag in run(lambda photo: _turning_lag(photos, features, photo), sampled) if lag]
    if 2 * len(lags) <= len(sampled):
        return None

    def subject_rows(photo: int) -> Integers:
        own, side = features[photo], photos[photo].longest_side
        others = _partners(photos, photo, [lag := int(np.median(lags)), 2 * lag])
        still = np.concatenate([np.empty(0, int), *(_still_rows(own, features[other], side) for other in others)])
        return np.flatnonzero(~_beside(own.keypoints, still, side, MASK_CELLS)).astype(np.int32)

    subject = Subject(features, run(subject_rows, range(len(photos))))
    log.info("The subject turns before a still background in %d of %d sampled photos.", len(lags), len(sampled))
    return subject


def _turning_lag(photos: Sequence[Photo], features: Sequence[Features], photo: int) -> int:
    """How many photos on the background is the same and the subject is not; 0 if that never happens."""
    if photos[photo].is_spherical:  # what stays in place there is carried along, and its pairs leave that out
        return 0
    own, side = most_salient(features[photo]), photos[photo].longest_side
    for other in _partners(photos, photo, FAR_LAGS):
        if not len(still := _still_rows(own, far := most_salient(features[other]), side)):
            continue
        # The far side of a symmetric subject looks the same too, but not from halfway there.
        if np.isin(still, _still_rows(own, most_salient(features[(photo + other) // 2]), side)).sum() < MIN_MATCHES:
            continue
        # Where one geometry explains the background and more, that is a still scene with depth.
        verified = match_pair((0, 1), own, far, side, 0).matches[:, 0]
        unchanged = np.r_[still, verified] if np.isin(still, verified).mean() > 0.5 else still
        changed = _chosen(own, np.flatnonzero(~_beside(own.keypoints, unchanged, side, SURVEY_CELLS)))
        low, high = np.quantile(own.keypoints[still, :2], [0.02, 0.98], axis=0)
        for near in _partners(photos, photo, NEAR_LAGS + FAR_LAGS):
            moving = changed.keypoints[
                match_pair((0, 1), changed, most_salient(features[near]), side, 0).matches[:, 0], :2
            ]
            # Seen from a car the distance is still too, but it does not surround the road.
            if ((moving > low) & (moving < high)).all(axis=1).sum() >= max(
                2 * MIN_MATCHES, len(still) / 5, len(moving) / 2
            ):
                return abs(other - photo)
    return 0


def _partners(photos: Sequence[Photo], photo: int, lags: Sequence[int]) -> list[int]:
    """The photos of the same size so far ahead and behind. In a short sequence, those at its ends."""
    least, own = min(*lags, len(photos) // 2), photos[photo]
    others = (min(max(photo + sign * lag, 0), len(photos) - 1) for lag in lags for sign in (1, -1))
    return [
        other
        for other in dict.fromkeys(others)
        if abs(other - photo) >= max(least, min(*lags, 2))
        and (photos[other].width, photos[other].height) == (own.width, own.height)
    ]


def _still_rows(own: Features, other: Features, side: int) -> Integers:
    """The features that a slight turn of the camera takes to their matches."""
    matches, _ = match_descriptors(own.descriptors, other.descriptors, STRICT_RATIO)
    here, there = own.keypoints[matches[:, 0], :2], other.keypoints[matches[:, 1], :2]
    is_near = np.hypot(*(here - there).T) < MAX_SHIFT * side
    if is_near.sum() < MIN_MATCHES:
        return matches[:0, 0]
    try:
        fit = ransac(
            Homography(),
            here[is_near],
            there[is_near],
            threshold=STILL_TOLERANCE * side,
            min_inliers=MIN_MATCHES,
            threads=1,
        )
    except EstimationError:
        return matches[:0, 0]
    return matches[is_near][fit.inliers, 0]


def _beside(keypoints: Floats, rows: Integers, side: int, cells: int) -> Mask:
    x, y = (keypoints[:, :2] * cells / side).astype(int).clip(0, cells - 1).T
    grid = np.zeros((cells, cells), np.uint8)
    grid[y[rows], x[rows]] = 1
    return np.asarray(cv2.dilate(grid, np.ones((3, 3), np.uint8)))[y, x] > 0


def _chosen(features: Features, rows: Integers) -> Features:
    return Features(features.keypoints[rows], features.descriptors[rows], features.colours[:0])
