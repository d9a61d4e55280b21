"""Pairs to grow a scene from, where the relative poses are too poor to be averaged."""

from collections.abc import Iterator, Sequence

import numpy as np

from tiepoint.geometry.camera import Camera
from tiepoint.geometry.rotation import rotation_angles_deg
from tiepoint.mapping.poses.relative_poses import relative_poses
from tiepoint.mapping.view_graph import ViewGraph

CANDIDATES = 200
AMPLE_TURN_DEG = 15.0


def seed_pairs(graph: ViewGraph, cameras: Sequence[Camera], seed: int) -> Iterator[ViewGraph]:
    """Single edges, the best first and with no photo twice.

    A good one has many matches, neighbours to grow to, and depth: a turn between its views, and wide lenses, since
    through a long one a shape and its mirror image look alike.
    """
    reach = np.bincount(graph.edges.ravel(), np.sqrt(graph.match_counts).repeat(2))
    widths = np.array([max(camera.width, camera.height) / camera.focal_length for camera in cameras])
    merit = graph.match_counts * (reach[graph.edges] * np.minimum(widths, 1)[graph.edges]).min(axis=1)
    best = np.argsort(-merit, kind="stable")[:CANDIDATES]
    turns_deg = rotation_angles_deg(relative_poses(graph.select(best), cameras, seed)[:, :, :3])
    merit = merit[best] * np.minimum(np.nan_to_num(turns_deg), AMPLE_TURN_DEG) ** 2
    used: set[int] = set()
    for edge in best[np.argsort(-merit, kind="stable")]:
        if used.isdisjoint(ends := graph.edges[edge].tolist()):
            used.update(ends)
            yield graph.select(np.array([edge]))
