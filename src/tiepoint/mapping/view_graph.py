"""The view graph: photos joined by their matches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.algebra import cross, dot, row3, subtract
from tiepoint.geometry.graphs import expand_ranges
from tiepoint.jit import kernel
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.parallel import run_ranges
from tiepoint.photos.photo import Photo
from tiepoint.scene.matches import Features, Pair

MIN_CONFIRMED_SHARE = 0.5  # of a pair's matches; a false pair keeps some by chance


@dataclass(frozen=True, eq=False)
class ViewGraph:
    keypoints: Keypoints
    edges: Integers  # pairs of photos
    match_ranges: Integers  # for each edge, the start and stop of its rows in `matches`
    matches: Integers  # pairs of rows of `keypoints`; shared by all selections from one graph

    @classmethod
    def of(cls, photos: Sequence[Photo], features: Sequence[Features], pairs: Sequence[Pair]) -> "ViewGraph":
        keypoints = Keypoints.of(features, np.array([(photo.width, photo.height) for photo in photos]))
        edges = np.array([(pair.first, pair.second) for pair in pairs], np.int64)
        bounds = np.cumsum([0, *(len(pair.matches) for pair in pairs)])
        matches = np.concatenate([pair.matches for pair in pairs], dtype=np.int32)
        for own, offsets in zip(np.split(matches, bounds[1:-1]), keypoints.start[edges], strict=True):
            own += offsets
        return cls(keypoints, edges, np.column_stack([bounds[:-1], bounds[1:]]), matches)

    @cached_property
    def match_counts(self) -> Integers:
        return self.match_ranges[:, 1] - self.match_ranges[:, 0]

    def select(self, chosen: Mask | Integers) -> "ViewGraph":
        return ViewGraph(self.keypoints, self.edges[chosen], self.match_ranges[chosen], self.matches)

    def among(self, photos: Mask) -> "ViewGraph":
        return self.select(photos[self.edges[:, 0]] & photos[self.edges[:, 1]])

    def own_matches(self) -> Integers:
        """The matches of this graph's edges, in their order."""
        return self.matches[expand_ranges(self.match_ranges[:, 0], self.match_counts)[1]]

    def sampled_pixels(self, edge: int, most: int) -> tuple[Floats, Floats]:
        """An edge's matches in its two photos, evenly thinned."""
        start, stop = self.match_ranges[edge].tolist()
        rows = self.matches[start : stop : (stop - start - 1) // most + 1]
        pixels = self.keypoints.pixels[rows.T].astype(float)
        return pixels[0], pixels[1]

    def confirmed_by(self, scene: Draft, tolerances: float) -> "ViewGraph":
        """The matches that obey a scene's epipolar geometry, in the pairs where most do."""
        keypoints = self.keypoints
        places = keypoints.places_in(scene)
        inside = self.among(places >= 0)
        first, second = places[inside.edges].T
        tolerance_rad, centres = tolerances * angular_tolerances(scene, keypoints), scene.centres
        is_matched = np.zeros(len(keypoints.photo), bool)
        _mark_matched(inside.match_ranges, self.matches, is_matched)
        rays = keypoints.rays(scene, np.flatnonzero(is_matched).astype(np.int32))
        geometry = _Geometry(
            is_matched.cumsum(dtype=np.int32) - 1,
            rays,
            centres[second] - centres[first],
            (tolerance_rad[first] + tolerance_rad[second]) / 2,
        )
        confirmed = ViewGraph(keypoints, inside.edges, inside.match_ranges.copy(), np.empty_like(self.matches))
        run_ranges(
            partial(_confirm, geometry, self.matches, confirmed.match_ranges, confirmed.matches), len(first), grain=64
        )
        return confirmed.select(confirmed.match_counts >= MIN_CONFIRMED_SHARE * inside.match_counts)


def angular_tolerances(scene: Draft, keypoints: Keypoints) -> Floats:
    """For each of a scene's photos, in radians."""
    focal_lengths = np.array([camera.focal_length for camera in scene.cameras])
    return keypoints.tolerances_px[scene.photo_ids] / focal_lengths[scene.camera_of_photo]


class _Geometry(NamedTuple):
    ray_of_keypoint: Integers
    rays: Floats
    baselines: Floats  # for each edge
    tolerance_rad: Floats


@kernel
def _mark_matched(match_ranges: Integers, matches: Integers, is_matched: Mask) -> None:
    for edge in range(len(match_ranges)):
        for row in range(match_ranges[edge, 0], match_ranges[edge, 1]):
            is_matched[matches[row, 0]] = is_matched[matches[row, 1]] = True


@kernel
def _confirm(geometry: _Geometry, matches: Integers, ranges: Integers, kept: Integers, first: int, last: int) -> None:
    """Copy each edge's confirmed matches to the start of its range in `kept`, and shorten the range."""
    for edge in range(first, last):
        baseline, limit, stop = row3(geometry.baselines, edge), geometry.tolerance_rad[edge] ** 2, ranges[edge, 0]
        for row in range(ranges[edge, 0], ranges[edge, 1]):
            kept[stop, 0], kept[stop, 1] = one, other = matches[row, 0], matches[row, 1]
            a, b = (
                row3(geometry.rays, geometry.ray_of_keypoint[one]),
                row3(geometry.rays, geometry.ray_of_keypoint[other]),
            )
            normal_a, normal_b, parallax = cross(baseline, a), cross(baseline, b), subtract(a, b)
            is_coplanar = dot(normal_a, b) ** 2 <= limit * (dot(normal_a, normal_a) + dot(normal_b, normal_b))
            meets_ahead = dot(parallax, baseline) > 0 or dot(parallax, parallax) < 2 * limit
            stop += is_coplanar and meets_ahead
        ranges[edge, 1] = stop
