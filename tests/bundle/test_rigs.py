"""Rigs, against a dense least-squares problem whose unknowns are the frames and the mountings."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import camera_of, disturbed, make_scene, project
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.geometry.pose import composed, inverted


def stepped_poses(poses, steps):
    steps = np.reshape(steps, (-1, 6))
    turned = Rotation.from_rotvec(steps[:, :3]).as_matrix() @ poses[:, :, :3]
    return np.concatenate([turned, poses[:, :, 3:] + steps[:, 3:, None]], axis=2)


def rig_scene(rng, frames=5, sensors=3, points=50, missing=(), **options):
    made = make_scene(rng, photos=frames * sensors, points=points, track=6, **options)
    frame, camera = np.divmod(np.arange(made.photo_count), sensors)
    cam_from_rig = stepped_poses(
        np.tile(np.eye(3, 4), (sensors, 1, 1)), rng.normal(0, [0.1] * 3 + [0.4] * 3, (sensors, 6))
    )
    cam_from_rig[0] = np.eye(3, 4)
    scene = replace(
        made,
        cameras=[camera_of("SIMPLE_RADIAL")] * sensors,
        camera_of_photo=camera,
        cam_from_world=composed(cam_from_rig[camera], made.cam_from_world[sensors * frame]),
        frame_of_photo=7 * frame,
        cam_from_rig=cam_from_rig,
    )
    scene = replace(
        scene, pixels=project(scene) + rng.normal(0, 0.5, scene.pixels.shape), sigmas=np.full(len(scene.pixels), 0.5)
    )
    return scene.select_photos(~np.isin(range(scene.photo_count), missing))


def assert_rigid(scene):
    for frame in np.unique(scene.frame_of_photo):
        own = scene.rig_from_world[scene.frame_of_photo == frame]
        np.testing.assert_allclose(own, np.broadcast_to(own[0], own.shape), atol=1e-9)


@pytest.mark.parametrize("fixed_mountings", [False, True])
def test_optimum_and_covariances(rng, fixed_mountings):
    truth = rig_scene(rng, missing=[3, 8])
    start = replace(disturbed(truth, rng), points=truth.points)
    fixed = np.arange(len(truth.points)) < 4
    result = tp.adjust(
        start,
        "squared",
        fixed_points=fixed,
        fixed_mountings=fixed_mountings,
        free_intrinsics=["f"],
        covariance=True,
        tolerance=1e-14,
    )
    scene, covariance = result.scene, result.covariance
    assert_rigid(scene)
    _, firsts, frame = np.unique(scene.frame_of_photo, return_index=True, return_inverse=True)
    mounting_count = 0 if fixed_mountings else 12

    def moved(step):
        of_frames, of_mountings, focals, of_points = np.split(step, np.cumsum([30, mounting_count, 3]))
        cam_from_rig = stepped_poses(scene.cam_from_rig, np.r_[np.zeros(18 - mounting_count), of_mountings])
        rig_from_world = stepped_poses(scene.rig_from_world[firsts], of_frames)
        return replace(
            scene,
            cameras=[
                each.with_params(each.params + f * np.eye(4)[0]) for each, f in zip(scene.cameras, focals, strict=True)
            ],
            cam_from_world=composed(cam_from_rig[scene.camera_of_photo], rig_from_world[frame]),
            points=scene.points + np.r_[np.zeros(12), of_points].reshape(-1, 3),
        )

    zero = np.zeros(33 + mounting_count + 3 * (~fixed).sum())
    jacobian = approx_fprime(zero, lambda step: project(moved(step)).ravel() / 0.5, 1e-7)
    dense = np.linalg.inv(jacobian.T @ jacobian)
    gauss_newton = dense @ jacobian.T @ (scene.pixels - project(scene)).ravel() / 0.5
    assert np.abs(gauss_newton / np.sqrt(dense.diagonal())).max() < 1e-3

    by_step = approx_fprime(zero, lambda step: moved(step).centres.ravel(), 1e-7).reshape(-1, 3, len(zero))
    np.testing.assert_allclose(covariance.centres, by_step @ dense @ by_step.mT, rtol=2e-3, atol=1e-8)
    np.testing.assert_allclose(covariance.points[-1], dense[-3:, -3:], rtol=2e-3)
    assert covariance.intrinsics[2][0, 0] == pytest.approx(dense.diagonal()[32 + mounting_count], rel=2e-3)
    if fixed_mountings:
        assert np.array_equal(scene.cam_from_rig, truth.cam_from_rig) and not covariance.mountings.any()
    else:
        np.testing.assert_allclose(covariance.mountings[2], dense[36:42, 36:42], rtol=2e-3, atol=1e-9)


@pytest.mark.parametrize("solver", ["cholesky", "iterative"])
def test_a_long_rig_whose_mountings_come_from_its_poses(rng, solver):
    truth = rig_scene(rng, frames=50, sensors=2, points=1500, reach=12, missing=[0, 11])
    result = tp.adjust(replace(disturbed(truth, rng), cam_from_rig=None), solver=solver, covariance="cameras")
    assert_rigid(result.scene)
    assert result.noise == pytest.approx(1, abs=0.07) and result.covariance.centres.max() < 0.01
    np.testing.assert_allclose(result.scene.cam_from_rig[1, :, :3], truth.cam_from_rig[1, :, :3], atol=2e-3)


def test_a_held_baseline_keeps_its_length_against_priors(rng):
    truth = rig_scene(rng, frames=8, sensors=2, points=300)
    prior = tp.PositionPrior(range(16), 1.5 * truth.centres + 40, sigma=3)
    for is_held, growth in (True, 1), (False, 1.5):
        scene = tp.adjust(truth, priors=prior, fixed_mountings=is_held).scene
        assert_rigid(scene)
        assert scene.viewing_distance / truth.viewing_distance == pytest.approx(growth, abs=0.02)


def test_a_photo_that_sees_nothing_goes_with_its_frame(rng):
    truth = rig_scene(rng)
    start = disturbed(truth.select_observations(~np.isin(truth.photo_index, [3, 7])), rng)
    assert_rigid(tp.adjust(start, fixed_poses=[1]).scene)


def test_rigs_follow_a_similarity_and_bad_ones_are_refused(rng):
    scene = rig_scene(rng)
    assert_rigid(scene.transformed(np.column_stack([3 * Rotation.random(rng=rng).as_matrix(), (1, 2, 3)])))
    np.testing.assert_allclose(replace(scene, cam_from_rig=None).mountings, scene.cam_from_rig, atol=1e-12)
    with pytest.raises(tp.InputError, match="several photos of camera"):
        tp.adjust(replace(scene, frame_of_photo=np.zeros(15, int)))
    with pytest.raises(tp.InputError, match="elsewhere in its frame"):
        tp.adjust(replace(scene, cam_from_rig=inverted(scene.cam_from_rig)), fixed_poses=[0, 1])
