"""The pose of each edge's second photo in the frame of its first."""

from collections.abc import Mapping, Sequence

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.errors import EstimationError
from tiepoint.estimation.ransac import ransac
from tiepoint.geometry.camera import Camera
from tiepoint.mapping.view_graph import ViewGraph
from tiepoint.models import RelativePose
from tiepoint.parallel import run

SAMPLED_MATCHES = 150
MIN_INLIER_SHARE = 0.4  # the matches already obey a fundamental matrix
MAX_ITERATIONS = 200


def relative_poses(graph: ViewGraph, cameras: Sequence[Camera] | Mapping[int, Camera], seed: int) -> Floats:
    """`cam2_from_cam1` for each edge, with a unit translation; NaN where no pose explains the matches."""
    tolerances = graph.keypoints.tolerances_px[graph.edges].max(axis=1)

    def estimate(edge: int) -> Floats:
        first, second = graph.edges[edge]
        pixels = graph.sampled_pixels(edge, SAMPLED_MATCHES)
        try:
            return ransac(
                RelativePose(cameras[first], cameras[second]),
                *pixels,
                threshold=tolerances[edge] * 0.75,
                min_inliers=max(int(MIN_INLIER_SHARE * len(pixels[0])), 8),
                max_iterations=MAX_ITERATIONS,
                seed=seed,
                threads=1,
            ).params
        except EstimationError:
            return np.full((3, 4), np.nan)

    return np.array(run(estimate, range(len(graph.edges)))).reshape(-1, 3, 4)
