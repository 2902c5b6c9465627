"""The check of `y` that every estimator makes."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_array, check_consistent_length, column_or_1d

from streamconf.arrays import Floats
from streamconf.errors import InputError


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
