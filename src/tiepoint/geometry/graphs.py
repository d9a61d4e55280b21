"""Graphs given as an m×2 array of the nodes that each edge joins."""

import numpy as np

from tiepoint.arrays import Floats, Integers, Mask
from tiepoint.jit import inlined, kernel


def unique_edges(edges: Integers) -> Integers:
    """Each edge once, with its lower node first, sorted, and without loops."""
    return unique_pairs(np.column_stack([np.minimum(*edges.T), np.maximum(*edges.T)])[edges[:, 0] != edges[:, 1]])


def unique_pairs(pairs: Integers) -> Integers:
    """The distinct rows of an m×2 array of indices, sorted."""
    keys = np.sort(pairs[:, 0].astype(np.int64) << 32 | pairs[:, 1])
    keys = keys[np.diff(keys, prepend=-1) > 0]  # several times as fast as np.unique, which hashes
    return np.column_stack([keys >> 32, keys & 0xFFFFFFFF])


def best_at_each_node(edges: Integers, scores: Floats | Integers, quota: int | Integers) -> Mask:
    """The edges that are among the `quota` highest scoring at either end. A quota may be given for each node."""
    nodes = edges.ravel()
    order = np.lexsort((-np.repeat(scores, 2), nodes))
    rank = np.empty(len(nodes), int)
    rank[order] = np.arange(len(nodes)) - np.searchsorted(nodes[order], nodes[order])
    is_best = rank < (quota if isinstance(quota, int) else quota[nodes])
    return is_best[::2] | is_best[1::2]


def heaviest_forest(edges: Integers, weights: Floats | Integers, node_count: int) -> Mask:
    """The edges of the maximum spanning forest (Kruskal's method)."""
    return _grow_forest(edges, np.argsort(-weights, kind="stable"), node_count)[0]


def component_labels(edges: Integers, node_count: int) -> Integers:
    """For each node, the lowest node that it is connected to."""
    return _grow_forest(edges, np.arange(len(edges)), node_count)[1]


def largest_component(edges: Integers, node_count: int) -> Mask:
    labels = component_labels(edges, node_count)
    return labels == np.bincount(labels).argmax()


def bridges(edges: Integers, node_count: int) -> Mask:
    """The edges that lie on no cycle.

    Each edge outside a spanning forest gets random bits, which cancel under XOR wherever its cycle does not pass
    (Pritchard and Thurimella 2011). The forest is then peeled from its leaves.
    """
    in_forest = heaviest_forest(edges, np.zeros(len(edges)), node_count)
    bits = np.where(in_forest, 0, np.random.default_rng(0).integers(1, 2**62, len(edges)))
    at_node, edge_at_node = np.zeros((2, node_count), np.int64)
    np.bitwise_xor.at(at_node, edges, bits[:, None])
    np.bitwise_xor.at(edge_at_node, edges[in_forest], np.flatnonzero(in_forest)[:, None])
    degrees = np.bincount(edges[in_forest].ravel(), minlength=node_count)
    for leaf in (leaves := np.flatnonzero(degrees == 1).tolist()):
        if degrees[leaf]:
            edge = edge_at_node[leaf]
            other, bits[edge] = edges[edge].sum() - leaf, at_node[leaf]
            at_node[other] ^= bits[edge]
            edge_at_node[other] ^= edge
            degrees[[leaf, other]] -= 1
            leaves += [other] if degrees[other] == 1 else []
    return bits == 0


def neighbour_sets(edges: Integers, node_count: int) -> list[set[int]]:
    neighbours: list[set[int]] = [set() for _ in range(node_count)]
    for first, second in edges.tolist():
        neighbours[first].add(second)
        neighbours[second].add(first)
    return neighbours


def tree_distances(tree: Integers, lengths: Floats, pairs: Integers) -> Floats:
    """The length of the path between each pair of nodes in a tree that spans them all."""
    count = len(tree) + 1
    rank = np.argsort(reverse_cuthill_mckee(tree, count)[::-1])  # breadth first, so a parent precedes its children
    parents, children = np.sort(rank[tree], axis=1).T
    parent, step, distances = np.zeros(count, np.int64), np.zeros(count), np.zeros(len(pairs))
    parent[children], step[children] = parents, lengths
    _climb(parent, step, rank[pairs], distances)
    return distances


@kernel
def _climb(parent: Integers, step: Floats, pairs: Integers, distances: Floats) -> None:
    for row in range(len(pairs)):
        one, other = pairs[row, 0], pairs[row, 1]
        while one != other:
            one, other = min(one, other), max(one, other)
            distances[row] += step[other]
            other = parent[other]


def expand_ranges(starts: Integers, counts: Integers) -> tuple[Integers, Integers]:
    """For every member of every range `start, start + 1, …`: the range's number and the member."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts - counts.cumsum() + counts)[owner]


@inlined
def find_root(parent: Integers, node: int) -> int:
    """The representative of a node's set in a union-find forest, halving the path on the way."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


def _grow_forest(edges: Integers, order: Integers, node_count: int) -> tuple[Mask, Integers]:
    in_forest, parent = np.zeros(len(edges), bool), np.arange(node_count)
    _join_in_order(np.array(edges, np.int64, order="C"), order, parent, in_forest)
    return in_forest, parent


@kernel
def _join_in_order(edges: Integers, order: Integers, parent: Integers, in_forest: Mask) -> None:
    for edge in order:
        first, second = find_root(parent, edges[edge, 0]), find_root(parent, edges[edge, 1])
        in_forest[edge] = first != second
        parent[max(first, second)] = min(first, second)
    for node in range(len(parent)):
        parent[node] = parent[parent[node]]


def reverse_cuthill_mckee(edges: Integers, count: int) -> Integers:
    """Breadth-first order, from a far end of each connected part (George and Liu 1981, chapter 4)."""
    sources, targets = edges.ravel(), edges[:, ::-1].ravel()
    degrees = np.bincount(sources, minlength=count)
    neighbours = targets[np.argsort(sources * count + degrees[targets])]
    starts, order = np.concatenate([[0], degrees.cumsum()]), np.argsort(degrees, kind="stable")
    for _ in range(3):
        roots, order = order, np.empty(count, np.int64)
        _breadth_first(starts, neighbours, roots, np.zeros(count, bool), order)
        order = order[::-1].copy()
    return order


@kernel
def _breadth_first(starts: Integers, neighbours: Integers, roots: Integers, met: Integers, order: Integers) -> None:
    head = tail = 0
    for root in roots:
        if not met[root]:
            order[tail], met[root], tail = root, True, tail + 1
        while head < tail:
            for entry in range(starts[order[head]], starts[order[head] + 1]):
                node = neighbours[entry]
                if not met[node]:
                    order[tail], met[node], tail = node, True, tail + 1
            head += 1
