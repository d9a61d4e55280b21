"""Which of a scene's poses the data supports.

An adjustment makes any few pairs agree with it, so a block of photos can sit in the wrong place and fit well. What
gives it away is the other pairs across its border. Each pair votes for or against its photos being placed rightly
together, and groups join while the votes between them are in favour (greedy additive edge contraction, as in
Keuper et al. 2015).
"""

import heapq

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.graphs import bridges, component_labels, unique_pairs
from tiepoint.jit import kernel
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.points.structure import point_of_keypoint
from tiepoint.mapping.view_graph import ViewGraph

MIN_OBSERVATIONS = 12
MIN_VOTES = 3.5  # three points can be made to agree by moving and scaling a block
MIN_TIES = 6  # points, by which two groups of pairs have one scale
TWO_VIEW_VOTE = 0.05  # such a point says nothing of scale
MIN_PAIR_VOTES = 0.5  # for a pair to close a cycle


def supported_photos(scene: Draft, graph: ViewGraph) -> Mask:
    """The largest group of photos whose pairs vouch for it, and that points seen three times tie to one scale."""
    keypoints, lengths = graph.keypoints, scene.track_lengths
    places = keypoints.places_in(scene)
    is_held = _tied_observations(scene) >= MIN_OBSERVATIONS
    is_held &= _narrowest_spreads_px(scene) > keypoints.tolerances_px[scene.photo_ids]
    if scene.photo_count == 2:
        return is_held
    graph = graph.among((places >= 0) & is_held[places])
    edges, votes = places[graph.edges], np.zeros(len(graph.edges))
    point_of, ties = point_of_keypoint(scene, keypoints), np.empty((graph.match_counts.sum(), 2), np.int32)
    count = _count_votes(graph.match_ranges, graph.matches, point_of, lengths, votes, ties, np.full(len(lengths), -1))
    rigid_set = _rigid_sets(ties[:count], len(edges))

    agrees = votes > MIN_PAIR_VOTES
    home = _home_blocks(edges[agrees], votes[agrees], rigid_set[agrees], scene.photo_count)
    is_rigid = home[edges[:, 0]] == home[edges[:, 1]]
    groups = agreeing_groups(edges[is_rigid], votes[is_rigid], scene.photo_count)
    return is_held & (groups == np.bincount(groups, is_held).argmax())


def typical_point_count(scene: Draft) -> int:
    """In the median photo. A point that is seen only twice checks little, and counts for a quarter."""
    return int(np.median(0.75 * _tied_observations(scene) + 0.25 * scene.observations_per_photo))


def _tied_observations(scene: Draft) -> Integers:
    """For each photo, those of points seen three times. Where no point is, cycles of pairs fix the scale."""
    lengths = scene.track_lengths
    return np.bincount(
        scene.photo_index[lengths[scene.point_index] >= min(3, lengths.max())], minlength=scene.photo_count
    )


def _narrowest_spreads_px(scene: Draft) -> Floats:
    """Of each photo's observations, in any direction. A camera that sees one line can circle it freely."""
    (x, y), counts = scene.pixels.T, np.maximum(scene.observations_per_photo, 1)
    mean_x, mean_y, xx, xy, yy = (
        np.bincount(scene.photo_index, each, len(counts)) / counts for each in (x, y, x * x, x * y, y * y)
    )
    xx, xy, yy = xx - mean_x**2, xy - mean_x * mean_y, yy - mean_y**2
    return np.sqrt(abs((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy)))


def _rigid_sets(ties: Integers, edge_count: int) -> Integers:
    """A label for each edge, shared by those that enough points tie to one scale. A few false ones can tie any."""
    labels: Integers = np.arange(edge_count)
    while len(ties := ties[labels[ties[:, 0]] != labels[ties[:, 1]]]):
        keys, counts = np.unique(np.sort(labels[ties], axis=1) @ [edge_count, 1], return_counts=True)
        if counts.max() < MIN_TIES:
            break
        labels = component_labels(np.column_stack(np.divmod(keys[counts >= MIN_TIES], edge_count)), edge_count)[labels]
    return labels


def _home_blocks(edges: Integers, votes: Floats, rigid_set: Integers, photo_count: int) -> Integers:
    """For each photo, the block of one scale that has most of its votes.

    Rigid sets that share a photo but no point can each have any scale, unless such hinges form a cycle.
    """
    ends, strengths = edges.ravel(), votes.repeat(2)
    _, sets = np.unique(rigid_set.repeat(2), return_inverse=True)
    memberships = unique_pairs(np.column_stack([ends, photo_count + sets]))
    node_count = photo_count + len(edges)
    in_cycles = memberships[~bridges(memberships, node_count)]
    blocks = component_labels(in_cycles, node_count)[photo_count + sets]
    keys, key_of_end = np.unique(blocks * photo_count + ends, return_inverse=True)
    block, photo = np.divmod(keys[np.argsort(-np.bincount(key_of_end, strengths), kind="stable")], photo_count)
    photos, strongest = np.unique(photo, return_index=True)
    home = -1 - np.arange(photo_count)
    home[photos] = block[strongest]
    return home


@kernel
def _count_votes(
    match_ranges: Integers,
    matches: Integers,
    point_of: Integers,
    lengths: Integers,
    votes: Floats,
    ties: Integers,
    edge_of_point: Integers,
) -> int:
    """A match is for if it lies within one point, and against if it leads out of one.

    Two edges whose matches lie within the same point have one scale. They are listed in `ties`, and counted.
    """
    count = 0
    for edge in range(len(votes)):
        for row in range(match_ranges[edge, 0], match_ranges[edge, 1]):
            one, other = point_of[matches[row, 0]], point_of[matches[row, 1]]
            views = max(lengths[one] if one >= 0 else 0, lengths[other] if other >= 0 else 0)
            if views:
                votes[edge] += (1.0 if views > 2 else TWO_VIEW_VOTE) * (1 if one == other else -1)
            if views and one == other:
                if edge_of_point[one] >= 0:
                    ties[count, 0], ties[count, 1] = edge_of_point[one], edge
                    count += 1
                edge_of_point[one] = edge
    return count


def agreeing_groups(edges: Integers, votes: Floats, node_count: int) -> Integers:
    """A label for each node, after joining groups, most votes first, while the sum between two exceeds MIN_VOTES."""
    between: list[dict[int, float]] = [{} for _ in range(node_count)]
    for (first, second), vote in zip(edges.tolist(), votes.tolist(), strict=True):
        between[first][second] = between[second][first] = vote
    queue = sorted((-vote, first, second) for first, row in enumerate(between) for second, vote in row.items())
    joins = []
    while queue and -queue[0][0] > MIN_VOTES:
        against, first, second = heapq.heappop(queue)
        if between[first].get(second) != -against:
            continue
        small, large = sorted((first, second), key=lambda node: len(between[node]))
        joins.append((small, large))
        for other, vote in between[small].items():
            del between[other][small]
            if other != large:
                between[large][other] = between[other][large] = total = between[large].get(other, 0) + vote
                heapq.heappush(queue, (-total, large, other))
        between[small] = {}
    return component_labels(np.array(joins, int).reshape(-1, 2), node_count)
