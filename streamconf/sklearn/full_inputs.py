"""Checks of the new rows and trial labels that a fitted `FullConformalRegressor` is given."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from streamconf.arrays import Floats
from streamconf.errors import InputError
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.sklearn.full_refits import table_copy


def checked_new_rows(fitted: Any, X: Any, training: Any, needs_numbers: bool) -> Any:
    """A closed form `needs_numbers`. Otherwise the user's estimator judges the values."""
    try:
        return _as_numbers(fitted, X) if needs_numbers else _like_training(fitted, X, training)
    except (TypeError, ValueError) as error:
        raise InputError(f"X cannot be used: {error}") from None


def checked_labels(y: Any, rows: int) -> Floats:
    try:
        labels = np.asarray(y, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold numbers: {error}") from None
    if labels.ndim not in (1, 2) or len(labels) != rows:
        raise InputError(f"y needs a label or a line of labels for each of {rows} rows")
    if not (np.abs(labels) <= MAX_MAGNITUDE).all():
        raise InputError(f"y holds NaN, inf or a value beyond {MAX_MAGNITUDE:g}")
    return labels


def _like_training(fitted: Any, X: Any, training: Any) -> Any:
    validate_data(fitted, X, reset=False, skip_check_array=True)
    X = table_copy(X)
    if not X.ndim or X.shape[1:] != training.shape[1:]:
        raise ValueError(f"it must be rows like those of fit, not of shape {X.shape}")
    return X


def _as_numbers(fitted: Any, X: Any) -> Any:
    if not _is_plain(fitted, X):  # scikit-learn's checks cost more than a ridge interval
        X = validate_data(fitted, X, reset=False, dtype=np.float64)
    if not np.abs(X).max() <= MAX_MAGNITUDE:
        raise ValueError(f"it holds NaN, inf or a value beyond {MAX_MAGNITUDE:g}")
    return X


def _is_plain(fitted: Any, X: Any) -> bool:
    is_array = type(X) is np.ndarray and X.dtype == np.float64 and X.size > 0
    is_named = hasattr(fitted, "feature_names_in_")
    return is_array and X.shape[1:] == (fitted.n_features_in_,) and not is_named
