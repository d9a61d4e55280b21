"""Similarities that stand a model upright, and that lay it onto known positions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.geometry.rotation import nearest_rotation
from tiepoint.photos.photo import Photo
from tiepoint.scene.scene import Scene

# For each EXIF orientation, the direction in the stored photo that is up when it is shown.
_UP_IN_PHOTO = {1: (0, -1), 2: (0, -1), 3: (0, 1), 4: (0, 1), 5: (-1, 0), 6: (-1, 0), 7: (1, 0), 8: (1, 0)}
UP = np.array([0.0, 0.0, 1.0])
GIMBAL_SIGMA_DEG, UPRIGHT_SIGMA_DEG, GUESSED_SIGMA_DEG = 1.5, 3.0, 20.0  # of the vertical, by how it was found
USUAL_ROLL_RAD = 0.1
# What each clue to the vertical counts for, beside the first: that photos are level from left to right.
LEVEL_PATH_WEIGHT, LEVEL_GAZE_WEIGHT = 0.05, 0.003
SURFACE_POINTS, SURFACE_THICKNESS = 1000, 0.05  # the latter as a share of the viewing distance
MAX_GROUND_PITCH_RAD = np.radians(60)  # people look further down at the ground than up at a wall
UNSCALED_VIEWING_DISTANCE = 5.0
MAX_COMPARED = 64
BENDING_SHARE = 0.05  # of a model's radius, by which it may miss a sound measurement before it is adjusted to it


class Upright(NamedTuple):
    scene: Scene  # with z up, x to the first photo's right, and its points about the origin
    sigma_deg: float  # how far z may be from the true vertical


def upright(scene: Scene, photos: Sequence[Photo]) -> Upright:
    rotations = scene.cam_from_world[:, :, :3]
    tops = np.einsum("ni,nij->nj", np.array([_UP_IN_PHOTO[each.orientation] for each in photos]), rotations[:, :2])
    rights = np.cross(rotations[:, 2], tops)
    is_spherical = np.array([camera.is_spherical for camera in scene.cameras])[scene.camera_of_photo]
    level = np.vstack([rights, rotations[is_spherical, 2]])  # a sphere's forward axis is as level as its right one
    up, sigma_deg = _by_gimbal(rotations, photos) or _by_horizons(scene, tops, level)
    tilts = np.abs(rights @ up)
    away = np.cross(up, rights[np.argmax(tilts < tilts.min() + USUAL_ROLL_RAD)])
    away /= np.linalg.norm(away)

    linear = UNSCALED_VIEWING_DISTANCE / scene.viewing_distance * np.array([np.cross(away, up), away, up])
    return Upright(scene.transformed(np.column_stack([linear, -linear @ np.median(scene.points, axis=0)])), sigma_deg)


def _by_gimbal(rotations: Floats, photos: Sequence[Photo]) -> tuple[Floats, float] | None:
    """Where most photos have a gimbal's angles, and those agree."""
    ups = np.array(
        [photo.vertical @ rotation for photo, rotation in zip(photos, rotations, strict=True) if photo.vertical]
    )
    if len(ups) <= len(photos) / 2 or not (length := np.linalg.norm(up := np.median(ups, axis=0))):
        return None
    agree = np.median(ups @ up) / length > np.cos(np.radians(UPRIGHT_SIGMA_DEG))
    return (up / length, GIMBAL_SIGMA_DEG) if agree else None


def _by_horizons(scene: Scene, tops: Floats, rights: Floats) -> tuple[Floats, float]:
    """Where all photos face one way, their horizons leave the pitch open. People and drones move on the level."""
    path, top, weights = np.cov(scene.centres.T), tops.mean(axis=0), np.ones(len(rights))
    for _ in range(10):  # reweighted, as a few photos are always held askew
        level = rights.T * weights @ rights / weights.sum() + LEVEL_PATH_WEIGHT * path / np.trace(path)
        up = np.linalg.eigh(level - LEVEL_GAZE_WEIGHT * np.outer(top, top))[1][:, 0]
        weights = 1 / (1 + (rights @ up / USUAL_ROLL_RAD) ** 2)
    up *= np.copysign(1, up @ (top - 0.5 * scene.cam_from_world[:, 2, :3].mean(axis=0)))
    strengths = np.linalg.eigvalsh(level)
    if strengths[1] - strengths[0] > LEVEL_GAZE_WEIGHT:
        # Only a gimbal keeps a camera looking straight down.
        is_steadied = np.median(scene.cam_from_world[:, 2, :3] @ -up) > np.cos(np.radians(GIMBAL_SIGMA_DEG))
        return up, GIMBAL_SIGMA_DEG if is_steadied else UPRIGHT_SIGMA_DEG
    return _by_main_surface(scene, up, np.linalg.eigh(path)[1][:, 2]), GUESSED_SIGMA_DEG


def _by_main_surface(scene: Scene, top: Floats, along: Floats) -> Floats:
    """For photos taken sideways from a straight path: a plane along it with most points is the ground or a wall."""
    offsets = scene.points[:: len(scene.points) // SURFACE_POINTS + 1] - scene.centres.mean(axis=0)
    angles = np.radians(np.arange(-90, 90, 0.5))
    aside = np.cross(along, top) / (np.linalg.norm(np.cross(along, top)) + 1e-12)
    normals = np.outer(np.cos(angles), np.cross(aside, along)) + np.outer(np.sin(angles), aside)
    heights, majority = np.sort(normals @ offsets.T), len(offsets) // 2
    thicknesses = heights[:, majority:] - heights[:, : len(offsets) - majority]
    best = thicknesses.min(axis=1).argmin()
    if thicknesses[best].min() > SURFACE_THICKNESS * scene.viewing_distance:
        return top
    if abs(angles[best]) < MAX_GROUND_PITCH_RAD:
        return normals[best]
    return (up := top - (top @ normals[best]) * normals[best]) / np.linalg.norm(up)


def aligning(source: Floats, target: Floats, upright_sigma_deg: float = UPRIGHT_SIGMA_DEG) -> Floats:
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
        matched += np.outer(UP, UP) * variance / np.radians(upright_sigma_deg) ** 2 / 3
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


def moved(positions: Floats, similarity: Floats) -> Floats:
    return positions @ similarity[:, :3].T + similarity[:, 3]


def radius_of(positions: Floats) -> float:
    return float(np.sqrt(positions.var(axis=0).sum()))
