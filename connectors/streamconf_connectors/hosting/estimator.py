"""Fitted scikit-learn regressors and pipelines, fed by the names of their features."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamconf.errors import InputError
from streamconf.extras import needs_extra
from streamconf_connectors.hosting.skops_file import load_skops, parts_of
from streamconf_connectors.hosting.values import Features, is_missing


class FrameEstimator:
    """One that was fitted on a DataFrame."""

    def __init__(self, estimator: Any) -> None:
        with needs_extra("sklearn"):
            import pandas
        self._pandas, self._estimator = pandas, estimator
        self._columns: list[str] = list(estimator.feature_names_in_)
        self._text_columns = _text_columns(estimator)

    def predict(self, rows: Sequence[Features]) -> list[float]:
        table = np.empty((len(rows), len(self._columns)), object)
        is_text = np.ones(table.shape, bool)
        for column, name in enumerate(self._columns):
            values = [math.nan if is_missing(value := row.get(name)) else value for row in rows]
            table[:, column] = np.fromiter(values, object, len(values))
            if name not in self._text_columns:
                is_text[:, column] = [not isinstance(value, int | float) for value in values]
        # A column's type must not depend on the other rows. Alike rows make one group.
        groups = defaultdict(list)
        for index, kinds in enumerate(is_text):
            groups[kinds.tobytes()].append(index)
        answers = np.empty(len(rows))
        for group in groups.values():
            frame = self._frame(table[group], is_text[group[0]])
            answers[group] = np.reshape(self._estimator.predict(frame), len(group))
        return list(answers.tolist())

    def _frame(self, table: Any, is_text: Any) -> Any:
        columns = {
            name: self._pandas.Series(values, dtype=object) if as_text else values.astype(float)
            for name, values, as_text in zip(self._columns, table.T, is_text, strict=True)
        }
        return self._pandas.DataFrame(columns)


class DictEstimator:
    """A pipeline that starts with a `DictVectorizer`."""

    def __init__(self, estimator: Any) -> None:
        self._estimator = estimator

    def predict(self, rows: Sequence[Features]) -> list[float]:
        present = [
            {name: each for name, each in row.items() if not is_missing(each)} for row in rows
        ]
        return list(np.reshape(self._estimator.predict(present), len(rows)).tolist())


def load_estimator(data: bytes) -> FrameEstimator | DictEstimator:
    from sklearn.base import is_regressor
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    estimator = load_skops(data)
    kind = type(estimator).__name__
    try:
        is_fit_to_host = is_regressor(estimator)
        check_is_fitted(estimator)
    except Exception:  # a file may hold any trusted type, with any contents
        is_fit_to_host = False
    if not is_fit_to_host:
        raise InputError(f"the {kind} in the skops file is not a fitted regressor")
    if isinstance(estimator, Pipeline) and isinstance(estimator[0], DictVectorizer):
        return DictEstimator(estimator)
    if not hasattr(estimator, "feature_names_in_"):
        raise InputError(
            f"the {kind} has no feature_names_in_, so features cannot be matched to its columns: "
            "fit it on a DataFrame whose column names are text"
        )
    return FrameEstimator(estimator)


def _text_columns(estimator: Any) -> set[str]:
    """The columns that an encoder or an imputer saw as text. They stay so in a row without any."""
    names = set()
    for part, _ in parts_of(estimator):
        fitted = getattr(part, "__dict__", {})
        for column, name in enumerate(fitted.get("feature_names_in_", ())):
            seen = fitted["categories_"][column] if "categories_" in fitted else None
            if getattr(fitted.get("statistics_", seen), "dtype", None) == np.dtype(object):
                names.add(name)
    return names
