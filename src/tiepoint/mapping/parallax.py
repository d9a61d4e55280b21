"""Telling photos taken from one spot, which hold no 3D structure, from photos of something flat."""

from collections.abc import Mapping

import numpy as np

from tiepoint.arrays import Floats
from tiepoint.geometry.camera import Camera
from tiepoint.mapping.view_graph import ViewGraph

SAMPLED_PAIRS, SAMPLED_MATCHES = 16, 50
# A turn on the spot is explained only with the right focal length, which such photos have not yet shown. A very long
# one would explain a shift over flat ground too, so the search goes little beyond what is expected.
SHORTEST_FOCAL, LONGEST_FOCAL, MAX_ZOOM, ZOOM_STEPS = 0.4, 2.0, 1.25, 48  # the first two in longest sides


def largest_parallax(graph: ViewGraph, cameras: Mapping[int, Camera]) -> tuple[float, float]:
    """What a mere turn of the camera leaves unexplained in the pairs that moved most: in degrees, and in tolerances."""
    by_size = np.argsort(graph.match_counts, kind="stable")
    edges = by_size[np.unique(np.linspace(0, len(by_size) - 1, SAMPLED_PAIRS).astype(int))]
    ends = graph.edges[edges, 0]
    expected = np.median([cameras[photo].focal_length / graph.keypoints.sizes[photo].max() for photo in ends])
    zooms = np.append(np.geomspace(SHORTEST_FOCAL / expected, max(LONGEST_FOCAL / expected, MAX_ZOOM), ZOOM_STEPS), 1)
    angles = np.array([_residual_angles(graph, edge, cameras, zooms) for edge in edges])
    tolerances_rad = graph.keypoints.tolerances_px[ends] / [cameras[photo].focal_length for photo in ends]
    in_tolerances = angles * zooms / tolerances_rad[:, None]
    best = np.sqrt(in_tolerances).sum(axis=0).argmin()
    return np.degrees(np.quantile(angles[:, best], 0.8)), np.quantile(in_tolerances[:, best], 0.8)


def _residual_angles(graph: ViewGraph, edge: int, cameras: Mapping[int, Camera], zooms: Floats) -> Floats:
    """For each zoom, the median angle between matched rays after the best rotation (Kabsch 1976)."""
    stretch = np.column_stack([np.ones((len(zooms), 2)), zooms])[:, None]
    first, second = (
        np.nan_to_num(cameras[photo].unproject(pixels), nan=1.0) * stretch
        for photo, pixels in zip(graph.edges[edge], graph.sampled_pixels(edge, SAMPLED_MATCHES), strict=True)
    )
    first, second = (rays / np.linalg.norm(rays, axis=2, keepdims=True) for rays in (first, second))
    weights = np.ones((len(zooms), first.shape[1]))
    for _ in range(2):
        u, _, vt = np.linalg.svd(first.mT @ (second * weights[..., None]))
        angles = np.linalg.norm(first @ (u @ vt) - second, axis=2)
        typical = np.median(angles, axis=1)
        weights = angles <= 2 * typical[:, None]
    return typical
