"""How two scenes lie to each other, from the points that they share or from the pairs of photos that join them."""

from itertools import combinations

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import EstimationError
from tiepoint.estimation.ransac import ransac
from tiepoint.geometry.graphs import unique_pairs
from tiepoint.geometry.pose import inverted
from tiepoint.geometry.rotation import rotation_angles_deg
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.points.structure import point_of_keypoint
from tiepoint.mapping.poses.relative_poses import relative_poses
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.models import Similarity

MIN_SHARED_POINTS, MIN_SHARED_SHARE = 20, 0.3
TOLERANCE_DEPTHS = 0.03
MAX_SAMPLED_POINTS = 5000
MAX_PAIRS, MAX_PAIR_ERROR_DEG = 8, 20.0  # loose, as a scene is least sure at its edges; adjusting then decides
ESTIMATES = 4  # of each pair's pose, as one that sees a plane has two
MIN_CLOSING_MATCHES = 70  # that must agree without any one photo; a false pair seldom has so many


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
    found = similarity_between(scene, other, graph, seed)
    if (similarity := found[0] if found else _similarity_by_pairs(scene, other, graph, seed)) is None:
        return None
    poses = np.concatenate([scene.cam_from_world, other.transformed(similarity).cam_from_world])
    return Draft.posed(np.r_[scene.photo_ids, other.photo_ids], scene.intrinsics + other.intrinsics, poses)


def _similarity_by_pairs(scene: Draft, other: Draft, graph: ViewGraph, seed: int) -> Floats | None:
    """Where the scenes touch in two places, the directions between their photos fix the scale without shared points."""
    here, there = (graph.keypoints.places_in(each)[graph.edges] for each in (scene, other))
    across = np.flatnonzero((here.max(axis=1) >= 0) & (there.max(axis=1) >= 0))
    across = across[np.argsort(-graph.match_counts[across], kind="stable")[:MAX_PAIRS]]
    cameras = {
        photo: own.camera for each in (scene, other) for photo, own in zip(each.photo_ids, each.intrinsics, strict=True)
    }
    relative = np.concatenate([relative_poses(graph.select(across), cameras, seed + each) for each in range(ESTIMATES)])
    is_posed = np.isfinite(relative[:, 0, 0])
    across, relative = np.tile(across, ESTIMATES)[is_posed], relative[is_posed]
    here_from_there = np.where((here[across, 0] >= 0)[:, None, None], inverted(relative), relative)
    ours, theirs, counts = here[across].max(axis=1), there[across].max(axis=1), graph.match_counts[across]
    world_from_here = scene.cam_from_world[ours, :, :3].mT
    turns = world_from_here @ here_from_there[:, :, :3] @ other.cam_from_world[theirs, :, :3]
    directions = (world_from_here @ here_from_there[:, :, 3:])[..., 0]

    best, best_support = None, float(MIN_CLOSING_MATCHES)
    for two in map(list, combinations(range(len(across)), 2)):
        if ours[two[0]] == ours[two[1]] or theirs[two[0]] == theirs[two[1]]:
            continue
        rotation = turns[two[0]]
        spokes, crossing = other.centres[theirs] @ rotation.T, np.cross(np.eye(3), directions[two, None])
        equations = np.concatenate([crossing @ spokes[two, :, None], crossing], axis=2).reshape(6, 4)
        scale, *shift = np.linalg.lstsq(equations, (crossing @ scene.centres[ours[two], :, None]).ravel())[0]
        offsets = scale * spokes + shift - scene.centres[ours]
        misses_deg = np.degrees(
            np.arctan2(np.linalg.norm(np.cross(offsets, directions), axis=1), np.sum(offsets * directions, axis=1))
        )
        agreeing = counts * (
            1 - np.maximum(misses_deg, rotation_angles_deg(turns @ rotation.T)) / MAX_PAIR_ERROR_DEG
        ).clip(0)
        by_strength = np.argsort(-agreeing)
        agreeing[np.delete(by_strength, np.unique(across[by_strength], return_index=True)[1])] = 0  # each pair once
        support = agreeing.sum() - max(np.bincount(ends, agreeing).max() for ends in (ours, theirs))
        if scale > 0 and support > best_support:
            best, best_support = np.column_stack([scale * rotation, shift]), support
    return best
