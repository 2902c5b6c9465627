"""Names for kinds of array, and growing them. Importing this does not load numba."""

from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Flags: TypeAlias = NDArray[np.bool_]
Rows: TypeAlias = NDArray[np.intp]
"""Row numbers, or a number for each row."""
Records: TypeAlias = NDArray[Any]

SomeArray = TypeVar("SomeArray", bound=Records)


def resized(array: SomeArray, length: int) -> SomeArray:
    """Copy `array` into the start of a longer one, filled with zeros."""
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    bytes_of(longer)[: array.nbytes] = bytes_of(array)  # NumPy would copy field by field
    return cast(SomeArray, longer)


def bytes_of(array: Records) -> Records:
    """A view. NumPy refuses it for an array of objects, so it only ever shows data."""
    return array.reshape(-1).view(np.uint8)
