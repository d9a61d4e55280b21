"""Rolling shutters, against exact rotations by SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import centre_error, disturbed, make_scene, project
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.geometry.shutter import pixels_as_read


def rolled(scene, motions, rng, noise):
    """Each pixel is seen from the pose at the time when its own line is read."""
    (camera,), own, pixels = scene.cameras, motions[scene.photo_index], project(scene)
    poses = scene.cam_from_world[scene.photo_index]
    in_cam = np.einsum("nij,nj->ni", poses[:, :, :3], scene.points[scene.point_index]) + poses[:, :, 3]
    axis = int(camera.width >= camera.height)
    for _ in range(8):
        times = pixels[:, [axis]] / (camera.width, camera.height)[axis] - 0.5
        pixels = camera.project(Rotation.from_rotvec(times * own[:, :3]).inv().apply(in_cam - times * own[:, 3:]))
    return replace(scene, pixels=pixels + rng.normal(0, noise, pixels.shape), readout_motions=motions)


@pytest.fixture(params=[(1000, 800), (800, 1000)])
def still(request, rng):
    scene = make_scene(rng, photos=10, points=1500, track=6, noise=0)
    return replace(scene, cameras=[tp.Camera("SIMPLE_RADIAL", *request.param, [1100, 450, 450, -0.05])])


def test_errors_and_corrected_pixels(still, rng):
    scene = rolled(still, rng.normal(0, 0.02, (10, 6)), rng, 0)
    assert replace(scene, readout_motions=None).reprojection_errors().mean() > 2
    assert scene.reprojection_errors().max() < 0.01
    np.testing.assert_allclose(scene.with_global_shutter().pixels, project(still), atol=0.01)
    seen, pose = scene.photo_index == 3, scene.cam_from_world[3]
    in_cam = scene.points[scene.point_index[seen]] @ pose[:, :3].T + pose[:, 3]
    shown = pixels_as_read(scene.cameras[0], in_cam, scene.readout_motions[3])
    np.testing.assert_allclose(shown, scene.pixels[seen], atol=0.01)
    assert scene.transformed(7 * np.eye(3, 4)).reprojection_errors().max() < 0.01


def test_the_motions_are_found(still, rng):
    truth = rolled(still, rng.normal(0, 0.02, (10, 6)), rng, 0.05)
    start = replace(disturbed(truth, rng), readout_motions=np.zeros((10, 6)))
    result = tp.adjust(start, "squared", tolerance=1e-9, covariance="cameras")
    assert result.noise == pytest.approx(0.05, rel=0.05) and centre_error(result.scene, truth) < 0.003
    np.testing.assert_allclose(result.scene.readout_motions, truth.readout_motions, atol=0.003)
    assert centre_error(tp.adjust(start, free_readout="none").scene, truth) > 0.01


def test_a_prior_and_a_fixed_pose_hold_motions(still, rng):
    truth = rolled(still, rng.normal(0, 0.01, (10, 6)) * [1, 1, 1, 0, 0, 0], rng, 0.3)
    start = replace(truth, readout_motions=truth.readout_motions * (np.arange(10) == 2)[:, None])
    prior = tp.ReadoutPrior(range(10), 0, [np.inf] * 3 + [1e-7] * 3)
    motions = tp.adjust(start, priors=prior, fixed_poses=[2]).scene.readout_motions
    assert np.abs(motions[:, 3:]).max() < 1e-6 and np.array_equal(motions[2], truth.readout_motions[2])
    np.testing.assert_allclose(motions, truth.readout_motions, atol=1.5e-3)
    turned = tp.adjust(start, priors=prior, fixed_poses=[2], free_readout="turn").scene
    np.testing.assert_allclose(turned.readout_motions, motions, atol=1e-4)
