"""The observations that can take part in an adjustment, grouped by point."""

from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.algebra import dot, row3
from tiepoint.geometry.graphs import find_root
from tiepoint.geometry.lens import is_in_view
from tiepoint.jit import kernel
from tiepoint.jit.intrinsics import borrowed
from tiepoint.lanes import unsigned
from tiepoint.scene.scene import Scene

_STRIDE = 2_654_435_761  # a prime above any number of points, so that it visits them all


class Tracks(NamedTuple):
    starts: Integers  # point p owns entries starts[p] to starts[p + 1] of the next two
    observation: Integers
    photo: Integers
    per_photo: Integers  # how many entries each photo has
    behind: Mask  # for each of the scene's observations


def usable_tracks(scene: Scene, anchored_points: Mask) -> Tracks:
    """Leave out observations from behind, and those of points seen once that nothing else holds in place."""
    count = len(scene.pixels)
    tracks = Tracks(
        np.zeros(len(scene.points) + 1, np.int64),
        np.empty(count, np.int32),
        np.empty(count, np.int32),
        np.zeros(scene.photo_count, np.int64),
        np.empty(count, bool),
    )
    depth_rows = scene.cam_from_world[:, 2].copy()
    sees_behind = np.array([is_in_view(camera.lens, (1.0, 0.0, 0.0)) for camera in scene.cameras], bool)
    depth_rows[sees_behind[scene.camera_of_photo]] = 0, 0, 0, 1
    _group(depth_rows, scene.points, scene.photo_index, scene.point_index, anchored_points, tracks)
    return tracks


def connected_parts(tracks: Tracks) -> Integers:
    """Photos that a chain of shared points joins get the same number, from 0 up. Unseen ones get -1."""
    parent, seen = np.arange(len(tracks.per_photo)), tracks.per_photo > 0
    _join(tracks.starts, tracks.photo, parent, int(seen.sum()))
    return np.where(seen, np.cumsum(seen & (parent == np.arange(len(parent))))[parent] - 1, -1)


@kernel
def _join(starts: Integers, photos: Integers, parent: Integers, parts: int) -> None:
    parent, point = borrowed(parent), 0
    for _ in range(len(starts) - 1):  # in large strides, so that one part is soon seen to be all there is
        point = (point + _STRIDE) % (len(starts) - 1)
        for entry in range(starts[point] + 1, starts[point + 1]):
            first, second = find_root(parent, photos[entry - 1]), find_root(parent, photos[entry])
            parent[max(first, second)] = min(first, second)
            parts -= first != second
        if parts == 1:
            break
    for photo in range(len(parent)):
        parent[photo] = parent[parent[photo]]


@kernel
def _group(
    depth_rows: Floats, points: Floats, photo_index: Integers, point_index: Integers, anchored: Mask, tracks: Tracks
) -> None:
    starts, observations, photos, per_photo, behind = tracks
    for row in range(len(photo_index)):
        photo = unsigned(photo_index[row])
        behind[row] = dot(row3(depth_rows, photo), row3(points, unsigned(point_index[row]))) + depth_rows[photo, 3] <= 0
        starts[unsigned(point_index[row] + 1)] += not behind[row]
    total = 0
    for point in range(len(points)):  # each point's cursor waits in the next one's place, and ends as its start
        length = starts[point + 1]
        usable = length >= 2 or anchored[point]
        starts[point + 1] = total if usable else -1
        total += length * usable
    for row in range(len(photo_index)):
        photo, cursor = unsigned(photo_index[row]), unsigned(point_index[row] + 1)
        entry = starts[cursor]
        if entry >= 0 and not behind[row]:
            observations[entry], photos[entry], starts[cursor] = row, photo, entry + 1
            per_photo[photo] += 1
    for point in range(len(points)):
        starts[point + 1] = max(starts[point + 1], starts[point])
