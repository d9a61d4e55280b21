"""Similarities that stand a model upright, and that lay it onto known positions."""

from collections.abc import Sequence

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.geometry.rotation import nearest_rotation
from tiepoint.scene.scene import Scene

# For each EXIF orientation, the direction in the stored photo that is up when it is shown.
_UP_IN_PHOTO = {1: (0, -1), 2: (0, -1), 3: (0, 1), 4: (0, 1), 5: (-1, 0), 6: (-1, 0), 7: (1, 0), 8: (1, 0)}
UP = np.array([0.0, 0.0, 1.0])
UPRIGHT_SIGMA_DEG = 3.0  # how far the vertical that `upright` finds may be from the true one
USUAL_ROLL_RAD = 0.1
# What each clue to the vertical counts for, beside the first: that photos are level from left to right.
LEVEL_PATH_WEIGHT, LEVEL_GAZE_WEIGHT = 0.05, 0.003
UNSCALED_VIEWING_DISTANCE = 5.0
MAX_COMPARED = 64
BENDING_SHARE = 0.05  # of a model's radius, by which it may miss a sound measurement before it is adjusted to it


def upright(scene: Scene, orientations: Sequence[int]) -> Scene:
    """The scene with z up, x to the first photo's right, and its points about the origin."""
    rotations = scene.cam_from_world[:, :, :3]
    tops = np.einsum("ni,nij->nj", np.array([_UP_IN_PHOTO[each] for each in orientations]), rotations[:, :2])
    forwards = rotations[:, 2]
    rights = np.cross(forwards, tops)
    path = np.cov(scene.centres.T)
    top = tops.mean(axis=0)
    # Where all photos face one way, their horizons leave the pitch open. People and drones move on the level.
    tie_break = LEVEL_PATH_WEIGHT * path / np.trace(path) - LEVEL_GAZE_WEIGHT * np.outer(top, top)
    weights = np.ones(len(rights))
    for _ in range(10):  # reweighted, as a few photos are always held askew
        up = np.linalg.eigh(rights.T * weights @ rights / weights.sum() + tie_break)[1][:, 0]
        weights = 1 / (1 + (rights @ up / USUAL_ROLL_RAD) ** 2)
    up *= np.copysign(1, up @ (top - 0.5 * forwards.mean(axis=0)))
    away = np.cross(up, rights[np.argmax(weights > weights.max() / 2)])
    away /= np.linalg.norm(away)

    linear = UNSCALED_VIEWING_DISTANCE / scene.viewing_distance * np.array([np.cross(away, up), away, up])
    return scene.transformed(np.column_stack([linear, -linear @ np.median(scene.points, axis=0)]))


def aligning(source: Floats, target: Floats) -> Floats:
    """The 3×4 similarity that takes upright positions to their targets, of which a minority may be far off.

    A target's z may be NaN. Where the targets leave a tilt open, as a line of them does, the source stays upright.
    This is Umeyama's (1991) solution with the vertical as one more direction to match, reweighted by Geman-McClure.
    """
    has_height = np.isfinite(target[:, 2])
    filled = np.where(np.isnan(target), np.median(target[has_height, 2]) if has_height.any() else 0.0, target)
    misses = _distance_misses(source, filled)
    radius = np.median(np.linalg.norm(filled - np.median(filled, axis=0), axis=1))
    for _ in range(50):
        variance = np.median(misses) ** 2 + (1e-5 * radius) ** 2 + 1e-30
        weights = 1 / (1 + misses**2 / max(16 * variance, (BENDING_SHARE * radius) ** 2)) ** 2
        source_mean, target_mean = (np.average(each, axis=0, weights=weights) for each in (source, filled))
        spoke, target_spoke = source - source_mean, filled - target_mean
        spread, target_spread = (np.sqrt(weights @ np.sum(each**2, axis=1)) for each in (spoke, target_spoke))
        scale = target_spread / spread
        matched = target_spoke.T * weights @ spoke * scale
        if has_height.sum() <= 1:
            matched[2], matched[:, 2] = 0, 0
        matched += np.outer(UP, UP) * variance / np.radians(UPRIGHT_SIGMA_DEG) ** 2 / 3
        linear = scale * nearest_rotation(matched)
        predicted = spoke @ linear.T + target_mean
        filled = np.where(np.isnan(target), predicted, target)
        misses = np.linalg.norm(predicted - filled, axis=1)
    return np.column_stack([linear, target_mean - linear @ source_mean])


def _distance_misses(source: Floats, target: Floats) -> Floats:
    """How badly each target's distances to the others fit the source's: a start that needs no rotation."""
    others = np.s_[:: len(source) // MAX_COMPARED + 1]
    before, after = (np.linalg.norm(each[:, None] - each[others], axis=2) for each in (source, target))
    scale = np.median(after[before > 0] / before[before > 0])
    return np.median(np.abs(after - scale * before), axis=1)
