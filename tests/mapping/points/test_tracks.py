from itertools import pairwise

import numpy as np
import pytest
from synthetic import capture, features_at

from tiepoint.demo.captures import orbit
from tiepoint.mapping.keypoints import Keypoints
from tiepoint.mapping.points.spread import TRACKS_PER_PAIR, choose_spread
from tiepoint.mapping.points.tracks import build_tracks, join_matches
from tiepoint.mapping.view_graph import ViewGraph


def graph_of(rng, points):
    return ViewGraph.of(*capture(orbit(6, arc_deg=120), rng.uniform(-5, 5, (points, 3)), rng).inputs())


@pytest.mark.parametrize(("photos", "per_photo"), [(6, 60), (700, 3)])
def test_tracks_agree_with_a_naive_join_and_never_hold_a_photo_twice(rng, photos, per_photo):
    keypoints = Keypoints.of([features_at(np.zeros((per_photo, 2)))] * photos, np.ones((photos, 2), int))
    matches = rng.integers(0, len(keypoints.photo), (2 * len(keypoints.photo), 2), np.int32)
    track_of = {row: {row} for row in range(len(keypoints.photo))}
    for first, second in matches.tolist():
        joined = track_of[first] | track_of[second]
        if len(set(keypoints.photo[list(joined)])) == len(joined):
            track_of |= dict.fromkeys(joined, joined)
    tracks = join_matches(keypoints, matches, np.array([[0, len(matches)]]))
    found = {tuple(tracks.rows[start:stop]) for start, stop in pairwise(tracks.start)}
    assert found == {tuple(sorted(track)) for track in track_of.values() if len(track) > 1}


def test_a_spread_is_small_and_runs_through_every_pair(rng):
    graph = graph_of(rng, 4000)
    tracks = build_tracks(graph)
    spread = tracks.select(choose_spread(tracks, graph, observations=1))
    assert len(spread.rows) < len(tracks.rows) / 4
    for start, stop, _ in graph.match_ranges:
        assert np.isin(graph.matches[start:stop], spread.rows).all(axis=1).sum() >= TRACKS_PER_PAIR
