import numpy as np
import pandas as pd
import pytest
from fitting_data import CASES, EXAMPLE_X, EXAMPLE_Y
from scipy.optimize import least_squares, linprog
from scipy.stats import linregress

import tiepoint as tp
from tiepoint.estimation.losses import LOSSES
from tiepoint.models import Circle, Curve, Line, Linear, Polynomial

CLEAN_PARAMS = [1.74090899, 1.03956472]


def test_least_squares_and_one_outlier():
    clean, peer = tp.fit(Linear(), EXAMPLE_X[:12], EXAMPLE_Y[:12]), linregress(EXAMPLE_X[:12], EXAMPLE_Y[:12])
    np.testing.assert_allclose(clean.params, CLEAN_PARAMS, atol=1e-8)
    np.testing.assert_allclose(clean.standard_errors, [peer.stderr, peer.intercept_stderr])
    np.testing.assert_allclose(tp.fit(Linear(), EXAMPLE_X, EXAMPLE_Y).params, [1.37730457, 1.57029592], atol=1e-8)


@pytest.mark.parametrize("loss", LOSSES[1:])
def test_robust_losses_come_back(loss):
    for seed in range(5):
        fit = tp.fit(Linear(), EXAMPLE_X, EXAMPLE_Y, loss=loss, seed=seed)
        np.testing.assert_allclose(fit.params, CLEAN_PARAMS, atol=0.3 if loss == "absolute" else 0.15)
        assert fit.inliers.tolist() == [True] * 12 + [False]


@pytest.mark.parametrize("loss", ["huber", "soft_l1", "cauchy"])
def test_losses_match_scipy(loss):
    def residuals(params):
        return EXAMPLE_Y - np.polyval(params, EXAMPLE_X)

    peer = least_squares(residuals, CLEAN_PARAMS, loss=loss, f_scale=0.3, xtol=1e-14, ftol=1e-14, gtol=1e-14).x
    np.testing.assert_allclose(tp.fit(Linear(), EXAMPLE_X, EXAMPLE_Y, loss=loss, scale=0.3).params, peer, atol=1e-5)
    in_sigmas = tp.fit(Linear(), EXAMPLE_X, EXAMPLE_Y, loss=loss, scale=3, sigma=0.1)
    np.testing.assert_allclose(in_sigmas.params, peer, atol=1e-5)
    np.testing.assert_allclose(in_sigmas.residuals, residuals(in_sigmas.params), atol=1e-12)


def test_absolute_loss_matches_linear_programming(rng):
    for _ in range(20):
        case = CASES["linear-3"](rng, 61).spoilt(rng, outliers=0.2)
        design = np.column_stack([case.a, np.ones(61)])
        least = -linprog(-case.b, A_eq=design.T, b_eq=np.zeros(4), bounds=(-1, 1)).fun
        assert np.abs(tp.fit(Linear(), *case.data, loss="absolute").residuals).sum() == pytest.approx(least, rel=1e-5)


@pytest.mark.parametrize("loss", ["geman_mcclure", "tukey", "cauchy"])
def test_a_cluster_of_leverage_points_is_no_trap(rng, loss):
    x = np.r_[rng.uniform(0, 10, 60), rng.normal(40, 0.5, 40)]
    y = np.r_[2 * x[:60] + 1, np.zeros(40)] + rng.normal(0, 0.2, 100)
    np.testing.assert_allclose(tp.fit(Linear(), x, y, loss=loss).params, [2, 1], atol=0.2)


@pytest.mark.parametrize("rows", [1, 2, 12])
@pytest.mark.parametrize("covariance", [np.diag([0.01, 1]), np.array([[0.01, -0.08], [-0.08, 1]]), np.diag([4, 1e-22])])
def test_map_is_the_closed_form_posterior(rows, covariance):
    x, y, mean, sigmas = EXAMPLE_X[:rows], EXAMPLE_Y[:rows], np.array([2.0, 0]), np.linspace(0.2, 0.4, rows)
    design = np.vander(x, 2)
    gain = covariance @ design.T @ np.linalg.inv(design @ covariance @ design.T + np.diag(sigmas**2))
    fit = tp.fit(Linear(), x, y, sigma=sigmas, prior=tp.Prior(mean, covariance=covariance))
    np.testing.assert_allclose(fit.params, mean + gain @ (y - design @ mean), atol=1e-9)
    np.testing.assert_allclose(fit.covariance, covariance - gain @ design @ covariance, atol=1e-11)


