"""Completing and merging tracks: each point is sought, by its descriptor, where it projects into nearby photos."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Bytes, Floats, Integers
from tiepoint.features.description import DESCRIPTOR_SIZE
from tiepoint.features.neighbours import squared_distance
from tiepoint.geometry.algebra import dot, row3
from tiepoint.geometry.graphs import best_at_each_node, neighbour_sets
from tiepoint.geometry.lens import is_in_view, project, sideways_stretch
from tiepoint.geometry.pose import transform
from tiepoint.jit import jitable, kernel
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.points.structure import middle_observations
from tiepoint.mapping.points.tracks import Tracks, join_matches
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.parallel import run
from tiepoint.scene.matches import Features

NEIGHBOURS = 12  # photos whose points are sought in each photo
MAX_DISTANCE = 300  # between descriptors of length 512
MAX_SCALE_RATIO = 1.6  # between a keypoint's scale and the one that the point's range predicts
CELL_PX = 16


class _Points(NamedTuple):
    position: Floats
    size: Floats  # of the blob, in the scene's units
    descriptor: Bytes
    keypoint: Integers  # the observation that the two above come from


class _Target(NamedTuple):
    """A photo, with its keypoints sorted into a grid."""

    lens: Floats
    cam_from_world: Floats
    keypoints: Floats
    descriptors: Bytes
    by_cell: Integers
    cell_start: Integers
    columns: int
    radius_px: float


def complete_tracks(scene: Draft, graph: ViewGraph, features: Sequence[Features], tolerances: float) -> Tracks:
    """The tracks of a scene's points, with what is found within so many tolerances of their projections.

    Where a found keypoint belongs to another point, the two tracks become one.
    """
    keypoints = graph.keypoints
    photo_ids = scene.photo_ids
    points = _describe_points(scene, graph, features)
    seen_in = [scene.point_index[rows] for rows in scene.observations_by_photo()]
    edges = keypoints.places_in(scene)[graph.edges[best_at_each_node(graph.edges, graph.match_counts, NEIGHBOURS)]]
    neighbours, radii_px = neighbour_sets(edges, scene.photo_count), tolerances * keypoints.tolerances_px

    def seek_in(place: int) -> Integers:
        photo, own = photo_ids[place], features[photo_ids[place]]
        if not len(own.descriptors):
            return np.empty((0, 2), np.int32)
        # The photo's own points get odd keys, so each of them ends its run of equal points and is not sought.
        keys = np.sort(np.concatenate([2 * seen_in[place] + 1, *(2 * seen_in[each] for each in neighbours[place])]))
        last_keys = keys[np.diff(keys >> 1, append=-1) != 0]
        sought = last_keys[last_keys % 2 == 0] >> 1
        columns, rows = keypoints.sizes[photo] // CELL_PX + 1
        x, y = (own.keypoints[:, :2] // CELL_PX).astype(int).clip(0, [columns - 1, rows - 1]).T
        cells = y * columns + x
        target = _Target(
            scene.cameras[scene.camera_of_photo[place]].lens,
            scene.cam_from_world[place],
            own.keypoints.copy(),
            own.descriptors.copy(),
            np.argsort(cells, kind="stable"),
            np.r_[0, np.bincount(cells, minlength=rows * columns).cumsum()],
            columns,
            radii_px[photo],
        )
        found = np.empty(len(sought), np.int32)
        _seek_all(points, sought, target, found)
        return np.column_stack([points.keypoint[sought], keypoints.start[photo] + found])[found >= 0]

    existing = np.column_stack([scene.keypoint_index[:-1], scene.keypoint_index[1:]])[np.diff(scene.point_index) == 0]
    matches = np.concatenate([existing, *run(seek_in, range(scene.photo_count))], dtype=np.int32)
    return join_matches(keypoints, matches, np.array([[0, len(matches)]]))


def _describe_points(scene: Draft, graph: ViewGraph, features: Sequence[Features]) -> _Points:
    """Each point as its middle observation shows it."""
    keypoints, middle = graph.keypoints, middle_observations(scene)
    rows, places = scene.keypoint_index[middle], scene.photo_index[middle]
    focal_lengths = scene.lenses[scene.camera_of_photo[places], 0]
    sizes = keypoints.scales[rows] * np.linalg.norm(scene.points - scene.centres[places], axis=1) / focal_lengths
    descriptors, order = np.zeros((len(rows), DESCRIPTOR_SIZE), np.uint8), np.argsort(rows)
    for photo, own in enumerate(np.split(order, np.searchsorted(rows[order], keypoints.start[1:-1]))):
        if len(own) and len(theirs := features[photo].descriptors):
            descriptors[own] = theirs[rows[own] - keypoints.start[photo]]
    return _Points(scene.points, sizes, descriptors, rows)


@kernel
def _seek_all(points: _Points, sought: Integers, target: _Target, found: Integers) -> None:
    for index, point in enumerate(sought):
        found[index] = _seek(points, point, target)


@jitable
def _seek(points: _Points, point: int, target: _Target) -> int:
    point_in_cam = transform(target.cam_from_world, row3(points.position, point))
    x, y = project(target.lens, point_in_cam)
    radius, columns, rows = target.radius_px, target.columns, (len(target.cell_start) - 1) // target.columns
    best, least = -1, MAX_DISTANCE**2
    if not (is_in_view(target.lens, point_in_cam) and 0 < x < columns * CELL_PX and 0 < y < rows * CELL_PX):
        return best
    scale = points.size[point] * target.lens[0] / math.sqrt(dot(point_in_cam, point_in_cam))
    stretch = sideways_stretch(target.lens, y)
    reach = radius * stretch
    left, right = max(int((x - reach) / CELL_PX), 0), min(int((x + reach) / CELL_PX) + 1, columns)
    for row in range(max(int((y - radius) / CELL_PX), 0), min(int((y + radius) / CELL_PX) + 1, rows)):
        for entry in range(target.cell_start[row * columns + left], target.cell_start[row * columns + right]):
            candidate = target.by_cell[entry]
            its_x, its_y, its_scale = row3(target.keypoints, candidate)
            is_near = ((its_x - x) / stretch) ** 2 + (its_y - y) ** 2 < radius * radius
            if is_near and max(its_scale / scale, scale / its_scale) < MAX_SCALE_RATIO:
                distance = squared_distance(points.descriptor, point, target.descriptors, candidate)
                if distance < least:
                    best, least = candidate, distance
    return best
