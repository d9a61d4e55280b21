"""Which lens terms the data supports: each camera climbs a ladder of models for as long as its fit clearly improves."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.lens import CX, CY, radial_gain
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.refinement import has_free_centre, photo_costs, refine
from tiepoint.photos.photo import Photo

RICHER = {"SIMPLE_RADIAL": "OPENCV", "RADIAL_FISHEYE": "OPENCV_FISHEYE"}
MIN_PHOTOS = 3  # for more than a focal length and one distortion term
MIN_GAIN_SHARE, MIN_GAIN_OBSERVATIONS = 0.005, 30  # of a camera's cost, and in the mean cost of an observation
FISHEYE_BARREL = 0.05  # at the corners: with more, a fisheye model is tried


def choose_lenses(scene: Draft, photos: Sequence[Photo]) -> Draft:
    """Try a fisheye, a free principal point, and then aspect and more distortion. Given cameras keep their model."""
    is_open = np.bincount(scene.camera_of_photo) >= MIN_PHOTOS
    is_open[scene.camera_of_photo[[photos[each].camera is not None for each in scene.photo_ids]]] = False
    for upgrade in _as_fisheye, _with_free_centre, _with_more_terms:
        trial_cameras = [upgrade(each) if may else each for each, may in zip(scene.cameras, is_open, strict=True)]
        if trial_cameras == scene.cameras:
            continue
        is_tried = np.array([new != old for new, old in zip(trial_cameras, scene.cameras, strict=True)])
        trial = refine(replace(scene, cameras=trial_cameras), photos)
        (before, counts), (after, _) = _camera_costs(scene), _camera_costs(trial)
        is_better = is_tried & (1 - after / before > np.maximum(MIN_GAIN_SHARE, MIN_GAIN_OBSERVATIONS / counts))
        if (is_better == is_tried).all():
            scene = trial
        elif is_better.any():
            cameras = [(trial if keeps else scene).cameras[index] for index, keeps in enumerate(is_better | ~is_tried)]
            scene = refine(replace(trial, cameras=cameras), photos)
    return scene


def _camera_costs(scene: Draft) -> tuple[Floats, Integers]:
    counts = scene.observations_per_photo
    return np.bincount(scene.camera_of_photo, photo_costs(scene) * counts) + 1e-300, np.bincount(
        scene.camera_of_photo, counts
    ) + 1


def _as_fisheye(camera: Camera) -> Camera:
    corner_squared = (camera.width**2 + camera.height**2) / (2 * camera.focal_length) ** 2
    if camera.is_fisheye or radial_gain(camera.lens, corner_squared)[0] > 1 - FISHEYE_BARREL:
        return camera
    return Camera("RADIAL_FISHEYE", camera.width, camera.height, [camera.focal_length, *camera.lens[[CX, CY]], 0, 0])


def _with_free_centre(camera: Camera) -> Camera:
    if has_free_centre(camera):
        return camera
    return camera.with_params(camera.params + 1e-3 * (np.array(camera.param_names) == "cx"))


def _with_more_terms(camera: Camera) -> Camera:
    return camera.as_model(RICHER.get(camera.model, camera.model))
