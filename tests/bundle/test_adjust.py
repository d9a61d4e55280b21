import copy
from dataclasses import replace

import numpy as np
import pytest
from scenes import centre_error, dense_system, disturbed, make_scene, project, remaining_gain, similarity
from scipy.spatial.transform import Rotation

import tiepoint as tp
from tiepoint.bundle import pattern
from tiepoint.geometry.camera import PARAM_NAMES

RHO = {
    "squared": lambda s: s,
    "absolute": lambda s: 2 * np.sqrt(s),
    "huber": lambda s: np.where(s < 1, s, 2 * np.sqrt(s) - 1),
    "soft_l1": lambda s: 2 * (np.sqrt(1 + s) - 1),
    "cauchy": np.log1p,
    "geman_mcclure": lambda s: s / (1 + s),
    "tukey": lambda s: (1 - np.maximum(1 - s, 0) ** 3) / 3,
}
ARRANGEMENTS = {
    **{model: [model] for model in PARAM_NAMES if model != "EQUIRECTANGULAR"},
    "own": ["RADIAL"] * 6,
    "own and wide": ["OPENCV"] * 6,
    "own and shared": ["RADIAL", "PINHOLE", "SIMPLE_RADIAL", "SIMPLE_RADIAL_FISHEYE"],
    "one wide among narrow": ["SIMPLE_RADIAL"] * 5 + ["OPENCV"],
    "two shared": ["OPENCV_FISHEYE", "SIMPLE_PINHOLE"],
    "shapes": ["DIVISION", "SIMPLE_RADIAL", "FOV"],
}


def cost(scene, loss):
    return RHO[loss](np.sum((project(scene) - scene.pixels) ** 2, axis=1)).sum() / 2


def with_outliers(scene, rng, share):
    wrong = rng.random((len(scene.pixels), 1)) < share
    return replace(scene, pixels=scene.pixels + wrong * rng.uniform(-80, 80, scene.pixels.shape))


@pytest.mark.parametrize("models", ARRANGEMENTS.values(), ids=ARRANGEMENTS)
def test_ends_at_the_least_squares_minimum(rng, models):
    start = disturbed(make_scene(rng, models), rng)
    start = replace(start, sigmas=rng.uniform(0.5, 2, len(start.pixels)))
    rational = ("k4", "k5", "k6") if models == ["FULL_OPENCV"] else ()  # these can cancel the numerator
    free = [set(camera.param_names) - set(rational) for camera in start.cameras]
    result = tp.adjust(start, "squared", free_intrinsics=free, tolerance=1e-12)
    residuals, jacobian, _ = dense_system(result.scene, fixed_names=rational)
    assert result.converged
    assert result.final_cost == pytest.approx(residuals @ residuals / 2, rel=1e-9)
    assert remaining_gain(residuals, jacobian) < 1e-6


def test_spheres_end_at_the_least_squared_angles_even_at_the_seam_and_the_poles(rng):
    truth = make_scene(rng, ["EQUIRECTANGULAR"], noise=0)
    aims = np.array([[0, 0, -1], [0, 1, 0], [0, -1, 0], [1, 0, 0], [0, 0, -1], [0, 1, 0]])
    poses = truth.cam_from_world.copy()
    for pose, aim, rows in zip(poses, aims, truth.observations_by_photo(), strict=True):
        seen = pose @ np.append(truth.points[truth.point_index[rows[0]]], 1)
        pose[:] = Rotation.align_vectors([aim], [seen])[0].as_matrix() @ pose
    camera, truth = truth.cameras[0], replace(truth, cam_from_world=poses)
    rays = camera.unproject(project(truth)) + rng.normal(0, 0.003, (len(truth.pixels), 3))
    result = tp.adjust(disturbed(replace(truth, pixels=camera.project(rays)), rng), "squared", tolerance=1e-12)

    def errors(scene):
        found = camera.unproject(project(scene))
        return np.arctan2(np.linalg.norm(np.cross(found, rays), axis=1), np.sum(found * rays, axis=1)) * 500 / np.pi

    np.testing.assert_allclose(result.scene.reprojection_errors(), errors(result.scene), atol=1e-8)
    assert result.converged and result.scene.cameras == [camera] and errors(result.scene).max() < 2
    assert result.final_cost == pytest.approx(np.sum(errors(result.scene) ** 2) / 2, rel=1e-9)
    assert all(np.sum(errors(disturbed(result.scene, rng, 1e-5)) ** 2) / 2 > result.final_cost for _ in range(10))


