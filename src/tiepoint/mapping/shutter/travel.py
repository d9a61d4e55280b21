"""How far a camera travels during a read-out: one number for a whole capture, along the path that it takes.

Each photo's own shift would be nearly the same as a turn, and would let the scene stretch at will.
"""

from dataclasses import replace

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.geometry.shutter import MOTION_SIZE, SHIFT
from tiepoint.mapping.redundancy import AnyScene
from tiepoint.scene.scene import Scene

TRIED_TRAVEL, MAX_TRAVEL = 0.002, 0.03  # as shares of the viewing distance
MIN_STRAIGHT_COSINE, MAX_SPEED_RATIO = 0.87, 2.0


def with_travel(scene: AnyScene, travel: float) -> AnyScene:
    """With so much more of it, as a share of the viewing distance."""
    motions = (
        np.zeros((scene.photo_count, MOTION_SIZE)) if scene.readout_motions is None else scene.readout_motions.copy()
    )
    motions[:, SHIFT] += travel * scene.viewing_distance * path_velocities(scene)
    return replace(scene, readout_motions=motions)


def path_velocities(scene: Scene) -> Floats:
    """In each camera's frame, as a share of the usual speed. At a corner, a photo belongs to the straighter leg."""
    order = np.arange(scene.photo_count) if scene.photo_ids is None else np.argsort(scene.photo_ids)
    steps = np.diff(scene.centres[order], axis=0)
    lengths = np.linalg.norm(steps, axis=1, keepdims=True) + 1e-300
    straightness = np.pad(np.sum((steps / lengths)[:-1] * (steps / lengths)[1:], axis=1), 2, constant_values=-1)[
        :, None
    ]
    steps = np.pad(steps / np.maximum(np.median(lengths), lengths / MAX_SPEED_RATIO), [(1, 1), (0, 0)], "edge")
    at_corner = np.where(straightness[:-2] > straightness[2:], steps[:-1], steps[1:])
    velocities = np.where(straightness[1:-1] > MIN_STRAIGHT_COSINE, (steps[:-1] + steps[1:]) / 2, at_corner)
    return np.einsum("nij,nj->ni", scene.cam_from_world[:, :, :3], velocities[np.argsort(order)])
