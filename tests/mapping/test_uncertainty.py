"""The error bars against the errors of repeated experiments."""

from dataclasses import replace

import numpy as np
import pytest
from photographs import similarity_onto
from scipy.spatial.distance import pdist
from synthetic import CAMERA, capture

import tiepoint as tp
from tiepoint.demo.captures import orbit, survey
from tiepoint.geometry.pose import centres_of
from tiepoint.mapping.mapper import map_photos
from tiepoint.mapping.uncertainty import Uncertainty, largest_sigmas


def ratios_in_one_experiment(rng, flaw_px, is_real):
    """Of errors to sigmas: for positions, for points, and for the focal length."""
    points = rng.uniform(-9, 9, (1500, 3)) * [1, 1, 0.5]
    camera, breathing = CAMERA.with_params([850, *rng.normal([500, 375], 1), -0.04]), 1e-3 * is_real
    if is_real:  # with a little of every term, as the priors expect
        params = rng.normal([850, 850, 500, 375, -0.04, 0, 0, 0], [0, 1.7, 10, 10, 0, 0.03, 0.002, 0.002])
        camera = tp.Camera("OPENCV", camera.width, camera.height, params)
    made = capture(orbit(8, arc_deg=120), points, rng, camera)
    waves, phases = rng.normal(0, 0.006, (2, 2)), rng.uniform(0, 6, 2)
    for each in made.features:
        each.keypoints[:, :2] += flaw_px * np.sin(each.keypoints[:, :2] @ waves + phases)
        each.keypoints[:, :2] += rng.normal(0, breathing) * (each.keypoints[:, :2] - [500, 375])
    mapping = map_photos(*made.inputs())
    scene, true_centres = mapping.scenes[0], centres_of(made.poses)
    stated, to_truth = Uncertainty.of(scene, mapping.calibrations[0]), similarity_onto(scene.centres, true_centres)
    scale, true_points = pdist(true_centres).max() / pdist(scene.centres).max(), np.empty_like(scene.points)
    true_points[scene.point_index] = points[
        [made.seen[photo][row] for photo, row in zip(scene.photo_index, scene.keypoint_index, strict=True)]
    ]
    return (
        made.position_errors(scene) / (scale * stated.position_sigmas),
        np.linalg.norm(to_truth(scene.points) - true_points, axis=1) / (scale * stated.point_sigmas),
        abs(scene.cameras[0].params[:1] - 850) / stated.camera_sigmas[0][:1],
    )


@pytest.mark.parametrize(("flaw_px", "is_real", "least_ratio"), [(0, False, 0.15), (1, False, 0.15), (1, True, 0.4)])
def test_error_bars_cover_the_truth_and_not_much_more(flaw_px, is_real, least_ratio, rng):
    """A camera that is better than real ones gets wider bars than it needs: its photos cannot prove that it is."""
    positions, points, focals = map(
        np.concatenate, zip(*(ratios_in_one_experiment(rng, flaw_px, is_real) for _ in range(6)), strict=True)
    )
    for ratios, least in (positions, least_ratio), (points, 0.15):
        assert least < np.median(ratios) < 2 and np.mean(ratios < 3) > 0.9
    assert np.median(focals) < 2


def test_a_focal_length_that_only_exif_gives_is_as_uncertain_as_exif(rng):
    ground = rng.uniform([-45, -25, 0], [45, 25, 0], (2500, 3))
    mapping = map_photos(*capture(survey(3, 6, shake_deg=0), ground, rng, reach=8, focal_length=880).inputs())
    (camera,), (sigmas,) = (
        mapping.scenes[0].cameras,
        Uncertainty.of(mapping.scenes[0], mapping.calibrations[0]).camera_sigmas,
    )
    assert abs(camera.focal_length - 850) < 2 * sigmas[0] < 0.2 * 850


def test_a_photo_whose_observations_say_little_is_not_determined(rng):
    mapping = map_photos(*capture(orbit(10, arc_deg=120), rng.uniform(-9, 9, (900, 3)), rng).inputs())
    scene = mapping.scenes[0]
    vague = replace(scene, sigmas=np.where(scene.photo_index == 4, 1e4, 1) * scene.sigmas)
    assert np.flatnonzero(~Uncertainty.of(vague, mapping.calibrations[0]).is_determined).tolist() == [4]


def test_a_long_straight_strip_is_determined_and_its_roll_is_not_fitted_to_noise(rng):
    ground = rng.uniform([-320, -15, 0], [320, 15, 6], (9000, 3))
    mapping = map_photos(*capture(survey(1, 200, step_m=3), ground, rng, focal_length=850).inputs())
    stated = Uncertainty.of(mapping.scenes[0], mapping.calibrations[0])
    assert stated.is_determined.all() and np.median(stated.rotation_sigmas_deg) < 2


def test_fixing_a_camera_whose_pixels_are_not_square_narrows_the_error_bars(rng):
    camera, sigmas = tp.Camera("PINHOLE", 1000, 750, [750, 1000, 500, 375]), []
    made = capture(orbit(10, arc_deg=120), rng.uniform(-9, 9, (900, 3)), rng, camera, camera=camera)
    for is_fixed in True, False:
        mapping = map_photos([replace(each, camera_is_fixed=is_fixed) for each in made.photos], *made.inputs()[1:])
        scene = mapping.scenes[0]
        sigmas.append(Uncertainty.of(scene, mapping.calibrations[0]).position_sigmas.mean() / scene.viewing_distance)
    assert sigmas[0] < 1.1 * sigmas[1]


def test_largest_sigmas_are_lapacks(rng):
    roots = rng.normal(size=(200, 3, 3)) * 10.0 ** rng.uniform(-6, 6, (200, 1, 3))
    covariances = np.r_[roots @ roots.mT, [np.eye(3), np.zeros((3, 3))]]
    np.testing.assert_allclose(largest_sigmas(covariances) ** 2, np.linalg.eigvalsh(covariances)[:, -1], rtol=1e-6)
    assert largest_sigmas(np.diag([np.inf] * 3)[None]) == np.inf
