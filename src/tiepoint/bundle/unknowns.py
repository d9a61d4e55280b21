"""The unknowns that remain once points are eliminated, gathered into equally wide nodes.

A photo's node holds a small rotation about the world's axes, a shift of its centre, the same two for its motion during
read-out where that is free, and the intrinsics that it shares with no other photo. Shared intrinsics have a node of
their own, and so has a point that a prior ties to something else. All cameras use the same intrinsic columns; `free`
says which entries of a node may move.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Integers, Mask
from tiepoint.geometry.camera import lens_from_params
from tiepoint.geometry.lens import FX, FY, PROJECTION, TERMS
from tiepoint.lanes import LANES
from tiepoint.scene.scene import Scene

POSE_SIZE = 6
ROTATION, CENTRE = slice(0, 3), slice(3, POSE_SIZE)
BOTH_FOCAL_LENGTHS = PROJECTION  # the one direction that moves two terms has the place of the one that never moves
READOUT = len(TERMS)  # stands for each column of a photo's motion, which come first and move no term
TERMS_OF_DIRECTION = np.eye(READOUT + 1, len(TERMS))
TERMS_OF_DIRECTION[BOTH_FOCAL_LENGTHS] = np.isin(range(len(TERMS)), (FX, FY))
NO_NODE = -1


@cache
def directions_of(model: str) -> Integers:
    """For each of a camera model's parameters, its row in TERMS_OF_DIRECTION."""
    spread = lens_from_params(model)
    return np.where(spread.sum(axis=0) > 1, BOTH_FOCAL_LENGTHS, spread.argmax(axis=0))


class FreeTerms(NamedTuple):
    """What each camera may do. Cameras with one `lens` move together, except in their `own` directions."""

    directions: Mask  # cameras×directions
    lens: Integers  # the first camera of those that share terms
    own: Mask  # cameras×directions; only for a camera of one photo


@dataclass(frozen=True)
class Unknowns:
    directions: Integers  # of the intrinsic columns
    photo_node: Integers
    lens_node: Integers  # for each camera, the node of the terms that it shares
    point_node: Integers
    column_node: Integers  # cameras×columns: where each free intrinsic lies; NO_NODE for the others
    column_entry: Integers
    free: Mask  # nodes×width
    camera_of_photo: Integers

    @property
    def motion_size(self) -> int:
        """How many numbers of each photo's motion are free: none, those of its turn, or all."""
        return int(np.count_nonzero(self.directions == READOUT))

    @property
    def readout_node(self) -> Integers:
        return self.photo_node if self.motion_size else np.full_like(self.photo_node, NO_NODE)

    @property
    def shared_node(self) -> Integers:
        """For each photo, the node of the intrinsics that are not in its own."""
        return self.lens_node[self.camera_of_photo]

    def reordered(self, order: Integers) -> "Unknowns":
        rank = np.append(np.argsort(order), NO_NODE)
        nodes = {name: rank[getattr(self, name)] for name in ("photo_node", "lens_node", "point_node", "column_node")}
        return replace(self, free=self.free[order], **nodes)


def choose_unknowns(
    scene: Scene, seen: Mask, fixed_poses: Mask, terms: FreeTerms, tied_points: Mask, motion_size: int
) -> Unknowns:
    """Photos that are not `seen` have no unknowns."""
    camera_of_photo, camera_count = scene.camera_of_photo, len(scene.cameras)
    users = np.bincount(terms.lens[camera_of_photo[seen]], minlength=camera_count)[terms.lens]
    is_seen = np.bincount(camera_of_photo[seen], minlength=camera_count) > 0
    is_free = terms.directions & (is_seen[:, None] | (users > 0)[:, None] & ~terms.own)
    # Columns that must lie in a photo's node come first, which keeps the nodes narrow.
    popularity = is_free.sum(axis=0) + camera_count * (is_free & terms.own).any(axis=0)
    directions = np.argsort(-popularity, kind="stable")[: np.count_nonzero(popularity)]
    directions = np.r_[np.full(motion_size, READOUT), directions]
    is_free, is_own = is_free[:, directions], (is_free & terms.own)[:, directions]
    columns_needed = (is_free * np.arange(1, len(directions) + 1)).max(axis=1, initial=0)
    is_alone = (columns_needed > 0) & (users == 1) & is_seen
    least_width = max(POSE_SIZE + motion_size + int(is_own.any(axis=0).sum()), len(directions))
    width = _best_width(columns_needed[is_alone], int(seen.sum()), least_width, len(directions))
    is_own |= is_free & (is_alone & (POSE_SIZE + columns_needed <= width))[:, None]
    shares = np.bincount(terms.lens, (is_free & ~is_own).any(axis=1), camera_count) > 0

    has_node = np.concatenate([seen & (~fixed_poses | (columns_needed > 0)[camera_of_photo]), shares, tied_points])
    nodes = np.full(len(has_node), NO_NODE)
    nodes[has_node] = np.arange(has_node.sum())
    photo_node, lens_node, point_node = np.split(nodes, np.cumsum([len(seen), camera_count]))
    own_node, lens_node = np.full(camera_count, NO_NODE), lens_node[terms.lens]
    own_node[camera_of_photo[seen]] = photo_node[seen]
    column_node = np.select([is_own, is_free], [own_node[:, None], lens_node[:, None]], NO_NODE)
    column_entry = POSE_SIZE * is_own + np.arange(len(directions))

    free = np.zeros((has_node.sum(), width), bool)
    free[photo_node[seen & ~fixed_poses], : POSE_SIZE + motion_size] = True
    free[point_node[tied_points], :3] = True
    free[column_node[is_free], column_entry[is_free]] = True
    return Unknowns(directions, photo_node, lens_node, point_node, column_node, column_entry, free, camera_of_photo)


def _best_width(columns_needed: Integers, photo_count: int, least_width: int, column_count: int) -> int:
    """Wider nodes take in more of the cameras that have one photo, but make every product of two nodes dearer."""
    widths = np.arange(least_width, POSE_SIZE + column_count + 1)
    nodes = photo_count + (POSE_SIZE + columns_needed > widths[:, None]).sum(axis=1)
    vectors = widths + 2 * np.maximum(widths - LANES, 0)
    return int(widths[np.argmin(nodes**2 * (vectors + 3))])
