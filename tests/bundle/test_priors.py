from dataclasses import replace

import numpy as np
import pytest
from scenes import centre_error, dense_system, disturbed, make_scene, remaining_gain, similarity
from scipy.spatial.transform import Rotation

import tiepoint as tp


def all_priors(truth, rng):
    """One prior of each kind, and their residuals written out naively."""
    positions, control = truth.centres[:4] + rng.normal(0, 0.05, (4, 3)), truth.points[[3, 9]] + 0.02
    attitudes = Rotation.from_rotvec(rng.normal(0, 0.03, (2, 3))).as_matrix() @ truth.cam_from_world[4:6, :, :3]
    bars = np.array([[3, 20], [20, 41]])

    def lengths(positions):
        return np.linalg.norm(positions[:, 0] - positions[:, 1], axis=1)

    bar_lengths, base = 1.01 * lengths(truth.points[bars]), 0.99 * lengths(truth.centres[None, [0, 3]])
    priors = [
        tp.PositionPrior(range(4), positions, (0.05, 0.05, 0.1)),
        tp.PointPrior([3, 9], control, (0.01, 0.01, np.inf)),
        tp.OrientationPrior([4, 5], attitudes, sigma_deg=(0.5, 2, 1)),
        tp.IntrinsicPrior(0, "f", 790, 2.0),
        tp.DistancePrior(bars, bar_lengths, 0.002),
        tp.DistancePrior([0, 3], base, 0.01, between="photos"),
    ]

    def residuals(scene):
        turns = Rotation.from_matrix(scene.cam_from_world[4:6, :, :3].mT @ attitudes).as_rotvec(degrees=True)
        return np.concatenate(
            [
                (scene.centres[:4] - positions) / (0.05, 0.05, 0.1),
                (scene.points[[3, 9]] - control) / (0.01, 0.01, np.inf),
                turns / (0.5, 2, 1),
                (scene.cameras[0].params[0] - 790) / 2,
                (lengths(scene.points[bars]) - bar_lengths) / 0.002,
                (lengths(scene.centres[None, [0, 3]]) - base) / 0.01,
            ],
            axis=None,
        )

    return priors, residuals


