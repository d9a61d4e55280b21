import numpy as np
import pytest
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures
from sklearn.utils.estimator_checks import check_estimator

from tiepoint.sklearn import RANSACRegressor


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    check_estimator(RANSACRegressor())


def test_it_stands_in_for_scikit_learns(rng):
    x = rng.uniform(-3, 3, (300, 1))
    y = x[:, 0] ** 2 - x[:, 0] + rng.normal(0, 0.05, 300) + (np.arange(300) < 90) * rng.uniform(2, 30, 300)
    own, peer = (
        make_pipeline(PolynomialFeatures(2), kind(residual_threshold=0.5, random_state=0)).fit(x, y)
        for kind in (RANSACRegressor, linear_model.RANSACRegressor)
    )
    np.testing.assert_array_equal(own[-1].inlier_mask_, peer[-1].inlier_mask_)
    np.testing.assert_allclose(own[-1].estimator_.coef_, peer[-1].estimator_.coef_, atol=1e-9)
    search = GridSearchCV(own, {"polynomialfeatures__degree": [1, 2]}, scoring="neg_median_absolute_error", cv=2)
    assert search.fit(x[::-1], y[::-1]).best_params_ == {"polynomialfeatures__degree": 2}


def test_one_hot_columns_and_several_targets(rng):
    x = np.column_stack([rng.uniform(0, 10, 400), rng.integers(0, 4, 400)])
    clean = np.column_stack([2 * x[:, 0] + x[:, 1] ** 2, x[:, 1] - x[:, 0]])
    y = clean + rng.normal(0, 0.05, clean.shape) + (np.arange(400) < 80)[:, None] * rng.uniform(2, 30, clean.shape)
    columns = make_column_transformer((OneHotEncoder(), [1]), remainder="passthrough")
    pipeline = make_pipeline(columns, RANSACRegressor(random_state=0)).fit(x, y)
    assert not pipeline[-1].inlier_mask_[:80].any()
    np.testing.assert_allclose(pipeline.predict(x), clean, atol=0.05)


def test_noise_keeps_every_row_and_says_so(rng):
    with pytest.warns(ConvergenceWarning, match="chance"):
        assert RANSACRegressor().fit(rng.random((200, 1)), rng.random(200)).inlier_mask_.all()
