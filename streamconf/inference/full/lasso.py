"""Exact sets for the lasso, whose residuals are piecewise affine in the new label.

J. Lei, "Fast Exact Conformalization of the Lasso Using Piecewise Linear Homotopy", Biometrika
106 (2019). A set can have several parts, so the path is followed until a bound rules out more.
"""

from copy import copy

import numpy as np
from scipy.linalg import svd

from streamconf.inference.full.homotopy import Homotopy
from streamconf.inference.full.sets import (
    Floats,
    around,
    count_rivals,
    rounding_slack,
    spans_with,
)


class LassoFit:
    """`alpha` is scikit-learn's, which weighs the mean squared error over all n + 1 rows."""

    def __init__(self, X: Floats, y: Floats, alpha: float, intercept: bool) -> None:
        rows, columns = X.shape
        self.means = X.mean(0) if intercept else np.zeros(columns)
        self.level, self.share = (y.mean(), 1 / rows) if intercept else (0.0, 0.0)
        self.slack = rounding_slack(y)
        centred, penalty = X - self.means, alpha * (rows + 1)
        self.path = Homotopy(centred, penalty, intercept)
        self.path.move(np.append(y - self.level, 0), 1.0)

        _, values, axes = svd(centred, full_matrices=False)
        rank = np.count_nonzero(values > 1e-13 * values[0])
        self.axes, self.values = axes[:rank], values[:rank]
        self.radius = np.inf
        if 0 < rank == rows - intercept:
            self.radius = np.sqrt(columns) * penalty / values[rank - 1]

    def trial(self, row: Floats) -> "LassoTrial":
        return LassoTrial(self, row - self.means)


class LassoTrial:
    def __init__(self, fit: LassoFit, row: Floats) -> None:
        self.centre = fit.level + fit.path.predict(row)
        self.path, self.slack, self.radius = fit.path.with_row(row), fit.slack, fit.radius
        along = fit.axes @ row
        self.leverage = float(((along / fit.values) ** 2).sum() + fit.share)
        outside = row - along @ fit.axes
        self.in_span = bool(outside @ outside <= 1e-24 * (row @ row))

    def rivals(self, label: float) -> int:
        path = copy(self.path)
        path.move(self._direction(np.sign(label - self.centre)), abs(label - self.centre))
        return count_rivals(path.residuals[:-1], path.residuals[-1], self.slack)

    def labels_with(self, rivals: int) -> Floats:
        return around(self.centre, self._spans(-1, rivals), self._spans(1, rivals), self.slack)

    def _direction(self, side: float) -> Floats:
        direction = np.zeros(len(self.path.residuals))
        direction[-1] = side
        return direction

    def _spans(self, side: int, rivals: int) -> list[tuple[float, float]]:
        path, travelled, safe_until = copy(self.path), 0.0, -1.0
        spans: list[tuple[float, float]] = []
        for slopes, length in path.pieces(self._direction(side), np.inf):
            if travelled + length > safe_until:
                found = spans_with(rivals, side * path.residuals, side * slopes, length, self.slack)
                spans += [(travelled + near, travelled + far) for near, far in found]
                if length < np.inf and not (found and found[-1][1] == length):
                    gap = self._gap_ahead(np.abs(path.residuals + length * slopes), rivals)
                    if gap == np.inf:
                        break
                    safe_until = travelled + length + gap
            travelled += length
            if self._beyond_all_rivals(abs(path.residuals[-1]), rivals):
                break
        return spans

    def _gap_ahead(self, sizes: Floats, rivals: int) -> float:
        """How much further the label can surely go without having enough rivals again.

        Let the new row's residual grow by s. Of the `rivals` largest others, those that trail it
        by d must each move by d + s. But the sum of squares of all moves is at most
        s * (distance - s), since residuals are a projection on a convex set. In the span of the
        training rows it is also at most s**2 * leverage, as fewer columns give less leverage.
        """
        behind = sizes[-1] - np.partition(sizes[:-1], -rivals)[-rivals:]
        behind = behind[behind > self.slack]
        if self.in_span and len(behind) > self.leverage:
            return np.inf
        return float(2 * behind.sum() + 2 * np.sqrt((len(behind) + 1) * (behind @ behind)))

    def _beyond_all_rivals(self, own: float, rivals: int) -> bool:
        """With independent rows, the penalty caps the norm of the training residuals.

        No column's product with the residuals exceeds the penalty, so that norm is at most
        radius + own * sqrt(leverage), while so many rivals would need own * sqrt(rivals).
        """
        return bool(own * (rivals**0.5 - self.leverage**0.5) > self.radius)
