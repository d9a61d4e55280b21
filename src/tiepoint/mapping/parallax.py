"""Telling photos taken from one spot, which hold no 3D structure, from photos of something flat.

A turn on the spot explains the matches, but only at the right focal length. A shift over flat ground is explained
ever better by ever longer ones.
"""

from collections.abc import Mapping

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.graphs import expand_ranges
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.mapping.tracks import Tracks
from tiepoint.scene.matches import MIN_MATCHES

SAMPLED_PHOTOS, SAMPLED_MATCHES = 12, 50
FOCALS = np.geomspace(0.35, 12, 64)  # in longest sides
DISTORTIONS = np.linspace(-0.4, 0.2, 13)  # of Fitzgibbon's division model, with radii in longest sides
# A camera has not moved if turning leaves next to nothing unexplained at the expected focal length, or little at one
# that is clearly better than the longest. All in tolerances.
STILL, TURNING, MIN_DIP_RATIO, MIN_DIP = 0.15, 2.0, 1.5, 0.2


class Turns:
    """How well a mere turn of the camera explains a sample of the pairs that are farthest apart."""

    def __init__(self, tracks: Tracks, keypoints: Keypoints, cameras: Mapping[int, Camera]) -> None:
        photos = np.flatnonzero(np.bincount(keypoints.photo[tracks.rows]))
        sampled = photos[:: len(photos) // SAMPLED_PHOTOS + 1]
        pairs = [rows for photo in sampled if len(rows := _matches_with_farthest(tracks, keypoints, photo))]
        ends = [keypoints.photo[rows[0]] for rows in pairs]
        sides = keypoints.sizes.max(axis=1)
        self._rays = [
            [cameras[photo].unproject(keypoints.pixels[side]) for photo, side in zip(both, rows.T, strict=True)]
            for both, rows in zip(ends, pairs, strict=True)
        ]
        self._focals = np.array([cameras[first].focal_length / sides[first] for first, _ in ends])
        self._tolerances = np.array([keypoints.tolerances_px[first] / sides[first] for first, _ in ends])

    def is_suspect(self) -> bool:
        """The quick test, which leaves distortion aside."""
        return self.parallax_deg(np.zeros(1)) is not None

    def parallax_deg(self, distortions: Floats = DISTORTIONS) -> float | None:
        """The angle that turning leaves unexplained, if the photos were taken from one spot; otherwise None."""
        if not self._rays:
            return None
        pairs = list(zip(self._rays, self._focals, strict=True))
        angles = np.array([[_residual_angles(*pair, distortion) for pair in pairs] for distortion in distortions])
        misfit = np.quantile(angles * FOCALS / self._tolerances[:, None], 0.7, axis=1).min(axis=0)
        best, expected = misfit.argmin(), abs(np.log(FOCALS / np.median(self._focals))).argmin()
        if misfit[best] >= min(TURNING, misfit[-1] / MIN_DIP_RATIO, misfit[-1] - MIN_DIP) and misfit[expected] >= STILL:
            return None
        return float(np.degrees(np.quantile(angles[:, :, best], 0.7, axis=1).min()))


def _matches_with_farthest(tracks: Tracks, keypoints: Keypoints, photo: int) -> Integers:
    """Matches through the tracks with a photo that shares few of them: in a video, one from much later."""
    own = np.flatnonzero((tracks.rows >= keypoints.start[photo]) & (tracks.rows < keypoints.start[photo + 1]))
    track = np.searchsorted(tracks.start, own, "right") - 1
    owner, entries = expand_ranges(tracks.start[track], tracks.start[track + 1] - tracks.start[track])
    others = keypoints.photo[tracks.rows[entries]]
    shared = np.bincount(others, minlength=photo + 1)
    shared[photo] = 0
    if not (is_enough := shared >= max(MIN_MATCHES, min(shared.max() // 10, SAMPLED_MATCHES))).any():
        return np.empty((0, 2), int)
    chosen = np.flatnonzero(others == np.where(is_enough, shared, len(entries)).argmin())
    chosen = chosen[:: len(chosen) // SAMPLED_MATCHES + 1]
    return tracks.rows[np.column_stack([own[owner[chosen]], entries[chosen]])]


def _residual_angles(rays: list[Floats], focal: float, distortion: float) -> Floats:
    """For each of FOCALS, the median angle between matched rays after the best rotation (Kabsch 1976)."""
    x, y, z = np.moveaxis(np.nan_to_num(rays, nan=1.0), 2, 0)[:, :, None]
    depth = FOCALS[:, None] / focal * z * (1 + distortion * focal**2 * (x * x + y * y) / (z * z))
    trials = np.stack(np.broadcast_arrays(x, y, depth), axis=3)
    first, second = trials / np.linalg.norm(trials, axis=3, keepdims=True)
    weights = np.ones(first.shape[:2])
    for _ in range(2):
        u, _, vt = np.linalg.svd(first.mT @ (second * weights[..., None]))
        angles = np.linalg.norm(first @ (u @ vt) - second, axis=2)
        typical = np.median(angles, axis=1)
        weights = angles <= 2 * typical[:, None]
    return typical
