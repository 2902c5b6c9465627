"""`loco`: variable importance by leaving one covariate out."""

from collections.abc import Hashable, Iterable, Mapping
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from streamconf.arrays import Floats, Rows
from streamconf.errors import InputError, SettingsError
from streamconf.inference.importance import (
    Importance,
    excess_bounds,
    excess_errors,
    summarise,
)
from streamconf.intervals.settings import DEFAULT_LEVEL
from streamconf.settings import require_choice
from streamconf.sklearn.base import as_array, checked_rows, fit_copy, predict, require_trainable
from streamconf.sklearn.in_sample import InSampleConformal

MOST_CELLS = 20_000_000  # 160 MB for each array of the result
Groups: TypeAlias = Mapping[Any, Any] | Iterable[Hashable] | None


def loco(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    confidence_level: float = DEFAULT_LEVEL,
    seed: int = 0,
    *,
    groups: Groups = None,
    row_groups: ArrayLike | None = None,
    statistic: str = "mean",
    scale_estimator: Any = None,
    removal: str = "auto",
    n_jobs: int | None = None,
) -> Importance:
    """How much the absolute error grows when the estimator is refitted without each feature.

    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 4))
    >>> importance = loco(Ridge(), X, 2 * X[:, 1] + rng.normal(size=300))
    >>> importance.important, importance.lower.shape
    ([1], (300, 4))

    Args:
        groups: Columns that leave together: a label for each, or a dict of lists of columns.
        row_groups: A label for each row. Rows that share one may depend on each other.
        statistic: What the summary is of, "mean" or "median".
        scale_estimator: Learns the size of the error, as in `SplitConformalRegressor`.
        removal: "drop" takes the columns away and "constant" keeps them at one value. "auto"
            drops, unless the estimator holds a `ColumnTransformer`.
        n_jobs: How many of the refits, two for each feature, run at once.

    Lei, G'Sell, Rinaldo, Tibshirani and Wasserman, "Distribution-Free Predictive Inference for
    Regression", JASA 113 (2018).
    """
    require_trainable("estimator", estimator)
    require_choice("statistic", statistic, ("mean", "median"))
    if statistic == "median" and row_groups is not None:
        raise SettingsError("the median's interval needs independent rows: use the mean")
    keep = keeps_columns(estimator, removal)
    X = X if hasattr(X, "shape") else as_array(X)  # frames keep their names and types
    if len(X.shape) != 2 or not X.shape[1]:
        raise InputError(f"X must have rows and columns, not the shape {X.shape}")
    X, target = checked_rows(X, y, 2)
    features = column_groups(X, groups)
    if (cells := len(target) * len(features)) > MOST_CELLS:
        raise InputError(
            f"rows times features is {cells:,}, over {MOST_CELLS:,}: sample rows or group columns"
        )

    fit = InSampleConformal(estimator, confidence_level, scale_estimator=scale_estimator, seed=seed)
    fit.fit(X, target, row_groups)
    columns = Parallel(n_jobs=n_jobs)(
        delayed(_predict_without)(estimator, X, target, fit.halves_, name, places, keep, seed)
        for name, places in features.items()
    )
    reduced = np.column_stack(columns)
    observed = excess_errors(target, fit.predictions_, reduced)
    return Importance(
        *excess_bounds(fit.lower_, fit.upper_, fit.predictions_, reduced),
        observed,
        summarise(
            list(features), observed, [*fit.halves_], fit.units_, statistic, confidence_level
        ),
        statistic,
        confidence_level,
        row_groups is not None,
    )


def _predict_without(
    estimator: Any,
    X: Any,
    y: Floats,
    halves: tuple[Rows, Rows],
    name: Any,
    places: list[int],
    keep: bool,
    seed: int,
) -> Floats:
    """Each row's prediction by a fit to the other half. With no column left, that is its mean."""
    predictions = np.empty(len(y))
    for rows, train in (halves, halves[::-1]):
        if len(places) == X.shape[1]:
            predictions[rows] = y[train].mean()
            continue
        if keep:
            rest = made_constant(X, places, fullest_row(X, places, train))
        else:
            rest = _safe_indexing(X, np.delete(np.arange(X.shape[1]), places), axis=1)
        try:
            model = fit_copy(estimator, _safe_indexing(rest, train), y[train], seed)
            predictions[rows] = predict(model, _safe_indexing(rest, rows))
        except (InputError, LookupError) as error:
            hint = "" if keep else ' If the estimator needs every column, give removal="constant".'
            raise InputError(f"without {name!r}: {error}{hint}") from error
    return predictions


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
