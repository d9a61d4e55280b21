"""Cutting a large view graph into overlapping parts that can be mapped apart, and putting their scenes together."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.geometry.graphs import largest_component, neighbour_sets
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.poses.averaging import average_differences
from tiepoint.mapping.poses.merging import similarity_between
from tiepoint.mapping.poses.rotations import average_rotations
from tiepoint.mapping.view_graph import ViewGraph

SCALE_SIGMA, SHIFT_SIGMA_DEPTHS = 0.02, 0.02  # of the similarity between two parts


def overlapping_parts(graph: ViewGraph, photos_per_part: int) -> list[Mask]:
    """Compact groups of at most so many photos, each then widened by its neighbours."""
    count = graph.keypoints.photo_count
    neighbours = neighbour_sets(graph.edges, count)

    def halved(members: list[int]) -> list[list[int]]:
        if len(members) <= photos_per_part:
            return [members]
        order = _outward(_outward(members[0], members, neighbours)[-1], members, neighbours)
        return halved(order[: len(order) // 2]) + halved(order[len(order) // 2 :])

    cores = halved(np.unique(graph.edges).tolist())
    return [np.isin(np.arange(count), list(set(core).union(*(neighbours[photo] for photo in core)))) for core in cores]


def compact_part(graph: ViewGraph, size: int) -> Mask:
    """The photos around the one with the most pairs."""
    degrees = np.bincount(graph.edges.ravel(), minlength=graph.keypoints.photo_count)
    order = _outward(int(degrees.argmax()), np.flatnonzero(degrees).tolist(), neighbour_sets(graph.edges, len(degrees)))
    return np.isin(np.arange(len(degrees)), order[:size])


def _outward(start: int, members: list[int], neighbours: list[set[int]]) -> list[int]:
    """The members in breadth-first order, and then those that cannot be reached."""
    unseen, order = set(members) - {start}, [start]
    for photo in order:
        order += sorted(found := neighbours[photo] & unseen)
        unseen -= found
    return order + sorted(unseen)


def assemble(parts: Sequence[Draft], graph: ViewGraph, seed: int) -> Draft | None:
    """The poses of the largest group of parts that agree, in one frame and without points.

    The similarities between parts are averaged as relative poses are, which spreads a loop's drift over all its seams.
    """
    members = [set(part.photo_ids.tolist()) for part in parts]
    seams = {
        (first, second): found
        for first, second in combinations(range(len(parts)), 2)
        if not members[first].isdisjoint(members[second])
        and (found := similarity_between(parts[second], parts[first], graph, seed))
    }
    if not seams:
        return None
    edges = np.array(list(seams))
    kept = largest_component(edges, len(parts))[edges[:, 0]]
    used, edges = np.unique(edges[kept], return_inverse=True)
    second_from_first, support = (np.array(each)[kept] for each in zip(*seams.values(), strict=True))
    parts = [parts[each] for each in used]
    frames = _common_frames(edges.reshape(-1, 2), second_from_first, support, parts)

    # A photo takes its pose and camera from the part in which it has the most observations.
    parts = [part.transformed(frame) for part, frame in zip(parts, frames, strict=True)]
    counts = np.concatenate([part.observations_per_photo for part in parts])
    best_first = np.argsort(-counts, kind="stable")
    photos, rows = np.unique(np.concatenate([part.photo_ids for part in parts])[best_first], return_index=True)
    intrinsics = [each for part in parts for each in part.intrinsics]
    poses = np.concatenate([part.cam_from_world for part in parts])[best_first[rows]]
    return Draft.posed(photos, [intrinsics[row] for row in best_first[rows]], poses)


def _common_frames(edges: Integers, second_from_first: Floats, support: Integers, parts: Sequence[Draft]) -> Floats:
    """`world_from_part` for each part."""
    linear, trust = second_from_first[:, :3, :3], support.astype(float)
    scales = np.cbrt(np.linalg.det(linear))
    part_from_world = average_rotations(edges, linear / scales[:, None, None], trust)
    log_scales = average_differences(edges, -np.log(scales)[:, None], np.full(len(edges), SCALE_SIGMA), trust)
    world_from_part = np.exp(log_scales)[:, None] * part_from_world.mT

    # Shifts are compared where two parts meet, so that what remains of a turn or scale between them has no lever.
    meetings = [parts[a].centres[np.isin(parts[a].photo_ids, parts[b].photo_ids)].mean(axis=0) for a, b in edges]
    in_first = np.array(meetings)[..., None]
    in_second = linear @ in_first + second_from_first[:, :3, 3:]
    differences = (world_from_part[edges[:, 0]] @ in_first - world_from_part[edges[:, 1]] @ in_second)[..., 0]
    depths = np.exp(log_scales[:, 0]) * [part.viewing_distance for part in parts]
    shifts = average_differences(edges, differences, SHIFT_SIGMA_DEPTHS * depths[edges[:, 0]], trust)
    return np.concatenate([world_from_part, shifts[..., None]], axis=2)