@pytest.mark.parametrize("loss", RHO)
def test_costs_are_those_of_the_loss_and_no_nudge_lowers_them(rng, loss):
    start = disturbed(with_outliers(make_scene(rng), rng, 0.03), rng)
    result = tp.adjust(start, loss, 1.0, tolerance=1e-9, max_iterations=500)
    assert result.initial_cost == pytest.approx(cost(start, loss), rel=1e-9)
    assert result.final_cost == pytest.approx(cost(result.scene, loss), rel=1e-9)
    assert result.converged
    assert all(cost(disturbed(result.scene, rng, 1e-5), loss) > result.final_cost for _ in range(10))


@pytest.mark.parametrize("loss", RHO)
def test_exact_data_is_fitted_exactly(rng, loss):
    truth = make_scene(rng, noise=0)
    result = tp.adjust(disturbed(truth, rng), loss)
    assert result.converged
    assert result.scene.reprojection_errors().max() < 1e-6


@pytest.mark.parametrize("options", [{}, {"loss": "geman_mcclure"}, {"loss": "geman_mcclure", "scale": 2.0}])
def test_gross_outliers_are_survived(rng, options):
    truth = make_scene(rng, photos=12, points=3000)
    start = disturbed(truth, rng, 0.03)
    spoiled, clean_error = with_outliers(start, rng, 0.2), centre_error(tp.adjust(start, "squared").scene, truth)
    assert centre_error(tp.adjust(spoiled, **options).scene, truth) < 2 * clean_error
    assert centre_error(tp.adjust(spoiled, "squared").scene, truth) > 10 * clean_error


def test_the_scale_and_noise_follow_the_data(rng):
    for noise in 0.01, 3.0:
        result = tp.adjust(disturbed(make_scene(rng, points=2000, noise=noise), rng))
        assert result.noise == pytest.approx(noise, rel=0.1)
        assert 2 < result.scale / noise < 3.2


@pytest.mark.parametrize("cameras", [1, 30, 90], ids=["one hub", "shared by three", "one each"])
def test_solvers_agree_on_a_long_shuffled_loop_with_any_number_of_threads(rng, cameras):
    truth = make_scene(rng, ["RADIAL"] * cameras, photos=90, points=9000, reach=12)
    start = disturbed(truth, rng).select_photos(rng.permutation(90))
    exact, inexact = (tp.adjust(start, "squared", solver=name, tolerance=1e-8) for name in ("cholesky", "iterative"))
    assert exact.noise == pytest.approx(0.5, rel=0.1)
    assert exact.iterations < 10
    assert inexact.final_cost == pytest.approx(exact.final_cost, rel=1e-5)
    alone = tp.adjust(start, "squared", solver="cholesky", tolerance=1e-8, threads=1)
    np.testing.assert_array_equal(alone.scene.points, exact.scene.points)


def test_a_wide_system_is_factored_alike_by_any_number_of_threads(rng):
    start = disturbed(make_scene(rng, ["RADIAL"] * 130, photos=130, points=3000, track=6), rng)
    shared, alone = (tp.adjust(start, "squared", solver="cholesky", threads=threads) for threads in (None, 1))
    assert shared.iterations < 6
    assert shared.noise == pytest.approx(0.5, rel=0.05)
    np.testing.assert_array_equal(shared.scene.points, alone.scene.points)


def test_what_is_fixed_keeps_its_exact_value_and_the_input_is_untouched(rng):
    start = disturbed(make_scene(rng, ["OPENCV", "RADIAL"]), rng)
    before = copy.deepcopy(start)
    options = {"fixed_poses": [1, 4], "fixed_points": np.arange(60) < 5, "free_intrinsics": [("fx", "k1"), ()]}
    scene = tp.adjust(start, "squared", tolerance=1e-12, **options).scene
    np.testing.assert_array_equal(scene.cam_from_world[[1, 4]], start.cam_from_world[[1, 4]])
    np.testing.assert_array_equal(scene.points[:5], start.points[:5])
    assert np.flatnonzero(scene.cameras[0].params != start.cameras[0].params).tolist() == [0, 4]
    assert scene.cameras[1] == start.cameras[1]
    every_name = [name for names in PARAM_NAMES.values() for name in names]
    assert remaining_gain(*dense_system(scene, [1, 4], range(5), every_name)[:2]) < 1e-6
    for name in "cam_from_world", "points", "pixels":
        np.testing.assert_array_equal(getattr(start, name), getattr(before, name))


def test_the_principal_point_stays_unless_freed(rng):
    start = make_scene(rng)
    assert (tp.adjust(start).scene.cameras[0].params != start.cameras[0].params).tolist() == [True, False, False, True]
    assert (tp.adjust(start, free_intrinsics="all").scene.cameras[0].params != start.cameras[0].params).all()


