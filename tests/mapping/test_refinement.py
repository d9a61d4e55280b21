import numpy as np
from scenes import make_scene

from tiepoint.mapping.refinement import MAX_TRACK_LENGTH, with_short_tracks


def test_long_tracks_are_dealt_out_with_their_geometry_and_their_reach(rng):
    scene = make_scene(rng, photos=150, points=20, track=100)
    dealt = with_short_tracks(scene)
    assert dealt.track_lengths.max() <= MAX_TRACK_LENGTH
    np.testing.assert_array_equal(dealt.points[:20], scene.points)
    np.testing.assert_array_equal(np.sort(dealt.reprojection_errors()), np.sort(scene.reprojection_errors()))
    assert min(np.ptp(dealt.photo_index[dealt.point_index == point]) for point in range(len(dealt.points))) > 100
    assert len(with_short_tracks(scene, 0.5).points) == len(dealt.points) / 2
