"""How well a mere turn of the camera explains the matches. Photos taken from one spot hold no 3D structure.

A turn explains them only near the right focal length, and a shift over flat ground ever better at ever longer ones.
Distortion blurs the difference, so this raises the suspicion and the mapper settles it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.graphs import expand_ranges
from tiepoint.geometry.rotation import nearest_rotation
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.mapping.points.tracks import Tracks
from tiepoint.scene.matches import MIN_MATCHES

SAMPLED_PHOTOS, SAMPLED_MATCHES = 12, 50
FOCALS = np.geomspace(0.35, 12, 64)  # in longest sides
MAX_MISFIT_TOLERANCES = 4.0
MIN_DIP_RATIO = 1.2  # of the misfit at the longest focal length to the least
# The longest is a flight over level ground. Where that fits within tolerance, a rolling shutter's stretch makes a
# shallow dip too.
MIN_DIP_RATIO_BESIDE_FLIGHT = 2.0


@dataclass(frozen=True)
class Turn:
    parallax_deg: float  # what it leaves unexplained
    zoom: float | None  # by which the focal lengths must change; None if longer is always better


def best_turn(tracks: Tracks, keypoints: Keypoints, cameras: Sequence[Camera]) -> Turn | None:
    """None if even the best leaves much unexplained in a sample of the pairs that are farthest apart."""
    photos = np.flatnonzero(np.bincount(keypoints.photo[tracks.rows]))
    sampled = photos[:: len(photos) // SAMPLED_PHOTOS + 1]
    pairs = [rows for photo in sampled if len(rows := _matches_with_farthest(tracks, keypoints, photo))]
    if not pairs:
        return None
    firsts = keypoints.photo[[rows[0, 0] for rows in pairs]]
    sides = keypoints.sizes[firsts].max(axis=1)
    focal = np.median(np.array([cameras[photo].focal_length for photo in firsts]) / sides)
    focals = np.array([focal]) if any(cameras[photo].is_spherical for photo in firsts) else FOCALS
    zooms = focals / focal
    angles = np.array([_residual_angles(rows, keypoints, cameras, zooms) for rows in pairs])
    misfit = np.quantile(angles * focals * (sides / keypoints.tolerances_px[firsts])[:, None], 0.7, axis=0)
    if misfit[best := misfit.argmin()] > MAX_MISFIT_TOLERANCES:
        return None
    has_dip = (
        len(focals) == 1
        or misfit[-1] > (MIN_DIP_RATIO if misfit[-1] > 1 else MIN_DIP_RATIO_BESIDE_FLIGHT) * misfit[best]
    )
    return Turn(float(np.degrees(np.quantile(angles[:, best], 0.7))), zooms[best] if has_dip else None)


def _matches_with_farthest(tracks: Tracks, keypoints: Keypoints, photo: int) -> Integers:
    """Matches through the tracks with a photo that shares a third as many as any: in a video, one from much later."""
    own = np.flatnonzero((tracks.rows >= keypoints.start[photo]) & (tracks.rows < keypoints.start[photo + 1]))
    track = np.searchsorted(tracks.start, own, "right") - 1
    owner, entries = expand_ranges(tracks.start[track], tracks.start[track + 1] - tracks.start[track])
    others = keypoints.photo[tracks.rows[entries]]
    shared = np.bincount(others, minlength=photo + 1)
    shared[photo] = 0
    if not (is_enough := shared >= max(MIN_MATCHES, shared.max() // 3)).any():
        return np.empty((0, 2), int)
    chosen = np.flatnonzero(others == np.where(is_enough, shared, len(entries)).argmin())
    chosen = chosen[:: len(chosen) // SAMPLED_MATCHES + 1]
    return tracks.rows[np.column_stack([own[owner[chosen]], entries[chosen]])]


def _residual_angles(matches: Integers, keypoints: Keypoints, cameras: Sequence[Camera], zooms: Floats) -> Floats:
    """For each zoom, the median angle between matched rays after the best rotation."""
    rays = [cameras[keypoints.photo[rows[0]]].unproject(keypoints.pixels[rows]) for rows in matches.T]
    zoomed = np.nan_to_num(rays, nan=1.0)[:, None] * zooms[:, None, None] ** [0, 0, 1]
    first, second = zoomed / np.linalg.norm(zoomed, axis=3, keepdims=True)
    weights = np.ones(first.shape[:2])
    for _ in range(2):
        angles = np.linalg.norm(first @ nearest_rotation(first.mT @ (second * weights[..., None])) - second, axis=2)
        typical = np.median(angles, axis=1)
        weights = angles <= 2 * typical[:, None]
    return typical
