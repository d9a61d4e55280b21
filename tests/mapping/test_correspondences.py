import numpy as np
import pytest
from scenes import centre_error, make_scene

import tiepoint as tp


@pytest.fixture
def truth(rng):
    return make_scene(rng, photos=12, points=900, track=5, reach=7)


def tracks_of(scene, rng, wrong_share=0.05):
    is_wrong = rng.random(len(scene.pixels)) < wrong_share
    pixels = scene.pixels + is_wrong[:, None] * rng.uniform(30, 90, scene.pixels.shape)
    return {"photo_index": scene.photo_index, "point_index": 7 * scene.point_index + 100, "pixels": pixels}


@pytest.mark.parametrize("known", ["sizes", "cameras"])
def test_tracks_alone_give_poses_calibration_and_points(truth, known, rng):
    scene = tp.map_tracks(
        **tracks_of(truth, rng), **{known: {"sizes": (1000, 800), "cameras": truth.cameras[0]}[known]}
    )
    assert scene.photo_ids.tolist() == list(range(12))
    assert centre_error(scene, truth) < 0.01
    assert scene.cameras[0].focal_length == pytest.approx(800, rel=0.01)
    assert len(scene.points) > 890
    assert scene.reprojection_errors().mean() < 0.6


def test_known_poses_give_the_points_under_their_own_numbers(truth, rng):
    poses = {name: getattr(truth, name) for name in ("cameras", "camera_of_photo", "cam_from_world")}
    scene = tp.triangulate(**poses, **tracks_of(truth, rng))
    errors = np.linalg.norm(scene.points - truth.points[(scene.point_ids - 100) // 7], axis=1)
    assert len(errors) > 890
    assert np.quantile(errors, 0.98) < 0.015
    np.testing.assert_allclose(scene.cam_from_world, truth.cam_from_world, atol=1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"sizes": None}, "either"),
        ({"sizes": None, "cameras": []}, "either"),
        ({"sizes": (300, 200)}, "outside their photos"),
        ({"sizes": (0, 5)}, "positive width"),
        ({"sizes": [(1000, 800)] * 3}, "there are 3 photos"),
        ({"pixels": np.zeros((3, 2))}, "rows"),
        ({"photo_index": []}, "photo_index"),
    ],
)
def test_bad_tracks_are_refused(truth, change, message, rng):
    with pytest.raises(tp.InputError, match=message):
        tp.map_tracks(**{**tracks_of(truth, rng), "sizes": (1000, 800), **change})


def test_random_tracks_hold_no_answer(truth, rng):
    with pytest.raises(tp.EstimationError, match="No two photos share"):
        tp.map_tracks(**tracks_of(truth, rng) | {"pixels": rng.uniform(0, 800, truth.pixels.shape)}, sizes=(1000, 800))


def test_matches_of_pairs_alone_are_enough_where_they_form_cycles(rng):
    truth = make_scene(rng, photos=8, points=4000, track=3, reach=3, noise=0.3)
    truth = truth.select_points(truth.track_lengths == 2)
    scene = tp.map_tracks(**tracks_of(truth, rng, wrong_share=0), cameras=truth.cameras[0])
    assert scene.photo_count == 8
    assert centre_error(scene, truth) < 0.02
