"""Checking the data, and fitting and calling the user's own regressors, which judge X."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import get_tags, indexable
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    column_or_1d,
)

from streamconf.arrays import Floats, Rows
from streamconf.errors import InputError, SettingsError
from streamconf.intervals.settings import DEFAULT_LEVEL, MAX_MAGNITUDE
from streamconf.settings import whole_number


@dataclass(eq=False, repr=False)
class Wrapper(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Takes whatever its regressors take: frames, sparse matrices and NaN pass untouched."""

    estimator: Any
    confidence_level: float = DEFAULT_LEVEL
    _: KW_ONLY
    seed: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        models = [m for m in self.get_params(deep=False).values() if isinstance(m, BaseEstimator)]
        for name in ("sparse", "allow_nan"):
            setattr(tags.input_tags, name, all(_takes(model, name) for model in models))
        return tags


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
    require_bounded(f"{type(model).__name__} predicted", predictions)
    return predictions


def require_bounded(source: str, values: Floats) -> None:
    if not np.abs(values).max(initial=0) <= MAX_MAGNITUDE:
        raise InputError(f"{source} NaN, inf or a value beyond {MAX_MAGNITUDE:g}")


def require_trainable(name: str, model: Any) -> None:
    require_methods(name, model, "fit", "predict", "get_params")
    if isinstance(model, BaseEstimator) and _takes(model, "pairwise"):
        raise SettingsError(f"{name} takes a precomputed kernel: give it the features instead")


def require_methods(name: str, model: Any, *methods: str) -> None:
    if isinstance(model, type) or not all(hasattr(model, method) for method in methods):
        raise SettingsError(f"{name} must be an object with {', '.join(methods)}: {model!r:.60}")


def _takes(model: Any, kind: str) -> bool:
    tags = get_tags(model)
    return bool(getattr(tags.input_tags, kind) or (kind == "allow_nan" and tags.no_validation))


def checked_rows(X: Any, y: Any, fewest: int, largest: float = MAX_MAGNITUDE) -> tuple[Any, Floats]:
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None")
    try:
        numbers = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        target: Floats = column_or_1d(numbers, warn=True)
    except ValueError as error:
        raise InputError(f"the target must be one finite number a row: {error}") from None
    try:
        check_consistent_length(X, target)
    except (TypeError, ValueError) as error:
        raise InputError(f"X and y differ in length, or X has no rows: {error}") from None
    if len(target) < fewest:
        raise InputError(
            f"too few rows: the method needs {fewest} rows, and n_samples={len(target)}"
        )
    if np.abs(target).max() > largest:
        raise InputError(f"the target holds values beyond {largest:g}")
    return indexable(X)[0], target


def checked_seed(seed: int) -> int:
    return whole_number("seed", seed, 0, 2**32 - 1)


def one_per_row(name: str, values: ArrayLike, rows: int) -> NDArray[Any]:
    array = np.asarray(values)
    if array.shape != (rows,):
        raise InputError(f"{name} needs one value for each of {rows:,} rows, not {array.shape}")
    return array


def group_numbers(name: str, labels: ArrayLike, rows: int) -> Rows:
    try:
        return np.unique(one_per_row(name, labels, rows), return_inverse=True)[1]
    except TypeError:
        raise InputError(f"{name} must be labels of one kind, with none missing") from None


def as_array(X: Any) -> NDArray[Any]:
    try:
        array = np.asarray(X)
    except ValueError:
        raise InputError("the rows of X differ in length") from None
    # NumPy would turn the numbers of a mixed list into text.
    return np.asarray(X, object) if array.dtype.kind in "US" else array
