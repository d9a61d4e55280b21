import numpy as np
import pytest
from fitting_data import CASES

import tiepoint as tp
from tiepoint.models import Circle, Homography, Line, Linear, Plane, Polynomial


@pytest.mark.parametrize("share", [0.01, 0.5, 0.8])
@pytest.mark.parametrize("highest", [10, 1000])
def test_no_threshold_is_needed(rng, share, highest):
    x = np.arange(1000) / 100
    for seed in range(20):
        raised = rng.permutation(1000) < share * 1000
        fit = tp.ransac(
            Linear(), x, 0.5 * x + 0.3 + rng.normal(0, 0.1, 1000) + raised * rng.uniform(0, highest, 1000), seed=seed
        )
        np.testing.assert_allclose(fit.params, [0.5, 0.3], atol=0.02 if share < 0.5 else 0.07)
        assert 0.25 < fit.threshold < 0.45


def test_a_vertical_line_and_a_stray():
    for count in 4, 10, 100:
        points = np.vstack([np.column_stack([np.full(count, 3), np.arange(count)]), [7, 2]])
        for threshold in None, 0.1:
            fit = tp.ransac(Line(), points, threshold=threshold)
            np.testing.assert_allclose(fit.params, [1, 0, -3], atol=1e-12)
            assert fit.inliers.tolist() == [True] * count + [False]


@pytest.mark.parametrize("noise", [0, 0.1])
@pytest.mark.parametrize("threshold", [None, 0.4])
def test_a_level_line_is_a_model_too(rng, noise, threshold):
    y = rng.normal(5, noise, 200) + (np.arange(200) < 60) * rng.uniform(2, 20, 200)
    np.testing.assert_allclose(tp.ransac(Linear(), np.arange(200), y, threshold=threshold).params, [0, 5], atol=0.06)


@pytest.mark.parametrize("count", [15, 50, 2000])
def test_clean_data_keeps_its_rows_however_weak_the_trend(rng, count):
    for noise in (0.01, 0.3, 2.0)[: 2 if count < 50 else 3]:
        shares = []
        for _ in range(20):
            x = rng.uniform(0, 10, count)
            shares.append(tp.ransac(Linear(), x, x + rng.normal(0, noise, count)).inliers.mean())
        assert np.mean(shares) > 0.97


def test_whole_numbers_do_not_pass_for_exact_data(rng):
    x = np.arange(500)
    fit = tp.ransac(Linear(), x, np.round(0.5 * x + rng.normal(0, 1, 500)) + (x % 5 == 0) * rng.integers(20, 200, 500))
    np.testing.assert_array_equal(fit.inliers[x % 5 == 0], False)
    assert fit.noise == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("count", [40, 300, 20_000])
@pytest.mark.parametrize("kind", ["uniform", "normal"])
def test_formless_data_is_refused(rng, count, kind):
    for model, widths in (Linear(), (1, 1)), (Line(), (2,)), (Circle(), (2,)), (Plane(), (3,)), (Homography(), (2, 2)):
        for threshold in None, 0.01, 0.05:
            with pytest.raises(tp.EstimationError):
                data = (getattr(rng, kind)(size=(count, width)) for width in widths)
                tp.ransac(model, *data, threshold=threshold, max_iterations=1000)


def test_a_few_rows_get_their_best_consensus(rng):
    assert tp.ransac(Line(), rng.random((6, 2)), threshold=0.01).inliers.sum() >= 2


def test_many_matches_to_one_point_are_no_consensus(rng):
    case = CASES["homography"](rng, 300).spoilt(rng)
    case.b[:200] = case.b[0]
    fit = tp.ransac(case.model, *case.data, threshold=2.0)
    assert fit.inliers[200:].all()
    assert fit.inliers[:200].sum() < 3


def test_scores_find_a_rare_model_and_wrong_ones_do_not_hide_it(rng):
    case = CASES["affine-3d"](rng, 1000).spoilt(rng, outliers=0.95)
    assert (
        case.error(tp.ransac(case.model, *case.data, threshold=0.05, scores=np.arange(1000), max_iterations=20).params)
        < 0.02
    )
    with pytest.raises(tp.EstimationError):
        tp.ransac(case.model, *case.data, threshold=0.05, max_iterations=20)
    case = CASES["affine-3d"](rng, 1000).spoilt(rng, outliers=0.6)
    assert case.error(tp.ransac(case.model, *case.data, threshold=0.05, scores=-np.arange(1000)).params) < 0.02


def test_the_classic_controls(rng):
    case = CASES["plane"](rng, 500).spoilt(rng, outliers=0.7)

    def run(**options):
        return tp.ransac(case.model, case.a, threshold=0.04, **options)

    share = run().inliers.mean()
    for confidence in 0.99, 0.999999:
        assert run(confidence=confidence).iterations == pytest.approx(
            np.log(1 - confidence) / np.log(1 - share**3), rel=0.1
        )
    assert run(confidence=1, max_iterations=777).iterations == 777
    assert run(sample_size=5).iterations > 5 * run().iterations
    assert case.error(run(sample_size=5).params) < 0.01
    assert run(min_inliers=140).inliers.sum() >= 140
    with pytest.raises(tp.EstimationError):
        run(min_inliers=170)
    np.testing.assert_array_equal(run(seed=5).params, run(seed=5).params)
    np.testing.assert_allclose(run().params, tp.fit(case.model, case.a[run().inliers]).params, atol=1e-7)
    for bad in {"confidence": 2}, {"max_iterations": 0}, {"sample_size": 2}, {"scores": [1]}, {"seed": 0.5}:
        with pytest.raises(tp.InputError):
            run(**bad)


