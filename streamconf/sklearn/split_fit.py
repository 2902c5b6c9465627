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
        predictions = predict(self.model, _copy(X))
        return predictions, np.maximum(predict(self.scale_model, X), self.least_scale)


def fit_scaled(
    estimator: Any, scale_estimator: Any, X: Any, y: Floats, seed: int, prefit: bool = False
) -> ScaledFit:
    if prefit:
        model, errors = estimator, np.abs(y - predict(estimator, _copy(X)))
    elif scale_estimator is None or len(y) < 2:
        return ScaledFit(fit_copy(estimator, X, y, seed))
    else:
        # A flexible model's errors on its own training rows are near zero and show no spread.
        model, errors = fit_copy(estimator, _copy(X), y.copy(), seed), np.empty(len(y))
        folds = KFold(min(SCALE_FOLDS, len(y)), shuffle=True, random_state=seed)
        for train, test in folds.split(y):
            partial = fit_copy(estimator, _safe_indexing(X, train), y[train], seed)
            errors[test] = np.abs(y[test] - predict(partial, _safe_indexing(X, test)))
    least = LEAST_SCALE * float(errors.mean())
    if least < 1 / MAX_MAGNITUDE:  # no error, so no spread to learn
        return ScaledFit(model)
    return ScaledFit(model, fit_copy(scale_estimator, X, errors, seed), least)


def _copy(X: Any) -> Any:
    """With `copy_X=False` or the like a model writes to X, which the scale's model reads next."""
    return X.copy() if hasattr(X, "copy") else X
