"""When the lasso's path can be left: proofs that no label further out has enough exceedances.

The residuals are the target's projection on a convex set: the vectors whose product with each
column is within the penalty. Let the new row's residual grow by s. Of the `exceedances` largest
others, each that trails it by d must then move by d + s. The bounds limit how far they can move.
"""

from functools import cached_property

import numpy as np
from numpy.linalg import norm
from scipy.linalg import svd

from streamconf.arrays import Floats
from streamconf.inference.full.homotopy import Homotopy

_CLIPPING_ROUNDS = 30


class RowSpace:
    """The span of the training rows, which are centred if there is an intercept."""

    def __init__(self, X: Floats, intercept: bool) -> None:
        _, values, axes = svd(X, full_matrices=False)
        rank = np.count_nonzero(values > 1e-13 * values[0])
        self.axes, self.values = np.ascontiguousarray(axes[:rank]), values[:rank]
        self.share = intercept / len(X)
        self.is_wide = bool(0 < rank == len(X) - intercept)

    def leverage(self, along: Floats) -> float:
        """The least sum of squares of weights on the rows that give these coordinates."""
        return float(((along / self.values) ** 2).sum() + self.share)


class Bounds:
    def __init__(self, space: RowSpace, row: Floats, penalty: float, exceedances: int) -> None:
        self.space, self.row, self.penalty, self.exceedances = space, row, penalty, exceedances
        along = space.axes @ row
        self.leverage, self.outside = space.leverage(along), row - along @ space.axes
        self.in_span = bool(self.outside @ self.outside <= 1e-24 * (row @ row))
        # The p correlations have a norm of at most sqrt(p) * penalty. With independent rows that
        # caps the residuals, so a new row whose residual is past the cap has too few exceedances.
        self.cap = np.inf
        if space.is_wide and exceedances > self.leverage:
            within = space.values[-1] * (exceedances**0.5 - self.leverage**0.5)
            self.cap = len(row) ** 0.5 * penalty / np.hypot(within, norm(self.outside))

    def clear_distance(self, path: Homotopy, slack: float) -> float:
        """How much further the label can surely go without having enough exceedances."""
        sizes = np.abs(path.residuals)
        behind = sizes[-1] - np.partition(sizes[:-1], -self.exceedances)[-self.exceedances :]
        behind = behind[behind > slack]
        if not len(behind):
            return 0.0
        # In the rows' span the squared moves sum to at most s**2 * leverage, on any active columns.
        if self.in_span and len(behind) > self.leverage:
            return np.inf
        if sizes[-1] >= self.cap or self._clear_to_cap(path, behind):
            return np.inf
        # Under any projection they sum to at most s * (distance - s).
        return float(2 * behind.sum() + 2 * (len(behind) + 1) ** 0.5 * norm(behind))

    def _clear_to_cap(self, path: Homotopy, behind: Floats) -> bool:
        """The segment from the residuals to the far point is in the convex set.

        A projection beats the segment's point of equal last entry, so the norm m of the moves has
        m * (m - speed * s) <= cost * s. To exceed, m >= sqrt(len(behind)) * (mean(behind) + s).
        """
        if self._far_point is None:
            return False
        correlations, training_norm = self._far_point
        own, coef = path.residuals[-1], path.coef[path.intercept :]
        left = self.cap - abs(own)
        speed = (norm(path.residuals[:-1]) + training_norm) / left
        gain = np.sign(own) * (coef @ correlations[path.active])
        cost = (self.penalty * np.abs(coef).sum() - gain) / left
        return bool(4 * behind.sum() * (1 - speed / len(behind) ** 0.5) > max(cost, 0))

    @cached_property
    def _far_point(self) -> tuple[Floats, float] | None:
        """A member of the convex set that ends in the cap: its correlations and training norm.

        Alternate projections take training rows off the new one until no entry is large.
        """
        if np.isinf(self.cap):
            return None
        axes, rest, most = self.space.axes, self.outside, self.penalty / self.cap
        for _ in range(_CLIPPING_ROUNDS):
            if np.abs(rest).max() <= most:
                weights = self.space.leverage(axes @ (self.row - rest)) ** 0.5
                return self.cap * rest, self.cap * weights
            excess = rest - rest.clip(-0.9 * most, 0.9 * most)
            along = axes @ excess
            if along @ along <= 1e-6 * (excess @ excess):
                break
            rest = rest - (excess @ excess) / (along @ along) * (along @ axes)
        return None
