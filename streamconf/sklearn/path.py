"""`PathCVC`: cross-validation with confidence along a path of linear models."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted, validate_data

from streamconf.arrays import Floats
from streamconf.errors import InputError, SettingsError
from streamconf.selection import paths
from streamconf.selection.cvc import MOST_MODELS
from streamconf.selection.paths import SharedMoments, Standardised
from streamconf.settings import require_choice, whole_number
from streamconf.sklearn.selector import Selector, require_room

MOST_COLUMNS = 5_000  # a Gram matrix of 200 MB


@dataclass(eq=False, repr=False)
class PathCVC(Selector):
    """The lasso, least squares on the lasso's columns, forward stepwise or ridge, tuned by CVC.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 30))
    >>> y = 2 * X[:, 3] - X[:, 7] + rng.normal(size=200)
    >>> np.flatnonzero(PathCVC("stepwise").fit(X, y).coef_).tolist()
    [3, 7]

    `penalties` is a count or a list. They apply to columns that each fold scales to unit
    variance. `refit` is "simplest" (cvc.min), "best" (the CV winner) or, for ridge, "gcv".
    Complexity is the number of columns in the fit to all rows; for ridge, degrees of freedom.

    J. Lei, "Cross-Validation with Confidence", JASA 115 (2020).
    """

    path: str = "lasso"
    _: KW_ONLY
    penalties: int | ArrayLike = 50
    max_steps: int = 100

    def fit(
        self, X: Any, y: Any, time: ArrayLike | None = None, *, groups: ArrayLike | None = None
    ) -> Self:
        """With `time`, later rows are predicted from earlier ones and may depend on them."""
        require_choice("path", self.path, list(paths.PATHS))
        X = self._checked_features(X, reset=True)
        if X.shape[1] > MOST_COLUMNS:
            raise InputError(f"a path takes up to {MOST_COLUMNS:,} columns, not {X.shape[1]:,}")
        refits = ["simplest", "best", "gcv"] if self.path == "ridge" else ["simplest", "best"]
        y, folds = self._prepare(X, y, time, groups, refits)
        with np.errstate(over="ignore", invalid="ignore"):  # Standardised names the column
            moments = SharedMoments(X, y, folds.tests)
            whole = Standardised(moments.of(folds.order))
        self.grid_ = self._grid(whole)
        require_room(len(self.grid_), folds)

        fits = [self._fit_path(Standardised(moments.of(train))) for train in folds.trains]
        self.fold_coefs_, self.fold_intercepts_ = map(np.array, zip(*fits, strict=True))
        if self.path == "lasso_ls":
            # This fit jumps when a column enters, so it must not lack one that the folds used.
            tested = (self.fold_coefs_[:, :, whole.kept] != 0).mean(axis=0) >= 0.5
            path = whole.in_input_units(paths.lasso_least_squares(whole, self.grid_, tested))
        else:
            path = self._fit_path(whole)
        self.coef_path_, self.intercept_path_ = path
        if self.path == "ridge":
            complexities, self.gcv_ = paths.ridge_gcv(whole, self.grid_)
        else:
            complexities = np.count_nonzero(self.coef_path_, axis=1).astype(np.float64)

        def predict(fold: int, candidates: slice) -> Floats:
            predictions: Floats = X[folds.tests[fold]] @ self.fold_coefs_[fold, candidates].T
            predictions += self.fold_intercepts_[fold, candidates]
            return predictions

        self._test(y, folds, self._names(), complexities, predict)
        if self.refit == "gcv":
            self.best_index_ = int(self.gcv_.argmin())
        self._keep_held_out(folds, predict)
        self.coef_ = self.coef_path_[self.best_index_]
        self.intercept_ = float(self.intercept_path_[self.best_index_])
        return self

    def predict(self, X: Any) -> Floats:
        check_is_fitted(self, "coef_")
        predictions: Floats = self._checked_features(X, reset=False) @ self.coef_ + self.intercept_
        return predictions

    def _checked_features(self, X: Any, reset: bool) -> Floats:
        try:
            features: Floats = validate_data(self, X, reset=reset, dtype=np.float64)
        except ValueError as error:
            raise InputError(str(error)) from None
        return features

    def _fit_path(self, problem: Standardised) -> tuple[Floats, Floats]:
        return problem.in_input_units(paths.PATHS[self.path](problem, self.grid_))

    def _grid(self, whole: Standardised) -> Floats:
        """Steps or penalties, from simple to complex."""
        if self.path == "stepwise":
            most = whole_number("max_steps", self.max_steps, 1, MOST_MODELS - 1)
            return np.arange(min(most, len(whole.gram), whole.rows - 2) + 1.0)
        if isinstance(self.penalties, int | np.integer):
            spread = paths.ridge_penalties if self.path == "ridge" else paths.lasso_penalties
            return spread(whole, whole_number("penalties", int(self.penalties), 1, MOST_MODELS))
        given = np.asarray(self.penalties)
        is_list = given.ndim == 1 and given.dtype.kind in "iuf"
        if not is_list or not (np.isfinite(given) & (given > 0)).all():
            raise SettingsError("penalties must be a count, or a list of numbers above 0")
        return np.unique(given.astype(np.float64))[::-1]

    def _names(self) -> list[str]:
        setting = "steps" if self.path == "stepwise" else "penalty"
        for digits in range(4, 18):
            names = [f"{setting}={value:.{digits}g}" for value in self.grid_]
            if len(set(names)) == len(names):
                break
        return names
