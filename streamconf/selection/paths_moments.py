"""All that a linear fit needs to know of its rows: their count, means and cross-products."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from streamconf.arrays import Flags, Floats, Rows
from streamconf.errors import InputError

_CHUNK_VALUES = 2**16
_ROUNDING = 8 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Moments:
    """Of the features and, in the last place, the target. `+` joins two sets of rows."""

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
