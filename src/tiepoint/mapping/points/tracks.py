"""Tracks: the keypoints, at most one to a photo, that matches join into one point."""

from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Integers, Mask
from tiepoint.geometry.graphs import find_root
from tiepoint.jit import inlined, kernel
from tiepoint.jit.intrinsics import borrowed
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.mapping.view_graph import ViewGraph

SHORT_TRACK = 12  # a longer one keeps a bit for each of its photos, so that it need not be walked for each match
MAX_WORDS = 64  # of such bits; in a larger job photos share them, and a long track passes over a match now and then
NEXT, SIZE, BITS = range(3)  # the next keypoint in a ring of the set's; and, at its root, its size and row of bits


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
    sets = np.column_stack([parent, np.ones_like(parent), np.zeros_like(parent)])
    words = min(1 << (keypoints.photo_count // 64).bit_length(), MAX_WORDS)
    _join(matches, ranges, keypoints.photo, parent, sets, np.zeros((len(parent) // SHORT_TRACK + 1, words), np.int64))
    sizes = sets[:, SIZE]
    is_root = (parent == np.arange(len(parent), dtype=np.int32)) & (sizes > 1)
    tracks = Tracks.of_lengths(sizes[is_root], np.empty(sizes[is_root].sum(), np.int32))
    next_entry = np.full(len(parent), -1, np.int32)
    next_entry[is_root] = tracks.start[:-1]
    _list_members(parent, next_entry, tracks.rows)
    return tracks


@kernel
def _join(
    matches: Integers, ranges: Integers, photo: Integers, parent: Integers, sets: Integers, bits: Integers
) -> None:
    """Union-find by size."""
    photo, parent, sets, bits = borrowed((photo, parent, sets, bits))
    long_tracks = 0
    for index in range(len(ranges)):
        for row in range(ranges[index, 0], ranges[index, 1]):
            small, large = find_root(parent, matches[row, 0]), find_root(parent, matches[row, 1])
            if sets[small, SIZE] > sets[large, SIZE]:
                small, large = large, small
            if small == large or _share_a_photo(photo, sets, bits, small, large):
                continue
            if not sets[large, BITS] and sets[small, SIZE] + sets[large, SIZE] > SHORT_TRACK:
                sets[large, BITS] = long_tracks = long_tracks + 1
                _set_bits(photo, sets, bits, large, long_tracks)
            if sets[large, BITS]:
                _set_bits(photo, sets, bits, small, sets[large, BITS])
            parent[small], sets[large, SIZE] = large, sets[small, SIZE] + sets[large, SIZE]
            sets[small, NEXT], sets[large, NEXT] = sets[large, NEXT], sets[small, NEXT]


@inlined
def _share_a_photo(photo: Integers, sets: Integers, bits: Integers, member: int, large: int) -> bool:
    row, other = sets[large, BITS], large
    for _ in range(sets[member, SIZE]):
        own, member = photo[member], sets[member, NEXT]
        if row and bits[row, (own >> 6) & (bits.shape[1] - 1)] >> (own & 63) & 1:
            return True
        for _ in range(0 if row else sets[large, SIZE]):
            if photo[other] == own:
                return True
            other = sets[other, NEXT]
    return False


@inlined
def _set_bits(photo: Integers, sets: Integers, bits: Integers, member: int, row: int) -> None:
    for _ in range(sets[member, SIZE]):
        own, member = photo[member], sets[member, NEXT]
        bits[row, (own >> 6) & (bits.shape[1] - 1)] |= 1 << (own & 63)


@kernel
def _list_members(parent: Integers, next_entry: Integers, rows: Integers) -> None:
    for row in range(len(parent)):
        root = find_root(parent, row)
        if next_entry[root] >= 0:
            rows[next_entry[root]] = row
            next_entry[root] += 1
