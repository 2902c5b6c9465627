"""Refitting the user's own estimator with one more row."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from streamconf.arrays import Floats
from streamconf.errors import InputError, SettingsError
from streamconf.inference.full.sets import SearchTrial, count_exceedances, rounding_slack
from streamconf.sklearn.base import as_array, fit_copy, predict

Score: TypeAlias = Callable[[Any, Any, Floats], ArrayLike]
"""From the refitted estimator and its n + 1 rows, a score for each. Higher is stranger."""


def table_copy(X: Any) -> Any:
    """Frames stay frames. Estimators get copies, since with `copy_X=False` they write to them."""
    if sparse.issparse(X):
        return X.tocsr(copy=True)
    if hasattr(X, "iloc"):
        return X.copy()
    return X.clone() if hasattr(X, "vstack") else as_array(X).copy("K")  # polars has vstack


def with_row(X: Any, row: Any) -> Any:
    if sparse.issparse(X):
        return sparse.vstack((X, sparse.csr_array(row)), "csr")
    if sparse.issparse(row):
        row = row.toarray()
    if hasattr(X, "iloc"):
        return _pandas_with_row(X, row)
    if hasattr(X, "vstack"):
        return X.vstack(row)
    return np.concatenate((X, row))


def _pandas_with_row(X: Any, row: Any) -> Any:
    import pandas as pd

    if X.ndim == 1:
        return pd.concat((X, row), ignore_index=True)
    if not hasattr(row, "iloc"):
        row = pd.DataFrame(np.asarray(row)).infer_objects().set_axis(X.columns, axis=1)
    rows = pd.concat((X, row), ignore_index=True)
    # A column whose two parts list different categories comes back as plain values.
    for place, kind in enumerate(X.dtypes):
        if isinstance(kind, pd.CategoricalDtype) and (column := rows.iloc[:, place]).dtype != kind:
            categories = kind.categories.union(column.dropna().unique(), sort=False)
            rows.isetitem(place, pd.Categorical(column, categories, kind.ordered))
    return rows


def refit_residuals(model: Any, rows: Any, y: Floats, label: float, seed: int) -> Floats:
    labels: Floats = np.append(y, label)
    refitted = fit_copy(model, table_copy(rows), labels.copy(), seed)
    return labels - predict(refitted, table_copy(rows))


class Search:
    def __init__(
        self, fitted: Any, X: Any, y: Floats, score: Score | None, grid_size: int, seed: int
    ) -> None:
        self.fitted, self.X, self.y = fitted, X, y
        self.score, self.grid_size, self.seed = score, grid_size, seed

    def trial(self, row: Any) -> SearchTrial:
        rows = with_row(self.X, row)
        predictions = predict(self.fitted, table_copy(rows))
        error = float(np.median(np.abs(self.y - predictions[:-1])))
        return SearchTrial(
            lambda label: self._exceedances(rows, label),
            predictions[-1],
            self.y,
            error,
            self.grid_size,
        )

    def _exceedances(self, rows: Any, label: float) -> int:
        labels = np.append(self.y, label)
        if self.score is None:
            residuals = refit_residuals(self.fitted, rows, self.y, label, self.seed)
            return count_exceedances(residuals[:-1], residuals[-1], rounding_slack(labels))
        model = fit_copy(self.fitted, table_copy(rows), labels.copy(), self.seed)
        scores = np.asarray(self.score(model, table_copy(rows), labels), np.float64)
        if scores.shape != labels.shape:
            raise SettingsError(
                f"conformity_score must return {len(labels)} numbers, one a row, not {scores.shape}"
            )
        if np.isnan(scores).any():
            raise InputError(f"conformity_score returned NaN with the trial label {label:g}")
        tied = np.isclose(scores[:-1], scores[-1], rtol=1e-9, atol=0)
        return int(np.count_nonzero(tied | (scores[:-1] > scores[-1])))