def test_points_alone_or_one_pose_alone(rng):
    truth = make_scene(rng, noise=0)
    start = disturbed(truth, rng, 0.1)
    points = tp.adjust(replace(truth, points=start.points), fixed_poses=True, free_intrinsics=()).scene.points
    np.testing.assert_allclose(points, truth.points, atol=1e-8)
    single = tp.adjust(replace(start, points=truth.points).select_photos([2]), fixed_points=True, covariance=True)
    np.testing.assert_allclose(single.scene.cam_from_world[0], truth.cam_from_world[2], atol=1e-8)
    assert tp.adjust(truth, fixed_poses=True, fixed_points=True, free_intrinsics=()).converged


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
def test_units_do_not_matter(rng, scale):
    start = disturbed(make_scene(rng), rng)
    result = tp.adjust(start.transformed(similarity(rng, scale)))
    assert result.final_cost == pytest.approx(tp.adjust(start).final_cost, rel=1e-3)


def test_earth_centred_coordinates_keep_their_millimetres(rng):
    start, shift = disturbed(make_scene(rng), rng), np.array([4.2e6, 0.9e6, 4.7e6])
    near, far = (tp.adjust(each).scene for each in (start, start.transformed(np.column_stack([np.eye(3), shift]))))
    np.testing.assert_allclose(far.points - shift, near.points, atol=1e-6, rtol=0)
    np.testing.assert_allclose(far.centres - shift, near.centres, atol=1e-6, rtol=0)


def test_what_cannot_take_part_is_reported_and_the_rest_adjusted(rng):
    part = disturbed(make_scene(rng), rng)
    behind = part.centres[0] - 30 * part.cam_from_world[0, 2, :3]
    start = tp.Scene(
        cameras=part.cameras * 3,
        camera_of_photo=[0] * 6 + [1] * 6 + [2],
        cam_from_world=part.cam_from_world[[*range(6), *range(6), 0]],
        points=[*part.points, *part.points, (0, 0, 0), behind, (1, 1, 1)],
        photo_index=[*part.photo_index, *part.photo_index + 6, 0, 0, 3],
        point_index=[*part.point_index, *part.point_index + 60, 120, 121, 121],
        pixels=[*part.pixels, *part.pixels, *[(500, 400)] * 3],
    )
    result = tp.adjust(start, "squared", tolerance=1e-9, covariance=True)
    assert result.final_cost == pytest.approx(2 * tp.adjust(part, "squared", tolerance=1e-9).final_cost)
    assert result.left_out.observations_behind.tolist() == [len(start.pixels) - 2]
    assert result.left_out.points.tolist() == [120, 121, 122]
    assert result.left_out.photos.tolist() == [12]
    assert result.parts.tolist() == [0] * 6 + [1] * 6 + [-1]
    np.testing.assert_array_equal(result.scene.points[120:], start.points[120:])
    assert result.scene.cameras[2] == start.cameras[2]
    assert result.covariance.points[:120].max() < 1
    assert np.isinf(result.covariance.poses[12].diagonal()).all()


def test_a_point_seen_twice_in_one_photo(rng):
    scene = make_scene(rng)
    scene = scene.select_observations([*range(len(scene.pixels)), *range(40)])
    result = tp.adjust(
        replace(scene, pixels=scene.pixels + rng.normal(0, 1, scene.pixels.shape)), "squared", tolerance=1e-12
    )
    assert result.iterations < 10
    assert remaining_gain(*dense_system(result.scene)[:2]) < 1e-6


def test_points_near_infinity_under_forward_motion(rng):
    truth = make_scene(rng, photos=10, points=600, track=6)
    poses = np.tile(np.eye(3, 4), (10, 1, 1))
    poses[:, :, 3] = rng.normal(0, 0.02, (10, 3)) - np.outer(range(10), (0, 0, 1))
    points = np.column_stack([rng.uniform(-0.3, 0.3, (600, 2)), np.ones(600)]) * 10 ** rng.uniform(1.3, 7, (600, 1))
    truth = replace(truth, cam_from_world=poses, points=points)
    truth = replace(truth, pixels=project(truth) + rng.normal(0, 0.5, truth.pixels.shape))
    result = tp.adjust(replace(truth, points=points / points[:, 2:] * 50), "squared", free_intrinsics=())
    assert result.converged
    assert result.final_cost < cost(truth, "squared")
    assert np.isfinite(result.scene.reprojection_errors()).all()


@pytest.mark.parametrize("loss", ["cauchy", "geman_mcclure", "tukey"])
def test_a_narrow_loss_loses_no_photo_of_a_rough_start(rng, loss):
    truth = make_scene(rng, ["RADIAL"] * 10, photos=10, points=500)
    result = tp.adjust(disturbed(truth, rng, 0.15), loss, 3.0)
    assert result.final_cost == pytest.approx(tp.adjust(truth, loss, 3.0).final_cost, rel=0.02)


