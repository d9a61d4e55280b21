import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from tiepoint.geometry.graphs import unique_edges
from tiepoint.mapping.poses.averaging import average_differences
from tiepoint.mapping.poses.rotations import average_rotations


def ring_edges(count, reach=3):
    return unique_edges(
        np.array([(node, (node + gap) % count) for node in range(count) for gap in range(1, reach + 1)])
    )


def errors_deg(found, truth):
    frames = Rotation.from_matrix(found).inv() * truth
    return np.degrees((frames * frames.mean().inv()).magnitude())


@pytest.mark.parametrize("count", [60, 500])  # solved densely, and iteratively
def test_false_edges_are_outvoted_however_heavy(count, rng):
    truth, false = Rotation.random(count, rng), rng.integers(0, count, (count // 3, 2))
    edges = unique_edges(np.r_[ring_edges(count), false])
    is_false = np.minimum(np.diff(edges), count - np.diff(edges))[:, 0] > 3
    noise = Rotation.from_rotvec(rng.normal(0, np.where(is_false, 2, 0.001)[:, None], (len(edges), 3)))
    relative = (noise * truth[edges[:, 1]] * truth[edges[:, 0]].inv()).as_matrix()
    assert errors_deg(average_rotations(edges, relative, 100.0 + 100 * is_false), truth).max() < 1


def test_a_long_loop_closes_after_a_large_drift(rng):
    edges, count = ring_edges(300), 300
    truth = Rotation.from_rotvec(np.outer(np.arange(count) * 2 * np.pi / count, [0, 0, 1]))
    steps = Rotation.from_matrix((truth[edges[:, 1]] * truth[edges[:, 0]].inv()).as_matrix()).as_rotvec()
    overshooting = Rotation.from_rotvec(1.2 * steps).as_matrix()  # 72° too far in all
    assert errors_deg(average_rotations(edges, overshooting, rng.uniform(90, 110, len(edges))), truth).max() < 3


def test_repeated_structure_does_not_fold_a_chain():
    truth = Rotation.from_rotvec(np.outer(np.arange(30) * 0.1, [0, 0, 1]))
    chain = [(node, node + gap) for node in range(30) for gap in (1, 2) if node + gap < 30]
    alike = [(a, b) for a in (3, 4, 5) for b in (23, 24, 25)]
    edges, as_seen = np.array(chain + alike), np.array(chain + [(a, b - 20) for a, b in alike])
    relative = (truth[as_seen[:, 1]] * truth[as_seen[:, 0]].inv()).as_matrix()
    weights = np.r_[np.full(len(chain), 500.0), np.full(len(alike), 100.0)]
    assert errors_deg(average_rotations(edges, relative, weights), truth).max() < 0.1


@pytest.mark.parametrize("count", [60, 500])
def test_differences_give_the_values_despite_wrong_ones(count, rng):
    truth, edges = rng.normal(0, 10, (count, 3)), ring_edges(count, 4)
    differences = truth[edges[:, 1]] - truth[edges[:, 0]]
    differences += rng.normal(0, 5, differences.shape) * (rng.random((len(edges), 1)) < 0.05)
    found = average_differences(edges, differences, np.full(len(edges), 0.1), rng.uniform(1, 2, len(edges)))
    np.testing.assert_allclose(found, truth - truth[0], atol=0.02)
