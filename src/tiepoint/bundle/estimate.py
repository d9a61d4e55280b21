"""The values of all unknowns at one stage of an adjustment."""

from dataclasses import dataclass, replace

import numpy as np

from tiepoint.arrays import Floats, Integers
from tiepoint.bundle.lanes import LANES
from tiepoint.bundle.points import Points
from tiepoint.bundle.unknowns import CENTRE, ROTATION, TERMS_OF_DIRECTION, Unknowns
from tiepoint.geometry.lens import IS_FISHEYE
from tiepoint.geometry.rotation import rotations_from_vectors
from tiepoint.scene.scene import Scene


@dataclass(frozen=True)
class Estimate:
    """Poses are kept as rotation and centre, so that a far origin costs no digits."""

    start: Scene
    rotations: Floats
    centres: Floats
    lenses: Floats
    points: Points
    slot_of_point: Integers  # the batch and lane as one number; -1 for a point that is left as it was

    def positions(self, points: Integers) -> Floats:
        slots = self.slot_of_point[points, None]
        moved = self.points.positions.take(slots // LANES * 3 * LANES + slots % LANES + LANES * np.arange(3))
        return np.where(slots >= 0, moved, self.start.points.take(points, axis=0))

    def with_cameras_moved(self, unknowns: Unknowns, step: Floats) -> "Estimate":
        step = np.vstack([step, np.zeros(step.shape[1])])  # the last row is that of NO_NODE
        poses, lenses = step[unknowns.photo_node], self.lenses.copy()
        columns = unknowns.camera_offset[:, None] + np.arange(len(unknowns.directions))
        lenses[:, :IS_FISHEYE] += step[unknowns.camera_node[:, None], columns] @ TERMS_OF_DIRECTION[unknowns.directions]
        rotations = self.rotations @ rotations_from_vectors(poses[:, ROTATION])
        # Along a screw and not a straight line, so that photos that turn together keep their places among themselves.
        shifts = poses[:, CENTRE] - np.cross(poses[:, ROTATION], poses[:, CENTRE]) / 2
        return replace(self, rotations=rotations, centres=self.centres + shifts, lenses=lenses)
