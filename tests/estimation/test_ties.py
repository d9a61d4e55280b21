"""Rounded values and repeated rows are noisy data, and exact data stays exact."""

import numpy as np
import pytest
from fitting_data import CASES, PINHOLE, line_residual, solve_line

import tiepoint as tp
from tiepoint.models import Affine, Curve, Custom, Fundamental, Homography, Line, Linear, Plane, Polynomial
from tiepoint.sklearn import RANSACRegressor

X = np.arange(300.0)
IS_SPIKE = X % 30 == 0


def both_ways(model, *data):
    return tp.ransac(model, *data), *(tp.fit(model, *data, loss=loss) for loss in ("tukey", "geman_mcclure"))


def readings(rng, slope, noise, step=0.1):
    return np.round((21.3 + slope * X + rng.normal(0, noise, 300)) / step) * step


@pytest.mark.parametrize("spike", [0, 5])
@pytest.mark.parametrize(("slope", "noise"), [(5e-4, 0.03), (3e-4, 0.01), (0, 0.03), (0, 0.07), (0, 0.3), (0.1, 0.03)])
@pytest.mark.parametrize("unit", [np.array, np.float32, lambda y: 1.8 * y + 32, lambda y: y * 1e-9])
def test_rounded_readings_give_least_squares_without_the_spikes(rng, spike, slope, noise, unit):
    y = unit(readings(rng, slope, noise) + spike * IS_SPIKE)
    is_sound = ~IS_SPIKE | (spike == 0)
    expected, covariance = np.polyfit(X[is_sound], y[is_sound].astype(float), 1, cov=True)
    for fit in both_ways(Linear(), X, y):
        assert fit.inliers[is_sound].mean() > 0.98
        assert not fit.inliers[~is_sound].any()
        assert abs(fit.params[0] - expected[0]) < 1.5 * covariance[0, 0] ** 0.5
        assert fit.standard_errors[0] == pytest.approx(covariance[0, 0] ** 0.5, rel=0.25)


def test_every_kind_of_model_sees_rounding_as_noise(rng):
    y, across = readings(rng, 5e-4, 0.03) + 5 * IS_SPIKE, rng.uniform(0, 300, 300)
    left = rng.integers(0, 900, (300, 2))
    shifted = np.round(rng.normal(left + np.array([3.1, -2.1]), 0.25)) + 40 * IS_SPIKE[:, None]
    right = shifted + np.column_stack([rng.integers(5, 80, 300), np.full(300, 2)])
    for model, *data in [
        (Polynomial(2), X, y),
        (Curve(lambda x, p: p[0] * np.sqrt(x) + p[1], [0.1, 20]), X, y),
        (Custom(solve_line, line_residual, 2, jit=False), X, y),
        (Line(), np.column_stack([X, y])),
        (Line(), np.column_stack([y, X])),
        (Plane(), np.column_stack([X, across, y])),
        (Affine(), left, shifted),
        (Homography(), left, shifted),
        (Fundamental(), left, right),
        (tp.models.RelativePose(PINHOLE, PINHOLE), left, right),
    ]:
        for fit in both_ways(model, *data):
            assert fit.inliers[~IS_SPIKE].mean() > 0.98, model
            assert not fit.inliers[IS_SPIKE].any(), model
            assert fit.noise > 0.03, model
    assert RANSACRegressor(random_state=0).fit(X[:, None], y).coef_ == pytest.approx([5e-4], abs=1e-4)


def test_a_threshold_below_the_rounding_claims_no_exactness(rng):
    fit = tp.ransac(Linear(), X, readings(rng, 0, 0.03), threshold=0.05)
    assert fit.noise == pytest.approx(0.1 / np.sqrt(12))


@pytest.mark.parametrize("name", ["linear", "polynomial", "plane", "circle", "affine-2d", "homography", "absolute"])
def test_repeated_rows_are_no_exact_model(rng, name):
    case = CASES[name](rng, 40).spoilt(rng, outliers=0.1)
    for rows in np.repeat(np.arange(40), 20), np.r_[:40, [20] * 60], np.r_[:40, rng.integers(4, 40, 40)]:
        for fit in both_ways(case.model, *(each[rows] for each in case.data)):
            assert fit.inliers[rows >= 4].mean() > 0.9
            assert fit.inliers[rows < 4].mean() <= 0.25  # one may lie on the model
            assert fit.noise > 0.4 * case.noise


def test_exact_data_on_a_lattice_stays_exact(rng):
    levels = np.repeat([1.0, 2, 3, 5, 8], 60)
    for x, params, errors in [
        (X, [0, 21.3], 5),
        (X, [0, 21.3], 1),
        (X, [0, 0], 100),
        (X, [0, 5], -10004),
        (X, [2, 1], 50),
        (X, [2, 1], rng.choice([-1, 1], 300) * rng.integers(1, 30, 300)),
        (levels, [2, 0.123], rng.uniform(1, 9, 300)),
    ]:
        for fit in both_ways(Linear(), x, np.polyval(params, x) + errors * (X % 4 == 0)):
            np.testing.assert_allclose(fit.params, params, atol=1e-9)
            np.testing.assert_array_equal(fit.inliers, X % 4 > 0)
            assert fit.noise < 1e-9
