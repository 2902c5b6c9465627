"""Which estimators have an exact method for the full conformal set, and which method."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.pipeline import Pipeline

from streamconf.arrays import Floats
from streamconf.errors import InputError
from streamconf.inference.full import smoother
from streamconf.inference.full.lasso import LassoFit
from streamconf.inference.full.sets import Trial
from streamconf.sklearn.full_refits import refit_residuals, table_copy, with_row

MOST_KERNEL_ROWS = 10_000  # a kernel matrix of 800 MB
_LOOSEST_LASSO = 1e-4  # scikit-learn's default `tol`
_UNSUPERVISED_STEPS = (
    PCA,
    SimpleImputer,
    preprocessing.FunctionTransformer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.Normalizer,
    preprocessing.OneHotEncoder,
    preprocessing.OrdinalEncoder,
    preprocessing.PolynomialFeatures,
    preprocessing.RobustScaler,
    preprocessing.SplineTransformer,
    preprocessing.StandardScaler,
)


class Direct:
    """A bare estimator on numbers."""

    def __init__(self, model: Any, X: Any, y: Floats) -> None:
        self.model, self.X, self.y = model, np.asarray(X, np.float64), y
        self.solved: smoother.Smoother | LassoFit | None = None
        with suppress(np.linalg.LinAlgError):  # a singular design is left to the estimator
            self.solved = _solve(model, self.X, y)

    def trial(self, row: Floats) -> Trial:
        if self.solved is not None and (trial := self.solved.trial(row[0])) is not None:
            return trial
        if isinstance(self.model, Lasso):
            raise ArithmeticError("the design has no singular value decomposition")
        residuals_at = partial(refit_residuals, self.model, with_row(self.X, row), self.y, seed=0)
        return smoother.trial_by_two_refits(residuals_at, float(self.y.mean()), self.y)


class AfterSteps:
    """The steps are refitted with each new row. They ignore its label, so once is enough."""

    def __init__(self, pipeline: Pipeline, X: Any, y: Floats) -> None:
        self.pipeline, self.X, self.y = pipeline, X, y

    def trial(self, row: Any) -> Trial:
        features = _features(self.pipeline, with_row(self.X, row))
        if sparse.issparse(features):
            raise ArithmeticError("the steps gave a sparse matrix")
        if not np.isfinite(features := np.asarray(features, np.float64)).all():
            raise InputError("the pipeline's steps left NaN or inf in a new row")
        return Direct(self.pipeline[-1], features[:-1], self.y).trial(features[-1:])


def exact_method(fitted: Any, X: Any, y: Floats) -> Direct | AfterSteps | str:
    """The method, or why there is none."""
    if type(fitted) is not Pipeline:
        return _why_inexact(fitted, X) or Direct(fitted, X, y)
    for name, step in fitted.steps[:-1]:
        if not _ignores_target(step):
            return f"the step {name!r} is not known to ignore the target"
    return _why_inexact(fitted[-1], _features(fitted, table_copy(X))) or AfterSteps(fitted, X, y)


def require_room(estimator: Any, rows: int) -> None:
    model = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    if isinstance(model, KernelRidge) and rows > MOST_KERNEL_ROWS:
        raise InputError(
            f"kernel ridge takes up to {MOST_KERNEL_ROWS:,} rows, not {rows:,}: "
            "use SplitConformalRegressor"
        )


def _why_inexact(model: Any, X: Any) -> str | None:
    kind = type(model)  # a subclass may fit in any way
    if kind not in (LinearRegression, Ridge, KernelRidge, Lasso):
        return f"{kind.__name__} is not LinearRegression, Ridge, KernelRidge or Lasso"
    if sparse.issparse(X):
        return "the features are a sparse matrix"
    if getattr(model, "positive", False):
        return "positive=True constrains the fit"
    if kind is Ridge and model.solver not in ("auto", "cholesky", "svd"):
        return f"solver={model.solver!r} is iterative"
    if kind is Lasso and model.alpha == 0:
        return "the lasso has no penalty"
    if kind is Lasso and (model.tol > _LOOSEST_LASSO or model.n_iter_ >= model.max_iter):
        return "the lasso stops short of its solution: lower tol or raise max_iter"
    return None


def _ignores_target(step: Any) -> bool:
    if type(step) is Pipeline:
        return all(_ignores_target(inner) for _, inner in step.steps)
    if type(step) is ColumnTransformer:
        return all(map(_ignores_target, [step.remainder, *(t for _, t, _ in step.transformers)]))
    return step is None or isinstance(step, str) or type(step) in _UNSUPERVISED_STEPS


def _features(pipeline: Pipeline, X: Any) -> Any:
    try:
        return clone(pipeline[:-1]).fit_transform(X) if len(pipeline) > 1 else X
    except ValueError as error:
        raise InputError(f"the pipeline's steps failed: {error}") from error


def _solve(model: Any, X: Floats, y: Floats) -> smoother.Smoother | LassoFit:
    alpha = float(np.ravel(getattr(model, "alpha", 0))[0])
    if isinstance(model, Lasso):
        return LassoFit(X, y, alpha, bool(model.fit_intercept))
    if isinstance(model, KernelRidge):
        named = {"gamma": model.gamma, "degree": model.degree, "coef0": model.coef0}
        settings = (model.kernel_params or {}) if callable(model.kernel) else named
        kernel = partial(pairwise_kernels, metric=model.kernel, filter_params=True, **settings)
        return smoother.KernelSmoother(X, y, alpha, kernel)
    # LinearRegression drops singular values below `tol` times the largest.
    cutoff = max(getattr(model, "tol", 0), 1e-6)
    return smoother.RidgeSmoother(X, y, alpha, bool(model.fit_intercept), cutoff)
