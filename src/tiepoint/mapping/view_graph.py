"""The view graph: photos joined by their matches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.algebra import cross, dot, row3, subtract
from tiepoint.jit import kernel
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.parallel import run_ranges
from tiepoint.scene.matches import Pair


@dataclass(frozen=True, eq=False)
class ViewGraph:
    keypoints: Keypoints
    edges: Integers  # pairs of photos
    match_ranges: Integers  # for each edge, the start and stop of its rows in `matches`
    matches: Integers  # pairs of rows of `keypoints`; shared by all selections from one graph

    @classmethod
    def of(cls, keypoints: Keypoints, pairs: Sequence[Pair]) -> "ViewGraph":
        edges = np.array([(pair.first, pair.second) for pair in pairs], np.int64)
        bounds = np.cumsum([0, *(len(pair.matches) for pair in pairs)])
        offsets = keypoints.start[edges].astype(np.int32)
        matches = np.concatenate(
            [pair.matches + offset for pair, offset in zip(pairs, offsets, strict=True)], dtype=np.int32
        )
        return cls(keypoints, edges, np.column_stack([bounds[:-1], bounds[1:]]), matches)

    @cached_property
    def match_counts(self) -> Integers:
        return self.match_ranges[:, 1] - self.match_ranges[:, 0]

    def select(self, chosen: Mask | Integers) -> "ViewGraph":
        return ViewGraph(self.keypoints, self.edges[chosen], self.match_ranges[chosen], self.matches)

    def among(self, photos: Mask) -> "ViewGraph":
        return self.select(photos[self.edges[:, 0]] & photos[self.edges[:, 1]])

    def sampled_pixels(self, edge: int, most: int) -> tuple[Floats, Floats]:
        """An edge's matches in its two photos, evenly thinned."""
        start, stop = self.match_ranges[edge].tolist()
        rows = self.matches[start : stop : (stop - start - 1) // most + 1]
        pixels = self.keypoints.pixels[rows.T].astype(float)
        return pixels[0], pixels[1]

    def confirmed_by(self, scene: Draft, tolerances: float) -> tuple[Mask, Floats]:
        """The matches that obey a scene's epipolar geometry, and each edge's share of them: 0 outside the scene."""
        keypoints = self.keypoints
        places = keypoints.places_in(scene)[self.edges]
        tolerance_rad = tolerances * angular_tolerances(scene, keypoints)[places].mean(axis=1)
        centres = scene.centres
        baselines = centres[places[:, 1]] - centres[places[:, 0]]
        is_matched = np.zeros(len(keypoints.photo), bool)
        is_matched[self.matches] = True
        rays = keypoints.rays(scene, np.flatnonzero(is_matched).astype(np.int32))
        arrays = self.match_ranges, self.matches, is_matched.cumsum(dtype=np.int32) - 1, rays, baselines, tolerance_rad
        confirmed, shares = np.zeros(len(self.matches), bool), np.zeros(len(self.edges))
        run_ranges(partial(_confirm, *arrays, confirmed, shares), len(self.edges), grain=64)
        return confirmed, shares


def angular_tolerances(scene: Draft, keypoints: Keypoints) -> Floats:
    """For each of a scene's photos, in radians."""
    focal_lengths = np.array([camera.focal_length for camera in scene.cameras])
    return keypoints.tolerances_px[scene.photo_ids] / focal_lengths[scene.camera_of_photo]


@kernel
def _confirm(
    match_ranges: Integers,
    matches: Integers,
    ray_of_keypoint: Integers,
    rays: Floats,
    baselines: Floats,
    tolerance_rad: Floats,
    confirmed: Mask,
    shares: Floats,
    first_edge: int,
    last_edge: int,
) -> None:
    for edge in range(first_edge, last_edge):
        baseline, limit = row3(baselines, edge), tolerance_rad[edge] ** 2
        start, stop = match_ranges[edge, 0], match_ranges[edge, 1]
        for row in range(start, stop):
            a, b = row3(rays, ray_of_keypoint[matches[row, 0]]), row3(rays, ray_of_keypoint[matches[row, 1]])
            normal_a, normal_b, parallax = cross(baseline, a), cross(baseline, b), subtract(a, b)
            is_coplanar = dot(normal_a, b) ** 2 <= limit * (dot(normal_a, normal_a) + dot(normal_b, normal_b))
            meets_ahead = dot(parallax, baseline) > 0 or dot(parallax, parallax) < 2 * limit
            confirmed[row] = is_coplanar and meets_ahead
            shares[edge] += confirmed[row] / (stop - start)
