"""All poses at once from the relative ones: rotations, then each photo's scale, then positions."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.graphs import best_at_each_node, heaviest_forest, largest_component
from tiepoint.geometry.pose import poses_from
from tiepoint.geometry.rotation import rotation_angles_deg
from tiepoint.mapping.calibration.record import Intrinsics
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.poses.averaging import average_differences
from tiepoint.mapping.poses.baselines import local_baselines
from tiepoint.mapping.poses.relative_poses import relative_poses
from tiepoint.mapping.poses.repeats import Backbone
from tiepoint.mapping.poses.rotations import average_rotations, rotation_errors_deg, trust_by_cycles
from tiepoint.mapping.view_graph import ViewGraph

log = logging.getLogger(__name__)

PAIRS_PER_PHOTO = 20  # more add time and nothing else
MAX_ROTATION_ERROR_DEG = 8.0
BASELINE_SIGMA, DEPTH_SIGMA = 0.05, 0.003  # a relative position's error, as shares of its baseline and of the depth
ROUGH_TOLERANCES = 8.0  # within which a pair that was not used must obey the poses
MAX_POSITION_SIGMAS = 10.0


class GlobalPoses(NamedTuple):
    scene: Draft  # without points
    agreeing: ViewGraph
    repeats: Integers  # the pairs of photos that repeated structure joins
    is_ambiguous: bool  # the pairs that were kept might as well be the false ones


class _Pairs(NamedTuple):
    """A connected graph and what is known of each edge."""

    graph: ViewGraph
    relative: Floats
    cycle_trust: Floats
    photos: Integers
    edges: Integers  # in the numbering of `photos`

    @classmethod
    def connected(cls, graph: ViewGraph, relative: Floats, cycle_trust: Floats, kept: Mask) -> "_Pairs":
        """The largest component of the kept edges."""
        kept = kept & largest_component(graph.edges[kept], graph.keypoints.photo_count)[graph.edges[:, 0]]
        photos, edges = np.unique(graph.edges[kept], return_inverse=True)
        return cls(graph.select(kept), relative[kept], cycle_trust[kept], photos, edges.reshape(-1, 2))

    def keeping(self, kept: Mask) -> "_Pairs":
        return self.connected(self.graph, self.relative, self.cycle_trust, kept)


def solve_poses(whole: ViewGraph, intrinsics: Sequence[Intrinsics], seed: int) -> GlobalPoses | None:
    """The largest group of photos whose relative poses agree."""
    counts, cameras = whole.match_counts, [each.camera for each in intrinsics]
    is_used = best_at_each_node(whole.edges, counts, PAIRS_PER_PHOTO) | heaviest_forest(
        whole.edges, counts, len(cameras)
    )
    relative = relative_poses(graph := whole.select(is_used), cameras, seed)
    if not (is_posed := np.isfinite(relative[:, 0, 0])).any():
        return None
    cycle_trust = np.zeros(len(is_posed))
    cycle_trust[is_posed] = trust_by_cycles(graph.edges[is_posed], relative[is_posed, :, :3])
    pairs = _Pairs.connected(graph, relative, cycle_trust, is_posed)

    backbone = Backbone.of(pairs.graph, pairs.edges, pairs.cycle_trust)
    is_turned = backbone.turned_repeats(pairs.relative[:, :, :3])
    is_ambiguous = backbone.rivals(is_turned)
    repeats, pairs = pairs.graph.edges[is_turned], pairs.keeping(~is_turned)
    turns, photos_before = pairs.relative[:, :, :3], pairs.photos
    rotations = average_rotations(pairs.edges, turns, pairs.graph.match_counts.astype(float), pairs.cycle_trust)
    pairs = pairs.keeping(rotation_errors_deg(pairs.edges, turns, rotations) < MAX_ROTATION_ERROR_DEG)
    rotations = rotations[np.searchsorted(photos_before, pairs.photos)]

    directions = -(pairs.relative[:, None, :, 3] @ rotations[pairs.edges[:, 1]])[:, 0]
    backbone = Backbone.of(pairs.graph, pairs.edges, pairs.cycle_trust)
    baselines, support = local_baselines(pairs.graph, cameras, pairs.relative)
    centres, agrees, is_shifted = _positions(pairs, backbone, directions, baselines, support)
    scene = Draft.posed(pairs.photos, [intrinsics[photo] for photo in pairs.photos], poses_from(rotations, centres))
    log.info(
        "Global poses: %d of %d pairs agree on %d photos. Repeated structure explains %d by a turn, %d by a shift.",
        agrees.sum(), len(is_posed), len(centres), is_turned.sum(), is_shifted.sum(),
    )  # fmt: skip
    if is_turned.any() or is_shifted.any():  # then a pair that disagrees is likelier another repeat than a protest
        view_changes = baselines.mean(axis=1) + np.radians(rotation_angles_deg(pairs.relative[:, :, :3]))
        is_ambiguous |= backbone.rivals(is_shifted) or backbone.conflicts(agrees, view_changes)
        doubtful = whole.among(np.isin(np.arange(len(cameras)), pairs.photos)).without(pairs.graph.edges)
        doubtful = doubtful.without(doubtful.confirmed_by(scene, ROUGH_TOLERANCES).edges)
        repeats = np.r_[repeats, pairs.graph.edges[is_shifted], doubtful.edges]
    return GlobalPoses(scene, pairs.graph.select(agrees), repeats, is_ambiguous)


def _positions(
    pairs: _Pairs, backbone: Backbone, directions: Floats, baselines: Floats, support: Floats
) -> tuple[Floats, Mask, Mask]:
    """The centres, the pairs that agree with them, and those that join repeats."""
    edges, counts, logs, support = pairs.edges, pairs.graph.match_counts, np.log(baselines), support + 0.01
    scale_sigmas = BASELINE_SIGMA + DEPTH_SIGMA / baselines.min(axis=1)
    trust = np.sqrt(counts) * support.min(axis=1)
    log_depths = average_differences(edges, -np.diff(logs), scale_sigmas, trust)[:, 0]
    log_depths -= np.median(log_depths)

    lengths = np.exp(np.average(logs + log_depths[edges], axis=1, weights=support))
    depths, offsets = np.exp(log_depths[edges].mean(axis=1)), lengths[:, None] * directions
    is_repeat = backbone.shifted_repeats(offsets, depths)
    sigmas, trust = BASELINE_SIGMA * lengths + DEPTH_SIGMA * depths, np.sqrt(counts) * (1 + support.mean(axis=1))
    centres = average_differences(edges[~is_repeat], offsets[~is_repeat], sigmas[~is_repeat], trust[~is_repeat])
    errors = np.linalg.norm(centres[edges[:, 1]] - centres[edges[:, 0]] - offsets, axis=1)
    return centres, ~is_repeat & (errors < MAX_POSITION_SIGMAS * sigmas), is_repeat