@pytest.mark.parametrize("noise", [0, 0.5])
@pytest.mark.parametrize("loss", ["cauchy", "geman_mcclure", "tukey", "huber"])
def test_one_misplaced_photo_is_not_taken_for_outliers(rng, loss, noise):
    truth = make_scene(rng, photos=10, points=500, noise=noise)
    poses = np.concatenate([disturbed(truth, rng, 0.3).cam_from_world[:1], truth.cam_from_world[1:]])
    scene = tp.adjust(replace(truth, cam_from_world=poses), loss).scene
    assert np.median(scene.reprojection_errors()[scene.photo_index == 0]) < 1e-4 + 1.5 * noise


def test_a_rough_video_with_long_tracks_reaches_the_minimum(rng):
    truth = make_scene(rng, photos=40, points=300, track=30)
    start = replace(disturbed(truth, rng, 0.15), cameras=[truth.cameras[0].with_params([1000, 505, 395, 0])])
    best = tp.adjust(truth, "huber", 1.0, tolerance=1e-10)
    assert tp.adjust(start, "huber", 1.0).final_cost == pytest.approx(best.final_cost, rel=1e-4)


def test_a_system_beyond_the_limit_is_refused(rng, monkeypatch):
    monkeypatch.setattr(pattern, "MAX_SYSTEM_GIGABYTES", 1e-6)
    with pytest.raises(tp.InputError, match="pairs of photos share points"):
        tp.adjust(make_scene(rng))


def test_the_result_says_why_it_stopped(rng):
    start, heard = disturbed(make_scene(rng), rng, 0.05), []
    result = tp.adjust(start, callback=lambda iteration, cost: heard.append(iteration))
    assert (result.stop_reason, heard) == ("converged", list(range(1, result.iterations)))
    limited = tp.adjust(start, max_iterations=2)
    assert (limited.stop_reason, limited.iterations, limited.converged) == ("iteration limit", 2, False)
    stopped = tp.adjust(start, callback=lambda iteration, cost: False)
    assert (stopped.stop_reason, stopped.iterations) == ("stopped by the callback", 1)
    assert stopped.final_cost < stopped.initial_cost


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": "l2"}, "Unknown loss"),
        ({"scale": 0}, "scale must be"),
        ({"scale": np.nan}, "scale must be"),
        ({"fixed_poses": [6]}, "no number 6"),
        ({"fixed_points": [True, False]}, "mask of 60"),
        ({"free_intrinsics": "k9"}, "no intrinsic 'k9'"),
        ({"free_intrinsics": [(), ()]}, "2 entries"),
        ({"free_intrinsics": None}, "takes names"),
        ({"free_intrinsics": [None]}, "takes names"),
        ({"solver": "magic"}, "Unknown solver"),
        ({"covariance": "some"}, "covariance must be"),
        ({"max_iterations": -1}, "max_iterations"),
        ({"tolerance": -1}, "tolerance"),
        ({"priors": [1]}, "PositionPrior"),
    ],
)
def test_bad_options_are_named(rng, options, message):
    with pytest.raises(tp.InputError, match=message):
        tp.adjust(make_scene(rng), **options)


def test_scenes_without_an_answer_are_refused(rng):
    scene = make_scene(rng)
    with pytest.raises(tp.EstimationError, match="Nothing to adjust"):
        tp.adjust(scene.select_photos([0]))
    with pytest.raises(tp.InputError, match=r"pixels\[0\] is not finite"):
        tp.adjust(replace(scene, pixels=scene.pixels * np.nan))
    with pytest.raises(tp.InputError, match="too large"):
        tp.adjust(replace(scene, pixels=scene.pixels * 1e200), "squared")


def test_whole_pixels_that_mostly_fit_exactly_are_not_taken_for_exact(rng):
    scene = make_scene(rng, ["SIMPLE_PINHOLE"], photos=2, points=300)
    poses = np.array([np.column_stack([np.eye(3), [shift, 0, 6]]) for shift in (0, -1)])  # a rectified pair
    scene = replace(scene, cam_from_world=poses)
    scene = replace(scene, pixels=np.round(rng.normal(project(scene), 0.1)))
    result = tp.adjust(scene, fixed_poses=True, free_intrinsics=(), covariance=True)
    assert 0.25 < result.noise < 0.35
    misses = (result.scene.points - scene.points) / np.sqrt(np.einsum("nii->ni", result.covariance.points))
    assert 0.8 < misses.std() < 1.3
