from dataclasses import replace

import numpy as np
import pytest
from photographs import CAMERA

from tiepoint.demo.captures import loop
from tiepoint.demo.renderer import World, render
from tiepoint.features import matching, shortlist
from tiepoint.features.extraction import features_of
from tiepoint.features.matching import match_edge, match_photos
from tiepoint.photos.photo import Photo

COUNT = 60


@pytest.fixture(scope="module")
def shuffled_loop():
    places = np.random.default_rng(0).permutation(COUNT)
    pictures = [render(World(), CAMERA, pose) for pose in loop(COUNT)[places]]
    photos = [Photo(str(index), None, CAMERA.width, CAMERA.height) for index in range(COUNT)]
    return places, pictures, photos, [features_of(each) for each in pictures]


def test_a_shuffled_loop_is_linked_all_round_with_few_pairs_and_no_false_ones(shuffled_loop):
    places, _, photos, features = shuffled_loop
    tried = []
    pairs = match_photos(photos, features, on_pairs=tried.extend)
    gaps = np.array([abs(places[pair.first] - places[pair.second]) for pair in pairs])
    gaps = np.minimum(gaps, COUNT - gaps)
    assert np.sum(gaps == 1) == COUNT
    assert gaps.max() < 12
    assert len(tried) < 7 * COUNT

    again = []
    known = {(pair.first, pair.second): pair for pair in tried}
    assert match_photos(photos, features, known=known, on_pairs=again.extend) == pairs
    assert again == []


def test_groups_that_the_shortlist_keeps_apart_are_linked(shuffled_loop, monkeypatch):
    places, _, photos, features = shuffled_loop
    is_apart, edges = places < 10, np.column_stack(np.triu_indices(COUNT, 1))
    monkeypatch.setattr(matching, "shortlist", lambda *_: edges[is_apart[edges[:, 0]] == is_apart[edges[:, 1]]])
    linked = [{places[pair.first], places[pair.second]} for pair in match_photos(photos, features)]
    assert {9, 10} in linked
    assert {0, COUNT - 1} in linked


def test_a_watermark_does_not_join_unrelated_photos(shuffled_loop):
    places, pictures, photos, _ = shuffled_loop
    first, opposite, other = (pictures[np.argmax(places == place)].copy() for place in (0, 30, 15))
    first[-70:, -160:] = opposite[-70:, -160:] = other[-70:, -160:]
    assert len(match_edge(photos, [features_of(first), features_of(opposite)], 0, (0, 1)).matches) == 0


def test_gps_neighbours_are_shortlisted_whatever_they_look_like(shuffled_loop, rng):
    places, _, photos, _ = shuffled_loop
    located = [replace(photo, gps=(52 + 1e-4 * place, 179.99, 0)) for photo, place in zip(photos, places, strict=True)]
    edges = shortlist.shortlist(located, list(rng.integers(0, 128, (COUNT, 50, 128), np.uint8)), rng)
    assert np.sum(abs(np.diff(places[edges])) <= 3) == 3 * COUNT - 6


def test_splitting_many_vectors_still_finds_the_nearest(rng, monkeypatch):
    monkeypatch.setattr(shortlist, "LEAF_SIZE", 100)
    vectors = np.repeat(rng.normal(size=(500, 32)), 2, axis=0) + rng.normal(0, 0.2, (1000, 32))
    found = set(map(tuple, shortlist._nearest_rows(vectors, 3, rng).tolist()))
    assert sum((row, row + 1) in found for row in range(0, 1000, 2)) > 490
