"""The unknowns that remain once points are eliminated, gathered into equally wide nodes.

A photo's node holds a small rotation about the world's axes, a shift of its centre and, where photos have a camera
each, that camera's intrinsics. A shared camera has a node of its own, and so has a point that a prior ties to
something else. All cameras use the same intrinsic columns; `free` says which entries of a node may move.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tiepoint.arrays import Integers, Mask
from tiepoint.geometry.camera import lens_from_params
from tiepoint.geometry.lens import FX, FY, TERMS
from tiepoint.scene.scene import Scene

POSE_SIZE = 6
ROTATION, CENTRE = slice(0, 3), slice(3, POSE_SIZE)
BOTH_FOCAL_LENGTHS = len(TERMS)  # the one direction in which a parameter moves two of the lens's terms
TERMS_OF_DIRECTION = np.vstack([np.eye(len(TERMS)), np.isin(range(len(TERMS)), (FX, FY))])
NO_NODE = -1


@cache
def directions_of(model: str) -> Integers:
    """For each of a camera model's parameters, its row in TERMS_OF_DIRECTION."""
    spread = lens_from_params(model)
    return np.where(spread.sum(axis=0) > 1, BOTH_FOCAL_LENGTHS, spread.argmax(axis=0))


@dataclass(frozen=True)
class Unknowns:
    directions: Integers  # of the intrinsic columns
    photo_node: Integers
    camera_node: Integers
    camera_offset: Integers  # where in its node a camera's columns begin
    point_node: Integers
    free: Mask  # nodes×width
    camera_of_photo: Integers

    @property
    def shared_node(self) -> Integers:
        """For each photo, its camera's node if that is another than its own."""
        return np.where(self.camera_offset == 0, self.camera_node, NO_NODE)[self.camera_of_photo]

    def reordered(self, order: Integers) -> "Unknowns":
        rank = np.append(np.argsort(order), NO_NODE)
        nodes = {name: rank[getattr(self, name)] for name in ("photo_node", "camera_node", "point_node")}
        return replace(self, free=self.free[order], **nodes)


def choose_unknowns(scene: Scene, seen: Mask, fixed_poses: Mask, free_directions: Mask, tied_points: Mask) -> Unknowns:
    """`free_directions` has a row for each camera. Photos that are not `seen` have no unknowns."""
    camera_of_photo = scene.camera_of_photo
    users = np.bincount(camera_of_photo[seen], minlength=len(scene.cameras))
    free_directions = free_directions & (users > 0)[:, None]
    directions = np.flatnonzero(free_directions.any(axis=0))
    free_columns, calibrated = free_directions[:, directions], free_directions.sum(axis=1) > 0
    own = calibrated & (users == 1)
    own &= 4 * own.sum() > seen.sum()  # a few such cameras are not worth widening every node for
    shared = calibrated & ~own

    has_node = np.concatenate([seen & (~fixed_poses | calibrated[camera_of_photo]), shared, tied_points])
    nodes = np.full(len(has_node), NO_NODE)
    nodes[has_node] = np.arange(has_node.sum())
    photo_node, camera_node, point_node = np.split(nodes, np.cumsum([len(seen), len(shared)]))
    owners = seen & own[camera_of_photo]
    camera_node[camera_of_photo[owners]] = photo_node[owners]

    width = POSE_SIZE + len(directions) if own.any() else max(POSE_SIZE, len(directions))
    free = np.zeros((has_node.sum(), width), bool)
    free[photo_node[seen & ~fixed_poses], :POSE_SIZE] = True
    free[point_node[tied_points], :3] = True
    camera_offset = POSE_SIZE * own
    columns = camera_offset[calibrated, None] + np.arange(len(directions))
    free[camera_node[calibrated, None], columns] = free_columns[calibrated]
    return Unknowns(directions, photo_node, camera_node, camera_offset, point_node, free, camera_of_photo)
