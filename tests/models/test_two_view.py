import numpy as np
import pytest
from fitting_data import CASES, PINHOLE, Case, cloud, fundamental_of, motion, turn, views

import tiepoint as tp

RELATIVE = tp.models.RelativePose(PINHOLE, PINHOLE)


def plane(rng, count):
    points = cloud(rng, count)
    points[:, 2] = 6 + points[:, :2] @ rng.normal(0, 0.3, 2)
    return points


def test_a_plane_gives_the_right_pose_or_offers_it(rng):
    decided = 0
    for seed in range(60):
        pose = motion(rng)
        points = plane(rng, 200)
        case = Case(RELATIVE, *views(points, pose), pose, 0.3).spoilt(rng, outliers=0.3)
        fit = tp.ransac(RELATIVE, *case.data, threshold=1.0, seed=seed)
        assert np.linalg.det(fit.params[:, :3]) == pytest.approx(1)
        assert min(map(case.error, [fit.params, *fit.alternatives])) < 0.1
        assert bool(fit.ambiguity) == bool(fit.alternatives)
        # The second pose is possible just when every point is nearer to the same camera (Longuet-Higgins 1986).
        nearer = np.linalg.norm(points, axis=1) < np.linalg.norm(points @ pose[:, :3].T + pose[:, 3], axis=1)
        if 0.15 < nearer.mean() < 0.85:
            assert not fit.ambiguity
            decided += 1
    assert decided > 3


@pytest.mark.parametrize("noise", [0, 1])
def test_pure_rotation_is_stated(rng, noise):
    for seed in range(10):
        pose = np.column_stack([turn(rng, 0.08), np.zeros(3)])
        case = Case(RELATIVE, *views(cloud(rng, 200), pose), pose, 0.3).spoilt(rng, 0.3, noise)
        fit = tp.ransac(RELATIVE, *case.data, threshold=1.0, seed=seed)
        assert "one centre" in fit.ambiguity
        assert fit.inliers[60:].mean() > 0.95
        np.testing.assert_allclose(fit.params[:, :3], pose[:, :3], atol=2e-3)
        assert "One homography" in tp.ransac(tp.models.Fundamental(), *case.data, threshold=1.0, seed=seed).ambiguity


@pytest.mark.parametrize("direction", [*np.eye(3), -np.eye(3)[2]])
def test_motion_along_an_axis(rng, direction):
    pose = np.column_stack([np.eye(3), direction])
    pixels = views(cloud(rng, 50), pose)
    np.testing.assert_allclose(tp.ransac(RELATIVE, *pixels, threshold=1.0).params, pose, atol=1e-8)
    found = tp.ransac(tp.models.Fundamental(), *pixels, threshold=1.0).params
    assert abs(np.vdot(found, fundamental_of(pose))) == pytest.approx(1)


def test_fundamental_fits_the_matches_off_a_dominant_plane(rng):
    for seed in range(30):
        pose = motion(rng)
        points = np.vstack([plane(rng, 480), cloud(rng, 20)])
        first, second = views(points, pose)
        case = Case(tp.models.Fundamental(), rng.normal(first, 0.3), second, pose, 0.3).spoilt(rng, outliers=0.2)
        fit = tp.ransac(case.model, *case.data, threshold=1.0, seed=seed)
        assert fit.inliers[480:].sum() >= 18
        assert fit.ambiguity is None


def test_residuals_are_sampson_distances(rng):
    case = Case(RELATIVE, *views(cloud(rng, 80), pose := motion(rng)), pose, 0.3).spoilt(rng)
    first, second = (np.column_stack([pixels, np.ones(80)]) for pixels in case.data)
    for model, to_matrix in (RELATIVE, fundamental_of), (tp.models.Fundamental(), np.array):
        fit = tp.ransac(model, *case.data, threshold=2.0)
        line2, line1 = first @ to_matrix(fit.params).T, second @ to_matrix(fit.params)
        sampson = np.abs((second * line2).sum(axis=1)) / np.sqrt((line1**2 + line2**2)[:, :2].sum(axis=1))
        np.testing.assert_allclose(fit.residuals, sampson, atol=1e-8)


@pytest.mark.parametrize("name", ["fundamental", "relative"])
def test_intervals_allow_for_wrong_matches_that_pass(rng, name):
    covered = []
    for _ in range(600):
        case = CASES[name](rng, 300).spoilt(rng, outliers=0.4)
        fit = tp.ransac(case.model, rng.normal(case.a, 0.3), case.b, threshold=1.2)
        covered.append(np.abs(case.model.difference(fit.params, case.truth)) <= fit.margin() * fit.standard_errors)
    assert 0.935 < np.mean(covered) < 0.975
