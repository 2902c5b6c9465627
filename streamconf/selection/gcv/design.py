"""The data, reduced to what least squares needs, and fits of its columns."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.linalg import lapack

from streamconf.arrays import Flags, Floats

Group: TypeAlias = NDArray[np.intp]

TOLERANCE = 1e-10
"""What is left of a scaled column, or of the target, counts as nothing below this length."""
LEAST_RSS = TOLERANCE**2  # perfect fits tie, so that the smallest wins
TIE = 1 + 1e-12


class Model(NamedTuple):
    parameters: int
    """The rank of its columns, and one for the intercept."""
    rss: float
    support: Flags


@dataclass(frozen=True)
class Design:
    """Arrays run over the features and then the target."""

    rows: int
    means: Floats
    scales: Floats
    factor: Floats
    """Has the inner products of the centred, scaled columns, in no more rows than columns."""
    gram: Floats | None = None
    """Those inner products, in the upper triangle, if they are safe to solve with."""
    inverse: Floats | None = None
    """With `gram`: the inverse of `factor`, which is then triangular."""

    @property
    def columns(self) -> int:
        return len(self.means) - 1

    def support(self, groups: list[Group]) -> Flags:
        support = np.zeros(self.columns, bool)
        if groups:
            support[np.concatenate(groups)] = True
        return support

    def triangle(self, groups: list[Group]) -> Floats:
        """The triangular factor of these columns and the target, in `echelon` form."""
        chosen = np.concatenate([*groups, [self.columns]])
        if self.gram is not None:
            return np.asarray(lapack.dpotrf(upper_entries(self.gram, chosen, chosen))[0])
        upper = np.linalg.qr(self.factor[:, chosen], mode="r")
        return echelon(np.pad(upper, ((0, len(chosen) - len(upper)), (0, 0))))

    def nested(self, groups: list[Group]) -> list[Model]:
        """The models of the first 0, 1, 2... groups."""
        ends = np.cumsum([0, *map(len, groups)])
        ranks, sums = prefixes(self.triangle(groups), ends)
        return [
            Model(int(rank) + 1, float(rss), self.support(groups[:count]))
            for count, (rank, rss) in enumerate(zip(ranks, sums, strict=True))
        ]

    def model(self, support: Flags) -> Model:
        return self.nested([np.flatnonzero(support)])[-1]

    def coefficients(self, support: Flags) -> tuple[Floats, float]:
        """Slopes and intercept in the data's units. A redundant column gets zero."""
        chosen = np.flatnonzero(support)
        triangle = self.triangle([chosen])
        kept = np.flatnonzero(triangle.diagonal()[:-1])
        slopes = np.zeros(self.columns)
        slopes[chosen[kept]] = linalg.solve_triangular(
            triangle[np.ix_(kept, kept)], triangle[kept, -1]
        )
        slopes = slopes * self.scales[-1] / self.scales[:-1]
        return slopes, float(self.means[-1] - slopes @ self.means[:-1])


def upper_entries(gram: Floats, rows: Group, columns: Group) -> Floats:
    """Part of a symmetric matrix of which only the upper triangle is filled."""
    return gram[np.minimum.outer(rows, columns), np.maximum.outer(rows, columns)]


def absorb(triangle: Floats, rows: Floats) -> Floats:
    """The triangular factor of a triangle with more rows under it."""
    block = min(len(triangle), 8 if len(triangle) < 300 else 32)
    return lapack.dtpqrt(0, block, triangle, rows)[0]  # type: ignore[no-any-return]


def echelon(triangle: Floats) -> Floats:
    """Empty, in place, the row of each column that adds nothing to those before it.

    QR gives such a column an arbitrary direction, which would explain some of the target.
    """
    start = 0
    while (small := np.flatnonzero(np.abs(triangle.diagonal()[start:-1]) < TOLERANCE)).size:
        row = start + int(small[0])
        start = row + 1
        if triangle[row, start:].any():
            triangle[start:, start:] = absorb(triangle[start:, start:], triangle[row:start, start:])
        triangle[row] = 0
    return triangle


def prefixes(triangle: Floats, ends: NDArray[np.intp]) -> tuple[NDArray[np.intp], Floats]:
    """The rank and residual sum of squares of the columns before each end."""
    ranks = np.concatenate([[0], (triangle.diagonal() != 0).cumsum()])
    sums = (triangle[::-1, -1] ** 2).cumsum()[::-1]
    return ranks[ends], np.maximum(sums[ends], LEAST_RSS)
