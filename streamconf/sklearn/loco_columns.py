"""Which columns make each feature, and the data without them."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.utils import _safe_indexing

from streamconf.errors import InputError, SettingsError
from streamconf.settings import require_choice
from streamconf.sklearn.inputs import as_array

Groups: TypeAlias = Mapping[Any, Any] | Iterable[Hashable] | None


def as_table(X: Any) -> Any:
    """Frames keep their names and types, and the estimator judges the values."""
    if not hasattr(X, "shape"):
        X = as_array(X)
    if len(X.shape) != 2 or not X.shape[1]:
        raise InputError(f"X must have rows and columns, not the shape {X.shape}")
    return X


def column_groups(X: Any, groups: Groups) -> dict[Any, list[int]]:
    """Each feature's name, and the places of its columns."""
    headings = list(getattr(X, "columns", range(X.shape[1])))
    if isinstance(groups, Mapping):
        if not groups:
            raise SettingsError("groups is empty")
        return {name: _places(name, columns, headings) for name, columns in groups.items()}
    if isinstance(groups, str | set | frozenset) or not (groups is None or np.iterable(groups)):
        raise SettingsError("groups must be a label for each column, or a dict of lists of columns")
    labels = headings if groups is None else list(groups)
    if len(labels) != len(headings) or not all(isinstance(each, Hashable) for each in labels):
        raise SettingsError(f"groups needs one label for each of {len(headings):,} columns")
    found: dict[Any, list[int]] = {}
    for place, label in enumerate(labels):
        found.setdefault(label.item() if isinstance(label, np.generic) else label, []).append(place)
    return found


def keeps_columns(estimator: Any, removal: str) -> bool:
    """A `ColumnTransformer` would miss a dropped column, or silently take its neighbour."""
    require_choice("removal", removal, ("auto", "drop", "constant"))
    if removal != "auto":
        return removal == "constant"
    return any(isinstance(part, ColumnTransformer) for part in estimator.get_params().values())


def dropped(X: Any, places: list[int]) -> Any:
    return _safe_indexing(X, np.delete(np.arange(X.shape[1]), places), axis=1)


def made_constant(X: Any, places: list[int], row: int) -> Any:
    """The columns take that row's values, which suit their types and any transformer."""
    same = np.full(X.shape[0], row)
    if sparse.issparse(X):
        mask = np.isin(np.arange(X.shape[1]), places)
        return (X.multiply(~mask) + X[same].multiply(mask)).tocsr()
    if hasattr(X, "iloc"):
        X = X.copy()
        for place in places:
            X.isetitem(place, X.iloc[same, place].array)
        return X
    if not isinstance(X, np.ndarray):
        raise InputError("to hold columns constant, X must be an array or a pandas frame")
    X = X.copy()
    X[:, places] = X[row, places]
    return X


def fullest_row(X: Any, places: list[int], rows: Any) -> int:
    """Of `rows`, the one that lacks the fewest of these values: imputers drop empty columns."""
    if sparse.issparse(X):
        return int(rows[0])
    part = _safe_indexing(_safe_indexing(X, places, axis=1), rows)
    missing = part.isna() if hasattr(part, "isna") else np.asarray(part) != np.asarray(part)
    return int(rows[np.asarray(missing).sum(1).argmin()])


def _places(name: Any, columns: Any, headings: list[Any]) -> list[int]:
    listed = [columns] if isinstance(columns, str) or not np.iterable(columns) else list(columns)
    if not listed:
        raise SettingsError(f"group {name!r} has no columns")
    places = set()
    for column in listed:
        if isinstance(column, bool | np.bool_):
            raise SettingsError(f"group {name!r} must list its columns, not be a mask")
        if column in headings:
            places.add(headings.index(column))
        elif isinstance(column, Integral) and 0 <= int(column) < len(headings):
            places.add(int(column))
        else:
            raise SettingsError(f"group {name!r} names {column!r}, which is not a column of X")
    return sorted(places)