def test_a_prior_is_weighed_by_the_estimated_noise_and_goes_with_any_loss():
    prior, data = tp.Prior([2, 0], [0.1, np.inf]), (EXAMPLE_X[:12], EXAMPLE_Y[:12])
    known = tp.fit(Linear(), *data, prior=prior, sigma=tp.fit(Linear(), *data).noise)
    estimated = tp.fit(Linear(), *data, prior=prior)
    np.testing.assert_allclose([*estimated.params, *estimated.standard_errors], [*known.params, *known.standard_errors])
    for loss in LOSSES[1:]:
        robust = tp.fit(Linear(), EXAMPLE_X, EXAMPLE_Y, loss=loss, prior=prior)
        np.testing.assert_allclose(robust.params, known.params, atol=0.25)
    with pytest.raises(tp.InputError, match="Give sigma"):
        tp.fit(Linear(), [1.0], [2.0], prior=prior)


def coverage(fits, truth):
    return np.mean([np.abs(fit.params - truth) <= fit.margin() * fit.standard_errors for fit in fits])


@pytest.mark.parametrize(
    ("solve", "outliers", "options"),
    [
        (tp.fit, 0, {}),
        (tp.fit, 0.1, {"loss": "huber"}),
        (tp.fit, 0.2, {"loss": "geman_mcclure"}),
        (tp.fit, 0.2, {"loss": "tukey"}),
        (tp.ransac, 0.3, {}),
        (tp.ransac, 0.3, {"threshold": 0.3}),
        (tp.ransac, 0.3, {"threshold": 0.2}),
    ],
)
def test_intervals_cover_the_truth(rng, solve, outliers, options):
    def trial():
        x = rng.uniform(0, 10, 100)
        y = 0.5 * x + 0.3 + rng.normal(0, 0.1, 100) + (rng.random(100) < outliers) * rng.uniform(-20, 20, 100)
        return solve(Linear(), x, y, **options)

    assert 0.93 <= coverage([trial() for _ in range(800)], [0.5, 0.3]) <= 0.97


def test_prediction_errors_are_the_textbook_ones():
    fit, design = tp.fit(Polynomial(2), EXAMPLE_X, EXAMPLE_Y), np.vander([0, 3, 9], 3)
    params, covariance = np.polyfit(EXAMPLE_X, EXAMPLE_Y, 2, cov=True)
    np.testing.assert_allclose(fit.predict([0, 3, 9]), design @ params)
    np.testing.assert_allclose(fit.predict_sigma([0, 3, 9]) ** 2, np.diag(design @ covariance @ design.T))


def test_a_short_arc_gives_the_geometric_circle(rng):
    for _ in range(30):
        angles = rng.uniform(0, 0.35, 40)
        points = 10 * np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.03, (40, 2))
        peer = least_squares(
            lambda p, q: np.hypot(*(q - p[:2]).T) - p[2], [0, 0, 10], args=[points], method="lm", ftol=1e-14
        )
        np.testing.assert_allclose(tp.fit(Circle(), points).params, peer.x, atol=1e-3)


@pytest.mark.parametrize("name", ["linear", "polynomial", "plane", "circle", "rigid-3d", "affine-2d", "homography"])
@pytest.mark.parametrize(("shift", "unit"), [(6.4e6, 0.1), (0, 1e-9), (1.7e9, 1e3)])
def test_origin_and_unit_do_not_matter(rng, name, shift, unit):
    case = CASES[name](rng, 100).spoilt(rng, outliers=0.2)
    for solve in tp.fit, tp.ransac:
        expected, fit = solve(case.model, *case.data), solve(case.model, *(each * unit + shift for each in case.data))
        np.testing.assert_allclose(fit.residuals / unit, expected.residuals, atol=1e-3 * case.noise, rtol=1e-4)
        np.testing.assert_array_equal(fit.inliers, expected.inliers)
        assert fit.noise / unit == pytest.approx(expected.noise, rel=1e-3)


def test_a_curve_in_unix_time_and_tiny_units(rng):
    def peak(x, p):
        return p[0] * np.exp(-(((x - p[1]) / p[2]) ** 2)) + p[3]

    x, truth = 1.7e9 + np.arange(100.0), np.array([3e-9, 1.7e9 + 40, 10, 0])
    fit = tp.fit(Curve(peak, [1e-9, 1.7e9 + 45, 15, 0]), x, peak(x, truth) + rng.normal(0, 1e-11, 100))
    assert (np.abs(fit.params - truth) < 4 * fit.standard_errors).all()
    assert (fit.standard_errors < [1e-11, 0.05, 0.05, 1e-11]).all()


def test_parameters_that_nothing_determines_are_stated():
    fit = tp.fit(Curve(lambda x, p: p[0] * p[1] * x + p[2], [1, 1, 0]), EXAMPLE_X[:12], EXAMPLE_Y[:12])
    assert "does not determine" in fit.ambiguity
    assert np.isinf(fit.standard_errors).tolist() == [True, True, False]


