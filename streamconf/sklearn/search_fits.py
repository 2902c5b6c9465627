"""Fitting every candidate of a search on every fold, when some of them may fail."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import FitFailedWarning
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from streamconf.arrays import Floats, Rows
from streamconf.errors import InputError
from streamconf.sklearn.folds import Folds


class AllFitsFailedError(InputError, TypeError):
    """No candidate took the data. scikit-learn's callers expect a ValueError or a TypeError."""


def cross_predict(
    models: Mapping[str, Any], X: Any, y: Floats, folds: Folds, parallel: Parallel
) -> tuple[list[list[Floats]], dict[str, str]]:
    """Predictions by fold and candidate, and why any failed. Those are NaN in every fold."""
    outcomes = parallel(
        delayed(_held_out)(model, X, y, train, test)
        for train, test in zip(folds.trains, folds.tests, strict=True)
        for model in models.values()
    )
    by_fold = [
        dict(zip(models, outcomes[at : at + len(models)], strict=True))
        for at in range(0, len(outcomes), len(models))
    ]
    failures = {name: why for fold in by_fold for name, why in fold.items() if isinstance(why, str)}
    if failures:
        name, reason = next(iter(failures.items()))
        message = f"{len(failures)} of {len(models)} candidates failed. {name}: {reason}"
        if len(failures) == len(models):
            raise AllFitsFailedError(message)
        warnings.warn(message, FitFailedWarning, stacklevel=3)
    predictions = [
        [np.full(len(test), np.nan) if name in failures else fold[name] for name in models]
        for fold, test in zip(by_fold, folds.tests, strict=True)
    ]
    return predictions, failures


def _held_out(model: Any, X: Any, y: Floats, train: Rows, test: Rows) -> Floats | str:
    """The predictions, or why there are none."""
    try:
        predicted = fit_rows(model, X, y, train).predict(_take(model, X, test, train))
        predictions = np.asarray(predicted, np.float64).reshape(len(test))
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return predictions if np.isfinite(predictions).all() else "a prediction is not finite"


def fit_rows(model: Any, X: Any, y: Floats, rows: Rows) -> Any:
    if get_tags(model).input_tags.pairwise:
        rows = np.sort(rows)  # a kernel's columns come in the input's order at prediction
    return clone(model).fit(_take(model, X, rows, rows), y[rows])


def _take(model: Any, X: Any, rows: Rows, train: Rows) -> Any:
    part = _safe_indexing(X, rows)
    if get_tags(model).input_tags.pairwise:
        return _safe_indexing(part, np.sort(train), axis=1)
    return part
