"""The fitting step of split conformal: a user's regressor on some rows, and its local scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.model_selection import KFold
from sklearn.utils import _safe_indexing

from streamconf.arrays import Floats
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.sklearn.base import fit_copy, predict

SCALE_FOLDS = 5
LEAST_SCALE = 0.1
"""As a share of the mean absolute error. Scales near zero would blow up the other widths."""


@dataclass(frozen=True)
class ScaledFit:
    model: Any
    scale_model: Any = None
    least_scale: float = 1.0

    def predict(self, X: Any) -> tuple[Floats, Floats]:
        """The predictions and their scales."""
        if self.scale_model is None:
            predictions = predict(self.model, X)
            return predictions, np.ones(len(predictions))
        predictions = predict(self.model, _spare(X))
        return predictions, np.maximum(predict(self.scale_model, X), self.least_scale)


def fit_scaled(estimator: Any, scale_estimator: Any, X: Any, y: Floats, seed: int) -> ScaledFit:
    if scale_estimator is None or len(y) < 2:
        return ScaledFit(fit_copy(estimator, X, y, seed))
    model = fit_copy(estimator, _spare(X), y.copy(), seed)
    # A flexible model's errors on its own training rows are near zero and show no spread.
    errors = np.empty(len(y))
    for train, test in KFold(min(SCALE_FOLDS, len(y)), shuffle=True, random_state=seed).split(y):
        partial = fit_copy(estimator, _safe_indexing(X, train), y[train], seed)
        errors[test] = np.abs(y[test] - predict(partial, _safe_indexing(X, test)))
    return _fit_scale(model, scale_estimator, X, errors, seed)


def scale_prefit(model: Any, scale_estimator: Any, X: Any, y: Floats, seed: int) -> ScaledFit:
    return _fit_scale(model, scale_estimator, X, np.abs(y - predict(model, _spare(X))), seed)


def _fit_scale(model: Any, scale_estimator: Any, X: Any, errors: Floats, seed: int) -> ScaledFit:
    least = LEAST_SCALE * float(errors.mean())
    if least < 1 / MAX_MAGNITUDE:  # no error, so no spread to learn
        return ScaledFit(model)
    return ScaledFit(model, fit_copy(scale_estimator, X, errors, seed), least)


def _spare(X: Any) -> Any:
    """With `copy_X=False` or the like a model writes to X, which the scale's model reads next."""
    return X.copy() if hasattr(X, "copy") else X
