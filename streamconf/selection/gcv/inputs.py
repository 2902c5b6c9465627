"""Checks of what the caller gives."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from streamconf.arrays import Flags, Floats, Rows
from streamconf.errors import InputError

Group: TypeAlias = Rows
"""The numbers of columns that enter and leave a model together."""
FEWEST_ROWS = 4  # a slope and an intercept, and the two spare rows that every model needs


def column_names(table: object) -> list[str] | None:
    return [str(name) for name in table.columns] if hasattr(table, "columns") else None


def as_numbers(name: str, values: ArrayLike) -> Floats:
    if hasattr(values, "toarray"):
        raise InputError(f"{name} must be dense: pass {name}.toarray()")
    try:
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it holds {array.dtype}")
        return np.asarray(array, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        table: Any = values
        for column in getattr(table, "columns", ()):
            if np.ndim(table[column]) == 1:
                as_numbers(f"column {column!r:.60} of {name}", table[column])
        raise InputError(f"{name} must be numbers: {error!s:.200}") from None


def checked_data(X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
    features, target = as_numbers("X", X), as_numbers("the target y", y)
    if features.ndim != 2 or not features.shape[1]:
        raise InputError(f"X must be rows by at least one column, not of shape {features.shape}")
    rows = len(features)
    if target.shape not in ((rows,), (rows, 1)):
        raise InputError(f"y must have one value for each of {rows:,} rows, not {target.shape}")
    if rows < FEWEST_ROWS:
        raise InputError(f"too few rows: {rows}, and selection needs at least {FEWEST_ROWS}")
    return features, target.reshape(rows)


def require_finite(features: Floats, names: list[str] | None) -> None:
    if not np.isfinite(features).all():
        row, column = np.argwhere(~np.isfinite(features))[0]
        name = repr(names[column]) if names else column
        raise InputError(f"column {name} of X is missing or infinite in row {row}")


def checked_groups(labels: Iterable[Any] | None, columns: int) -> list[Group]:
    """The columns of each group, in order of first appearance."""
    if isinstance(labels, Mapping | set | frozenset):
        raise InputError(
            f"groups must list a label for each column, not be a {type(labels).__name__}"
        )
    members: dict[Any, list[int]] = {}
    try:
        for column, label in enumerate(range(columns) if labels is None else labels):
            if label != label:
                raise InputError(f"groups has no label for column {column}")
            members.setdefault(label, []).append(column)
    except (TypeError, ValueError) as error:
        raise InputError(f"groups must be one label for each column: {error}") from None
    if (count := sum(map(len, members.values()))) != columns:
        raise InputError(f"groups must have a label for each of {columns:,} columns, not {count:,}")
    return [np.array(group) for group in members.values()]


def checked_candidates(
    candidates: Iterable[Any], columns: int, names: list[str] | None
) -> list[Flags]:
    """Supports from masks, lists of column numbers, or lists of column names."""
    if not np.iterable(candidates) or not (listed := list(candidates)):
        raise InputError("candidates must be a list of at least one support")
    numbers = {
        key: column for keys in (range(columns), names or ()) for column, key in enumerate(keys)
    }
    return [_support(f"candidate {i}", given, columns, numbers) for i, given in enumerate(listed)]


def _support(name: str, given: Any, columns: int, numbers: dict[Any, int]) -> Flags:
    if isinstance(given, str) or not np.iterable(given):
        raise InputError(f"{name} must be a mask or a list of columns, not {given!r:.60}")
    items = list(given)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != columns:
            raise InputError(f"{name} is a mask of {len(items):,} for {columns:,} columns")
        return np.array(items)
    support = np.zeros(columns, bool)
    for item in items:
        if not isinstance(item, int | np.integer | str) or item not in numbers:
            raise InputError(f"{name} has the unknown column {item!s:.60}")
        if support[numbers[item]]:
            raise InputError(f"{name} repeats column {item}: a mask must be True and False")
        support[numbers[item]] = True
    return support
