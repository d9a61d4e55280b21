"""Whether a photo shows what it should, if its pose is right.

A pose on the wrong copy of a repeated structure fits that structure well. It fails on what surrounds the right copy:
those points fall in the photo, from about the direction that they were seen in before, and are not found there (Heinly,
Dunn and Frahm 2014).
"""

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.graphs import best_at_each_node, neighbour_sets
from tiepoint.geometry.pose import centres_of
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.scene.scene import Scene

GRID = 8  # cells along each side of a photo
MAX_TURN_DEG, MAX_SCALE_RATIO = 30.0, 2.0  # between two views of a point, beyond which it may well go unmatched
MIN_EXPECTED = 5  # points and keypoints in a cell, for none found to mean anything
MIN_CELLS, MAX_MISSING_SHARE = 8, 0.4  # of such cells
NEIGHBOURS = 6


def misplaced_photos(scene: Draft, graph: ViewGraph) -> Mask:
    """Those that lack most of what their neighbours say they should show. The scene must have all its points."""
    keypoints = graph.keypoints
    places, rows = keypoints.places_in(scene), scene.observations_by_photo()
    graph = graph.among(places >= 0)
    neighbours = neighbour_sets(
        places[graph.edges[best_at_each_node(graph.edges, graph.match_counts, NEIGHBOURS)]], len(rows)
    )

    def is_misplaced(photo: int) -> bool:
        camera, pixels = scene.cameras[scene.camera_of_photo[photo]], scene.pixels[rows[photo]]
        if not neighbours[photo] or np.count_nonzero(_per_cell(pixels, camera)) > GRID**2 / 2:
            return False
        theirs, (first, stop) = (
            np.concatenate([rows[each] for each in neighbours[photo]]),
            keypoints.start[scene.photo_ids[photo] :][:2],
        )
        return lacks_much(scene, theirs, camera, scene.cam_from_world[photo], keypoints.pixels[first:stop], pixels)

    return np.array([is_misplaced(photo) for photo in range(scene.photo_count)])


def lacks_much(
    scene: Scene, rows: Integers, camera: Camera, cam_from_world: Floats, keypoints: Floats, found_pixels: Floats
) -> bool:
    """`rows` are observations in other photos. Of this one's `keypoints`, those at `found_pixels` show points.

    Where it has no keypoints, as under a mask, nothing is expected.
    """
    points, seers = scene.points[scene.point_index[rows]], scene.photo_index[rows]
    rotation = cam_from_world[:, :3]
    in_cam, theirs = (
        points @ rotation.T + cam_from_world[:, 3],
        (points - centres_of(scene.cam_from_world[seers])) @ rotation.T,
    )
    ranges, their_ranges = (np.linalg.norm(each, axis=1) for each in (in_cam, theirs))
    cameras, camera_of_row = np.unique(scene.camera_of_photo[seers], return_inverse=True)
    their_focals = np.array([scene.cameras[each].focal_length for each in cameras])[camera_of_row]
    scale_ratios = camera.focal_length / ranges * their_ranges / their_focals
    is_alike = np.sum(in_cam * theirs, axis=1) > np.cos(np.radians(MAX_TURN_DEG)) * ranges * their_ranges
    is_alike &= (abs(np.log(scale_ratios)) < np.log(MAX_SCALE_RATIO)) & camera.sees(in_cam)
    distinct = np.flatnonzero(is_alike)[np.unique(scene.point_index[rows[is_alike]], return_index=True)[1]]
    expected, found = (_per_cell(each, camera) for each in (camera.project(in_cam[distinct]), found_pixels))
    is_missing = found[np.minimum(expected, _per_cell(keypoints, camera)) >= MIN_EXPECTED] == 0
    return len(is_missing) >= MIN_CELLS and bool(is_missing.mean() > MAX_MISSING_SHARE)


def _per_cell(pixels: Floats, camera: Camera) -> Integers:
    places = pixels * GRID / (camera.width, camera.height)
    x, y = places[((places >= 0) & (places < GRID)).all(axis=1)].astype(int).T
    return np.bincount(y * GRID + x, minlength=GRID**2)
