"""Ceres as COLMAP drives it, on all cores. Its times leave out building the problem."""

import tempfile
import time
import zlib  # noqa: F401  pycolmap brings a copy that breaks Python's if it is loaded first

import numpy as np
import pyceres
import pycolmap
from measuring import Seconds

import tiepoint as tp

LOSSES = {"squared": "TRIVIAL", "huber": "HUBER", "soft_l1": "SOFT_L1", "cauchy": "CAUCHY"}
pycolmap.logging.minloglevel = 2


def as_colmap(scene: tp.Scene) -> pycolmap.Reconstruction:
    with tempfile.TemporaryDirectory() as folder:
        tp.write_scene(scene, folder)
        return pycolmap.Reconstruction(folder)


def solve(
    scene: tp.Scene, loss: str, solver: str = "SPARSE_SCHUR", *, limit_s: float = 1e6, centres: np.ndarray | None = None
) -> tuple[Seconds, pycolmap.Reconstruction]:
    """It stops when a step gains under 1e-4 of the cost. `centres` are priors with a sigma of one."""
    model = as_colmap(scene)
    options, config = _options(loss), _all_of(model)
    options.ceres.auto_select_solver_type = False
    settings = options.ceres.solver_options
    settings.linear_solver_type = getattr(pyceres.LinearSolverType, solver)
    settings.preconditioner_type = pyceres.PreconditionerType.SCHUR_JACOBI
    settings.function_tolerance, settings.max_solver_time_in_seconds = 1e-4, limit_s
    if centres is None:
        adjuster = pycolmap.create_default_ceres_bundle_adjuster(options, config, model)
    else:
        known = {"position_covariance": np.eye(3), "coordinate_system": pycolmap.PosePriorCoordinateSystem.CARTESIAN}
        priors = [
            pycolmap.PosePrior(corr_data_id=image.data_id, position=centres[number - 1], **known)
            for number, image in model.images.items()
        ]
        prior_options = pycolmap.PosePriorBundleAdjustmentOptions()
        adjuster = pycolmap.create_pose_prior_ceres_bundle_adjuster(options, prior_options, config, priors, model)
    return Seconds(adjuster.solve().ceres_summary.total_time_in_seconds), model


def covariance(scene: tp.Scene, level: str) -> Seconds:
    """COLMAP's covariances of points leave out the cameras' uncertainty, which is most of the work."""
    model = as_colmap(scene)
    (config := _all_of(model)).fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    adjuster = pycolmap.create_default_ceres_bundle_adjuster(_options("squared"), config, model)
    wanted = getattr(pycolmap.BACovarianceOptionsParams, "POSES" if level == "cameras" else "ALL")
    start = time.perf_counter()
    if pycolmap.estimate_ba_covariance(pycolmap.BACovarianceOptions(params=wanted), model, adjuster) is None:
        raise SystemExit("COLMAP found no covariance.")
    return Seconds(time.perf_counter() - start)


def _options(loss: str) -> pycolmap.BundleAdjustmentOptions:
    options = pycolmap.BundleAdjustmentOptions(print_summary=False)
    options.ceres.min_num_residuals_for_cpu_multi_threading = 0
    options.ceres.loss_function_type = getattr(pycolmap.LossFunctionType, LOSSES[loss])
    options.ceres.loss_function_scale = 1.0
    return options


def _all_of(model: pycolmap.Reconstruction) -> pycolmap.BundleAdjustmentConfig:
    config = pycolmap.BundleAdjustmentConfig()
    for image in model.images:
        config.add_image(image)
    return config
