"""`InSampleConformal`: an interval for every training row, by swapping halves."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import validate_data

from streamconf.errors import InputError, SettingsError
from streamconf.inference.ranks import bounds_around, radii_from_others, split_in_halves
from streamconf.intervals.settings import checked_level
from streamconf.sklearn import base
from streamconf.sklearn.split_fit import fit_scaled


@dataclass(eq=False, repr=False, kw_only=True)
class InSampleConformal(base.Wrapper):
    """`lower_` and `upper_` cover a fresh label of a training row, if rows are exchangeable.

    A row's interval never depends on its own label, so a label far outside it is suspect.

    >>> import numpy as np
    >>> from sklearn.linear_model import Ridge
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(200, 2))
    >>> y = X[:, 0] + rng.normal(size=200)
    >>> fit = InSampleConformal(Ridge(), confidence_level=0.9).fit(X, y)
    >>> int(((fit.lower_ <= y) & (y <= fit.upper_)).sum())
    180

    This is rank-one-out split conformal, from Lei, G'Sell, Rinaldo, Tibshirani and Wasserman,
    "Distribution-Free Predictive Inference for Regression", JASA 113 (2018).
    """

    scale_estimator: Any = None

    def fit(self, X: Any, y: Any, row_groups: ArrayLike | None = None) -> Self:
        """Rows with one label in `row_groups` go to the same half."""
        level, seed = checked_level(self.confidence_level), base.checked_seed(self.seed)
        base.require_trainable("estimator", self.estimator)
        if isinstance(self.estimator, FrozenEstimator):
            raise SettingsError("estimator is refitted on each half, so it cannot be frozen")
        if self.scale_estimator is not None:
            base.require_trainable("scale_estimator", self.scale_estimator)
        X, y = base.checked_rows(X, y, 2)
        units = np.arange(len(y))
        if row_groups is not None:
            units = base.group_numbers("row_groups", row_groups, len(y))
        if not units.any():
            raise InputError("row_groups has one label, and each half needs its own")
        halves = split_in_halves(units, seed)
        models, (predictions, radii) = [], np.empty((2, len(y)))
        for rows, train in (halves, halves[::-1]):
            fitting, held_out = _safe_indexing(X, train), _safe_indexing(X, rows)
            fit = fit_scaled(self.estimator, self.scale_estimator, fitting, y[train], seed)
            predictions[rows], scales = fit.predict(held_out)
            scores = np.abs(y[rows] - predictions[rows]) / scales
            radii[rows] = radii_from_others(scores, level) * scales
            models.append(fit.model)

        validate_data(self, X, skip_check_array=True)  # notes the columns
        self.units_, self.halves_, self.estimators_ = units, halves, models
        self.predictions_ = predictions
        self.lower_, self.upper_ = bounds_around(predictions, radii)
        return self
