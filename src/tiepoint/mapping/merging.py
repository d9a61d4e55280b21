"""Joining two scenes whose photos have matches between them."""

import numpy as np

from tiepoint.errors import EstimationError
from tiepoint.geometry.graphs import expand_ranges
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.structure import cameras_of_photos, point_of_keypoint, posed_scene
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.models import Similarity, ransac

MIN_SHARED_POINTS, MIN_SHARED_SHARE = 20, 0.3
TOLERANCE_DEPTHS = 0.03
MAX_SAMPLED_POINTS = 5000


def merge_scenes(scene: Draft, other: Draft, graph: ViewGraph, seed: int) -> Draft | None:
    """The poses of both in the frame of the first, without points; None unless their shared points agree on it."""
    keypoints = graph.keypoints
    in_scene, in_other = ((keypoints.places_in(each) >= 0)[graph.edges] for each in (scene, other))
    between = in_scene.any(axis=1) & in_other.any(axis=1)
    if not between.any():
        return None
    matches = graph.matches[expand_ranges(graph.match_ranges[between, 0], graph.match_counts[between])[1]]
    shared = np.column_stack([point_of_keypoint(each, keypoints)[matches].max(axis=1) for each in (scene, other)])
    shared = np.unique(shared[(shared >= 0).all(axis=1)], axis=0)
    shared = shared[:: len(shared) // MAX_SAMPLED_POINTS + 1]
    if len(shared) < MIN_SHARED_POINTS:
        return None
    depth = np.median(np.linalg.norm(scene.points[scene.point_index] - scene.centres[scene.photo_index], axis=1))
    try:
        scene_from_other = ransac(
            Similarity(),
            other.points[shared[:, 1]],
            scene.points[shared[:, 0]],
            threshold=TOLERANCE_DEPTHS * depth,
            min_inliers=max(MIN_SHARED_POINTS, int(MIN_SHARED_SHARE * len(shared))),
            seed=seed,
        ).params
    except EstimationError:
        return None
    poses = np.concatenate([scene.cam_from_world, other.transformed(scene_from_other).cam_from_world])
    return posed_scene(
        np.r_[scene.photo_ids, other.photo_ids], cameras_of_photos(scene) | cameras_of_photos(other), poses
    )
