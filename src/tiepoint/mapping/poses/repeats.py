"""Telling the pairs that join two copies of a repeated structure from those that close a loop.

Such pairs agree with one another, and may outnumber the true ones, so no consensus finds them. What does is what they
lack: around the copies, things that both photos should show go unmatched (Zach, Irschara and Bischof 2008). The pairs
that lack least, and those of consecutive photos (Roberts et al. 2011), form a spanning tree. A loop can miss the
tree's poses by its drift, which is a small share of the way round; a repeat misses them by the whole way.
"""

from dataclasses import dataclass

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.graphs import component_labels, heaviest_forest, tree_distances
from tiepoint.geometry.rotation import vectors_from_rotations
from tiepoint.jit import kernel
from tiepoint.mapping.poses.averaging import solve_differences
from tiepoint.mapping.poses.rotations import SOUND_TRUST, chained, rotation_errors_deg
from tiepoint.mapping.view_graph import ViewGraph

GRID = 12  # cells along each side of a photo
MIN_USUAL_SHARE = 0.8  # the median completeness of the tree
COMPLETE_OF_TREE, LACKING_OF_TREE = 0.92, 0.75  # as shares of that
FEW_STEPS = 2
DRIFT_SHARE = 0.35  # of the turn or the distance along the tree
DRIFT_DEG_PER_PAIR, LEAST_DRIFT_DEG, LEAST_DRIFT_DEPTHS = 0.3, 15.0, 0.3


@dataclass(frozen=True)
class Backbone:
    """The most credible spanning tree of a connected graph."""

    edges: Integers
    tree: Mask
    is_sound: Mask  # the pairs that close triangles
    shares: Floats  # each pair's completeness
    is_in_order: bool

    @classmethod
    def of(cls, graph: ViewGraph, edges: Integers, cycle_trust: Floats) -> "Backbone":
        """`edges` are the graph's, with its photos numbered from 0."""
        count, is_sound = edges.max() + 1, cycle_trust > SOUND_TRUST
        shares, is_in_order = completeness(graph), graph.is_in_order
        tree = heaviest_forest(edges, shares + (is_in_order & (edges[:, 1] == edges[:, 0] + 1)) + 2 * is_sound, count)
        return cls(edges, tree, is_sound, shares, is_in_order)

    def rivals(self, is_repeat: Mask) -> bool:
        """Whether a repeat lacks no more than the tree's pairs, with no order of capture to say which is true."""
        return self._may_be_folded and bool((self.shares[is_repeat] > COMPLETE_OF_TREE * self._usual_share).any())

    def conflicts(self, is_kept: Mask, view_changes: Floats) -> bool:
        """Whether it keeps pairs that lack much, though their views are as close as those of its own."""
        is_close = is_kept & self.is_sound & (view_changes <= np.median(view_changes[self.tree]))
        return self._may_be_folded and int(np.sum(self.shares[is_close] < LACKING_OF_TREE * self._usual_share)) > 1

    @property
    def _usual_share(self) -> float:
        return float(np.median(self.shares[self.tree]))

    @property
    def _may_be_folded(self) -> bool:
        """Among photos of many days and cameras every pair lacks much, and that shows nothing."""
        return not self.is_in_order and self._usual_share > MIN_USUAL_SHARE

    def turned_repeats(self, relative: Floats) -> Mask:
        """The pairs whose rotations lie beyond the tree's drift."""
        edges, tree = self.edges, self.tree
        rotations = chained(edges[tree], relative[tree])
        turns = vectors_from_rotations(rotations[edges[tree, 1]].mT @ rotations[edges[tree, 0]])
        net_turns_deg = np.degrees(np.linalg.norm(self._along_tree(turns), axis=1))  # so that shaking cancels
        drifts_deg = DRIFT_SHARE * net_turns_deg + DRIFT_DEG_PER_PAIR * self._path_lengths(np.ones(len(edges)))
        return self._repeats(rotation_errors_deg(edges, relative, rotations) > LEAST_DRIFT_DEG + drifts_deg)

    def shifted_repeats(self, offsets: Floats, depths: Floats) -> Mask:
        """The pairs whose offsets, from the first photo to the second, lie beyond the tree's drift."""
        misses = np.linalg.norm(self._along_tree(offsets[self.tree]) - offsets, axis=1)
        drifts = DRIFT_SHARE * self._path_lengths(np.linalg.norm(offsets, axis=1))
        return self._repeats(misses > LEAST_DRIFT_DEPTHS * depths + drifts)

    def _repeats(self, is_beyond_drift: Mask) -> Mask:
        edges, is_suspect = self.edges, self.is_sound & is_beyond_drift
        # A miss over a few steps shows a fault in the tree, which then says nothing of the pairs that lead across it.
        is_faulty = np.isin(edges, edges[is_suspect & (self._path_lengths(np.ones(len(edges))) <= FEW_STEPS)]).any(
            axis=1
        )
        parts = component_labels(edges[self.tree & self.is_sound & ~is_faulty], edges.max() + 1)[edges]
        return is_suspect & (parts[:, 0] == parts[:, 1])

    def _along_tree(self, steps: Floats) -> Floats:
        sums = solve_differences(self.edges[self.tree], steps, np.ones(len(steps)))
        return sums[self.edges[:, 1]] - sums[self.edges[:, 0]]

    def _path_lengths(self, lengths: Floats) -> Floats:
        return tree_distances(self.edges[self.tree], lengths[self.tree], self.edges)


def completeness(graph: ViewGraph) -> Floats:
    """For each pair: of its photos' keypoints that match anywhere, the share that lie in cells where it has a match."""
    keypoints = graph.keypoints
    x, y = (keypoints.pixels * (GRID / keypoints.sizes)[keypoints.photo]).astype(np.int32).clip(0, GRID - 1).T
    cells = y * GRID + x
    places = (keypoints.photo * GRID**2 + cells)[graph.matched_keypoints()]
    expected = np.bincount(places, minlength=keypoints.photo_count * GRID**2).reshape(-1, GRID**2)
    shares = np.zeros(len(graph.edges))
    _cover(
        graph.edges,
        graph.match_ranges,
        graph.matches,
        cells,
        expected / expected.sum(axis=1, keepdims=True).clip(1),
        shares,
    )
    return shares


@kernel
def _cover(
    edges: Integers, ranges: Integers, matches: Integers, cells: Integers, expected: Floats, shares: Floats
) -> None:
    last_visit = np.full(GRID**2, -1)
    for edge in range(len(edges)):
        for end in range(2):
            for row in range(ranges[edge, 0], ranges[edge, 1]):
                cell = cells[matches[row, end]]
                if last_visit[cell] != 2 * edge + end:
                    last_visit[cell] = 2 * edge + end
                    shares[edge] += expected[edges[edge, end], cell] / 2
