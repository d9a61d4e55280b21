"""Moving each track's observations to where the photos show exactly what its middle observation shows.

A blob's centre shifts with the viewpoint; a patch, warped to follow the surface, does not.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.errors import InputError
from tiepoint.features.extraction import working_image
from tiepoint.features.patches import align_patches, cut_patches
from tiepoint.features.sampling import GRID
from tiepoint.geometry.algebra import (
    Vector3,
    add,
    dot,
    inverse,
    matrix3,
    multiply,
    multiply_transposed,
    normalised,
    row3,
    subtract,
)
from tiepoint.geometry.lens import PROJECTION, SPHERICAL, project_with_gradient
from tiepoint.geometry.pose import transform
from tiepoint.jit import jitable, kernel
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.mapping.points.structure import middle_observations
from tiepoint.parallel import run
from tiepoint.photos.photo import Photo
from tiepoint.photos.pixels import read_grey

SPACING_PER_SCALE, MIN_SPACING_PX, MAX_SPACING_PX = 0.4, 0.8, 2.5  # between a patch's samples
SMOOTHING_PX = 0.7
MAX_UNEXPLAINED = 0.3  # of a patch's variance
MAX_SHIFT_SIGMAS = 6.0  # of the keypoint's own uncertainty
SIGMA_FLOOR_PX = 0.08
SEAM_PAD_PX = 96  # by which a sphere is continued at each end
MIN_SHRINK = 0.2  # of a sphere's row against its equator: nearer to a pole, no affine warp fits a patch
KEPT_IMAGE_BYTES = 256 << 20  # each photo is needed twice


def align_observations(scene: Draft, keypoints: Keypoints, photos: Sequence[Photo]) -> Draft:
    """The scene with sharper pixels and their sigmas. Those that cannot be aligned, or read, stay as they are."""
    own_photos, middle = [photos[each] for each in scene.photo_ids], middle_observations(scene)
    is_middle = np.zeros(len(scene.pixels), bool)
    is_middle[middle] = True
    spacings = np.clip(
        SPACING_PER_SCALE * keypoints.scales[scene.keypoint_index[middle]], MIN_SPACING_PX, MAX_SPACING_PX
    )
    frames = np.empty((len(scene.pixels), 6), np.float32)
    frames[:, :2] = scene.pixels
    bounds, lenses = np.r_[0, scene.track_lengths.cumsum()], scene.lenses[scene.camera_of_photo]
    _predict_warps(
        bounds, middle, spacings, scene.photo_index, lenses, scene.cam_from_world, scene.centres, scene.points, frames
    )
    patches, quality = np.zeros((len(middle), GRID * GRID), np.uint16), np.full((len(frames), 2), np.inf, np.float32)
    rows_of, is_sphere = scene.observations_by_photo(), lenses[:, PROJECTION] == SPHERICAL
    pads = (SEAM_PAD_PX * is_sphere).tolist()

    @lru_cache(KEPT_IMAGE_BYTES // (2 * max(photo.width * photo.height for photo in own_photos)))
    def image_of(place: int) -> Integers | None:
        try:
            image = working_image(read_grey(own_photos[place]))
        except InputError:
            return None
        if pad := pads[place]:
            image = np.pad(image, ((0, 0), (pad, pad)), "wrap")
        return np.asarray(cv2.GaussianBlur(image, (5, 5), SMOOTHING_PX))

    def visit(place: int, is_cutting: bool) -> None:
        rows = rows_of[place][is_middle[rows_of[place]] == is_cutting]
        if len(rows) and (image := image_of(place)) is not None:
            zoom_x, zoom_y = (
                np.subtract(image.shape[::-1], (2 * pads[place], 0)) / keypoints.sizes[scene.photo_ids[place]]
            )
            zoom, shift = (
                np.array([zoom_x, zoom_y, zoom_x, zoom_x, zoom_y, zoom_y], np.float32),
                np.array([0.5 - pads[place], 0.5, 0, 0, 0, 0], np.float32),
            )
            rows = rows[np.argsort(frames[rows, 1])]  # down the image, for the cache's sake
            in_image, found = frames[rows] * zoom - shift, quality[rows]
            if is_cutting:
                cut_patches(image, in_image, scene.point_index[rows], patches)
            else:
                align_patches(image, in_image, scene.point_index[rows], patches, found)
                frames[rows], quality[rows] = (in_image + shift) / zoom, found / [1, zoom_x]

    run(lambda place: visit(place, True), range(scene.photo_count))
    run(lambda place: visit(place, False), reversed(range(scene.photo_count)))

    moves = frames[:, :2] - scene.pixels
    if len(rows := np.flatnonzero(is_sphere[scene.photo_index])):
        width, height = keypoints.sizes[scene.photo_ids[scene.photo_index[rows]]].T
        shrink = np.sin(np.pi * scene.pixels[rows, 1] / height)
        is_polar = np.bincount(rows, shrink < MIN_SHRINK, len(moves)) > 0
        quality[is_polar | is_polar[middle][scene.point_index]] = np.inf
        moves[rows, 0] *= shrink
        frames[rows, 0] %= width
    shifts = np.hypot(*moves.T)
    is_aligned = (quality[:, 0] < MAX_UNEXPLAINED) & (shifts < MAX_SHIFT_SIGMAS * scene.sigmas)
    sigmas = np.where(is_aligned, np.hypot(SIGMA_FLOOR_PX, quality[:, 1]), scene.sigmas)
    sigmas[middle] = np.minimum.reduceat(sigmas, bounds[:-1])
    return replace(scene, pixels=np.where(is_aligned[:, None], frames[:, :2], scene.pixels), sigmas=sigmas)


@jitable
def _pixel_by_world(lenses: Floats, poses: Floats, photo: int, point: Vector3) -> tuple[Vector3, Vector3]:
    pose = poses[photo]
    _, _, x_by_point, y_by_point = project_with_gradient(lenses[photo], transform(pose, point))
    return multiply_transposed(matrix3(pose), x_by_point), multiply_transposed(matrix3(pose), y_by_point)


@kernel
def _predict_warps(
    bounds: Integers,
    middle: Integers,
    spacings: Floats,
    photo_index: Integers,
    lenses: Floats,
    poses: Floats,
    centres: Floats,
    points: Floats,
    frames: Floats,
) -> None:
    """Each frame's matrix, for a surface that faces the photos that see it."""
    for index in range(len(points)):
        point, normal = row3(points, index), (0.0, 0.0, 0.0)
        for row in range(bounds[index], bounds[index + 1]):
            normal = add(normal, normalised(subtract(row3(centres, photo_index[row]), point)))
        by_x, by_y = _pixel_by_world(lenses, poses, photo_index[middle[index]], point)
        world_from_pixel, step = inverse((by_x, by_y, normal)), float(spacings[index])
        across, down = multiply(world_from_pixel, (step, 0.0, 0.0)), multiply(world_from_pixel, (0.0, step, 0.0))
        for row in range(bounds[index], bounds[index + 1]):
            by_x, by_y = _pixel_by_world(lenses, poses, photo_index[row], point)
            frames[row, 2], frames[row, 3] = dot(by_x, across), dot(by_x, down)
            frames[row, 4], frames[row, 5] = dot(by_y, across), dot(by_y, down)
