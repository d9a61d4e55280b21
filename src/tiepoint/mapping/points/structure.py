"""Putting points to known poses, and taking away those that do not hold."""

from dataclasses import replace

import numpy as np

from tiepoint.arrays import Integers
from tiepoint.geometry.triangulation import UNUSED, Sightings, triangulate_tracks
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.mapping.points.tracks import Tracks
from tiepoint.mapping.view_graph import angular_tolerances

MIN_ANGLE_DEG = 1.0


def triangulate(scene: Draft, tracks: Tracks, keypoints: Keypoints, tolerances: float) -> Draft:
    """The scene with new points, where tracks meet within so many of their photos' tolerances."""
    places = keypoints.places_in(scene)
    if not (is_inside := (places >= 0)[keypoints.photo[tracks.rows]]).all():
        tracks = tracks.keeping(is_inside)
    photo_index = places[keypoints.photo[tracks.rows]]
    tolerance_rad = tolerances * angular_tolerances(scene, keypoints)[photo_index]
    sightings = Sightings(tracks.start, photo_index, keypoints.rays(scene, tracks.rows), tolerance_rad, scene.centres)
    points, point_of_entry = triangulate_tracks(sightings, MIN_ANGLE_DEG)

    used = np.flatnonzero(point_of_entry != UNUSED)
    used = used[np.argsort(point_of_entry[used], kind="stable")]
    exists, rows = np.isfinite(points[:, 0]), tracks.rows[used]
    return replace(
        scene,
        points=points[exists],
        photo_index=photo_index[used],
        point_index=(exists.cumsum() - 1)[point_of_entry[used]],
        pixels=keypoints.pixels[rows],
        sigmas=keypoints.sigmas(rows),
        keypoint_index=rows,
    )


def point_of_keypoint(scene: Draft, keypoints: Keypoints) -> Integers:
    """For each row of the keypoints, its point or -1."""
    points = np.full(len(keypoints.photo), -1, np.int32)
    points[scene.keypoint_index] = scene.point_index
    return points


def middle_observations(scene: Draft) -> Integers:
    """For each point, the observation in the middle of its track. Observations must be sorted by point."""
    lengths = scene.track_lengths
    return lengths.cumsum() - (lengths + 1) // 2
