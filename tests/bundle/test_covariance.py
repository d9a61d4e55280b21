from dataclasses import replace

import numpy as np
import pytest
from scenes import camera_of, dense_system, make_scene, project
from scipy.stats import chi2

import tiepoint as tp
from tiepoint.bundle import cholesky, inversion


def assert_close(actual, expected):
    sigmas = np.sqrt(expected.diagonal(axis1=-2, axis2=-1)) + 1e-12
    assert np.abs((actual - expected) / sigmas[..., None] / sigmas[..., None, :]).max() < 1e-3


@pytest.mark.parametrize(
    ("models", "photos"),
    [
        (["OPENCV"], 6),
        (["RADIAL"] * 6, 6),
        (["SIMPLE_RADIAL"] * 5 + ["OPENCV"], 6),
        (["SIMPLE_RADIAL"], 40),
        (["SIMPLE_PINHOLE"] * 20, 40),
    ],
)
def test_matches_the_dense_inverse(rng, models, photos):
    scene = make_scene(rng, models, photos, points=max(60, 4 * photos), track=5, reach=min(photos, 8))
    scene = replace(scene, sigmas=rng.uniform(0.3, 1, len(scene.pixels)))
    options = {"loss": "squared", "fixed_poses": [0, 3], "fixed_points": [7]}
    result = tp.adjust(scene, covariance=True, **options)
    _, jacobian, free = dense_system(result.scene, [0, 3], [7])
    dense = np.zeros((len(free), len(free)))
    dense[np.ix_(free, free)] = np.linalg.inv(jacobian.T @ jacobian)
    start, covariance = 0, result.covariance
    for block in *covariance.poses, *covariance.intrinsics, *covariance.points:
        assert_close(block, dense[start : start + len(block), start : start + len(block)])
        start += len(block)
    alone = tp.adjust(result.scene, covariance="intrinsics", max_iterations=0, **options).covariance
    assert alone.poses is None
    for actual, expected in zip(alone.intrinsics, covariance.intrinsics, strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("fixed", [[0, 1], [98, 99]])
def test_rounding_does_not_grow_along_a_chain_of_photos(rng, fixed):
    first = np.repeat(range(97), 4)
    scene = tp.Scene(
        cameras=[camera_of("PINHOLE")],
        camera_of_photo=np.zeros(100, int),
        cam_from_world=[np.c_[np.eye(3), [-step, 0, 0]] for step in range(100)],
        points=rng.uniform([0, -3, 4], [3, 3, 10], (len(first), 3)) + np.outer(first, [1, 0, 0]),
        photo_index=(first[:, None] + range(4)).ravel(),
        point_index=np.repeat(range(len(first)), 4),
        pixels=np.zeros((4 * len(first), 2)),
        sigmas=np.ones(4 * len(first)),
    )
    scene = replace(scene, pixels=project(scene))
    poses = tp.adjust(scene, "squared", fixed_poses=fixed, free_intrinsics=(), covariance=True).covariance.poses
    _, jacobian, _ = dense_system(scene, fixed, fixed_names=scene.cameras[0].param_names)
    root = np.linalg.inv(np.linalg.qr(jacobian, "r"))[: 6 * 98].reshape(98, 6, -1)
    assert_close(np.delete(poses, fixed, axis=0), root @ root.mT)


def test_matches_pycolmap_for_poses(rng, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    scene = make_scene(rng, photos=8, points=200)
    result = tp.adjust(
        replace(scene, sigmas=np.ones(len(scene.pixels))),
        "squared",
        fixed_poses=[0, 1],
        covariance="cameras",
        tolerance=1e-10,
    )
    tp.write_scene(result.scene, tmp_path)
    model, config = pycolmap.Reconstruction(tmp_path), pycolmap.BundleAdjustmentConfig()
    for image in model.images:
        config.add_image(image)
    for image in 1, 2:
        config.set_constant_rig_from_world_pose(model.images[image].frame_id)
    adjuster = pycolmap.create_default_ceres_bundle_adjuster(pycolmap.BundleAdjustmentOptions(), config, model)
    theirs = pycolmap.estimate_ba_covariance(pycolmap.BACovarianceOptions(), model, adjuster)
    angle_from_tangent = np.diag([2, 2, 2, 1, 1, 1])  # Ceres' quaternions step by half angles
    for photo in range(2, 8):
        expected = angle_from_tangent @ theirs.get_cam_cov_from_world(photo + 1) @ angle_from_tangent
        assert_close(result.covariance.poses[photo], expected)


def test_a_free_scene_gets_a_stated_minimal_gauge(rng):
    scene = make_scene(rng)
    scene = replace(scene, sigmas=np.ones(len(scene.pixels)))
    covariance = tp.adjust(scene, "squared", covariance=True, max_iterations=0).covariance
    anchor = scene.observations_per_photo.argmax()
    assert covariance.gauge.count("photo") == 2
    assert f"the pose of photo {anchor}" in covariance.gauge
    assert not covariance.poses[anchor].any()
    assert np.count_nonzero(np.einsum("nii->ni", covariance.centres) == 0) == 4
    held_otherwise = tp.adjust(
        scene, "squared", fixed_poses=[anchor - 1 if anchor else 1], covariance=True, max_iterations=0
    ).covariance
    assert held_otherwise.gauge.count("photo") == 1
    assert_close(held_otherwise.intrinsics[0], covariance.intrinsics[0])


@pytest.mark.parametrize(
    ("loss", "outliers", "with_gps"), [("squared", 0, False), ("cauchy", 0.05, False), ("cauchy", 0, True)]
)
def test_ellipsoids_cover_the_truth(rng, loss, outliers, with_gps):
    truth = make_scene(rng, photos=10, points=150, track=6)
    exact, distances = project(truth), {"points": [], "centres": []}
    for _ in range(200):
        wrong = (rng.random((len(exact), 1)) < outliers) * rng.uniform(-80, 80, exact.shape)
        gps = tp.PositionPrior(True, truth.centres + rng.normal(0, 0.01, (10, 3)), 0.01)
        gauge = {"priors": gps} if with_gps else {"fixed_poses": [0, 5]}
        noisy = replace(truth, pixels=exact + rng.normal(0, 0.4, exact.shape) + wrong)
        result = tp.adjust(noisy, loss, covariance=True, **gauge)
        for name, found in distances.items():
            covariances, errors = getattr(result.covariance, name), getattr(result.scene, name) - getattr(truth, name)
            free = covariances.any(axis=(1, 2))
            found += list(np.einsum("ni,nij,nj->n", errors[free], np.linalg.inv(covariances[free]), errors[free]))
    for found in distances.values():
        assert 0.93 < np.mean(np.array(found) < chi2.ppf(0.95, 3)) < 0.97


def test_a_numpy_boolean_asks_for_everything(rng):
    assert tp.adjust(make_scene(rng), covariance=np.True_).covariance.points.shape == (60, 3, 3)


def test_threads_and_short_runs_give_the_same_inverse(rng, monkeypatch):
    scene = make_scene(rng, photos=120, points=1500, track=5, reach=30)
    expected = tp.adjust(scene, covariance=True).covariance
    monkeypatch.setattr(cholesky, "MIN_TILES_OF_WIDE_ROW", 1)
    monkeypatch.setattr(inversion, "COLUMNS_AT_ONCE", 3)
    actual = tp.adjust(scene, covariance=True).covariance
    assert_close(actual.poses, expected.poses)
    assert_close(actual.points, expected.points)
