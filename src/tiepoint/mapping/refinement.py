"""Bundle adjustment as the mapper uses it: the loss, and the calibrations as free terms and priors."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.bundle.adjust import adjust_with
from tiepoint.bundle.options import AdjustOptions, SharedLens
from tiepoint.bundle.priors import AspectPrior, IntrinsicPrior, ReadoutPrior, ScenePrior
from tiepoint.geometry.shutter import TURN
from tiepoint.mapping.calibration.record import ASPECT_SIGMA, Calibration, term_of
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.redundancy import adjust_capture, with_cameras_of
from tiepoint.scene.scene import Scene

LOSS, LOSS_SCALE_SIGMAS = "cauchy", 1.5
ROUGH_OBSERVATIONS_PER_PHOTO = 200
TURN_SIGMAS_RAD = 1e-4, 0.02  # the bounds of the prior on a rolling shutter's turn
UNKNOWN_TURN_RAD = 1e-9  # stands for one that is yet to be found
MIN_NOISE = 1e-3  # exact data still gets positive sigmas

# Photos that all face one way, as a drone's do, hardly determine their lens. What decides it then is errors
# that observations share, such as a rolling shutter's, so against a hint they count as no more than a few.
PARALLEL_AXES_DEG, INDEPENDENT_OBSERVATIONS = 5.0, 50


def refine(
    scene: Draft,
    *,
    roughness: float = 1.0,
    is_last: bool = False,
    frees_readout: bool = False,
    max_iterations: int = 25,
    tolerance: float = 2e-3,
) -> Draft:
    """Adjust a scene whose errors are `roughness` times those of a finished one.

    A rolling shutter's turns make a step dearer, so they are held unless it `frees_readout`.
    """
    options = adjustment_options(scene, scene.calibrations)
    options = options if frees_readout else replace(options, free_readout="none")
    options = replace(options, scale=LOSS_SCALE_SIGMAS * roughness, max_iterations=max_iterations, tolerance=tolerance)
    share = 1.0 if is_last else ROUGH_OBSERVATIONS_PER_PHOTO * scene.photo_count / len(scene.pixels)
    adjusted = adjust_capture(scene, options, share=share).scene
    return replace(with_cameras_of(adjusted, scene), points=adjusted.points)


def refine_points(scene: Draft, max_iterations: int = 25) -> Draft:
    options = AdjustOptions(
        loss=LOSS, scale=LOSS_SCALE_SIGMAS, fixed_poses=True, free_intrinsics=(), max_iterations=max_iterations
    )
    return replace(scene, points=adjust_with(scene, replace(options, tolerance=2e-3)).scene.points)


def noise_of(scene: Draft) -> float:
    """What the sigmas of an adjusted scene must be multiplied by to match its residuals."""
    options = replace(adjustment_options(scene, scene.calibrations), max_iterations=0)
    return max(adjust_capture(scene, options).noise, MIN_NOISE)


def adjustment_options(scene: Scene, calibrations: Sequence[Calibration]) -> AdjustOptions:
    """Those under which a mapped scene is at its optimum. `calibrations` has one for each camera."""
    counts = np.bincount(scene.camera_of_photo, scene.observations_per_photo, len(calibrations))
    hint_weights = np.maximum(has_parallel_axes(scene) * counts / INDEPENDENT_OBSERVATIONS, 1)
    return calibrated_options(scene, calibrations, hint_weights)


def calibrated_options(scene: Scene, calibrations: Sequence[Calibration], hint_weights: Floats) -> AdjustOptions:
    cameras_of: dict[Calibration, list[int]] = defaultdict(list)
    rows_of_name: dict[str, list[tuple[int, float, float]]] = defaultdict(list)
    free = []
    for index, (camera, calibration) in enumerate(zip(scene.cameras, calibrations, strict=True)):
        free.append(list(priors := calibration.priors(camera, hint_weights[index])))
        for name, (mean, sigma) in priors.items():
            if not cameras_of[calibration] or term_of(name) in calibration.varying:  # a shared term has one prior
                rows_of_name[name].append((index, mean, sigma))
        cameras_of[calibration].append(index)
    columns = {name: tuple(zip(*rows, strict=True)) for name, rows in sorted(rows_of_name.items())}
    all_priors: list[ScenePrior] = [IntrinsicPrior(rows, name, *values) for name, (rows, *values) in columns.items()]
    if "fy" in columns:
        aspects = np.log(np.divide(columns["fy"][1], columns["fx"][1]))
        all_priors.append(AspectPrior(columns["fy"][0], aspects, ASPECT_SIGMA, loss="cauchy"))
    if scene.readout_motions is not None:
        all_priors.append(_readout_prior(scene.readout_motions))
    return AdjustOptions(
        loss=LOSS,
        scale=LOSS_SCALE_SIGMAS,
        free_readout="turn" if scene.readout_motions is not None and scene.readout_motions[:, TURN].any() else "none",
        fixed_mountings=scene.cam_from_rig is not None,  # the mapper sets those that the user gave, and no others
        free_intrinsics=free,
        shared_lenses=[SharedLens(np.array(rows), each.varying) for each, rows in cameras_of.items() if len(rows) > 1],
        priors=all_priors,
    )


def _readout_prior(motions: Floats) -> ReadoutPrior:
    """The turns are as large as the photos have shown so far. A photo with no turn keeps none."""
    sizes = np.linalg.norm(motions[:, TURN], axis=1)
    shown = np.sqrt(np.mean(sizes[sizes > 0] ** 2) / 3) if sizes.any() else 0.0
    sigma = np.clip(shown, *TURN_SIGMAS_RAD) if shown > 2 * UNKNOWN_TURN_RAD else TURN_SIGMAS_RAD[1]
    sigmas = np.outer(np.where(sizes > 0, sigma, UNKNOWN_TURN_RAD), [1, 1, 1, np.inf, np.inf, np.inf])
    return ReadoutPrior(np.arange(len(motions)), 0, sigmas)


def has_parallel_axes(scene: Scene) -> bool:
    axes = scene.cam_from_world[:, 2, :3]
    return bool(np.median(axes @ axes.mean(axis=0)) > math.cos(math.radians(PARALLEL_AXES_DEG)))


def photo_costs(scene: Scene) -> Floats:
    """The mean cost of each photo's observations."""
    assert scene.sigmas is not None
    costs = np.log1p(np.minimum(scene.reprojection_errors() / (LOSS_SCALE_SIGMAS * scene.sigmas), 100) ** 2)
    return np.bincount(scene.photo_index, costs, scene.photo_count) / np.maximum(scene.observations_per_photo, 1) + 1e-6
