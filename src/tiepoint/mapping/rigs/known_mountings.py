"""Mountings that the user gave: their baselines put a model in metres, and they are held where they fit."""

import logging
from dataclasses import replace

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.geometry.pose import centres_of, composed, inverted
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.redundancy import adjust_capture
from tiepoint.mapping.refinement import adjustment_options, photo_costs, refine
from tiepoint.mapping.rigs.plan import RigPlan
from tiepoint.scene.rigs import first_in_frame, rig_of_cameras

log = logging.getLogger(__name__)

MAX_HELD_COST_RATIO = 1.1  # against estimated mountings
MAX_SCALE_SIGMA = 0.05
UNMET = "The given mountings do not fit the photos, so only their baselines' lengths were used. Check them."
NO_SCALE = "The rig's motion does not show its baselines, so they give no scale. Turn the rig more as it moves."


def with_known_mountings(scene: Draft, plan: RigPlan) -> tuple[Draft, bool, list[str]]:
    """The scene, whether it is now in metres, and warnings."""
    if scene.frame_of_photo is None:
        return scene, False, []
    sensors = plan.sensor_of_photo[scene.photo_ids[np.unique(scene.camera_of_photo, return_index=True)[1]]]
    given = np.vstack([plan.cam_from_rig, np.eye(3, 4)[None]])[sensors]  # a camera outside the rigs is its own
    is_given = np.isfinite(given[:, 0, 0])
    references = first_in_frame(rig_of_cameras(scene.frame_of_photo, scene.camera_of_photo, len(given)), ~is_given)
    baselines = _levers(given, references)
    if not len(measured := np.flatnonzero(np.linalg.norm(baselines, axis=1) > 1e-9)):
        return scene, False, []
    levers, spreads = _levers(scene.mountings, references)[measured], _lever_covariances(scene, references)[measured]

    def in_metres(directions: Floats, spreads: Floats) -> Draft | None:
        """A lever counts as far as the photos determine it: a level drive says nothing of its height."""
        weighted = np.linalg.solve(spreads, directions[..., None])[..., 0]
        units_per_m = np.sum(weighted * levers) / (precision := np.sum(weighted * directions))
        is_determined = precision**-0.5 < MAX_SCALE_SIGMA * units_per_m
        return scene.transformed(np.eye(3, 4) / units_per_m) if is_determined else None

    if is_given.all() and (scaled := in_metres(baselines[measured], spreads)):
        held = refine(replace(scaled, cam_from_rig=given), roughness=8)
        held = refine(held, tolerance=1e-5, frees_readout=True)
        ratio = photo_costs(held).mean() / photo_costs(scene).mean()
        log.info("The given mountings leave %.2f times the cost of estimated ones.", ratio)
        if ratio < MAX_HELD_COST_RATIO:
            return held, True, []
    lengths = np.linalg.norm(baselines[measured], axis=1) / np.linalg.norm(levers, axis=1)
    variances = np.einsum("ni,nij,nj->n", levers, spreads, levers) / np.sum(levers**2, axis=1)
    if scaled := in_metres(levers * lengths[:, None], variances[:, None, None] * np.eye(3)):
        return scaled, True, [UNMET] if is_given.all() else []
    return scene, False, [NO_SCALE]


def _levers(cam_from_rig: Floats, references: Integers) -> Floats:
    """Where each camera is, as its reference sees it."""
    return centres_of(composed(cam_from_rig, inverted(cam_from_rig[references])))


def _lever_covariances(scene: Draft, references: Integers) -> Floats:
    options = replace(adjustment_options(scene, scene.calibrations), max_iterations=0, covariance="cameras")
    covariance, rotations = adjust_capture(scene, options).covariance, scene.mountings[:, :, :3]
    assert covariance is not None and covariance.mountings is not None
    in_rig = rotations.mT @ covariance.mountings[:, 3:, 3:] @ rotations
    in_reference = rotations[references] @ (in_rig + in_rig[references]) @ rotations[references].mT
    return in_reference + (1e-7 * scene.viewing_distance) ** 2 * np.eye(3)
