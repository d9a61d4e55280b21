import numpy as np
from scipy.sparse import coo_array, csr_matrix
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree, shortest_path

from tiepoint.geometry import graphs
from tiepoint.geometry.graphs import tree_distances


def test_forest_and_components_agree_with_scipy(rng):
    edges = graphs.unique_edges(rng.integers(0, 60, (60, 2)))
    weights = rng.uniform(1, 2, len(edges))
    matrix = coo_array((-weights, tuple(edges.T)), (60, 60))
    np.testing.assert_allclose(
        weights[graphs.heaviest_forest(edges, weights, 60)].sum(), -minimum_spanning_tree(matrix).sum()
    )
    ours, theirs = graphs.component_labels(edges, 60), connected_components(matrix, directed=False)[1]
    assert ((ours == ours[:, None]) == (theirs == theirs[:, None])).all()


def test_best_at_each_node_agrees_with_a_loop(rng):
    edges = graphs.unique_edges(rng.integers(0, 12, (60, 2)))
    scores = rng.random(len(edges))
    at_node = [np.flatnonzero((edges == node).any(axis=1)) for node in range(12)]
    expected = {row for rows in at_node for row in sorted(rows, key=lambda row: -scores[row])[:2]}
    assert set(np.flatnonzero(graphs.best_at_each_node(edges, scores, 2))) == expected


def test_bridges_are_the_edges_whose_removal_parts_their_ends(rng):
    edges = graphs.unique_edges(rng.integers(0, 40, (50, 2)))
    labels = [graphs.component_labels(np.delete(edges, row, axis=0), 40)[edge] for row, edge in enumerate(edges)]
    assert graphs.bridges(edges, 40).tolist() == [first != second for first, second in labels]


def test_distances_in_a_tree_are_its_shortest_paths(rng):
    tree = rng.permutation(40)[np.column_stack([rng.integers(np.arange(1, 40)), np.arange(1, 40)])]
    lengths, pairs = rng.random(39), rng.integers(40, size=(100, 2))
    expected = shortest_path(csr_matrix((lengths, tree.T), (40, 40)), directed=False)[pairs[:, 0], pairs[:, 1]]
    np.testing.assert_allclose(tree_distances(tree, lengths, pairs), expected)
