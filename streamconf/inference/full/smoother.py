"""Exact sets for fits that are linear in the target: least squares, ridge and kernel ridge.

If the new label lies `stretch * s` above the prediction, the refit leaves it a residual of `s`,
and leaves the training rows `residuals - pull * s`.

I. Nouretdinov, T. Melluish and V. Vovk, "Ridge Regression Confidence Machine", ICML (2001).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, svd

from streamconf.arrays import Floats
from streamconf.inference.full import sets

_CACHED_NUMBERS = 32_768
_MOST_STRETCH_BY_REFITS = 1e10  # past this, the new row's residual is rounding error


@dataclass(frozen=True)
class AffineTrial:
    centre: float
    stretch: float
    """Infinite if the refit passes through the new row, whatever its label."""
    pull: Floats
    residuals: Floats
    slack: float

    def exceedances(self, label: float) -> int:
        own = (label - self.centre) / self.stretch
        others = self.residuals - self.pull * own
        return sets.count_exceedances(others, own, self.slack / self.stretch)

    def labels_with(self, exceedances: int) -> Floats:
        if np.isinf(self.stretch):
            return sets.whole_line()
        start, slopes = np.append(self.residuals * self.stretch, 0), np.append(-self.pull, 1)
        below, above = (
            sets.spans_with(exceedances, side * start, slopes, np.inf, self.slack)
            for side in (-1, 1)
        )
        return sets.around(self.centre, below, above, self.slack)


def trial_by_two_refits(
    residuals_at: Callable[[float], Floats], guess: float, y: Floats
) -> AffineTrial:
    """For any fit that is linear in the target, however it treats a singular design."""
    step = float(np.abs(y).max()) or 1.0
    start = residuals_at(guess)
    slopes = (residuals_at(guess + step) - start) / step
    if abs(slopes[-1]) * _MOST_STRETCH_BY_REFITS < 1:
        return AffineTrial(guess, np.inf, np.zeros(len(y)), start[:-1], 0.0)
    shift, stretch = -start[-1] / slopes[-1], 1 / abs(slopes[-1])
    residuals, pull = start[:-1] + shift * slopes[:-1], -slopes[:-1] * stretch
    return AffineTrial(guess + shift, stretch, pull, residuals, sets.rounding_slack(y))


class Smoother(ABC):
    """A closed form. It holds for new rows whose stretch is above 0 and below `most_stretch`."""

    def __init__(self, y: Floats, residuals: Floats, most_stretch: float = np.inf) -> None:
        self.residuals, self.most_stretch = residuals, most_stretch
        self.slack = sets.rounding_slack(y)
        self._signs, self._sizes = np.copysign(1, residuals), np.abs(residuals)

    @abstractmethod
    def influence(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        """Each new row's prediction, stretch and pull."""

    def trial(self, row: Floats) -> AffineTrial | None:
        (centre,), (stretch,), (pull,) = self.influence(row[None])
        if not 0 < stretch < self.most_stretch:
            return None
        return AffineTrial(centre, stretch, pull, self.residuals, self.slack)

    def plain_intervals(self, X: Floats, exceedances: int) -> Floats:
        """Lower ends and upper ends, many rows at a time. NaN for rows that need a `trial`.

        While every pull is below 1, each training row is an exceedance on one interval around the
        prediction, so the set is an interval too, and its ends are order statistics.
        """
        ends = np.empty((2, len(X)))
        place = len(self.residuals) - exceedances
        step = max(1, _CACHED_NUMBERS // len(self.residuals))
        for at in range(0, len(X), step):
            centre, stretch, pull = self.influence(X[at : at + step])
            pull *= self._signs
            reach = np.empty((2, *pull.shape))
            np.subtract(1, pull, out=reach[0])
            np.add(1, pull, out=reach[1])
            all_hold = 0 < stretch.min() <= stretch.max() < self.most_stretch
            if not (all_hold and reach.min() > sets.SAME_SLOPE):
                plain = reach.min((0, 2)) > sets.SAME_SLOPE
                reach[:, ~(plain & (stretch > 0) & (stretch < self.most_stretch))] = np.nan
            np.divide(self._sizes, reach, out=reach)
            reach.partition(place)
            below, above = reach[:, :, place] * stretch + self.slack
            ends[0, at : at + step], ends[1, at : at + step] = centre - below, centre + above
        return ends


class RidgeSmoother(Smoother):
    """With no penalty, raises `LinAlgError` if the condition number is over 1 / `cutoff`."""

    def __init__(
        self, X: Floats, y: Floats, penalty: float, intercept: bool, cutoff: float
    ) -> None:
        self.means = X.mean(0) if intercept else np.zeros(X.shape[1])
        self.level, self.share = (float(y.mean()), 1 / len(y)) if intercept else (0.0, 0.0)
        left, values, self.axes = svd(X - self.means, full_matrices=False)
        self.penalty, self.is_wide = penalty, len(values) < X.shape[1]
        most_stretch = np.inf
        if penalty == 0:
            if self.is_wide or values[-1] <= cutoff * values[0]:
                raise np.linalg.LinAlgError("the design is singular")
            # A new row raises the largest singular value by at most the root of its stretch.
            most_stretch = (values[-1] / (cutoff * values[0])) ** 2
        self.weights = 1 / (values**2 + penalty)
        self.pulls = np.ascontiguousarray((left * (values * self.weights)).T)
        self.coef = self.pulls @ (y - self.level)
        super().__init__(y, y - self.level - left @ (values * self.coef), most_stretch)

    def influence(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        centred = X - self.means
        along = centred @ self.axes.T
        stretch = along**2 @ self.weights + (1 + self.share)
        if self.is_wide:
            stretch += ((centred - along @ self.axes) ** 2).sum(1) / self.penalty
        pull = along @ self.pulls
        pull += self.share
        return along @ self.coef + self.level, stretch, pull


class KernelSmoother(Smoother):
    """Raises `LinAlgError` unless the kernel matrix plus the penalty is positive definite."""

    def __init__(
        self, X: Floats, y: Floats, penalty: float, kernel: Callable[[Floats, Floats], Floats]
    ) -> None:
        if penalty == 0:
            raise np.linalg.LinAlgError("the fit has no penalty")
        self.X, self.penalty, self.kernel = X, penalty, kernel
        gram = kernel(X, X)
        gram[np.diag_indices(len(y))] += penalty
        self.factor = cho_factor(gram, overwrite_a=True)
        self.dual = cho_solve(self.factor, y)
        super().__init__(y, penalty * self.dual)

    def influence(self, X: Floats) -> tuple[Floats, Floats, Floats]:
        cross = self.kernel(X, self.X)
        pull = cho_solve(self.factor, cross.T, check_finite=False).T
        blocks = (X[at : at + 64] for at in range(0, len(X), 64))
        own = np.concatenate([self.kernel(block, block).diagonal() for block in blocks])
        return cross @ self.dual, 1 + (own - (cross * pull).sum(1)) / self.penalty, pull
