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
STILL_TOLERANCES = 0.15  # a camera that leaves no more than this unexplained at any focal length has not moved
TURNING_TOLERANCES, MIN_DIP = 2.0, 1.5  # nor has one that leaves this, if the longest focal length is so much worse


def parallax_if_from_one_spot(tracks: Tracks, keypoints: Keypoints, cameras: Mapping[int, Camera]) -> float | None:
    """The angle in degrees that turning leaves unexplained, if the camera hardly moved; otherwise None."""
    photos = np.flatnonzero(np.bincount(keypoints.photo[tracks.rows]))
    sampled = photos[:: len(photos) // SAMPLED_PHOTOS + 1]
    pairs = [rows for photo in sampled if len(rows := _matches_with_farthest(tracks, keypoints, photo))]
    if not pairs:
        return None
    ends = [keypoints.photo[rows[0, 0]] for rows in pairs]
    angles = np.array([_residual_angles(rows, keypoints, cameras) for rows in pairs])
    in_tolerances = angles * FOCALS * (keypoints.sizes[ends].max(axis=1) / keypoints.tolerances_px[ends])[:, None]
    misfit = np.quantile(in_tolerances, 0.7, axis=0)
    best = misfit.argmin()
    if misfit.max() < STILL_TOLERANCES or misfit[best] < min(TURNING_TOLERANCES, misfit[-1] / MIN_DIP):
        return float(np.degrees(np.quantile(angles[:, best], 0.7)))
    return None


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


def _residual_angles(matches: Integers, keypoints: Keypoints, cameras: Mapping[int, Camera]) -> Floats:
    """For each of FOCALS, the median angle between matched rays after the best rotation (Kabsch 1976)."""
    ends = keypoints.photo[matches[0]]
    zooms = FOCALS * keypoints.sizes[ends[0]].max() / cameras[ends[0]].focal_length
    stretch = np.column_stack([np.ones((len(zooms), 2)), zooms])[:, None]
    first, second = (
        np.nan_to_num(cameras[photo].unproject(keypoints.pixels[rows]), nan=1.0) * stretch
        for photo, rows in zip(ends, matches.T, strict=True)
    )
    first, second = (rays / np.linalg.norm(rays, axis=2, keepdims=True) for rays in (first, second))
    weights = np.ones(first.shape[:2])
    for _ in range(2):
        u, _, vt = np.linalg.svd(first.mT @ (second * weights[..., None]))
        angles = np.linalg.norm(first @ (u @ vt) - second, axis=2)
        typical = np.median(angles, axis=1)
        weights = angles <= 2 * typical[:, None]
    return typical
