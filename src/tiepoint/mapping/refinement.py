"""Bundle adjustment as the mapper uses it: which intrinsics are free, their priors, and the loss."""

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
from tiepoint.photos.photo import Photo
from tiepoint.scene.scene import Scene

LOSS, LOSS_SCALE_SIGMAS = "cauchy", 2.0
# Priors keep what a capture cannot determine near what is usual, such as the focal length over flat ground.
HINTED_FOCAL_SIGMA, FOCAL_SIGMA = 0.03, 0.3  # as shares of it
MAX_HINT_ERROR = 0.2  # a hint further than this from the data's answer is wrong
CENTRE_SIGMA = 0.02  # as a share of the longest side
TERM_SIGMAS = {"k": 0.3, "k1": 0.3, "k2": 0.3, "k3": 0.1, "k4": 0.1, "p1": 0.002, "p2": 0.002}


def refine(
    scene: Draft, photos: Sequence[Photo], *, roughness: float = 1.0, max_iterations: int = 25, tolerance: float = 2e-3
) -> Draft:
    """Adjust a scene whose errors are `roughness` times those of a finished one. `photo_ids` index `photos`."""
    options = adjustment_options(scene, [photos[each] for each in scene.photo_ids])
    options["scale"] *= roughness
    adjusted = adjust(scene, **options, max_iterations=max_iterations, tolerance=tolerance).scene
    return replace(scene, cameras=adjusted.cameras, cam_from_world=adjusted.cam_from_world, points=adjusted.points)


def adjustment_options(scene: Scene, photos: Sequence[Photo]) -> dict[str, Any]:
    """The keywords for `adjust` under which a mapped scene is at its optimum. `photos` are its own, in order."""
    example_of = dict(zip(scene.camera_of_photo.tolist(), photos, strict=True))
    beliefs = [_beliefs(camera, example_of[index]) for index, camera in enumerate(scene.cameras)]
    priors: list[ScenePrior] = []
    for name in sorted(set().union(*beliefs)):
        rows, means, sigmas = zip(
            *((index, *each[name]) for index, each in enumerate(beliefs) if name in each), strict=True
        )
        priors.append(IntrinsicPrior(rows, name, means, sigmas))
    return {
        "loss": LOSS,
        "scale": LOSS_SCALE_SIGMAS,
        "free_intrinsics": [list(each) for each in beliefs],
        "priors": priors,
    }


def has_free_centre(camera: Camera) -> bool:
    """A principal point stays exactly in the middle unless it is estimated."""
    return (camera.lens[CX], camera.lens[CY]) != (camera.width / 2, camera.height / 2)


def photo_costs(scene: Draft) -> Floats:
    """The mean cost of each photo's observations."""
    costs = np.log1p(np.minimum(scene.reprojection_errors() / (LOSS_SCALE_SIGMAS * scene.sigmas), 100) ** 2)
    return np.bincount(scene.photo_index, costs, scene.photo_count) / np.maximum(scene.observations_per_photo, 1) + 1e-6


def _beliefs(camera: Camera, photo: Photo) -> dict[str, tuple[float, float]]:
    """The mean and sigma of each free parameter."""
    if photo.camera_is_fixed:
        return {}
    hint = photo.camera.focal_length if photo.camera else photo.focal_length
    if hint and abs(hint / camera.focal_length - 1) < MAX_HINT_ERROR:
        focal = hint, HINTED_FOCAL_SIGMA * hint
    else:
        focal = camera.focal_length, FOCAL_SIGMA * camera.focal_length
    usual = {"cx": camera.width / 2, "cy": camera.height / 2}
    usual |= dict(zip(photo.camera.param_names, photo.camera.params, strict=True)) if photo.camera else {}
    sigmas = TERM_SIGMAS | dict.fromkeys(("cx", "cy"), CENTRE_SIGMA * max(camera.width, camera.height))
    return {
        name: focal if name[0] == "f" else (usual.get(name, 0.0), sigmas.get(name, 0.01))
        for name in camera.param_names
        if name[0] != "c" or has_free_centre(camera)
    }
