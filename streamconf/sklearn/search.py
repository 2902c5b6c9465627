"""`CVCSearch`: a grid search that also says which candidates the data cannot tell apart."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from itertools import product
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection import ParameterGrid
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from streamconf.arrays import Floats, Rows
from streamconf.errors import InputError, SettingsError
from streamconf.selection.tables import checked_complexities
from streamconf.sklearn.selector import Folds, Selector, require_room


@dataclass(eq=False, repr=False)
class CVCSearch(MetaEstimatorMixin, Selector):  # type: ignore[misc]
    """Cross-validation with confidence over a grid of regressors.

    >>> import numpy as np
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(300, 2))
    >>> y = 3 * (X[:, 0] > 0) + 3 * (X[:, 1] > 0) + rng.normal(size=300)
    >>> search = CVCSearch(
    ...     DecisionTreeRegressor(random_state=0),
    ...     {"max_depth": [1, 2, 3, 8]},
    ...     complexity=lambda tree: tree.max_depth,
    ... )
    >>> search.fit(X, y).best_params_
    {'max_depth': 2}

    `estimator` is one regressor or a dict of them by name. `complexity` is a number for each
    candidate, or a function of the unfitted candidate. `refit` is "simplest" (cvc.min) or "best"
    (the CV winner); without `complexity` all are equally simple, so the two agree. A candidate
    that fails in any fold is left out of the set, with a warning.

    J. Lei, "Cross-Validation with Confidence", JASA 115 (2020).
    """

    estimator: Any
    param_grid: Any = None
    _: KW_ONLY
    complexity: Callable[[Any], float] | ArrayLike | None = None
    n_jobs: int | None = None
    verbose: int = 0

    def fit(
        self, X: Any, y: Any, time: ArrayLike | None = None, *, groups: ArrayLike | None = None
    ) -> Self:
        """With `time`, later rows are predicted from earlier ones and may depend on them."""
        (X,) = indexable(X)
        y, folds = self._prepare(X, y, time, groups, ["simplest", "best"])
        names, self.params_, models = self._candidates(folds)
        given = np.zeros(len(models)) if self.complexity is None else self.complexity
        values = [given(model) for model in models] if callable(given) else given
        complexities = checked_complexities("complexity", values, len(models))
        named = dict(zip(names, models, strict=True))
        parallel = Parallel(n_jobs=self.n_jobs, verbose=self.verbose)
        predictions, self.failures_ = cross_predict(named, X, y, folds, parallel)

        def predict(fold: int, candidates: slice) -> Floats:
            return np.column_stack(predictions[fold][candidates])

        self._test(y, folds, names, complexities, predict)
        self._keep_held_out(folds, predict)
        self.best_params_ = self.params_[self.best_index_]
        self.best_estimator_ = fit_rows(models[self.best_index_], X, y, folds.order)
        return self

    def predict(self, X: Any) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_.predict(X)

    @property
    def n_features_in_(self) -> Any:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.best_estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = [get_tags(model).input_tags for model in self._estimators().values()]
        for name in ("sparse", "allow_nan", "pairwise"):
            setattr(tags.input_tags, name, any(getattr(each, name) for each in inputs))
        return tags

    def _estimators(self) -> Mapping[str, Any]:
        return self.estimator if isinstance(self.estimator, Mapping) else {"": self.estimator}

    def _candidates(self, folds: Folds) -> tuple[list[str], list[dict[str, Any]], list[Any]]:
        names, settings, models = [], [], []
        try:
            grid = ParameterGrid(self.param_grid or {})
            require_room(len(grid) * len(self._estimators()), folds)
            for (label, estimator), params in product(self._estimators().items(), grid):
                models.append(clone(estimator).set_params(**clone(params, safe=False)))
                parts = [str(label), *(f"{key}={_brief(value)}" for key, value in params.items())]
                names.append(", ".join(filter(None, parts)) or type(estimator).__name__)
                settings.append(params)
        except (AttributeError, TypeError, ValueError) as error:
            raise SettingsError(f"the candidates cannot be built: {error}") from None
        counts = Counter(names)
        unique = [name if counts[name] == 1 else f"{name} #{i}" for i, name in enumerate(names)]
        return unique, settings, models


def _brief(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else f"{' '.join(str(value).split()):.60}"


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