@pytest.mark.parametrize(("photos", "cameras"), [(6, 1), (6, 6), (6, 4), (36, 1)])
def test_all_priors_together_give_the_posterior_mode_and_covariance(rng, photos, cameras):
    truth = make_scene(rng, ["RADIAL"] * cameras, photos, points=max(60, 3 * photos), track=max(4, photos // 5))
    truth = replace(truth, sigmas=np.full(len(truth.pixels), 0.5))
    priors, more_residuals = all_priors(truth, rng)
    result = tp.adjust(disturbed(truth, rng), "squared", priors=priors, tolerance=1e-12, covariance=True)
    residuals, jacobian, _ = dense_system(result.scene, more_residuals=more_residuals)
    assert result.final_cost == pytest.approx(residuals @ residuals / 2, rel=1e-9)
    assert remaining_gain(residuals, jacobian) < 1e-6
    variances = np.linalg.inv(jacobian.T @ jacobian).diagonal()
    np.testing.assert_allclose(
        np.einsum("nii->ni", result.covariance.poses).ravel(), variances[: 6 * photos], rtol=1e-3
    )
    np.testing.assert_allclose(
        np.einsum("nii->ni", result.covariance.points).ravel(), variances[-truth.points.size :], rtol=1e-3
    )
    assert "frame of the priors" in result.covariance.gauge


@pytest.mark.parametrize("loss", ["squared", "cauchy"])
def test_priors_in_a_far_frame_take_the_scene_there(rng, loss):
    for _ in range(5):
        start = make_scene(rng, points=200)
        truth = start.transformed(similarity(rng, 37.0, (5e5, 4.2e6, 100)))
        for prior in (
            tp.PositionPrior(True, truth.centres, 3.0, loss=loss),
            tp.PointPrior(range(5), truth.points[:5], 0.5, loss=loss),
        ):
            result = tp.adjust(start, priors=prior)
            assert np.abs(result.scene.centres - truth.centres).max() < 3.0
            assert result.final_cost < 1.01 * tp.adjust(start).final_cost + 3


def test_what_is_left_out_follows_the_scene_to_the_priors(rng):
    start = make_scene(rng, points=200)
    truth = start.transformed(similarity(rng, 2.0, (500, 0, 0)))
    start = start.select_observations((start.photo_index < 5) & (start.point_index > 0))
    result = tp.adjust(start, priors=tp.PositionPrior(range(5), truth.centres[:5], 0.01))
    assert (result.left_out.photos.tolist(), result.left_out.points[0]) == ([5], 0)
    np.testing.assert_allclose(result.scene.centres[5], truth.centres[5], atol=0.05)
    np.testing.assert_allclose(result.scene.points[0], truth.points[0], atol=0.05)


def test_one_scale_bar_sets_the_scale(rng):
    scene = tp.adjust(make_scene(rng), priors=tp.DistancePrior([0, 1], 1234.5, 0.01)).scene
    assert np.linalg.norm(scene.points[0] - scene.points[1]) == pytest.approx(1234.5, abs=0.01)


def test_a_robust_prior_ignores_a_bad_fix(rng):
    truth = make_scene(rng, photos=10, points=300)
    fixes = truth.centres + 100 * (np.arange(10) == 3)[:, None]
    robust, plain = (
        tp.adjust(truth, priors=tp.PositionPrior(True, fixes, 0.02, loss=loss)) for loss in ("cauchy", "squared")
    )
    assert np.abs(robust.scene.centres - truth.centres).max() < 0.02
    assert np.abs(plain.scene.centres - truth.centres).max() > 1


def test_priors_far_noisier_than_the_scene_do_not_bend_it(rng):
    truth = make_scene(rng, photos=10, points=300)
    noisy = tp.adjust(truth, priors=tp.PositionPrior(True, truth.centres + rng.normal(0, 30, (10, 3)), 30.0))
    assert centre_error(noisy.scene, truth) == pytest.approx(centre_error(tp.adjust(truth).scene, truth), rel=0.1)


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (tp.PositionPrior([9], (0, 0, 0), 1), "no number 9"),
        (tp.PositionPrior([0, 1], np.zeros((3, 3)), 1), "must broadcast"),
        (tp.PointPrior([0], (0, 0, np.nan), 1), "must be finite"),
        (tp.PointPrior([0], (0, 0, 0), 0), "must be positive"),
        (tp.PointPrior([0], (0, 0, 0), 1, loss="l7"), "Unknown loss"),
        (tp.OrientationPrior([0], np.ones((3, 3)), 1), "rotation matrices"),
        (tp.IntrinsicPrior(0, "fx", 1, 1), "has no 'fx'"),
        (tp.DistancePrior([1, 1], 1, 1), "two different points"),
        (tp.DistancePrior([1, 2, 3], 1, 1), "n×2"),
    ],
)
def test_bad_priors_are_named(rng, prior, message):
    with pytest.raises(tp.InputError, match=message):
        tp.adjust(make_scene(rng), priors=prior)


@pytest.mark.parametrize("loss", ["cauchy", "geman_mcclure", "tukey", "huber"])
def test_loose_priors_do_not_outvote_exact_observations(rng, loss):
    truth = make_scene(rng, photos=8, points=300, noise=0)
    gps = tp.PositionPrior(range(8), truth.centres + rng.normal(0, 0.1, (8, 3)), 0.1)
    assert centre_error(tp.adjust(truth, loss, priors=gps).scene, truth) < 0.002
    lens = tp.IntrinsicPrior(0, "k", 0.0, 0.3)
    assert tp.adjust(truth, loss, priors=lens).scene.cameras[0].params[3] == pytest.approx(-0.05, abs=1e-4)


