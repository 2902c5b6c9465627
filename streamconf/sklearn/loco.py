"""`loco`: variable importance by leaving one covariate out."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed

from streamconf.arrays import Floats, Rows
from streamconf.errors import InputError, SettingsError
from streamconf.inference.importance import Importance, feature_summaries
from streamconf.inference.loco import excess_bounds, excess_errors, summarise
from streamconf.intervals.settings import DEFAULT_LEVEL
from streamconf.settings import require_choice
from streamconf.sklearn import loco_columns
from streamconf.sklearn.in_sample import InSampleConformal
from streamconf.sklearn.inputs import checked_rows
from streamconf.sklearn.regressors import fit_copy, predict, require_trainable

MOST_CELLS = 20_000_000  # 160 MB for each array of the result


def loco(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    confidence_level: float = DEFAULT_LEVEL,
    seed: int = 0,
    *,
    groups: loco_columns.Groups = None,
    row_groups: ArrayLike | None = None,
    statistic: str = "mean",
    scale_estimator: Any = None,
    removal: str = "auto",
    n_jobs: int | None = None,
) -> Importance:
    """How much the absolute error grows when the estimator is refitted without each feature.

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
    keep = loco_columns.keeps_columns(estimator, removal)
    X, target = checked_rows(loco_columns.as_table(X), y, 2)
    features = loco_columns.column_groups(X, groups)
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
    intervals = summarise(observed, fit.halves_, fit.units_, statistic, confidence_level)
    return Importance(
        *excess_bounds(fit.lower_, fit.upper_, fit.predictions_, reduced),
        observed,
        feature_summaries(features, intervals),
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
            rest = loco_columns.made_constant(X, places, loco_columns.fullest_row(X, places, train))
        else:
            rest = loco_columns.dropped(X, places)
        try:
            model = fit_copy(estimator, _safe_indexing(rest, train), y[train], seed)
            predictions[rows] = predict(model, _safe_indexing(rest, rows))
        except (InputError, LookupError) as error:
            hint = "" if keep else ' If the estimator needs every column, give removal="constant".'
            raise InputError(f"without {name!r}: {error}{hint}") from error
    return predictions
