import logging
from dataclasses import replace

import numpy as np
import pytest
from synthetic import CAMERA, capture, points_ahead

import tiepoint as tp
from tiepoint.demo.captures import looking_at, orbit
from tiepoint.features.verification import verify_matches
from tiepoint.mapping.draft import Draft
from tiepoint.mapping.mapper import map_photos
from tiepoint.mapping.view_graph import ViewGraph


def mapped(made):
    (scene,) = map_photos(*made.inputs()).scenes
    assert scene.photo_count == len(made.photos)
    return scene


def round_a_ball(rng, cameras, **header):
    return capture(orbit(12, arc_deg=200), rng.uniform(-9, 9, (900, 3)) * [1, 1, 0.5], rng, cameras, **header)


def centred_at(x, y):
    return CAMERA.with_params([850, x, y, -0.04])


def test_a_principal_point_far_from_the_middle_splits_nothing(rng):
    (camera,) = mapped(round_a_ball(rng, centred_at(400, 280))).cameras
    np.testing.assert_allclose(camera.params[:3], [850, 400, 280], atol=2)


@pytest.mark.parametrize("evidence", ["serial", "folder"])
def test_two_bodies_of_one_model_get_a_camera_each(evidence, rng):
    made = round_a_ball(rng, [centred_at(480, 385), centred_at(520, 360)] * 6)
    made.photos = [
        replace(photo, **({"serial": body} if evidence == "serial" else {"name": f"{body}/{photo.name}"}))
        for photo, body in zip(made.photos, "AB" * 6, strict=True)
    ]
    scene = mapped(made)
    np.testing.assert_allclose(scene.lenses[scene.camera_of_photo, 2], [480, 520] * 6, atol=3)
    assert len(scene.cameras) == 2


def test_folders_of_one_camera_share_it(rng):
    made = round_a_ball(rng, CAMERA)
    made.photos = [replace(photo, name=f"{row // 6}/{photo.name}") for row, photo in enumerate(made.photos)]
    assert len(mapped(made).cameras) == 1


def test_stabilised_frames_share_all_but_their_principal_points(rng):
    centres = rng.uniform([460, 340], [540, 410], (12, 2))
    scene = mapped(made := round_a_ball(rng, [centred_at(*each) for each in centres]))
    lenses = scene.lenses[scene.camera_of_photo]
    np.testing.assert_allclose(lenses[:, 2:4], centres, atol=4)
    assert np.ptp(lenses[:, [0, 4]], axis=0).max() < 1e-9 and made.position_errors(scene).max() < 0.02


def test_a_zoom_while_driving_forward_is_found(rng):
    centres = np.outer(np.arange(20), [1, 0, 0]) + rng.normal(0, 0.02, (20, 3))
    poses, focals = looking_at(centres, centres + rng.normal([10, 0, 0], 0.05, (20, 3))), np.linspace(700, 1000, 20)
    made = capture(
        poses, points_ahead(poses, rng, depths=(5, 25)), rng, [CAMERA.with_params([f, 500, 375, -0.04]) for f in focals]
    )
    scene = mapped(made)
    np.testing.assert_allclose(scene.lenses[scene.camera_of_photo, 0], focals, rtol=0.05)
    assert made.position_errors(scene).max() < 0.1


@pytest.mark.parametrize("model", ["OPENCV_FISHEYE", "SIMPLE_RADIAL_FISHEYE"])
def test_a_named_model_is_kept_and_calibrated_freely(model, rng):
    truth = tp.Camera("SIMPLE_RADIAL_FISHEYE", 1000, 750, [520, 520, 360, 0.02])
    (camera,) = mapped(round_a_ball(rng, truth, camera_model=model)).cameras
    assert camera.model == model
    np.testing.assert_allclose(camera.lens[:4], truth.lens[:4], atol=2)


def test_a_wide_fisheye_gets_back_the_matches_that_a_fundamental_matrix_rejects(rng):
    truth = tp.Camera("SIMPLE_RADIAL_FISHEYE", 1000, 1000, [380, 500, 500, 0])  # 150° across
    made = capture(orbit(10, radius_m=6, height_m=4, arc_deg=200), rng.uniform(-14, 14, (2500, 3)), rng, truth)
    made.pairs = [
        verify_matches(
            (pair.first, pair.second),
            made.features[pair.first],
            made.features[pair.second],
            pair.matches,
            np.zeros(len(pair.matches)),
            1000,
            0,
        )
        for pair in made.pairs
    ]
    verified, rejected = (sum(len(getattr(pair, kind)) for pair in made.pairs) for kind in ("matches", "unverified"))
    assert rejected > verified / 4
    scene = mapped(made)
    graph = ViewGraph.of(*made.inputs())
    assert graph.confirmed_by(Draft.from_scene(scene, scene.photo_ids), 1.0).match_counts.sum() > 0.98 * (
        verified + rejected
    )
    assert made.position_errors(scene).max() < 0.01


def test_each_decision_is_logged_with_its_evidence(rng, caplog):
    with caplog.at_level(logging.INFO, "tiepoint"):
        mapped(round_a_ball(rng, centred_at(400, 280)))
    assert any("free principal point saves" in each and each.endswith(": worth it.") for each in caplog.messages)
