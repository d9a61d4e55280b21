"""Tracks: the keypoints, at most one to a photo, that matches join into one point."""

from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Integers, Mask
from tiepoint.geometry.graphs import find_root
from tiepoint.jit import inlined, kernel
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.mapping.view_graph import ViewGraph

PREVIOUS, NEXT, REFUSED = range(3)  # the links of a keypoint
END = -1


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
    _join(matches, ranges, keypoints.photo, keypoints.start, parent, sizes, np.full((len(parent), 3), END, np.int32))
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
    start: Integers,
    parent: Integers,
    sizes: Integers,
    links: Integers,
) -> None:
    """Union-find, with each set also a list in the order of its photos that begins at its root.

    The smaller list is threaded into the larger from the match outward, so a long track is not walked for each match.
    """
    for index in range(len(ranges)):
        for row in range(ranges[index, 0], ranges[index, 1]):
            one, other = matches[row, 0], matches[row, 1]
            small, large = find_root(parent, one), find_root(parent, other)
            if small == large:
                continue
            if sizes[small] > sizes[large]:
                one, other, small, large = other, one, large, small
            if links[small, REFUSED] == large:  # sets only grow, so two that clashed once always will
                continue
            place = _last_before(links, other, start[photo[one] + 1])
            member, clashes = small, start[photo[one]] <= place < start[photo[one] + 1]
            while member != END and not clashes:
                place = _last_before(links, place, start[photo[member] + 1])
                member, clashes = links[member, NEXT], start[photo[member]] <= place < start[photo[member] + 1]
            if clashes:
                links[small, REFUSED] = large
                continue
            member = small
            while member != END:
                place, following = _last_before(links, place, member), links[member, NEXT]
                _insert(links, member, place, NEXT if place < member else PREVIOUS)
                place, member = member, following
            root = min(small, large)
            parent[max(small, large)], sizes[root] = root, sizes[small] + sizes[large]


@inlined
def _last_before(links: Integers, member: int, limit: int) -> int:
    """In a member's list, the last row below the limit; the first if there is none."""
    while member >= limit and links[member, PREVIOUS] != END:
        member = links[member, PREVIOUS]
    while END != links[member, NEXT] < limit:
        member = links[member, NEXT]
    return member


@inlined
def _insert(links: Integers, member: int, place: int, side: int) -> None:
    beyond = links[place, side]
    links[member, side], links[member, 1 - side], links[place, side] = beyond, place, member
    if beyond != END:
        links[beyond, 1 - side] = member


@kernel
def _list_members(parent: Integers, next_entry: Integers, rows: Integers) -> None:
    for row in range(len(parent)):
        root = find_root(parent, row)
        if next_entry[root] >= 0:
            rows[next_entry[root]] = row
            next_entry[root] += 1
