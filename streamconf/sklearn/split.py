"""`SplitConformalRegressor`: fit on some rows, rank the errors on the others."""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted, validate_data

from streamconf.arrays import Floats, Rows
from streamconf.errors import SettingsError
from streamconf.inference.ranks import bounds_around, conformal_radius
from streamconf.intervals.settings import (
    DEFAULT_WINDOW,
    MAX_WINDOW,
    checked_level,
    exact_level,
)
from streamconf.settings import whole_number
from streamconf.sklearn import base
from streamconf.sklearn.split_fit import ScaledFit, fit_scaled

if TYPE_CHECKING:
    from streamconf.intervals.calibrator import Calibrator


@dataclass(eq=False, repr=False, kw_only=True)
class SplitConformalRegressor(RegressorMixin, base.Wrapper):  # type: ignore[misc]
    """Intervals for any regressor, covering at least the level if rows are exchangeable.

    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(4_000, 2))
    >>> y = X[:, 0] + rng.normal(size=4_000)
    >>> lower, upper = SplitConformalRegressor(Ridge()).fit(X, y).predict_interval([[5, 0]])
    >>> round(lower[0]), round(upper[0])
    (3, 7)

    Args:
        prefit: The estimator was fitted on other rows. A `FrozenEstimator` always counts as such.
        scale_estimator: A regressor that learns the size of the error. Widths follow it.
        calibration_size: The share or the number of rows that nothing is fitted on.
        shuffle: If false, the last rows calibrate.

    Lei, G'Sell, Rinaldo, Tibshirani and Wasserman, "Distribution-Free Predictive Inference for
    Regression", JASA 113 (2018).
    """

    prefit: bool = False
    scale_estimator: Any = None
    calibration_size: float = 0.5
    shuffle: bool = True

    def fit(self, X: Any, y: Any) -> Self:
        checked_level(self.confidence_level)
        seed, prefit = base.checked_seed(self.seed), self._checked_prefit()
        learns = not prefit or self.scale_estimator is not None
        X, y = base.checked_rows(X, y, 2 if learns else 1)
        if learns:
            train, rows = self._split(len(y), seed)
            fitting = _safe_indexing(X, train)
            fit = fit_scaled(self.estimator, self.scale_estimator, fitting, y[train], seed, prefit)
        else:
            fit, rows = ScaledFit(self.estimator), np.arange(len(y))
        predictions, scales = fit.predict(_safe_indexing(X, rows))

        validate_data(self, X, skip_check_array=True)  # notes the columns
        self._fit, self._calibration = fit, (predictions, y[rows], scales)
        self.estimator_, self.scale_estimator_ = fit.model, fit.scale_model
        self.calibration_rows_ = rows
        self.scores_ = np.abs(y[rows] - predictions) / scales
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        return base.predict(self.estimator_, X)

    def predict_scale(self, X: Any) -> Floats:
        """What each row's width is proportional to: 1 without a `scale_estimator`."""
        check_is_fitted(self)
        return self._fit.predict(X)[1]

    def predict_interval(
        self, X: Any, confidence_level: float | None = None
    ) -> tuple[Floats, Floats]:
        """Lower and upper bounds. They are infinite if too few rows calibrate for the level."""
        check_is_fitted(self)
        predictions, scales = self._fit.predict(X)
        level = self.confidence_level if confidence_level is None else confidence_level
        radius = conformal_radius(self.scores_, level)
        return bounds_around(predictions, radius * scales)

    def to_calibrator(self, method: str = "split", **settings: Any) -> "Calibrator":
        """A `Calibrator` that has seen the calibration rows, in their order in the input.

        By default it starts with this estimator's intervals. With a `scale_estimator`, pass it
        `predict_scale` as the `scale` of each prediction.
        """
        from streamconf.intervals.calibrator import Calibrator  # numba is slow to import

        check_is_fitted(self)
        predictions, actuals, scales = self._calibration
        window = min(max(len(actuals), DEFAULT_WINDOW), MAX_WINDOW)
        defaults: dict[str, Any] = {"confidence_level": self.confidence_level, "window": window}
        calibrator = Calibrator(method=method, **defaults | settings)
        calibrator.run(predictions, actuals, scales=scales)
        return calibrator

    def _checked_prefit(self) -> bool:
        if self.scale_estimator is not None:
            base.require_trainable("scale_estimator", self.scale_estimator)
        if not (self.prefit or isinstance(self.estimator, FrozenEstimator)):
            base.require_trainable("estimator", self.estimator)
            return False
        base.require_methods("estimator", self.estimator, "predict")
        try:
            if isinstance(self.estimator, BaseEstimator):
                check_is_fitted(self.estimator)
        except NotFittedError:
            raise SettingsError(
                "prefit needs a fitted estimator. Cloning unfits one, unless it is wrapped in "
                "sklearn.frozen.FrozenEstimator"
            ) from None
        return True

    def _split(self, count: int, seed: int) -> tuple[Rows, Rows]:
        if isinstance(self.calibration_size, Integral):
            size = whole_number("calibration_size", int(self.calibration_size), 1, count - 1)
        else:
            share = exact_level(checked_level(self.calibration_size, "calibration_size"))
            size = min(math.ceil(count * share), count - 1)
        order = np.random.default_rng(seed).permutation(count) if self.shuffle else np.arange(count)
        return np.sort(order[:-size]), np.sort(order[-size:])
