"""The view graph: photos joined by their matches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.algebra import cross, dot, row3, subtract
from tiepoint.geometry.graphs import best_at_each_node, expand_ranges
from tiepoint.jit import kernel
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.parallel import run_ranges
from tiepoint.photos.photo import Photo
from tiepoint.scene.matches import Features, Pair

STRONGEST_PAIRS = 4
MIN_CONFIRMED_SHARE = 0.5  # of a pair's matches; a false pair keeps some by chance


@dataclass(frozen=True, eq=False)
class ViewGraph:
    keypoints: Keypoints
    edges: Integers  # pairs of photos
    match_ranges: Integers  # for each edge: where its rows in `matches` start, stop, and stop with the unverified ones
    matches: Integers  # pairs of rows of `keypoints`; shared by all selections from one graph

    @classmethod
    def of(cls, photos: Sequence[Photo], features: Sequence[Features], pairs: Sequence[Pair]) -> "ViewGraph":
        keypoints = Keypoints.of(features, np.array([(photo.width, photo.height) for photo in photos]))
        edges = np.array([(pair.first, pair.second) for pair in pairs], np.int64)
        matches = np.concatenate([each for pair in pairs for each in (pair.matches, pair.unverified)], dtype=np.int32)
        ranges = _packed([len(pair.matches) for pair in pairs], [len(pair.unverified) for pair in pairs])
        for own, offsets in zip(np.split(matches, ranges[1:, 0]), keypoints.start[edges], strict=True):
            own += offsets
        return cls(keypoints, edges, ranges, matches)

    @cached_property
    def match_counts(self) -> Integers:
        return self.match_ranges[:, 1] - self.match_ranges[:, 0]

    @property
    def is_in_order(self) -> bool:
        """Whether the photos seem to be in the order of capture: most have the next among their strongest pairs."""
        is_strong = best_at_each_node(self.edges, self.match_counts, STRONGEST_PAIRS)
        return bool(2 * np.sum(is_strong & (self.edges[:, 1] == self.edges[:, 0] + 1)) > len(np.unique(self.edges)))

    def select(self, chosen: Mask | Integers) -> "ViewGraph":
        return ViewGraph(self.keypoints, self.edges[chosen], self.match_ranges[chosen], self.matches)

    def among(self, photos: Mask) -> "ViewGraph":
        return self.select(photos[self.edges[:, 0]] & photos[self.edges[:, 1]])

    def holds(self, pairs: Integers) -> Mask:
        """The edges that are among these pairs."""
        return np.isin(self.edges @ [1 << 32, 1], pairs @ [1 << 32, 1])

    def without(self, pairs: Integers) -> "ViewGraph":
        return self.select(~self.holds(pairs))

    def cut_out(self, chosen: Mask) -> tuple["ViewGraph", Integers]:
        """A graph of nothing but the chosen photos, renumbered, and the rows of its keypoints in this one's."""
        inside, (keypoints, rows) = self.among(chosen), self.keypoints.cut_out(chosen)
        start, stop, end = inside.match_ranges.T
        matches = np.searchsorted(rows, self.matches[expand_ranges(start, end - start)[1]]).astype(np.int32)
        return ViewGraph(keypoints, chosen.cumsum()[inside.edges] - 1, _packed(stop - start, end - stop), matches), rows

    def own_matches(self) -> Integers:
        """The matches of this graph's edges, in their order."""
        return self.matches[expand_ranges(self.match_ranges[:, 0], self.match_counts)[1]]

    def matched_keypoints(self, *, with_unverified: bool = False) -> Mask:
        is_matched = np.zeros(len(self.keypoints.photo), bool)
        _mark_matched(self.match_ranges, 1 + with_unverified, self.matches, is_matched)
        return is_matched

    def sampled_pixels(self, edge: int, most: int) -> tuple[Floats, Floats]:
        """An edge's matches in its two photos, evenly thinned."""
        start, stop, _ = self.match_ranges[edge].tolist()
        rows = self.matches[start : stop : (stop - start - 1) // most + 1]
        pixels = self.keypoints.pixels[rows.T].astype(float)
        return pixels[0], pixels[1]

    def confirmed_by(self, scene: Draft, tolerances: float) -> "ViewGraph":
        """The matches whose rays obey a scene's epipolar geometry, in the pairs where most of the verified ones do.

        Those that a fundamental matrix rejected are judged afresh, with the lens.
        """
        keypoints = self.keypoints
        places = keypoints.places_in(scene)
        inside = self.among(places >= 0)
        first, second = places[inside.edges].T
        tolerance_rad, centres = tolerances * angular_tolerances(scene, keypoints), scene.centres
        is_matched = inside.matched_keypoints(with_unverified=True)
        rays = keypoints.rays(scene, np.flatnonzero(is_matched).astype(np.int32))
        geometry = _Geometry(
            is_matched.cumsum(dtype=np.int32) - 1,
            rays,
            centres[second] - centres[first],
            (tolerance_rad[first] + tolerance_rad[second]) / 2,
        )
        confirmed = ViewGraph(keypoints, inside.edges, inside.match_ranges.copy(), np.empty_like(self.matches))
        counts = np.zeros(len(first), np.int64)
        confirm = partial(_confirm, geometry, self.matches, confirmed.match_ranges, confirmed.matches, counts)
        run_ranges(confirm, len(first), grain=64)
        return confirmed.select(counts >= MIN_CONFIRMED_SHARE * inside.match_counts)


def _packed(verified: Sequence[int] | Integers, unverified: Sequence[int] | Integers) -> Integers:
    """The ranges of edges with so many matches, one after another."""
    ends = np.add(verified, unverified).cumsum()
    return np.column_stack([ends - unverified - verified, ends - unverified, ends])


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
def _mark_matched(match_ranges: Integers, stop_column: int, matches: Integers, is_matched: Mask) -> None:
    for edge in range(len(match_ranges)):
        for row in range(match_ranges[edge, 0], match_ranges[edge, stop_column]):
            is_matched[matches[row, 0]] = is_matched[matches[row, 1]] = True


@kernel
def _confirm(
    geometry: _Geometry, matches: Integers, ranges: Integers, kept: Integers, counts: Integers, first: int, last: int
) -> None:
    """Copy each edge's confirmed matches to the start of its range in `kept`, and count the verified among them."""
    for edge in range(first, last):
        baseline, limit, stop = row3(geometry.baselines, edge), geometry.tolerance_rad[edge] ** 2, ranges[edge, 0]
        for row in range(ranges[edge, 0], ranges[edge, 2]):
            kept[stop, 0], kept[stop, 1] = one, other = matches[row, 0], matches[row, 1]
            a, b = (
                row3(geometry.rays, geometry.ray_of_keypoint[one]),
                row3(geometry.rays, geometry.ray_of_keypoint[other]),
            )
            normal_a, normal_b, parallax = cross(baseline, a), cross(baseline, b), subtract(a, b)
            is_coplanar = dot(normal_a, b) ** 2 <= limit * (dot(normal_a, normal_a) + dot(normal_b, normal_b))
            meets_ahead = dot(parallax, baseline) > 0 or dot(parallax, parallax) < 2 * limit
            stop += is_coplanar and meets_ahead
            if row < ranges[edge, 1]:
                counts[edge] = stop - ranges[edge, 0]
        ranges[edge, 1] = ranges[edge, 2] = stop
