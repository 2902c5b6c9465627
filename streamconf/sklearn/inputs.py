"""Checks of the data that the estimators share. X is left for the regressor to judge."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import indexable
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from streamconf.arrays import Floats, Rows
from streamconf.errors import InputError
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.settings import whole_number


def checked_target(X: Any, y: Any) -> Floats:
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
    return target


def checked_rows(X: Any, y: Any, fewest: int) -> tuple[Any, Floats]:
    target = checked_target(X, y)
    if len(target) < fewest:
        raise InputError(f"splitting needs {fewest} rows, and n_samples={len(target)}")
    if np.abs(target).max() > MAX_MAGNITUDE:
        raise InputError(f"the target holds values beyond {MAX_MAGNITUDE:g}")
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
