"""Exact sets for the lasso, whose residuals are piecewise affine in the new label.

J. Lei, "Fast Exact Conformalization of the Lasso Using Piecewise Linear Homotopy", Biometrika
106 (2019). A set can have several parts, so the path is followed until a bound rules out more.
"""

from copy import copy

import numpy as np

from streamconf.arrays import Floats
from streamconf.inference.full.homotopy import Homotopy
from streamconf.inference.full.lasso_bounds import Bounds, RowSpace
from streamconf.inference.full.sets import around, count_exceedances, rounding_slack, spans_with


class LassoFit:
    """`alpha` is scikit-learn's, which weighs the mean squared error over all n + 1 rows."""

    def __init__(self, X: Floats, y: Floats, alpha: float, intercept: bool) -> None:
        self.means = X.mean(0) if intercept else np.zeros(X.shape[1])
        self.level, self.slack = y.mean() if intercept else 0.0, rounding_slack(y)
        centred = X - self.means
        self.space = RowSpace(centred, intercept)
        self.path = Homotopy(centred, alpha * (len(y) + 1), intercept)
        self.path.move(np.append(y - self.level, 0), 1.0)

    def trial(self, row: Floats) -> "LassoTrial":
        return LassoTrial(self, row - self.means)


class LassoTrial:
    def __init__(self, fit: LassoFit, row: Floats) -> None:
        self.centre = fit.level + fit.path.predict(row)
        self.path, self.space, self.slack = fit.path.with_row(row), fit.space, fit.slack

    def exceedances(self, label: float) -> int:
        path = copy(self.path)
        path.move(self._direction(np.sign(label - self.centre)), abs(label - self.centre))
        return count_exceedances(path.residuals[:-1], path.residuals[-1], self.slack)

    def labels_with(self, exceedances: int) -> Floats:
        bounds = Bounds(self.space, self.path.row, self.path.penalty, exceedances)
        return around(self.centre, self._spans(-1, bounds), self._spans(1, bounds), self.slack)

    def _direction(self, side: float) -> Floats:
        direction = np.zeros(len(self.path.residuals))
        direction[-1] = side
        return direction

    def _spans(self, side: int, bounds: Bounds) -> list[tuple[float, float]]:
        path, travelled, clear_until = copy(self.path), 0.0, 0.0
        spans: list[tuple[float, float]] = []
        for slopes, length in path.pieces(self._direction(side), np.inf):
            if spans and spans[-1][1] < travelled:
                clear_until = max(clear_until, travelled + bounds.clear_distance(path, self.slack))
                if clear_until == np.inf:
                    break
            if travelled + length >= clear_until:
                start = side * path.residuals
                found = spans_with(bounds.exceedances, start, side * slopes, length, self.slack)
                spans += [(travelled + near, travelled + far) for near, far in found]
            travelled += length
        return spans
