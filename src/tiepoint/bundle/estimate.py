"""The values of all unknowns at one stage of an adjustment."""

from dataclasses import dataclass, replace

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.bundle.batches import Batches
from tiepoint.bundle.points import Points
from tiepoint.bundle.unknowns import CENTRE, POSE_SIZE, ROTATION, TERMS_OF_DIRECTION, Unknowns
from tiepoint.geometry.rotation import rotations_from_vectors
from tiepoint.lanes import LANES, aligned_zeros
from tiepoint.scene.scene import Scene


@dataclass(frozen=True)
class Estimate:
    """Poses are kept as rotation and centre, so that a far origin costs no digits."""

    start: Scene
    rotations: Floats
    centres: Floats
    lenses: Floats
    readout_motions: Floats | None
    points: Points
    slot_of_point: Integers  # the batch and lane as one number; -1 for a point that is left as it was

    @staticmethod
    def of(scene: Scene, batches: Batches, held_points: Mask, *, has_pull: bool) -> "Estimate":
        """The scene's own values, with residuals yet to be computed."""
        real, slot_of_point = batches.length > 0, np.full(len(scene.points), -1)
        slot_of_point[batches.point[real]] = np.flatnonzero(real)
        points = Points(
            positions=aligned_zeros(len(real), 3, LANES),
            squared=aligned_zeros(batches.photo.size),
            movable=(real & ~held_points[batches.point]).astype(float),
            pull=aligned_zeros(len(real) * has_pull, 6, LANES),
        )
        points.positions[:] = scene.points.take(batches.point, axis=0).mT
        rotations, translations = scene.cam_from_world[:, :, :3], scene.cam_from_world[:, :, 3:]
        centres = -np.linalg.solve(rotations, translations)[..., 0]  # exact even where a rotation was rounded
        return Estimate(scene, rotations, centres, scene.lenses, scene.readout_motions, points, slot_of_point)

    def positions(self, points: Integers) -> Floats:
        slots = self.slot_of_point[points, None]
        moved = self.points.positions.take(slots // LANES * 3 * LANES + slots % LANES + LANES * np.arange(3))
        return np.where(slots >= 0, moved, self.start.points.take(points, axis=0))

    def with_cameras_moved(self, unknowns: Unknowns, step: Floats) -> "Estimate":
        padded = np.vstack([step, np.zeros(step.shape[1])])  # with a last row for NO_NODE
        poses, lenses = padded[unknowns.photo_node], self.lenses.copy()
        by_column = padded[unknowns.column_node, unknowns.column_entry]
        lenses += by_column @ TERMS_OF_DIRECTION[unknowns.directions]
        rotations = self.rotations @ rotations_from_vectors(poses[:, ROTATION])
        # Along a screw and not a straight line, so that photos that turn together keep their places among themselves.
        shifts = poses[:, CENTRE] - np.cross(poses[:, ROTATION], poses[:, CENTRE]) / 2
        motions = self.readout_motions
        if motions is not None and (size := unknowns.motion_size):
            motions = motions + np.einsum(
                "nij,nj->ni", self.motion_by_step()[..., :size], poses[:, POSE_SIZE:][:, :size]
            )
        return replace(self, rotations=rotations, centres=self.centres + shifts, lenses=lenses, readout_motions=motions)

    def motion_by_step(self) -> Floats:
        """A motion is kept along its camera's axes, and stepped as a pose is."""
        matrices = np.zeros((len(self.rotations), POSE_SIZE, POSE_SIZE))
        matrices[:, ROTATION, ROTATION], matrices[:, CENTRE, CENTRE] = -self.rotations, self.rotations
        return matrices
