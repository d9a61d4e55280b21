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
from tiepoint.lanes import LANES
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

    def entries_of(self, cameras: Integers | slice) -> Integers:
        """Where each intrinsic column lies in these cameras' nodes. One past the end stands for none."""
        return np.minimum(self.camera_offset[cameras, None] + np.arange(len(self.directions)), self.free.shape[1])

    def reordered(self, order: Integers) -> "Unknowns":
        rank = np.append(np.argsort(order), NO_NODE)
        nodes = {name: rank[getattr(self, name)] for name in ("photo_node", "camera_node", "point_node")}
        return replace(self, free=self.free[order], **nodes)


def choose_unknowns(scene: Scene, seen: Mask, fixed_poses: Mask, free_directions: Mask, tied_points: Mask) -> Unknowns:
    """`free_directions` has a row for each camera. Photos that are not `seen` have no unknowns."""
    camera_of_photo = scene.camera_of_photo
    users = np.bincount(camera_of_photo[seen], minlength=len(scene.cameras))
    free_directions = free_directions & (users > 0)[:, None]
    popularity = free_directions.sum(axis=0)
    directions = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]
    free_columns, calibrated = free_directions[:, directions], free_directions.sum(axis=1) > 0
    columns_needed = (free_columns * np.arange(1, len(directions) + 1)).max(axis=1, initial=0)
    width = _best_width(columns_needed[calibrated & (users == 1)], int(seen.sum()), len(directions))
    own = calibrated & (users == 1) & (POSE_SIZE + columns_needed <= width)
    shared = calibrated & ~own

    has_node = np.concatenate([seen & (~fixed_poses | calibrated[camera_of_photo]), shared, tied_points])
    nodes = np.full(len(has_node), NO_NODE)
    nodes[has_node] = np.arange(has_node.sum())
    photo_node, camera_node, point_node = np.split(nodes, np.cumsum([len(seen), len(shared)]))
    owners = seen & own[camera_of_photo]
    camera_node[camera_of_photo[owners]] = photo_node[owners]

    free = np.zeros((has_node.sum(), width), bool)
    free[photo_node[seen & ~fixed_poses], :POSE_SIZE] = True
    free[point_node[tied_points], :3] = True
    camera_offset = POSE_SIZE * own
    cameras, columns = np.nonzero(free_columns)
    free[camera_node[cameras], camera_offset[cameras] + columns] = True
    return Unknowns(directions, photo_node, camera_node, camera_offset, point_node, free, camera_of_photo)


def _best_width(columns_needed: Integers, photo_count: int, column_count: int) -> int:
    """Wider nodes take in more of the cameras that have one photo, but make every product of two nodes dearer."""
    widths = np.arange(max(POSE_SIZE, column_count), POSE_SIZE + column_count + 1)
    nodes = photo_count + (POSE_SIZE + columns_needed > widths[:, None]).sum(axis=1)
    vectors = widths + 2 * np.maximum(widths - LANES, 0)
    return int(widths[np.argmin(nodes**2 * (vectors + 3))])
