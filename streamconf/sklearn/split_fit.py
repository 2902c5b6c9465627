"""The fitting step of split conformal: a user's regressor on some rows, and its local scale."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import KFold
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.validation import (
    column_or_1d,
    validate_data,
)

from streamconf.arrays import Floats
from streamconf.errors import InputError, SettingsError
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.selection.losses import whole_number
from streamconf.sklearn.target import checked_target

SCALE_FOLDS = 5
LEAST_SCALE = 0.1
"""As a share of the mean absolute error. Scales near zero would blow up the other widths."""


class Wrapper(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Takes whatever its regressors take: frames, sparse matrices and NaN pass untouched."""

    estimator: Any
    scale_estimator: Any

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        models = [m for m in (self.estimator, self.scale_estimator) if isinstance(m, BaseEstimator)]
        for name in ("sparse", "allow_nan"):
            setattr(tags.input_tags, name, all(_takes(model, name) for model in models))
        return tags

    def _note_columns(self, X: Any) -> None:
        validate_data(self, X, skip_check_array=True)


@dataclass(frozen=True)
class ScaledFit:
    model: Any
    scale_model: Any = None
    least_scale: float = 1.0

    def scales(self, X: Any, count: int) -> Floats:
        if self.scale_model is None:
            return np.ones(count)
        return np.maximum(predict(self.scale_model, X), self.least_scale)


def fit_scaled(estimator: Any, scale_estimator: Any, X: Any, y: Floats, seed: int) -> ScaledFit:
    model = fit_copy(estimator, X, y, seed)
    if scale_estimator is None or len(y) < 2:
        return ScaledFit(model)
    # A flexible model's errors on its own training rows are near zero and show no spread.
    errors = np.empty(len(y))
    for train, test in KFold(min(SCALE_FOLDS, len(y)), shuffle=True, random_state=seed).split(y):
        partial = fit_copy(estimator, _safe_indexing(X, train), y[train], seed)
        errors[test] = np.abs(y[test] - predict(partial, _safe_indexing(X, test)))
    return fit_scale(model, scale_estimator, X, errors, seed)


def fit_scale(model: Any, scale_estimator: Any, X: Any, errors: Floats, seed: int) -> ScaledFit:
    least = LEAST_SCALE * float(errors.mean())
    if least < 1 / MAX_MAGNITUDE:  # no error, so no spread to learn
        return ScaledFit(model)
    return ScaledFit(model, fit_copy(scale_estimator, X, errors, seed), least)


def fit_copy(estimator: Any, X: Any, y: Floats, seed: int) -> Any:
    """Any `random_state` left unset takes the seed, so that results repeat."""
    model = clone(estimator)
    settings = model.get_params()
    unset = [key for key in settings if key.endswith("random_state") and settings[key] is None]
    model.set_params(**dict.fromkeys(unset, seed))
    try:
        model.fit(X, y)
    except ValueError as error:
        raise InputError(f"{type(model).__name__} failed on {len(y)} rows: {error}") from error
    return model


def predict(model: Any, X: Any) -> Floats:
    try:
        predictions: Floats = column_or_1d(np.asarray(model.predict(X), np.float64))
    except ValueError as error:
        raise InputError(f"{type(model).__name__} could not predict: {error}") from error
    if not (np.abs(predictions) <= MAX_MAGNITUDE).all():
        raise InputError(
            f"{type(model).__name__} predicted NaN, inf or a value beyond {MAX_MAGNITUDE:g}"
        )
    return predictions


def checked_rows(X: Any, y: Any, fewest: int) -> tuple[Any, Floats]:
    """X is left for the regressor to judge."""
    target = checked_target(X, y)
    if len(target) < fewest:
        raise InputError(f"splitting needs {fewest} rows, and n_samples={len(target)}")
    if np.abs(target).max() > MAX_MAGNITUDE:
        raise InputError(f"the target holds values beyond {MAX_MAGNITUDE:g}")
    return indexable(X)[0], target


def checked_seed(seed: int) -> int:
    return whole_number("seed", seed, 0, 2**32 - 1)


def require_regressor(name: str, model: Any, methods: tuple[str, ...]) -> None:
    if isinstance(model, type) or not all(hasattr(model, method) for method in methods):
        raise SettingsError(f"{name} must be an object with {', '.join(methods)}: {model!r:.60}")
    if isinstance(model, BaseEstimator) and "fit" in methods and _takes(model, "pairwise"):
        raise SettingsError(f"{name} takes a precomputed kernel: give it the features instead")


def require_trainable(name: str, model: Any) -> None:
    require_regressor(name, model, ("fit", "predict", "get_params"))


def _takes(model: Any, kind: str) -> bool:
    tags = get_tags(model)
    return bool(getattr(tags.input_tags, kind) or (kind == "allow_nan" and tags.no_validation))
