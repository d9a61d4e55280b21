import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tiepoint.features.neighbours import match_descriptors, nearest


@pytest.mark.parametrize(("queries", "candidates"), [(1, 1), (70, 3), (200, 333)])
def test_nearest_agrees_with_brute_force(queries, candidates, rng):
    a, b = (rng.integers(0, 128, (count, 128), np.uint8) for count in (queries, candidates))
    distances = cdist(a, b, "sqeuclidean")
    np.testing.assert_allclose(distances[np.arange(queries), nearest(a, b)], distances.min(axis=1), atol=1)


def test_only_unambiguous_matches_of_one_polarity_are_kept(rng):
    first = rng.integers(0, 100, (100, 128), np.uint8)
    second = first[::-1] + 2 * rng.integers(0, 5, first.shape, np.uint8)
    second[99 - 10, 0] ^= 1  # the other polarity
    first[21] = first[20]  # two queries for one candidate
    second[99 - 31] = second[99 - 30]  # two candidates for one query
    matches, ratios = match_descriptors(first, second, 0.8)
    assert matches.tolist() == [[row, 99 - row] for row in range(100) if row not in (10, 20, 21, 30, 31)]
    assert ratios.max() < 0.2


def test_no_descriptors_give_no_matches(rng):
    some = rng.integers(0, 100, (9, 128), np.uint8)
    assert len(match_descriptors(some, some[:0], 0.8)[0]) == len(match_descriptors(some[:0], some, 0.8)[0]) == 0
