"""A scikit-learn regressor on the same engine. It needs the `sklearn` extra."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import qr
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LinearRegression
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from tiepoint.arrays import Floats, Mask
from tiepoint.errors import EstimationError, InputError
from tiepoint.estimation.ransac import CONFIDENCE, ransac
from tiepoint.models import Linear

_MIN_SINGULAR_VALUE = 1e-7  # of columns of unit length


class RANSACRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """Linear regression by RANSAC, with the parameters and attributes of scikit-learn's class of this name.

    `residual_threshold=None` estimates the noise. `min_samples` is a number of rows or a share of them. The inliers are
    fitted by `estimator` if one is given, though they are always chosen by a linear model. Where no consensus stands
    out, it warns and keeps every row, as a pipeline must go on.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        min_samples: float | None = None,
        residual_threshold: float | None = None,
        max_trials: int | None = None,
        stop_probability: float = CONFIDENCE,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.min_samples = min_samples
        self.residual_threshold = residual_threshold
        self.max_trials = max_trials
        self.stop_probability = stop_probability
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> "RANSACRegressor":
        """Weights count in the final fit to the inliers, and a row of weight zero is left out altogether."""
        x, target = validate_data(self, X, y, accept_sparse="csr", dtype=float, multi_output=True, y_numeric=True)
        dense = x.toarray() if hasattr(x, "toarray") else x
        weights = np.ones(len(dense)) if sample_weight is None else np.asarray(sample_weight, float)
        weights = np.full(len(dense), weights) if weights.ndim == 0 else weights
        if weights.shape != (len(dense),) or not (weights >= 0).all() or not weights.any():
            raise InputError("sample_weight needs a weight for each row: none negative, and not all zero.")
        self.inlier_mask_, self.n_trials_, self.threshold_ = weights > 0, 0, np.inf
        try:
            self.inlier_mask_[weights > 0] = self._inliers(dense[weights > 0], target[weights > 0])
        except EstimationError as error:
            warnings.warn(f"{error} All rows are kept.", ConvergenceWarning, stacklevel=2)
        kept = self.inlier_mask_
        extra = {} if sample_weight is None else {"sample_weight": weights[kept]}
        self.estimator_ = LinearRegression() if self.estimator is None else clone(self.estimator)
        self.estimator_.fit(dense[kept], target[kept], **extra)
        return self

    def _inliers(self, x: Floats, y: Floats) -> Mask:
        features = _independent(x)
        share = self.min_samples is not None and self.min_samples < 1
        sample_size = int(np.ceil((self.min_samples or 0) * (len(x) if share else 1)))
        found = ransac(
            Linear(),
            features if features.shape[1] else x,
            y,
            threshold=self.residual_threshold,
            sample_size=sample_size if sample_size > features.shape[1] + 1 else None,
            max_iterations=self.max_trials,
            confidence=self.stop_probability,
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
        )
        self.n_trials_, self.threshold_ = found.iterations, found.threshold
        return found.inliers

    def predict(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self.estimator_.predict(validate_data(self, X, accept_sparse="csr", dtype=float, reset=False))

    @property
    def coef_(self) -> Floats:
        return self.estimator_.coef_

    @property
    def intercept_(self) -> Floats:
        return self.estimator_.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _independent(x: Floats) -> Floats:
    """Without the columns that the others and a constant explain, as pipelines' bias and one-hot columns are."""
    centred = x - x[0]
    centred /= np.where((lengths := np.linalg.norm(centred, axis=0)) > 0, lengths, 1.0)
    triangle, order = qr(np.linalg.qr(centred, mode="r"), mode="r", pivoting=True)
    return x[:, np.sort(order[: np.count_nonzero(np.abs(triangle.diagonal()) > _MIN_SINGULAR_VALUE)])]
