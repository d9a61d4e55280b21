"""From a photo to its features: build the scale space, keep the best blobs, and describe those alone."""

from dataclasses import dataclass

import cv2
import numpy as np

from tiepoint.arrays import Bytes, Floats, Integers, Mask
from tiepoint.features.atlas import ENLARGEMENT, Atlas
from tiepoint.features.description import DESCRIPTOR_SIZE, describe_blobs
from tiepoint.features.detection import detect_blobs
from tiepoint.features.scale_space import BASE_SIGMA, STEPS, UNITS_PER_GREY, build_octave
from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import read_mask, read_pixels
from tiepoint.scene.matches import Features

MAX_BLOBS = 9000
MAX_WORKING_PIXELS = 8_000_000  # a larger photo is reduced; a quarter of this or less may be doubled
MAX_EQUATOR_PX = int((2 * MAX_WORKING_PIXELS / ENLARGEMENT) ** 0.5) - 8
DARKEST_WHITE = 64  # grey level: brightening a darker photo further would only find its noise
MIN_OCTAVE_SIDE = 24
PHOTO_BLUR_PX = 0.5
CROWDING_CELLS = 8  # along each side of the grid over which keypoints are spread
SCALE_PREFERENCE, CROWDING_HANDICAP = 0.5, 0.25  # exponents in the strength by which blobs are chosen
MASK_MARGIN_SCALES = 3.0  # a blob nearer than this to masked pixels is shaped by them


@dataclass(frozen=True)
class _Octave:
    levels: Integers
    blobs: Floats
    keypoints: Floats  # the blobs' x, y and scale in the photo's pixels


def extract_features(photo: Photo) -> Features:
    """A photo's features, the most salient first."""
    return features_of(read_pixels(photo), read_mask(photo), is_spherical=photo.is_spherical)


def features_of(rgb: Bytes, mask: Mask | None = None, *, is_spherical: bool = False) -> Features:
    grey, (height, width) = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8), rgb.shape[:2]
    if is_spherical:
        atlas = Atlas.of(max(min(width, MAX_EQUATOR_PX) // 2 * 2, MIN_OCTAVE_SIDE))
        mask = None if mask is None else atlas.picture(mask * np.uint8(255)) == 255
        keypoints, descriptors = _find(atlas.picture(grey), mask, atlas.is_own)
        keypoints = atlas.in_photo(keypoints, width, height)
    else:
        keypoints, descriptors = _find(grey, mask, None)
    columns, rows = keypoints[:, :2].astype(int).clip(0, (width - 1, height - 1)).T
    return Features(keypoints, descriptors, rgb[rows, columns])


def _find(grey: Bytes, mask: Mask | None, is_wanted: Mask | None) -> tuple[Floats, Bytes]:
    """Keypoints and descriptors. Blobs keep their distance from what is masked, but not from what is not wanted."""
    if not (octaves := _detect(grey, mask, is_wanted)):
        return np.empty((0, 4), np.float32), np.empty((0, DESCRIPTOR_SIZE), np.uint8)
    keypoints = np.concatenate([octave.keypoints for octave in octaves])
    contrast = abs(np.concatenate([octave.blobs[:, 3] for octave in octaves]))
    kept = _best_spread(keypoints, contrast * keypoints[:, 2] ** SCALE_PREFERENCE, grey.shape)

    described, start = [], 0
    for octave in octaves:
        chosen = np.flatnonzero(kept[start : start + len(octave.blobs)])
        rows, orientations, descriptors = describe_blobs(octave.levels, octave.blobs[chosen])
        described.append((start + chosen[rows], orientations, descriptors))
        start += len(octave.blobs)
    rows, orientations, descriptors = map(np.concatenate, zip(*described, strict=True))

    order = np.argsort(-(np.sqrt(contrast) * keypoints[:, 2])[rows], kind="stable")
    return np.column_stack([keypoints[rows], orientations])[order], descriptors[order]


def working_image(grey: Bytes) -> Integers:
    """The photo in fixed point, reduced if it is very large and brightened if it is underexposed."""
    if (excess := grey.size / MAX_WORKING_PIXELS) > 1:
        size = [max(round(side / np.sqrt(excess)), 1) for side in grey.shape[::-1]]
        grey = np.asarray(cv2.resize(grey, size, interpolation=cv2.INTER_AREA))
    gain = 255 * UNITS_PER_GREY // max(int(grey.max()), DARKEST_WHITE)
    return np.multiply(grey, gain, dtype=np.uint16)


def _detect(grey: Bytes, mask: Mask | None, is_wanted: Mask | None) -> list[_Octave]:
    clearance = None if mask is None else cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3)

    def octave_of(image: Integers, blur: float, origin: Floats, pitch: Floats) -> _Octave:
        levels = build_octave(image, blur)
        blobs = detect_blobs(levels, image.shape[1])
        scales = pitch[0] * BASE_SIGMA * 2 ** (blobs[:, 2] / STEPS)
        keypoints = np.column_stack([origin + pitch * blobs[:, :2], scales]).astype(np.float32)
        if clearance is None and is_wanted is None:
            return _Octave(levels, blobs, keypoints)
        at = keypoints[:, 1].astype(int), keypoints[:, 0].astype(int)
        clear = np.ones(len(blobs), bool) if is_wanted is None else is_wanted[at]
        if clearance is not None:
            clear &= clearance[at] > MASK_MARGIN_SCALES * scales
        return _Octave(levels, blobs[clear], keypoints[clear])

    image = base = working_image(grey)
    pitch = np.divide(grey.shape, base.shape)[::-1]
    octaves: list[_Octave] = []
    while min(image.shape) >= MIN_OCTAVE_SIDE:
        octaves.append(octave_of(image, BASE_SIGMA if octaves else PHOTO_BLUR_PX, pitch / 2, pitch * 2 ** len(octaves)))
        image = octaves[-1].levels[STEPS, ::2, : image.shape[1] : 2]
    # Doubling costs three times all the rest, so it is for photos that are short of blobs.
    if octaves and 4 * base.size <= MAX_WORKING_PIXELS and sum(len(each.blobs) for each in octaves) < MAX_BLOBS:
        doubled = np.asarray(cv2.resize(base, None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR), np.uint16)
        octaves.append(octave_of(doubled, 2 * PHOTO_BLUR_PX, pitch / 4, pitch / 2))
    return octaves


def _best_spread(keypoints: Floats, strength: Floats, shape: tuple[int, ...]) -> Mask:
    """The MAX_BLOBS strongest, with a handicap for each stronger one nearby, so that foliage cannot take them all."""
    kept = np.ones(len(keypoints), bool)
    if len(keypoints) > MAX_BLOBS:
        column, row = (keypoints[:, :2] * CROWDING_CELLS / shape[::-1]).astype(np.uint8).T
        by_strength = np.argsort(-strength)
        cell = row * CROWDING_CELLS + column
        order = by_strength[np.argsort(cell[by_strength], kind="stable")]
        rank_in_cell = np.arange(len(order)) - np.searchsorted(cell[order], np.arange(CROWDING_CELLS**2))[cell[order]]
        handicapped = strength[order] / (rank_in_cell + 1) ** CROWDING_HANDICAP
        kept[order[np.argpartition(-handicapped, MAX_BLOBS)[MAX_BLOBS:]]] = False
    return kept
