"""Bundle adjustment as the mapper uses it: which intrinsics are free, their priors, and the loss."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.bundle.adjust import adjust
from tiepoint.bundle.priors import IntrinsicPrior, ScenePrior
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.lens import CX, CY
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.redundancy import adjust_capture
from tiepoint.photos.photo import Photo
from tiepoint.scene.scene import Scene

LOSS, LOSS_SCALE_SIGMAS = "cauchy", 1.5
ROUGH_OBSERVATIONS_PER_PHOTO = 200
MIN_NOISE = 1e-3  # exact data still gets positive sigmas

# Priors keep what a capture cannot determine near what is usual. Focal sigmas are shares of the focal length.
FOCAL_SIGMA, HINTED_FOCAL_SIGMA = 0.3, 0.03
WRONG_HINT_SHARE = 0.1  # a hint further than this from the estimate loses its pull
CENTRE_SIGMA = 0.02  # as a share of the longest side
TERM_SIGMAS = {"k": 0.3, "k1": 0.3, "k2": 0.3, "k3": 0.3, "k4": 0.1, "p1": 0.002, "p2": 0.002}
# Photos that all face one way, as a drone's do, hardly determine their lens. What decides it then is errors
# that observations share, such as a rolling shutter's, so against a hint they count as no more than a few.
PARALLEL_AXES_DEG, INDEPENDENT_OBSERVATIONS = 5.0, 50


def refine(
    scene: Draft,
    photos: Sequence[Photo],
    *,
    roughness: float = 1.0,
    points_only: bool = False,
    is_last: bool = False,
    max_iterations: int = 25,
    tolerance: float = 2e-3,
) -> Draft:
    """Adjust a scene whose errors are `roughness` times those of a finished one. `photo_ids` index `photos`."""
    options = adjustment_options(scene, [photos[each] for each in scene.photo_ids])
    options |= {"scale": options["scale"] * roughness, "max_iterations": max_iterations, "tolerance": tolerance}
    if points_only:
        options |= {"fixed_poses": True, "free_intrinsics": (), "priors": ()}
        adjusted = adjust(scene, **options).scene
    else:
        share = 1.0 if is_last else ROUGH_OBSERVATIONS_PER_PHOTO * scene.photo_count / len(scene.pixels)
        adjusted = adjust_capture(scene, share=share, **options).scene
    return replace(scene, cameras=adjusted.cameras, cam_from_world=adjusted.cam_from_world, points=adjusted.points)


def noise_of(scene: Draft, photos: Sequence[Photo]) -> float:
    """What the sigmas of an adjusted scene must be multiplied by to match its residuals."""
    options = adjustment_options(scene, [photos[each] for each in scene.photo_ids])
    return max(adjust_capture(scene, **options, max_iterations=0).noise, MIN_NOISE)


def adjustment_options(scene: Scene, photos: Sequence[Photo]) -> dict[str, Any]:
    """The keywords for `adjust` under which a mapped scene is at its optimum. `photos` are its own, in order."""
    example_of = dict(zip(scene.camera_of_photo.tolist(), photos, strict=True))
    counts = np.bincount(scene.camera_of_photo, scene.observations_per_photo)
    hint_weights = np.maximum(has_parallel_axes(scene) * counts / INDEPENDENT_OBSERVATIONS, 1)
    beliefs = [_beliefs(camera, example_of[index], hint_weights[index]) for index, camera in enumerate(scene.cameras)]
    priors: list[ScenePrior] = []
    for name in sorted(set().union(*beliefs)):
        rows = [index for index, each in enumerate(beliefs) if name in each]
        means, sigmas = np.transpose([beliefs[row][name] for row in rows])
        priors.append(IntrinsicPrior(rows, name, means, sigmas))
    return {"loss": LOSS, "scale": LOSS_SCALE_SIGMAS, "free_intrinsics": list(map(list, beliefs)), "priors": priors}


def has_parallel_axes(scene: Scene) -> bool:
    axes = scene.cam_from_world[:, 2, :3]
    return bool(np.median(axes @ axes.mean(axis=0)) > math.cos(math.radians(PARALLEL_AXES_DEG)))


def has_free_centre(camera: Camera) -> bool:
    """A principal point stays exactly in the middle unless it is estimated."""
    return (camera.lens[CX], camera.lens[CY]) != (camera.width / 2, camera.height / 2)


def photo_costs(scene: Draft) -> Floats:
    """The mean cost of each photo's observations."""
    costs = np.log1p(np.minimum(scene.reprojection_errors() / (LOSS_SCALE_SIGMAS * scene.sigmas), 100) ** 2)
    return np.bincount(scene.photo_index, costs, scene.photo_count) / np.maximum(scene.observations_per_photo, 1) + 1e-6


def _beliefs(camera: Camera, photo: Photo, hint_weight: float) -> dict[str, tuple[float, float]]:
    """The mean and sigma of each free parameter."""
    if photo.camera_is_fixed:
        return {}
    focal = camera.focal_length, FOCAL_SIGMA * camera.focal_length
    if hint := photo.camera.focal_length if photo.camera else photo.focal_length:
        doubt = 1 + (math.log(camera.focal_length / hint) / WRONG_HINT_SHARE) ** 2
        sigma = HINTED_FOCAL_SIGMA * hint * doubt / math.sqrt(hint_weight)
        focal = (hint, sigma) if sigma < focal[1] else focal
    usual = {"cx": camera.width / 2, "cy": camera.height / 2}
    usual |= dict(zip(photo.camera.param_names, photo.camera.params, strict=True)) if photo.camera else {}
    sigmas = {name: sigma for name, sigma in TERM_SIGMAS.items() if name != "k4" or camera.is_fisheye}
    if has_free_centre(camera):
        sigmas |= dict.fromkeys(("cx", "cy"), CENTRE_SIGMA * max(camera.width, camera.height))
    terms = {name: (usual.get(name, 0.0), sigmas[name]) for name in camera.param_names if name in sigmas}
    return {name: focal for name in camera.param_names if name.startswith("f")} | terms
