"""All poses at once from the relative ones: rotations, then each photo's scale, then positions."""

from collections.abc import Mapping

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.camera import Camera
from tiepoint.geometry.graphs import best_at_each_node, heaviest_forest, largest_component
from tiepoint.geometry.pose import poses_from
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.points.structure import posed_scene
from tiepoint.mapping.poses.averaging import average_differences
from tiepoint.mapping.poses.baselines import local_baselines
from tiepoint.mapping.poses.relative_poses import relative_poses
from tiepoint.mapping.poses.rotations import average_rotations, rotation_errors_deg
from tiepoint.mapping.view_graph import ViewGraph

PAIRS_PER_PHOTO = 20  # more add time and nothing else
MAX_ROTATION_ERROR_DEG = 8.0
BASELINE_SIGMA, DEPTH_SIGMA = 0.05, 0.003  # a relative position's error, as shares of its baseline and of the depth
MAX_POSITION_SIGMAS = 10.0


def solve_poses(graph: ViewGraph, cameras: Mapping[int, Camera], seed: int) -> tuple[Draft, ViewGraph] | None:
    """The largest group of photos whose relative poses agree, as a scene without points, and the agreeing edges."""
    counts, photo_count = graph.match_counts, len(cameras)
    graph = graph.select(
        best_at_each_node(graph.edges, counts, PAIRS_PER_PHOTO) | heaviest_forest(graph.edges, counts, photo_count)
    )
    relative = relative_poses(graph, cameras, seed)
    if not (kept := np.isfinite(relative[:, 0, 0])).any():
        return None
    graph, relative, _, edges = _connected(graph, relative, kept)
    rotations = average_rotations(edges, relative[:, :, :3], graph.match_counts.astype(float))
    errors = rotation_errors_deg(edges, relative[:, :, :3], rotations)
    photos_before = np.unique(graph.edges)
    graph, relative, photos, edges = _connected(graph, relative, errors < MAX_ROTATION_ERROR_DEG)
    rotations = rotations[np.searchsorted(photos_before, photos)]

    directions = -(relative[:, None, :, 3] @ rotations[edges[:, 1]])[:, 0]
    centres, agrees = _positions(edges, directions, *local_baselines(graph, cameras, relative), graph.match_counts)
    return posed_scene(photos, cameras, poses_from(rotations, centres)), graph.select(agrees)


def _connected(graph: ViewGraph, relative: Floats, kept: Mask) -> tuple[ViewGraph, Floats, Integers, Integers]:
    """The largest component of the kept edges, their poses, its photos, and the edges in the numbering of those."""
    kept = kept & largest_component(graph.edges[kept], graph.keypoints.photo_count)[graph.edges[:, 0]]
    photos, edges = np.unique(graph.edges[kept], return_inverse=True)
    return graph.select(kept), relative[kept], photos, edges.reshape(-1, 2)


def _positions(
    edges: Integers, directions: Floats, baselines: Floats, support: Floats, counts: Integers
) -> tuple[Floats, Mask]:
    logs, support = np.log(baselines), support + 0.01
    scale_sigmas = BASELINE_SIGMA + DEPTH_SIGMA / baselines.min(axis=1)
    trust = np.sqrt(counts) * support.min(axis=1)
    log_depths = average_differences(edges, -np.diff(logs), scale_sigmas, trust)[:, 0]
    log_depths -= np.median(log_depths)

    lengths = np.exp(np.average(logs + log_depths[edges], axis=1, weights=support))
    sigmas = BASELINE_SIGMA * lengths + DEPTH_SIGMA * np.exp(log_depths[edges].mean(axis=1))
    offsets = lengths[:, None] * directions
    centres = average_differences(edges, offsets, sigmas, np.sqrt(counts) * (1 + support.mean(axis=1)))
    errors = np.linalg.norm(centres[edges[:, 1]] - centres[edges[:, 0]] - offsets, axis=1)
    return centres, errors < MAX_POSITION_SIGMAS * sigmas
