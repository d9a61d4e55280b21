from dataclasses import replace

import numpy as np
from scenes import centre_error, disturbed, make_scene, project

from tiepoint.bundle.adjust import adjust_with
from tiepoint.bundle.options import AdjustOptions
from tiepoint.mapping.redundancy import MAX_TRACK_LENGTH, adjust_capture, leading_keyframes, with_short_tracks
from tiepoint.mapping.uncertainty import after_best_similarity, capture_errors, pose_sigmas


def test_long_tracks_are_dealt_out_with_their_geometry_and_their_reach(rng):
    scene = make_scene(rng, photos=150, points=20, track=100)
    dealt = with_short_tracks(scene)
    assert dealt.track_lengths.max() <= MAX_TRACK_LENGTH
    np.testing.assert_array_equal(dealt.points[:20], scene.points)
    np.testing.assert_array_equal(np.sort(dealt.reprojection_errors()), np.sort(scene.reprojection_errors()))
    assert min(np.ptp(dealt.photo_index[dealt.point_index == point]) for point in range(len(dealt.points))) > 100
    assert len(with_short_tracks(scene, 0.5).points) == len(dealt.points) / 2


def slow_video(rng, stops=12, frames=30, points=300):
    """The camera lingers at each stop, and every frame sees most points."""
    scene = make_scene(rng, photos=stops, points=points, noise=0)
    photo_index, point_index = np.nonzero(rng.random((stops * frames, points)) < 0.7)
    observed = {"photo_index": photo_index, "point_index": point_index, "pixels": np.zeros((len(photo_index), 2))}
    poses = {"cam_from_world": scene.cam_from_world.repeat(frames, axis=0), "camera_of_photo": [0] * (stops * frames)}
    scene = disturbed(replace(scene, **observed, **poses), rng, 0.03)
    return replace(scene, pixels=project(scene) + rng.normal(0, 0.5, (len(photo_index), 2)))


def test_keyframes_give_nearly_the_poses_and_error_bars_of_the_whole_adjustment(rng):
    truth = slow_video(rng)
    start, options = disturbed(truth, rng), AdjustOptions(free_intrinsics=[["f"]], scale=1.0)
    assert len(set(leading_keyframes(start, np.empty(0, int)))) == 12
    whole, led = adjust_with(start, options).scene, adjust_capture(start, options).scene
    assert centre_error(led, truth) < 1.2 * centre_error(whole, truth)
    assert led.reprojection_errors().mean() < 1.02 * whole.reprojection_errors().mean()
    of_whole, of_led = (
        pose_sigmas(after_best_similarity(capture_errors(led, options, keyframes).poses, led.centres))[0]
        for keyframes in (range(led.photo_count), ())
    )
    assert 0.9 < np.median(of_led / of_whole) < 1.6


def test_measured_photos_and_those_with_points_of_their_own_are_keyframes(rng):
    scene = slow_video(rng)
    only_in_two = np.isin(scene.photo_index, [3, 4]) == (scene.point_index < 50)
    leaders = leading_keyframes(scene.select_observations(only_in_two), np.array([7]))
    assert leaders[:9].tolist() == [0, 0, 0, 3, 4, 0, 0, 7, 0]
