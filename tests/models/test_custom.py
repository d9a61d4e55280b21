from types import ModuleType

import numba
import numpy as np
import pytest
from fitting_data import CASES, line_residual, solve_line

import tiepoint as tp
from tiepoint.models import Custom


def circles_through(points):
    """The two circles of radius 3 through two points."""
    middle, half = (points[0] + points[1]) / 2, (points[1] - points[0]) / 2
    squared = 9 / (half**2).sum() - 1
    if squared < 0:
        return None
    across = np.sqrt(squared) * np.array([-half[1], half[0]])
    return [middle + across, middle - across]


def off_circle(centre, points):
    return np.sqrt(((points - centre) ** 2).sum(axis=1)) - 3


@pytest.mark.parametrize("jit", [True, False])
def test_none_or_several_solutions(rng, jit):
    angles = rng.uniform(0, 2, 200)
    points = np.vstack([[1, 2] + 3 * np.column_stack([np.cos(angles), np.sin(angles)]), rng.uniform(-6, 6, (200, 2))])
    model = Custom(circles_through, off_circle, 2, jit=jit)
    fit = tp.ransac(model, points + rng.normal(0, 0.01, points.shape))
    assert fit.model.is_compiled == jit
    np.testing.assert_allclose(fit.params, [1, 2], atol=0.005)
    assert len(tp.fit(model, points[:2]).alternatives) == 1


def test_what_numba_cannot_compile_runs_in_python_with_matrices_and_vector_residuals(rng):
    def solve(source, target):
        return np.linalg.solve(np.c_[source, np.ones(3)], target).T

    def residual(matrix, source, target):
        return target - np.c_[source, np.ones(len(source))] @ matrix.T

    case = CASES["affine-2d"](rng, 200).spoilt(rng, outliers=0.4)
    own, built_in = (tp.ransac(model, *case.data, threshold=0.05) for model in (Custom(solve, residual, 3), case.model))
    assert not own.model.is_compiled
    np.testing.assert_allclose(own.params, built_in.params[:2], atol=1e-7)
    np.testing.assert_allclose(own.standard_errors, built_in.standard_errors[:6], rtol=1e-5)


def test_a_changed_closure_is_never_stale(rng):
    def residual(params, x, y):
        return y - params[0] * x - params[1] - shift

    case, model = CASES["linear"](rng, 50), Custom(solve_line, residual, 2)
    for shift in 0.0, 0.5:
        np.testing.assert_allclose(tp.fit(model, *case.data).params, case.truth - [0, shift], atol=1e-7)


def test_a_users_own_error_reaches_them(rng):
    def solve(x, y):
        calls.append(x)
        return solve_line(x, y) if len(calls) < 3 else {}["oops"]

    calls = []
    with pytest.raises(KeyError, match="oops"):
        tp.ransac(Custom(solve, line_residual, 2, jit=False), rng.random(50), rng.random(50), threshold=0.01)
    with pytest.raises(tp.InputError, match="for each"):
        tp.ransac(Custom(solve_line, lambda *_: 0.0, 2), rng.random(50), rng.random(50))


def test_a_solver_sees_a_setting_and_an_array_change(rng):
    settings, limit = ModuleType("settings"), np.array([0.0])

    def solve(points):
        return points[0] if settings.sign * (points[0, 0] - limit[0]) > 0 else None

    model, points = Custom(solve, lambda at, points: points - at, 1), rng.normal([-4, 2, 2, 6] * 30, 0.01)[:, None]
    for settings.sign, limit[0], expected in (1.0, 0, 2), (-1.0, 0, -4), (1.0, 3, 6):
        fit = tp.ransac(model, points, threshold=0.1)
        assert fit.model.is_compiled
        assert fit.params == pytest.approx([expected], abs=0.01)


def test_error_bars_belong_to_the_function_as_it_was(rng):
    x, power = rng.uniform(1, 5, 50), 2
    y = rng.normal(x**2, 0.1)
    fit = tp.fit(tp.models.Curve(lambda x, p: p[0] * x**power, [1]), x, y)
    power = 3
    assert fit.standard_errors == pytest.approx([0.1 / np.linalg.norm(x**2)], rel=0.25)


@pytest.mark.parametrize("compiled_by_user", [False, True])
def test_an_index_out_of_range_raises(rng, compiled_by_user):
    table, points = np.zeros(5), rng.normal(3, 0.1, (2002, 1))
    points[1001] = 1e9
    look_up = numba.njit(lambda values: table[values.astype(np.int64)])
    residual = numba.njit(lambda at, points: points[:, 0] - at[0] - look_up(points[:, 0])) if compiled_by_user else None
    model = Custom(lambda points: points[0], residual or (lambda at, p: p[:, 0] - at[0] - table[int(p.max())]), 1)
    with pytest.raises(IndexError):
        tp.ransac(model, points, threshold=0.5)
