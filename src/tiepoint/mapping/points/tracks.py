"""Tracks: the keypoints, at most one to a photo, that matches join into one point."""

from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Integers, Mask
from tiepoint.geometry.graphs import find_root
from tiepoint.jit import kernel
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.mapping.view_graph import ViewGraph


@dataclass(frozen=True, eq=False)
class Tracks:
    start: Integers  # track t has the entries from start[t] up to start[t + 1]
    rows: Integers  # of the keypoints, in the order of their photos

    @classmethod
    def of_lengths(cls, lengths: Integers, rows: Integers) -> "Tracks":
        return cls(np.r_[0, lengths.cumsum()], rows)

    @property
    def lengths(self) -> Integers:
        return np.diff(self.start)

    def select(self, chosen: Mask) -> "Tracks":
        return Tracks.of_lengths(self.lengths[chosen], self.rows[chosen.repeat(self.lengths)])

    def keeping(self, kept_rows: Mask) -> "Tracks":
        """Without some of their entries; a track may be left empty."""
        return Tracks(np.r_[0, kept_rows.cumsum()][self.start], self.rows[kept_rows])


def build_tracks(graph: ViewGraph) -> Tracks:
    """Join the graph's matches, those of the strongest pairs first."""
    ranges = graph.match_ranges[np.argsort(-graph.match_counts, kind="stable")]
    return join_matches(graph.keypoints, graph.matches, ranges)


def join_matches(keypoints: Keypoints, matches: Integers, ranges: Integers) -> Tracks:
    """Join ranges of matches in their order, passing over any that would put two keypoints of a photo in a track."""
    parent = np.arange(len(keypoints.photo), dtype=np.int32)
    sizes = np.ones_like(parent)
    _join(matches, ranges, keypoints.photo, parent, parent.copy(), sizes, np.full(keypoints.photo_count, -1))
    is_root = (parent == np.arange(len(parent), dtype=np.int32)) & (sizes > 1)
    tracks = Tracks.of_lengths(sizes[is_root], np.empty(sizes[is_root].sum(), np.int32))
    next_entry = np.full(len(parent), -1, np.int32)
    next_entry[is_root] = tracks.start[:-1]
    _list_members(parent, next_entry, tracks.rows)
    return tracks


@kernel
def _join(
    matches: Integers,
    ranges: Integers,
    photo: Integers,
    parent: Integers,
    ring: Integers,
    sizes: Integers,
    stamps: Integers,
) -> None:
    """Union-find, in which `ring` links each set's members in a circle."""
    for index in range(len(ranges)):
        for row in range(ranges[index, 0], ranges[index, 1]):
            first, second = find_root(parent, matches[row, 0]), find_root(parent, matches[row, 1])
            if first == second:
                continue
            member, clashes = first, False
            for _ in range(sizes[first]):
                stamps[photo[member]], member = row, ring[member]
            member = second
            for _ in range(sizes[second]):
                clashes, member = clashes or stamps[photo[member]] == row, ring[member]
            if not clashes:
                first, second = min(first, second), max(first, second)
                parent[second], sizes[first] = first, sizes[first] + sizes[second]
                ring[first], ring[second] = ring[second], ring[first]


@kernel
def _list_members(parent: Integers, next_entry: Integers, rows: Integers) -> None:
    for row in range(len(parent)):
        root = find_root(parent, row)
        if next_entry[root] >= 0:
            rows[next_entry[root]] = row
            next_entry[root] += 1
