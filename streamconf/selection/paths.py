"""Paths of linear models from simple to complex, each fitted whole from a Gram matrix.

A path takes a problem and its settings, and gives coefficients: candidates by varying columns.
Penalties apply to unit-variance columns and a mean squared error, so they suit any fold.
"""

import warnings
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import cho_solve
from scipy.linalg.lapack import dpstrf

from streamconf.arrays import Flags, Floats, Rows
from streamconf.errors import InputError

_CHUNK_VALUES = 2**16
_ROUNDING = 8 * np.finfo(np.float64).eps
_COLLINEAR = 1e-11  # a column with less of its variance unexplained adds only rounding
_NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Moments:
    """All that a linear fit needs of the features and, last, the target. `+` joins sets of rows."""

    rows: int
    means: Floats
    products: Floats
    """Centred on the means."""

    @classmethod
    def of(cls, X: Floats, y: Floats, rows: Rows) -> "Moments":
        chunk = max(_CHUNK_VALUES // X.shape[1], 4 * X.shape[1])
        parts = (rows[first : first + chunk] for first in range(0, len(rows), chunk))
        return reduce(cls.__add__, (cls._of_chunk(X[part], y[part]) for part in parts))

    @classmethod
    def _of_chunk(cls, X: Floats, y: Floats) -> "Moments":
        table = np.column_stack((X, y))
        origin = table[0].copy()
        table -= origin  # makes a constant column exactly zero
        means = np.ones(len(table)) @ table / len(table)
        table -= means
        return cls(len(table), origin + means, table.T @ table)

    def __add__(self, other: "Moments") -> "Moments":
        rows, gap = self.rows + other.rows, other.means - self.means
        between = np.outer(gap, gap * (self.rows * other.rows / rows))
        means = self.means + gap * (other.rows / rows)
        return Moments(rows, means, self.products + other.products + between)


class SharedMoments:
    """Moments of any rows, reusing those of the given blocks, so that folds cost one pass."""

    def __init__(self, X: Floats, y: Floats, blocks: list[Rows]) -> None:
        self._X, self._y = X, y
        is_worth_keeping = len(blocks) * X.shape[1] <= len(X)
        self._blocks = [(rows, Moments.of(X, y, rows)) for rows in blocks if is_worth_keeping]

    def of(self, rows: Rows) -> Moments:
        left = np.bincount(rows, minlength=len(self._X))
        parts = []
        for block, moments in self._blocks:
            if left[block].all():
                left[block] -= 1
                parts.append(moments)
        if left.any():
            parts.append(Moments.of(self._X, self._y, np.repeat(np.arange(len(left)), left)))
        return reduce(Moments.__add__, parts)


class Standardised:
    """The regression with every varying column, and the target, at mean 0 and variance 1."""

    def __init__(self, moments: Moments) -> None:
        self.rows, self._means = moments.rows, moments.means
        deviations = np.sqrt(moments.products.diagonal() / self.rows)
        if not np.isfinite(deviations).all():
            column = int(np.isfinite(deviations).argmin())
            name = "the target" if column == len(deviations) - 1 else f"column {column}"
            raise InputError(f"{name} holds values too large to square")
        varies: Flags = deviations > _ROUNDING * np.abs(self._means)
        self.kept = np.flatnonzero(varies[:-1])
        self._scales = deviations[self.kept]
        self.target_scale = float(deviations[-1]) if varies[-1] else 1.0
        self.target_variance = float(varies[-1])
        self.gram: Floats = moments.products[np.ix_(self.kept, self.kept)]
        self.gram /= np.outer(self._scales, self._scales * self.rows)
        self.correlations: Floats = moments.products[self.kept, -1] * varies[-1]
        self.correlations /= self._scales * self.target_scale * self.rows

    def in_input_units(self, coefs: Floats) -> tuple[Floats, Floats]:
        """From candidates by varying columns: coefficients of all columns, and intercepts."""
        full = np.zeros((len(coefs), len(self._means) - 1))
        full[:, self.kept] = coefs * (self.target_scale / self._scales)
        return full, self._means[-1] - full @ self._means[:-1]


def lasso_penalties(problem: Standardised, count: int) -> Floats:
    """From the least penalty that keeps no column down to a ten-thousandth of it."""
    largest = np.abs(problem.correlations).max(initial=_NEGLIGIBLE) * problem.target_scale
    penalties: Floats = largest * np.geomspace(1, 1e-4, count)
    return penalties


def ridge_penalties(problem: Standardised, count: int) -> Floats:
    """From under a hundredth of a degree of freedom to nearly least squares."""
    return np.geomspace(100.0 * max(len(problem.gram), 1), 1e-7, count, dtype=np.float64)


def lasso(problem: Standardised, penalties: Floats) -> Floats:
    from sklearn.exceptions import ConvergenceWarning  # scikit-learn takes a second to import
    from sklearn.linear_model import lasso_path

    columns = len(problem.gram)
    if not problem.correlations.any():
        return np.zeros((len(penalties), columns))
    with warnings.catch_warnings():
        # The nearly saturated end may stop short. It is judged on held-out rows like the rest.
        warnings.simplefilter("ignore", ConvergenceWarning)
        # Given a Gram matrix, the solver takes from X and y only the row count and y's length.
        _, coefs, _ = lasso_path(
            np.zeros((1, columns)),
            np.ones(1),
            alphas=penalties / problem.target_scale,
            precompute=problem.gram,
            Xy=problem.correlations,
            check_input=False,
            tol=_tolerance(problem),
            max_iter=max(1_000, problem.rows // 100),
        )
    return np.where(np.abs(coefs.T) > _NEGLIGIBLE, coefs.T, 0.0)


def lasso_least_squares(problem: Standardised, penalties: Floats, also: Any = False) -> Floats:
    """Least squares on the lasso's columns and `also` those, less any that the others explain."""
    kept = (lasso(problem, penalties) != 0) | also
    supports, which = np.unique(kept, axis=0, return_inverse=True)
    return np.array([_least_squares(problem, support) for support in supports])[which.ravel()]


def stepwise(problem: Standardised, steps: Floats) -> Floats:
    """Each step adds the column that lowers the squared error most, while there is one."""
    most, columns = int(steps.max()), len(problem.gram)
    coefs = np.zeros((most + 1, columns))
    # Gram-Schmidt: each new direction as a mix of columns, and its product with every column.
    mixes, products = np.zeros((2, most, columns))
    unexplained, residual = np.ones(columns), problem.correlations.copy()
    for step in range(min(most, columns)):
        gains = np.where(unexplained > _COLLINEAR, residual**2 / unexplained.clip(_COLLINEAR), 0)
        best = int(gains.argmax())
        if gains[best] <= _NEGLIGIBLE**2:
            break
        length, overlap = np.sqrt(unexplained[best]), products[:step, best]
        mixes[step] = -overlap @ mixes[:step] / length
        mixes[step, best] = 1 / length
        products[step] = (problem.gram[best] - overlap @ products[:step]) / length
        weight = residual[best] / length
        coefs[step + 1 :] = coefs[step] + weight * mixes[step]
        residual -= weight * products[step]
        unexplained -= products[step] ** 2
        unexplained[best] = 0
    return coefs[steps.astype(np.intp)]


def ridge(problem: Standardised, penalties: Floats) -> Floats:
    variances, directions = _spectrum(problem)
    coefs: Floats = (
        problem.correlations @ directions / (variances + penalties[:, None]) @ directions.T
    )
    return coefs


def ridge_gcv(problem: Standardised, penalties: Floats) -> tuple[Floats, Floats]:
    """Each penalty's degrees of freedom, the intercept apart, and its GCV score.

    Golub, Heath and Wahba (1979). The score is infinite where no residual freedom is left.
    """
    variances, directions = _spectrum(problem)
    explained = (problem.correlations @ directions) ** 2 / variances
    shrinkage = penalties[:, None] / (variances + penalties[:, None])
    freedom = (1 - shrinkage).sum(1)
    error = max(problem.target_variance - explained.sum(), 0) + shrinkage**2 @ explained
    spare = problem.rows - 1 - freedom
    score = error * (problem.target_scale * problem.rows / spare.clip(1)) ** 2
    return freedom, np.where(spare >= 1, score, np.inf)


def _least_squares(problem: Standardised, support: Flags) -> Floats:
    coef = np.zeros(len(support))
    if support.any():
        factor, order, rank, _ = dpstrf(problem.gram[np.ix_(support, support)], tol=_COLLINEAR)
        kept = np.flatnonzero(support)[order[:rank] - 1]
        coef[kept] = cho_solve((factor[:rank, :rank], False), problem.correlations[kept])
    return coef


def _tolerance(problem: Standardised) -> float:
    """scikit-learn's default, or finer where many rows or little noise would show the error."""
    columns = len(problem.gram)
    if problem.rows < 2 * columns:  # too few to measure the noise
        return 1e-4
    noise = 1 - problem.correlations @ _least_squares(problem, np.ones(columns, bool))
    return float(np.clip(10 * noise / problem.rows, 1e-10, 1e-4))


def _spectrum(problem: Standardised) -> tuple[Floats, Floats]:
    variances, directions = np.linalg.eigh(problem.gram)
    real = variances > _COLLINEAR
    return variances[real], directions[:, real]


PATHS = {"lasso": lasso, "lasso_ls": lasso_least_squares, "stepwise": stepwise, "ridge": ridge}
