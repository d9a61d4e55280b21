"""Telling 360° photos without tags from ordinary ones of the same shape, by their seam and their matches."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations

import cv2
import numpy as np

from tiepoint.arrays import Bytes
from tiepoint.errors import InputError
from tiepoint.features.carried import carried_matches
from tiepoint.features.extraction import features_of
from tiepoint.features.neighbours import match_descriptors
from tiepoint.features.verification import LOOSE_RATIO, verify_matches
from tiepoint.geometry.camera import Camera
from tiepoint.parallel import run
from tiepoint.photos.cameras import as_sphere, has_shape_of_sphere
from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import read_pixels
from tiepoint.scene.matches import MIN_MATCHES, Features

log = logging.getLogger(__name__)

TRIAL_WIDTH, TRIAL_FEATURES = 1536, 2000
# From the middle photo: neighbours overlap where photos are sparse, and distant ones have moved enough in a video.
TRIAL_STEPS = -1, 0, 1, 3, 9, 27
FAR_COLUMNS = 8  # in the width: columns so far apart have nothing in common
MIN_GAIN = 1.05  # in verified matches


def with_spheres_recognised(photos: Sequence[Photo], seed: int) -> list[Photo]:
    """Photos of one device and size are judged together. A camera that was given or tagged stands."""
    groups: dict[object, list[Photo]] = defaultdict(list)
    for photo in photos:
        if may_be_sphere(photo):
            groups[photo.device, photo.width, photo.height].append(photo)
    spheres = {photo.name for group in groups.values() if _are_spheres(group, seed) for photo in group}
    return [as_sphere(photo) if photo.name in spheres else photo for photo in photos]


def may_be_sphere(photo: Photo) -> bool:
    return has_shape_of_sphere(photo) and not (photo.camera or photo.camera_model)


def closes_at_seam(rgb: Bytes) -> bool:
    """Whether the two ends are more alike than distant columns are. Plain or padded ends are too."""
    columns = rgb[:, :: max(rgb.shape[1] // FAR_COLUMNS, 1)].astype(float)
    return bool(np.median(abs(columns[:, 0] - rgb[:, -1])) <= abs(np.diff(columns, axis=1)).mean() / 2)


def _are_spheres(photos: list[Photo], seed: int) -> bool:
    rows = sorted({min(max((len(photos) - 1) // 2 + step, 0), len(photos) - 1) for step in TRIAL_STEPS})
    width = min(photos[0].width, TRIAL_WIDTH) // 2 * 2
    pictures = [each for each in run(lambda row: _reduced(photos[row], width), rows) if each is not None]
    if 2 * sum(map(closes_at_seam, pictures)) <= len(pictures):
        return False
    features, sphere = run(_trial_features, pictures), Camera.sphere(width, width // 2)

    def verified(pair: tuple[Features, Features]) -> list[int]:
        matches, ratios = match_descriptors(pair[0].descriptors, pair[1].descriptors, LOOSE_RATIO)
        rays = (sphere.unproject(each.keypoints[rows, :2]) for each, rows in zip(pair, matches.T, strict=True))
        tells = ~carried_matches(*rays)[1]  # what stays in place fits any camera
        given, ways = (matches[tells], ratios[tells]), (None, (sphere, sphere))
        return [len(verify_matches((0, 1), *pair, *given, width, seed, cameras).matches) for cameras in ways]

    flat, spherical = np.sum([[0, 0], *run(verified, list(combinations(features, 2)))], axis=0).tolist()
    log.info("Photos such as %s have %d matches as spheres and %d as flat views.", photos[0].name, spherical, flat)
    return bool(spherical > MIN_GAIN * flat + MIN_MATCHES)


def _reduced(photo: Photo, width: int) -> Bytes | None:
    with suppress(InputError):  # which is reported when its features are sought
        return np.asarray(cv2.resize(read_pixels(photo), (width, width // 2), interpolation=cv2.INTER_AREA))
    return None


def _trial_features(rgb: Bytes) -> Features:
    found = features_of(rgb)
    return Features(found.keypoints[:TRIAL_FEATURES], found.descriptors[:TRIAL_FEATURES], found.colours[:0])