@pytest.mark.parametrize("name", ["plane", "circle", "affine-2d", "homography", "fundamental", "rigid-3d", "absolute"])
@pytest.mark.parametrize("solve", [tp.fit, tp.ransac])
def test_degenerate_data_is_named(rng, name, solve):
    case = CASES[name](rng, 50)
    in_line = [each[0] + np.outer(rng.random(50), each[1] - each[0]) for each in case.data]
    with pytest.raises(tp.EstimationError, match="collinear"):
        solve(case.model, *in_line)
    if case.b is not None:
        with pytest.raises(tp.EstimationError, match="identical"):
            solve(case.model, case.a, case.b[[0] * 50])


def test_many_rows_give_the_same_on_any_number_of_threads(rng):
    case = CASES["circle"](rng, 150_000).spoilt(rng, outliers=0.3)
    for solve, options in (tp.ransac, {}), (tp.fit, {"loss": "tukey"}):
        one, many = (solve(case.model, case.a, threads=threads, **options) for threads in (1, None))
        np.testing.assert_array_equal(one.params, many.params)
        assert case.error(one.params) < 2e-5


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((Linear, [1, 2], [1, 2]), {}, "instance"),
        ((Linear(), [1, 2, 3], [1, 2]), {}, "pair up"),
        ((Linear(), [1, 2, 3]), {}, "two arrays"),
        ((Linear(), ["a", "b"], [1, 2]), {}, "real numbers"),
        ((Linear(), [], []), {}, "empty"),
        ((Line(), np.ones((2, 9))), {}, "n×2"),
        ((Linear(), [1, 2], [1, 2]), {"loss": "l7"}, "Unknown loss"),
        ((Linear(), [1, 2], [1, 2]), {"scale": 0}, "positive"),
        ((Linear(), [1, 2], [1, 2]), {"sigma": [1, 0]}, "positive"),
        ((Linear(), [1, 2], [1, 2]), {"sigma": 1e-200}, "another unit"),
        ((Linear(), [1, 2], [1, 2]), {"start": [1]}, "shape"),
        ((Linear(), [1, 2], [1, 2]), {"sigma": 1, "prior": tp.Prior([1, 2], [1, 2, 3])}, "one sigma or 2"),
        ((Curve(lambda x, p: np.log(p[0] * x), [-1]), [1, 2], [1, 2]), {}, "not finite"),
        ((Curve(lambda x, p: p, [1, 1, 1]), [1, 2, 3, 4], [1, 2, 3, 4]), {}, "for each row"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(tp.InputError, match=message):
        tp.fit(*arguments, **options)


@pytest.mark.parametrize("rows", [300, 30_000])
def test_least_squares_serves_a_curve_that_needs_all_of_x(rng, rows):
    x, response = np.linspace(0, 5, rows), np.ones(rows // 10) / (rows // 10)
    background = rng.normal(size=rows)
    for curve in (
        lambda x, p: np.convolve(p[0] * np.exp(-p[1] * x), response)[: len(x)],
        lambda x, p: p[0] * x + p[1] * background,
    ):
        fit = tp.fit(tp.models.Curve(curve, [1, 1]), x, curve(x, [3, 0.7]))
        np.testing.assert_allclose(fit.params, [3, 0.7], rtol=1e-7)


def test_missing_values_of_any_type_are_missing_rows():
    days, y = np.arange(20), 0.5 * np.arange(20) + 1
    dates = np.datetime64("1970-01-01") + days
    holed = np.where(days == 7, np.datetime64("NaT"), dates)
    seconds = pd.Series(holed.astype("M8[s]"))
    for x, per_day in [
        (holed, 1),
        (list(holed), 1),
        (holed - dates[0], 1),
        (np.ma.array(dates, mask=days == 7), 1),
        (seconds, 86400),
        (seconds.to_frame(), 86400),
        (pd.DatetimeIndex(seconds), 86400),
        (seconds.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), 86400),
        (seconds - seconds[0], 86400),
        (pd.Series(days, dtype="Int64").mask(days == 7), 1),
        *(([gap if day == 7 else day for day in days], 1) for gap in (None, pd.NA, pd.NaT)),
    ]:
        fit = tp.fit(Linear(), x, y)
        assert (fit.missing_rows, fit.inliers[7]) == (1, False)
        np.testing.assert_allclose(fit.params, [0.5 / per_day, 1])
    assert tp.fit(Linear(), pd.DataFrame({"date": seconds, "square": days**2}), y).missing_rows == 1


def test_dates_in_another_unit_are_predicted_rightly():
    fit = tp.fit(Linear(), np.datetime64("2026-01-01") + np.arange(9), np.arange(9))
    assert fit.predict(np.datetime64("2026-01-03T12")) == pytest.approx(2.5)
    assert fit.predict(pd.to_datetime(["2026-01-05"])) == pytest.approx([4])