@pytest.mark.parametrize("fixed_poses", [(0,), range(6)])
@pytest.mark.parametrize("fixed_points", [(), (3, 20), range(45)])
@pytest.mark.parametrize("free", [(), ("f", "k")])
def test_priors_give_the_posterior_mode_whatever_is_held(rng, fixed_poses, fixed_points, free):
    truth = make_scene(rng, points=45)
    priors, residuals = all_priors(truth, rng)
    held = {"fixed_poses": list(fixed_poses), "fixed_points": list(fixed_points), "free_intrinsics": free}
    no_poses, no_points = len(fixed_poses) == 6, len(fixed_points) == 45
    is_idle = np.array([no_poses, no_points, no_poses, not free, no_points, no_poses])
    owner = np.repeat(np.arange(6), [12, 6, 6, 1, 2, 1])
    for index in np.flatnonzero(is_idle):
        if np.abs(residuals(truth)[owner == index]).max() > 5:
            with pytest.raises(tp.InputError, match="can have no effect"):
                tp.adjust(truth, priors=priors[index], **held)
        else:
            assert "Rows of priors without effect" in tp.adjust(truth, priors=priors[index], **held).notices()[0]
    fixed = fixed_poses, fixed_points, ("cx", "cy") if free else truth.cameras[0].param_names
    for chosen in [] if is_idle.all() else [np.flatnonzero(~is_idle), np.flatnonzero(~is_idle)[:1]]:
        scene = tp.adjust(truth, "squared", priors=[priors[each] for each in chosen], tolerance=1e-12, **held).scene
        is_used = np.isin(owner, chosen)
        assert remaining_gain(*dense_system(scene, *fixed, lambda s, used=is_used: residuals(s)[used])[:2]) < 1e-5


def test_a_prior_frees_its_intrinsic_unless_the_caller_chose(rng):
    scene, prior = make_scene(rng, ["RADIAL"] * 2), tp.IntrinsicPrior([1], "cx", 515, 0.001)
    assert [each.params[1] for each in tp.adjust(scene, priors=prior).scene.cameras] == pytest.approx([505, 515])
    with pytest.raises(tp.InputError, match="cx is not in free_intrinsics"):
        tp.adjust(scene, priors=prior, free_intrinsics="focal_length")


@pytest.mark.parametrize("loss", ["squared", "cauchy"])
def test_priors_move_a_scene_as_far_as_what_is_fixed_allows(rng, loss):
    start = make_scene(rng, points=200, noise=0)
    axis, turn = start.points[1] - start.points[0], similarity(rng)[:, :3]
    for held, pivot, linear in [
        ({"fixed_poses": [0]}, start.centres[0], 30 * np.eye(3)),
        ({"fixed_points": [0]}, start.points[0], 0.1 * turn),
        ({"fixed_points": [0, 1]}, start.points[0], Rotation.from_rotvec(2 * axis / np.linalg.norm(axis)).as_matrix()),
    ]:
        truth = start.transformed(np.column_stack([linear, pivot - linear @ pivot]))
        scene = tp.adjust(start, priors=tp.PositionPrior(True, truth.centres, 0.01, loss=loss), **held).scene
        np.testing.assert_allclose(scene.points, truth.points, atol=1e-3)
        np.testing.assert_array_equal(scene.points[rows := held.get("fixed_points", [])], start.points[rows])


def test_unconnected_parts_each_go_to_their_own_priors(rng):
    start = make_scene(rng, photos=12, points=200, track=9, noise=0)
    start = start.select_observations(start.photo_index % 2 == start.point_index % 2)
    centres = [start.transformed(similarity(rng, 9.0, (shift, 0, 0))).centres for shift in (1e3, -4e3)]
    fixes = np.where(np.arange(12)[:, None] % 2, *centres)
    scene = tp.adjust(start, priors=tp.PositionPrior(True, fixes, 0.5)).scene
    np.testing.assert_allclose(scene.centres, fixes, atol=1e-3)
    assert scene.reprojection_errors()[start.track_lengths[start.point_index] > 1].max() < 1e-3


def test_a_prior_on_a_photo_that_sees_nothing_drags_no_other(rng):
    truth = make_scene(rng, points=200)
    start = truth.select_observations(truth.photo_index < 5)
    result = tp.adjust(start, priors=tp.PositionPrior(True, truth.centres + 50 * (np.arange(6) == 5)[:, None], 0.01))
    np.testing.assert_allclose(result.scene.centres[:5], truth.centres[:5], atol=0.02)
    assert [rows.tolist() for rows in result.left_out.prior_rows] == [[5]]
