"""How two scenes lie to each other, from the points that matches between their photos show to be the same."""

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import EstimationError
from tiepoint.estimation.ransac import ransac
from tiepoint.geometry.graphs import unique_pairs
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.points.structure import cameras_of_photos, point_of_keypoint, posed_scene
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.models import Similarity

MIN_SHARED_POINTS, MIN_SHARED_SHARE = 20, 0.3
TOLERANCE_DEPTHS = 0.03
MAX_SAMPLED_POINTS = 5000


def similarity_between(scene: Draft, other: Draft, graph: ViewGraph, seed: int) -> tuple[Floats, int] | None:
    """`scene_from_other` (4×4) and how many shared points agree on it; None if too few do."""
    keypoints = graph.keypoints
    in_scene, in_other = ((keypoints.places_in(each) >= 0)[graph.edges] for each in (scene, other))
    matches = graph.select(in_scene.sum(axis=1) * in_other.sum(axis=1) > 0).own_matches()
    shared = np.column_stack([point_of_keypoint(each, keypoints)[matches].max(axis=1) for each in (scene, other)])
    shared = unique_pairs(shared[(shared >= 0).all(axis=1)])
    shared = shared[:: len(shared) // MAX_SAMPLED_POINTS + 1]
    if len(shared) < MIN_SHARED_POINTS:
        return None
    try:
        fit = ransac(
            Similarity(),
            other.points[shared[:, 1]],
            scene.points[shared[:, 0]],
            threshold=TOLERANCE_DEPTHS * scene.viewing_distance,
            min_inliers=max(MIN_SHARED_POINTS, int(MIN_SHARED_SHARE * len(shared))),
            seed=seed,
        )
    except EstimationError:
        return None
    return fit.params, int(fit.inliers.sum())


def merge_scenes(scene: Draft, other: Draft, graph: ViewGraph, seed: int) -> Draft | None:
    """The poses of two scenes with no photo in common, in the frame of the first and without points."""
    if (found := similarity_between(scene, other, graph, seed)) is None:
        return None
    poses = np.concatenate([scene.cam_from_world, other.transformed(found[0]).cam_from_world])
    cameras = cameras_of_photos(scene) | cameras_of_photos(other)
    return posed_scene(np.r_[scene.photo_ids, other.photo_ids], cameras, poses)
