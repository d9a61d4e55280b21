"""Which lens terms the data supports: each camera climbs a ladder of models for as long as its fit clearly improves."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.lens import CX, CY, radial_gain
from tiepoint.geometry.rotation import rotation_angles_deg
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.refinement import has_free_centre, has_parallel_axes, photo_costs, refine
from tiepoint.photos.photo import Photo

MIN_PHOTOS = 3  # for more than a focal length and one distortion term
MIN_GAIN_OBSERVATIONS = 30  # a gain must exceed the cost of so many observations, or it is noise
# Where photos all face one way, the principal point trades against a tilt and distortion against a dome in the ground.
# A term must then save more, and the more the further it bends the scene.
PARALLEL_GAIN, GAIN_PER_BEND_DEG, DECISIVE_GAIN = 0.05, 0.2, 0.35
FISHEYE_BARREL = 0.05  # at the corners: with more, a fisheye model is tried

Upgrade = Callable[[Camera], Camera]


def _with_free_centre(camera: Camera) -> Camera:
    """Any principal point off the exact middle is estimated, so a scene needs no separate record of it."""
    nudge = 0 if has_free_centre(camera) else 1e-3
    return camera.with_params(camera.params + nudge * (np.array(camera.param_names) == "cx"))


def _richer(**model_after: str) -> Upgrade:
    return lambda camera: camera.as_model(model_after.get(camera.model, camera.model))


# Each rung, and the share of a camera's cost that it must save. Any term absorbs a little of the errors that are not
# the lens's; tangential ones do so by dragging the principal point along, so they have more to prove.
LADDER: tuple[tuple[Upgrade, float], ...] = (
    (_with_free_centre, 0.02),
    (_richer(SIMPLE_RADIAL="RADIAL"), 0.02),
    (_richer(SIMPLE_RADIAL="OPENCV", RADIAL="OPENCV", RADIAL_FISHEYE="OPENCV_FISHEYE"), 0.03),
    (_richer(RADIAL="FULL_OPENCV", OPENCV="FULL_OPENCV"), 0.03),
)


def choose_lenses(scene: Draft, photos: Sequence[Photo]) -> Draft:
    """The scene with the lens models that its observations call for. Given cameras keep theirs."""
    is_open = np.bincount(scene.camera_of_photo) >= MIN_PHOTOS
    is_open[scene.camera_of_photo[[photos[each].camera is not None for each in scene.photo_ids]]] = False

    def upgraded(scene: Draft, upgrade: Upgrade) -> Draft:
        cameras = [upgrade(each) if may else each for each, may in zip(scene.cameras, is_open, strict=True)]
        return scene if cameras == scene.cameras else refine(replace(scene, cameras=cameras), photos)

    def climbed(scene: Draft) -> Draft:
        for upgrade, least_gain in LADDER:
            scene = _better_of(scene, upgraded(scene, upgrade), least_gain, photos)
        return scene

    as_fisheye = upgraded(scene, _as_fisheye)
    return climbed(scene) if as_fisheye is scene else _better_of(climbed(scene), climbed(as_fisheye), 0.005, photos)


def _better_of(scene: Draft, trial: Draft, least_gain: float, photos: Sequence[Photo]) -> Draft:
    """Each camera from the trial if its own photos gain enough by it."""
    is_tried = np.array([_kind(new) != _kind(old) for new, old in zip(trial.cameras, scene.cameras, strict=True)])
    if not is_tried.any():
        return scene
    if has_parallel_axes(scene):
        least_gain = min(PARALLEL_GAIN + GAIN_PER_BEND_DEG * _bend_deg(scene, trial), DECISIVE_GAIN)
    counts = np.bincount(scene.camera_of_photo, scene.observations_per_photo) + 1
    gains = 1 - _camera_costs(trial) / _camera_costs(scene)
    is_better = is_tried & (gains > np.maximum(least_gain, MIN_GAIN_OBSERVATIONS / counts))
    if not is_better.any() or (is_better == is_tried).all():
        return trial if is_better.any() else scene
    cameras = [(trial if keeps else scene).cameras[index] for index, keeps in enumerate(is_better | ~is_tried)]
    return refine(replace(trial, cameras=cameras), photos)


def _bend_deg(scene: Draft, trial: Draft) -> float:
    """The median change in the rotation between two photos, over a sample of pairs."""
    before, after = (each.cam_from_world[:: scene.photo_count // 50 + 1, :, :3] for each in (scene, trial))
    turns = after.mT @ before
    return float(np.median(rotation_angles_deg((turns[:, None] @ turns.mT).reshape(-1, 3, 3))))


def _kind(camera: Camera) -> tuple[str, bool]:
    return camera.model, has_free_centre(camera)


def _camera_costs(scene: Draft) -> Floats:
    return np.bincount(scene.camera_of_photo, photo_costs(scene) * scene.observations_per_photo) + 1e-300


def _as_fisheye(camera: Camera) -> Camera:
    corner_squared = (camera.width**2 + camera.height**2) / (2 * camera.focal_length) ** 2
    least_gain = min(radial_gain(camera.lens, share * corner_squared)[0] for share in (0.25, 0.5, 1))
    if camera.is_fisheye or least_gain > 1 - FISHEYE_BARREL:
        return camera
    return Camera("RADIAL_FISHEYE", camera.width, camera.height, [camera.focal_length, *camera.lens[[CX, CY]], 0, 0])
