"""Which blocks of the reduced system are not zero, in an order of the nodes that keeps them near the diagonal."""

from typing import Any, NamedTuple

import numpy as np

from tiepoint.arrays import Integers, Mask
from tiepoint.bundle.tracks import Tracks
from tiepoint.bundle.unknowns import NO_NODE, POSE_SIZE, Unknowns
from tiepoint.errors import InputError
from tiepoint.geometry.graphs import reverse_cuthill_mckee, unique_edges, unique_pairs
from tiepoint.jit import inlined, kernel
from tiepoint.lanes import LANES, unsigned
from tiepoint.parallel import run_ranges

MAX_SYSTEM_GIGABYTES = 4  # elimination takes up to twice as much again
MAX_NODES_TAKEN_AS_DENSE = 32
MIN_PHOTOS_OF_HUB = 32  # a camera that more photos share goes last, since it would pull them all into one band


class Pattern(NamedTuple):
    """The upper triangle, row by row. Every row begins with its diagonal block."""

    starts: Integers
    rows: Integers
    columns: Integers
    first_hub: int
    table: Integers  # the block at each place from a row's diagonal to its last ordinary column, then at each hub
    table_origin: Integers  # nodes×2: where column 0 would lie in `table`, for ordinary columns and for hubs


@inlined
def block_at(pattern: Pattern, row: Any, column: Any) -> Any:
    """The number of a block with `row <= column`. From Python it takes arrays too."""
    return pattern.table[pattern.table_origin[row, (column >= pattern.first_hub) * 1] + column]


def check_size(block_count: int, block_entries: int) -> None:
    if block_count * block_entries * 8 > MAX_SYSTEM_GIGABYTES * 1e9:
        raise InputError(
            f"{block_count:,} or more pairs of photos share points, which would take over {MAX_SYSTEM_GIGABYTES} GB. "
            "Split the longest tracks, or keep fewer of the photos that show the same view."
        )


def order_nodes(unknowns: Unknowns, tracks: Tracks, held: Mask, prior_edges: Integers) -> tuple[Unknowns, Pattern]:
    """Points that are `held` are not eliminated, and so tie no photos together."""
    count = len(unknowns.free)
    if count <= MAX_NODES_TAKEN_AS_DENSE:
        return unknowns, _pattern(np.argwhere(~np.tri(count, dtype=bool)), count, count)
    users = np.bincount(unknowns.shared_node + 1, minlength=count + 1)[1:]
    order, pattern = ordered_pattern(np.vstack([_edges(unknowns, tracks, held), prior_edges]), users)
    return unknowns.reordered(order), pattern


def ordered_pattern(edges: Integers, users: Integers) -> tuple[Integers, Pattern]:
    """An order of the nodes, each of which so many photos use, and the pattern of these edges in it."""
    edges, count, is_hub = unique_edges(edges), len(users), users > MIN_PHOTOS_OF_HUB
    ordinary = edges[~is_hub[edges].any(axis=1)]
    orders = [np.arange(count), reverse_cuthill_mckee(ordinary, count)]
    order = min(orders, key=lambda order: _factorisation_work(np.argsort(order)[ordinary], count))
    order = order[np.argsort(is_hub[order], kind="stable")]
    return order, _pattern(np.argsort(order)[edges], count, count - is_hub.sum())


def _pattern(edges: Integers, count: int, first_hub: int) -> Pattern:
    nodes = np.arange(count)
    keys = np.sort(np.concatenate([np.minimum(*edges.T) << 32 | np.maximum(*edges.T), nodes << 32 | nodes]))
    rows, columns = keys >> 32, keys & 0xFFFFFFFF
    starts = np.searchsorted(rows, np.arange(count + 1))
    spans = np.ones(count, int)
    np.maximum.at(spans, rows, np.where(columns < first_hub, columns - rows + 1, 0))
    ends = np.cumsum(spans + count - first_hub)
    origins = np.column_stack([ends - (count - first_hub) - spans - nodes, ends - count])
    pattern = Pattern(starts, rows, columns, int(first_hub), np.empty(ends.max(initial=0), np.int32), origins)
    pattern.table[origins[rows, (columns >= first_hub) * 1] + columns] = np.arange(len(keys))
    return pattern


def _edges(unknowns: Unknowns, tracks: Tracks, held: Mask) -> Integers:
    """The pairs of nodes that share a point."""
    point_count = len(tracks.starts) - 1
    keys = run_ranges(
        lambda *points: _photo_pairs(tracks, held, *points), point_count, grain=max(10_000, point_count // 8 + 1)
    )
    pairs = unique_pairs(np.column_stack(np.divmod(np.concatenate(keys), 1 << 32)))
    first, second = (np.concatenate([photos, np.flatnonzero(tracks.per_photo)]) for photos in pairs.T)
    kinds = [nodes for nodes in (unknowns.photo_node, unknowns.shared_node) if nodes.max() > NO_NODE]
    edges = [np.column_stack([one[first], other[second]]) for one in kinds for other in kinds]
    for point in np.flatnonzero(unknowns.point_node > NO_NODE):
        photos = tracks.photo[tracks.starts[point] : tracks.starts[point + 1]]
        edges += [np.column_stack(np.broadcast_arrays(nodes[photos], unknowns.point_node[point])) for nodes in kinds]
    joined = np.vstack([np.empty((0, 2), int), *edges])
    return joined[np.minimum(*joined.T) > NO_NODE]


def _photo_pairs(tracks: Tracks, held: Mask, start: int, stop: int) -> Integers:
    keys = np.full(1 << (64 * len(tracks.per_photo)).bit_length(), -1)
    while not _hash_pairs(tracks.starts[start : stop + 1], tracks.photo, held[start:stop], keys):
        check_size(len(keys) // 3, POSE_SIZE * LANES)
        keys = np.full(4 * len(keys), -1)
    return keys[keys >= 0]


@kernel
def _hash_pairs(starts: Integers, photos: Integers, held: Mask, keys: Integers) -> bool:
    """Put the pairs of photos in each track into an open hash table. False if it proves too small."""
    room, mask = len(keys) // 3, np.uint64(len(keys) - 1)
    for point in range(len(starts) - 1):
        for one in range(starts[point] + 1, 0 if held[point] else starts[point + 1]):
            for other in range(starts[point], one):
                first, second = np.int64(photos[unsigned(one)]), np.int64(photos[unsigned(other)])
                key = min(first, second) << 32 | max(first, second)
                slot = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(34) & mask
                while keys[slot] != key:
                    if keys[slot] < 0:
                        keys[slot], room = key, room - 1
                        if room == 0:
                            return False
                    else:
                        slot = slot + np.uint64(1) & mask
    return True


def _factorisation_work(edges: Integers, count: int) -> float:
    reach = np.zeros(count, int)
    np.maximum.at(reach, np.maximum(*edges.T), np.abs(edges[:, 0] - edges[:, 1]))
    fronts = np.cumsum(np.bincount(np.arange(count) - reach, minlength=count) - 1)
    return np.square(fronts, dtype=float).sum()
