"""`FullConformalRegressor`: prediction sets that spend no rows on calibration."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import methodcaller
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, validate_data

from streamconf.arrays import Floats
from streamconf.errors import InputError, SettingsError
from streamconf.inference.full.sets import Trial, whole_line
from streamconf.inference.full.smoother import Smoother
from streamconf.inference.ranks import conformal_rank
from streamconf.intervals.settings import checked_level
from streamconf.settings import require_choice, whole_number
from streamconf.sklearn import base
from streamconf.sklearn.full_refits import Score, Search, table_copy
from streamconf.sklearn.full_routes import Direct, exact_method, require_room


@dataclass(eq=False, repr=False, kw_only=True)
class FullConformalRegressor(RegressorMixin, base.Wrapper):  # type: ignore[misc]
    """The labels that would not stand out if the estimator were refitted with the new row.

    They cover at least the level if rows are exchangeable and the fit ignores their order.

    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 2))
    >>> model = FullConformalRegressor(Ridge()).fit(X, X[:, 0] + rng.normal(size=100))
    >>> lower, upper = model.predict_interval([[2, 0]])
    >>> model.method_, round(lower[0]), round(upper[0])
    ('exact', 0, 3)

    Args:
        conformity_score: `score(refitted, X, y)` gives a number for each of the n + 1 rows, higher
            for stranger ones, and treats them all alike. The default is the absolute residual.
        method: "exact", "search", or "auto" for the first if it applies.
        grid_size: How many labels the search tries before it bisects each end.
        seed: For any `random_state` that is unset, so that all refits share it.

    Lei, G'Sell, Rinaldo, Tibshirani and Wasserman, "Distribution-Free Predictive Inference for
    Regression", JASA 113 (2018).
    """

    conformity_score: Score | None = None
    method: str = "auto"
    grid_size: int = 100
    n_jobs: int | None = None

    def fit(self, X: Any, y: Any) -> Self:
        base.require_trainable("estimator", self.estimator)
        checked_level(self.confidence_level)
        require_choice("method", self.method, ("auto", "exact", "search"))
        if not (self.conformity_score is None or callable(self.conformity_score)):
            raise SettingsError("conformity_score must be a function of (estimator, X, y)")
        grid_size = whole_number("grid_size", self.grid_size, 4, 100_000)
        seed = base.checked_seed(self.seed)
        X, y = base.checked_rows(X, y, 1)
        X, y = table_copy(X), y.copy()
        require_room(self.estimator, len(y))
        fitted = base.fit_copy(self.estimator, table_copy(X), y.copy(), seed)
        exact = self._exact_method(fitted, X, y)
        if isinstance(exact, str) and self.method == "exact":
            raise SettingsError(f"there is no exact method: {exact}")

        validate_data(self, X, skip_check_array=True)  # notes the columns
        self.estimator_ = fitted
        self._search = Search(fitted, X, y, self.conformity_score, grid_size, seed)
        self.search_reason_ = exact if isinstance(exact, str) else None
        self._exact = None if self.search_reason_ else exact
        self.method_ = "search" if self._exact is None else "exact"
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self)
        return base.predict(self.estimator_, X)

    def predict_interval(
        self, X: Any, confidence_level: float | None = None
    ) -> tuple[Floats, Floats]:
        """The least and the greatest label of each row's set, or NaN if it is empty."""
        X, exceedances = self._checked(X), self._exceedances_needed(confidence_level)
        solved = self._exact.solved if isinstance(self._exact, Direct) else None
        if exceedances and isinstance(solved, Smoother):
            ends = solved.plain_intervals(X, exceedances)
        else:
            ends = np.full((2, X.shape[0]), np.nan)
        if len(rest := np.isnan(ends[0]).nonzero()[0]):
            for row, parts in zip(rest, self._sets(X, rest.tolist(), exceedances), strict=True):
                if len(parts):
                    ends[:, row] = parts[0, 0], parts[-1, 1]
        return ends[0], ends[1]

    def predict_set(self, X: Any, confidence_level: float | None = None) -> list[Floats]:
        """For each row, an array with a line (lower, upper) for each closed part of its set."""
        X = self._checked(X)
        return self._sets(X, range(X.shape[0]), self._exceedances_needed(confidence_level))

    def predict_pvalues(self, X: Any, y: Any) -> Floats:
        """For a label a row, or a line of labels a row. The set is where p > 1 - level."""
        X = self._checked(X)
        labels = _checked_labels(y, X.shape[0])
        questions = (
            (row, lambda trial, line=line: [trial.exceedances(label) for label in np.ravel(line)])
            for row, line in enumerate(labels)
        )
        exceedances = np.reshape(self._ask(X, questions), labels.shape)
        return np.asarray((exceedances + 1) / (len(self._search.y) + 1), float)

    def _exact_method(self, fitted: Any, X: Any, y: Floats) -> Any:
        if self.method == "search":
            return 'method="search" asks for it'
        if self.conformity_score is not None:
            return "conformity_score is custom"
        try:
            return exact_method(fitted, X, y)
        except ArithmeticError as error:
            return str(error)

    def _exceedances_needed(self, level: float | None) -> int:
        level, rows = self.confidence_level if level is None else level, len(self._search.y)
        return rows + 1 - conformal_rank(rows, level)

    def _checked(self, X: Any) -> Any:
        if not hasattr(self, "method_"):
            check_is_fitted(self)
        try:
            if isinstance(self._exact, Direct):
                return self._as_numbers(X)
            validate_data(self, X, reset=False, skip_check_array=True)
            X = table_copy(X)
            if not X.ndim or X.shape[1:] != self._search.X.shape[1:]:
                raise ValueError(f"it must be rows like those of fit, not of shape {X.shape}")
        except (TypeError, ValueError) as error:
            raise InputError(f"X cannot be used: {error}") from None
        return X

    def _as_numbers(self, X: Any) -> Any:
        """Plain arrays skip scikit-learn's checks, which cost more than a ridge interval."""
        is_plain = type(X) is np.ndarray and X.dtype == np.float64 and X.size > 0
        is_named = hasattr(self, "feature_names_in_")
        if not is_plain or is_named or X.shape[1:] != (self.n_features_in_,):
            X = validate_data(self, X, reset=False, dtype=np.float64)
        base.require_bounded("it holds", X)
        return X

    def _sets(self, X: Any, rows: Iterable[int], exceedances: int) -> list[Floats]:
        if not exceedances:
            return [whole_line() for _ in rows]
        sets = self._ask(X, ((row, methodcaller("labels_with", exceedances)) for row in rows))
        if endless := sum(np.array_equal(parts, whole_line()) for parts in sets):
            warnings.warn(
                f"Every label is accepted for {endless} of {X.shape[0]} rows, as the refit follows "
                "the new label wherever it is. The estimator interpolates (least squares does with "
                "as many features as rows), or the row is unlike all others. A penalty helps.",
                stacklevel=3,
            )
        return sets

    def _ask(self, X: Any, questions: Iterable[tuple[int, Callable[[Trial], Any]]]) -> list[Any]:
        tasks = ((self._exact, self._search, X, *question) for question in questions)
        if self.n_jobs is None:
            return [_answer(*task) for task in tasks]
        return list(Parallel(self.n_jobs)(delayed(_answer)(*task) for task in tasks))


def _answer(exact: Any, search: Search, X: Any, at: int, question: Callable[[Trial], Any]) -> Any:
    row = X[at : at + 1] if isinstance(X, np.ndarray) else _safe_indexing(X, [at])
    if exact is not None:
        try:
            return question(exact.trial(row))
        except ArithmeticError as error:
            warnings.warn(f"Row {at} is searched with refits, since {error}.", stacklevel=2)
    return question(search.trial(row))


def _checked_labels(y: Any, rows: int) -> Floats:
    try:
        labels = np.asarray(y, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold numbers: {error}") from None
    if labels.ndim not in (1, 2) or len(labels) != rows:
        raise InputError(f"y needs a label or a line of labels for each of {rows} rows")
    base.require_bounded("y holds", labels)
    return labels
