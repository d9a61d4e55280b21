"""What every model promises, under both `fit` and `ransac`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from fitting_data import CASES

import tiepoint as tp
from tiepoint.estimation.inputs import make_problem
from tiepoint.estimation.losses import LOSSES

pytestmark = pytest.mark.parametrize("name", CASES)


def within_errors(fit, case, sigmas=5):
    return (np.abs(fit.model.difference(fit.params, case.truth)) <= sigmas * fit.standard_errors + 1e-9).all()


def minimal_of(case):
    return make_problem(case.model, case.a, case.b, None).compiled.minimal


def test_exact_data_gives_the_exact_model(name, rng):
    case = CASES[name](rng, 60)
    for fit in tp.ransac(case.model, *case.data), *(tp.fit(case.model, *case.data, loss=loss) for loss in LOSSES):
        assert case.error(fit.params) < 1e-8
        assert fit.inliers.all()
        assert fit.ambiguity is None


def test_minimal_rows_give_the_model_or_offer_it(name, rng):
    for _ in range(5):
        case = CASES[name](rng, minimal_of(CASES[name](rng, 20)))
        for fit in tp.fit(case.model, *case.data), tp.ransac(case.model, *case.data):
            assert min(map(case.error, [fit.params, *fit.alternatives])) < 1e-6
            assert fit.inliers.all()
            assert bool(fit.ambiguity) == bool(fit.alternatives)


@pytest.mark.parametrize("threshold_sigmas", [4, None])
def test_ransac_sees_through_half_outliers(name, rng, threshold_sigmas):
    case = CASES[name](rng, 400).spoilt(rng, outliers=0.5)
    fit = tp.ransac(case.model, *case.data, threshold=threshold_sigmas and threshold_sigmas * case.noise)
    assert fit.inliers[200:].mean() > 0.97
    assert fit.inliers[:200].mean() < 0.06
    assert within_errors(fit, case)
    assert 0.55 * case.noise < fit.noise < 1.25 * case.noise  # of two views, only one has noise
    np.testing.assert_array_equal(fit.inliers, np.abs(fit.residuals) <= fit.threshold)


@pytest.mark.parametrize("loss", ["geman_mcclure", "tukey"])
@pytest.mark.parametrize("scale_sigmas", [4, None])
def test_redescending_losses_find_their_own_start(name, rng, loss, scale_sigmas):
    case = CASES[name](rng, 200).spoilt(rng, outliers=0.35)
    fit = tp.fit(case.model, *case.data, loss=loss, scale=scale_sigmas and scale_sigmas * case.noise)
    assert within_errors(fit, case)
    assert fit.inliers[70:].mean() > 0.9
    assert fit.inliers[:70].mean() < 0.08


def test_covariance_matches_the_scatter_of_repeated_fits(name, rng):
    clean = CASES[name](rng, 80)
    fits = [tp.fit(clean.model, *clean.spoilt(rng).data) for _ in range(100)]
    misses = np.array([fit.model.difference(fit.params, clean.truth) for fit in fits])
    claimed = np.mean([fit.standard_errors for fit in fits], axis=0)
    np.testing.assert_allclose(np.sqrt((misses**2).mean(axis=0)), claimed, rtol=0.3, atol=1e-12)
    assert len(fits[0].param_names) == len(claimed)


def test_a_posterior_as_prior_equals_fitting_all_at_once(name, rng):
    case = CASES[name](rng, 400).spoilt(rng, noise=0.1)
    first = tp.fit(case.model, *(each[:200] for each in case.data), sigma=case.noise / 10)
    prior = tp.Prior(first.params, covariance=first.covariance)
    second = tp.fit(case.model, *(each[200:] for each in case.data), sigma=case.noise / 10, prior=prior)
    whole = tp.fit(case.model, *case.data, sigma=case.noise / 10)
    assert within_errors(second, case._replace(truth=whole.params), sigmas=0.1)
    np.testing.assert_allclose(second.standard_errors, whole.standard_errors, rtol=0.05, atol=1e-12)


@pytest.mark.parametrize("threshold_sigmas", [4, None])
def test_pure_noise_is_refused(name, rng, threshold_sigmas):
    case = CASES[name](rng, 300).spoilt(rng, outliers=1)
    with pytest.raises(tp.EstimationError):
        tp.ransac(
            case.model, *case.data, threshold=threshold_sigmas and threshold_sigmas * case.noise, max_iterations=200
        )


def test_too_few_or_identical_rows_are_refused(name, rng):
    case = CASES[name](rng, 30)
    for solve in tp.fit, tp.ransac:
        with pytest.raises(tp.InputError, match="Too few"):
            solve(case.model, *(each[: minimal_of(case) - 1] for each in case.data))
        with pytest.raises(tp.EstimationError, match=r"identical|degenerate"):
            solve(case.model, *(each[[0] * 30] for each in case.data))


def test_missing_values_are_left_out_in_place(name, rng):
    case = CASES[name](rng, 100).spoilt(rng, outliers=0.2)
    holed = [np.insert(each, [5, 50], each[:2], axis=0) for each in case.data]
    holed[0][5], holed[-1][51] = np.nan, np.inf
    for solve in tp.fit, tp.ransac:
        fit, expected = solve(case.model, *holed), solve(case.model, *case.data)
        assert fit.missing_rows == 2
        np.testing.assert_array_equal(fit.params, expected.params)
        np.testing.assert_array_equal(fit.inliers, np.insert(expected.inliers, [5, 50], False))
        np.testing.assert_array_equal(fit.residuals, np.insert(expected.residuals, [5, 50], np.nan))


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def test_any_kind_of_array_serves(name, rng):
    case = CASES[name](rng, 60).spoilt(rng, outliers=0.2)
    data = [each.astype(np.float32).astype(float) for each in case.data]
    originals, expected = [each.copy() for each in data], tp.ransac(case.model, *data).params
    for form in (
        np.ndarray.tolist,
        np.float32,
        np.asfortranarray,
        read_only,
        lambda array: np.repeat(array, 2, axis=0)[::2],
        lambda array: pd.DataFrame(array) if array.ndim == 2 else pd.Series(array),
        lambda array: array[:, None] if array.ndim == 2 else array,
    ):
        np.testing.assert_array_equal(tp.ransac(case.model, *map(form, data)).params, expected)
    np.testing.assert_equal(data, originals)


def test_predictions_explain_the_residuals_and_survive_pickling(name, rng):
    case = CASES[name](rng, 60).spoilt(rng, outliers=0.2)
    fit = pickle.loads(pickle.dumps(tp.ransac(case.model, *case.data)))
    assert np.isfinite(fit.covariance).all()
    known, measured = case.data[fit.model.predicts_from], case.data[-1 - fit.model.predicts_from]
    if name.startswith(("custom", "fundamental", "relative")):
        with pytest.raises(tp.InputError, match="nothing to predict"):
            fit.predict(known)
        return
    misses = measured - fit.predict(known)
    if misses.ndim == 1:
        np.testing.assert_allclose(misses, fit.residuals, atol=1e-9)
    else:
        np.testing.assert_allclose(np.linalg.norm(misses, axis=1), np.abs(fit.residuals), atol=1e-8)
    np.testing.assert_allclose(fit.predict(known[3]), fit.predict(known)[3])