def test_sigmas_set_each_rows_threshold(rng):
    x, sigmas = rng.uniform(0, 10, 400), np.tile([0.01, 1.0], 200)
    fit = tp.ransac(Linear(), x, 2 * x + rng.normal(0, sigmas) + (np.arange(400) < 40) * 0.2, sigma=sigmas, threshold=4)
    assert fit.inliers[:40].tolist() == [False, True] * 20
    assert fit.inliers[40:].all()


@pytest.mark.parametrize("threshold", [None, 0.035])
def test_all_the_planes_of_a_room(rng, threshold):
    sizes = [9000, 6000, 4000, 3000, 1500, 700]
    points = rng.uniform(0, 5, (sum(sizes) + 3000, 3))
    labels = np.repeat(np.arange(7), [*sizes, 3000])
    for wall, size in enumerate(sizes):
        points[labels == wall, wall % 3] = rng.normal(5 * (wall // 3), 0.01, size)
    points[7] = np.nan
    fits = tp.ransac_all(Plane(), points, threshold=threshold)
    assert len(fits) == 6
    for wall, fit in enumerate(fits):
        np.testing.assert_allclose(fit.params, [*np.eye(3)[wall % 3], -5 * (wall // 3)], atol=0.005)
        assert fit.inliers[labels == wall].mean() > 0.98
        assert fit.noise == pytest.approx(0.01, rel=0.15)
    assert np.sum([fit.inliers for fit in fits], axis=0).max() == 1
    assert len(tp.ransac_all(Plane(), points, threshold=threshold, min_inliers=2000)) == 4


def test_a_batch_equals_its_parts(rng):
    sets = [CASES["homography"](rng, 100).spoilt(rng, outliers=share).data for share in (0.2, 1, 0.5)]
    first, noise, last, short = tp.ransac_batch(Homography(), [*sets, (sets[0][0][:2], sets[0][1][:2])], threshold=2.0)
    np.testing.assert_array_equal(first.params, tp.ransac(Homography(), *sets[0], threshold=2.0).params)
    np.testing.assert_array_equal(last.params, tp.ransac(Homography(), *sets[2], threshold=2.0).params)
    assert isinstance(noise, tp.EstimationError)
    assert "Too few" in str(short)
    with pytest.raises(tp.InputError):
        tp.ransac_batch(Homography(), sets, threshold=-1)


@pytest.mark.parametrize("no_data", [-9999, 3.4e38, -1.7e308])
def test_no_data_values_are_outliers_like_any_other(rng, no_data):
    case = CASES["linear"](rng, 1000).spoilt(rng)
    case.b[:300] = no_data
    for fit in tp.fit(case.model, *case.data, loss="tukey"), tp.ransac(case.model, *case.data, threshold=0.1):
        assert case.error(fit.params) < 0.01
        assert fit.noise == pytest.approx(case.noise, rel=0.1)


@pytest.mark.parametrize("name", ["linear", "polynomial", "curve", "plane", "affine-2d", "homography"])
def test_exact_data_in_single_precision_is_all_inliers(rng, name):
    for _ in range(5):
        case = CASES[name](rng, 200)
        assert tp.ransac(case.model, *map(np.float32, case.data)).inliers.all()


def test_many_terms(rng):
    x = rng.normal(size=(1500, 100))
    y = x.sum(axis=1) + rng.normal(0, 0.1, 1500) + 30 * (np.arange(1500) < 150)
    fit = tp.ransac(Linear(), x, y)
    np.testing.assert_allclose(fit.params[:-1], 1, atol=0.015)
    assert not fit.inliers[:150].any()


def test_three_collinear_points_of_four_are_stated():
    points = [[0, 0], [1, 0], [2, 0], [0, 1]]
    assert "does not determine" in tp.ransac(Homography(), points, points).ambiguity


@pytest.mark.parametrize("count", [25, 300, 20_000])
@pytest.mark.parametrize(("level", "noise", "run"), [(5, 0.1, 10), (0, 0.1, 10), (21, 2, 1), (-3e-9, 1e-10, 1e3)])
def test_a_level_line_without_outliers_is_least_squares(rng, count, level, noise, run):
    x, y = rng.uniform(0, run, (count, 2)), rng.normal(level, noise, count)
    for model, inputs in (Linear(), x[:, 0]), (Linear(), x), (Polynomial(0), x[:, 0]), (Polynomial(2), x[:, 0]):
        fit, plain = tp.ransac(model, inputs, y), tp.fit(model, inputs, y)
        assert fit.inliers.mean() > 0.9
        assert (np.abs(fit.params - plain.params) < 1.5 * plain.standard_errors).all()


def test_other_level_data(rng):
    x = np.linspace(0, 1, 200)
    assert tp.ransac(Linear(), x, rng.normal(0, 1, 200)).inliers.mean() > 0.98
    assert tp.ransac(Linear(), 100 * x, rng.uniform(4.9, 5.1, 200)).inliers.all()
    assert tp.ransac(Linear(), *rng.normal(0, 1, (2, 200)), sigma=1).inliers.mean() > 0.98
    assert tp.ransac(CASES["custom-interpreted"](rng, 2).model, x, rng.normal(5, 0.1, 200)).inliers.mean() > 0.98
    np.testing.assert_allclose(tp.ransac(Linear(), x, np.full(200, 5)).params, [0, 5], atol=1e-12)
    for origin, size in (0, [1000, 1]), (6.4e6, 1000):
        with pytest.raises(tp.EstimationError):
            tp.ransac(Linear(), *(origin + size * rng.random((200, 2))).T)


def test_a_level_line_is_never_refused(rng):
    found = tp.ransac_batch(Linear(), [(rng.uniform(0, 10, 50), rng.normal(5, 0.1, 50)) for _ in range(200)])
    assert min(fit.inliers.mean() for fit in found) > 0.8
