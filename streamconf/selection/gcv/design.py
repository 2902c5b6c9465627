"""The data, reduced to what least squares needs, and fits of its columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.linalg import blas, lapack

from streamconf.arrays import Flags, Floats
from streamconf.errors import InputError
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.selection.gcv.inputs import Group, require_finite

TOLERANCE = 1e-10
"""What is left of a scaled column, or of the target, counts as nothing below this length."""
LEAST_RSS = TOLERANCE**2  # perfect fits tie, so that the smallest wins
TIE = 1 + 1e-12
_CHUNK_ROWS = 2048
_SAMPLE_ROWS = 100
_MOST_INFLATION = 1e6  # normal equations lose as many digits as a variance inflation factor has
_OFFSET_SHARE = 1e-4  # keeps the rounding error of a column far from zero below the tolerance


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


def qr_append(triangle: Floats, rows: Floats) -> Floats:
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
            triangle[start:, start:] = qr_append(
                triangle[start:, start:], triangle[row:start, start:]
            )
        triangle[row] = 0
    return triangle


def prefixes(triangle: Floats, ends: NDArray[np.intp]) -> tuple[NDArray[np.intp], Floats]:
    """The rank and residual sum of squares of the columns before each end."""
    ranks = np.concatenate([[0], (triangle.diagonal() != 0).cumsum()])
    sums = (triangle[::-1, -1] ** 2).cumsum()[::-1]
    return ranks[ends], np.maximum(sums[ends], LEAST_RSS)


def reduce_rows(features: Floats, target: Floats, names: list[str] | None) -> Design:
    """In one pass if the columns are well conditioned, and by QR if not."""
    if not (usable := np.abs(target) <= MAX_MAGNITUDE).all():
        raise InputError(
            f"the target y is missing, infinite or beyond {MAX_MAGNITUDE:g} "
            f"in row {usable.argmin()}"
        )
    if len(features) > features.shape[1] + 1:
        with np.errstate(all="ignore"):
            if design := _by_cholesky(features, target):
                return design
    require_finite(features, names)
    return _by_qr(features, target)


def _chunks(features: Floats, target: Floats, shift: Floats) -> Iterator[Floats]:
    """Shifted rows of features and target, after a column of ones, in a reused buffer."""
    buffer = np.empty((min(len(target), _CHUNK_ROWS), len(shift) + 1))
    buffer[:, 0] = 1
    for start in range(0, len(target), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        chunk = buffer[: len(target[rows])]
        np.subtract(features[rows], shift[:-1], out=chunk[:, 1:-1])
        chunk[:, -1] = target[rows] - shift[-1]
        yield chunk


def _scales(lengths: Floats, means: Floats, rows: int) -> Floats:
    scales = np.maximum(lengths, _OFFSET_SHARE * np.abs(means) * rows**0.5)
    return np.where(scales > 0, scales, 1.0)


def _by_cholesky(features: Floats, target: Floats) -> Design | None:
    rows, stride = len(target), max(len(target) // _SAMPLE_ROWS, 1)
    shift = np.append(features[::stride].mean(0), target[::stride].mean())
    sums = np.zeros((len(shift) + 1, len(shift) + 1), order="F")
    for chunk in _chunks(features, target, shift):
        sums = blas.dsyrk(1.0, chunk.T, beta=1.0, c=sums, overwrite_c=True)
    offsets = sums[0, 1:] / rows
    gram = blas.dsyr(-rows, offsets, a=sums[1:, 1:])
    squares = gram.diagonal()
    # A gap, an overflow or underflow, or a shift so poor that centring cancels, fails this.
    if not ((squares > 1e-250) & (squares < 1e250) & (squares > rows * offsets**2 / 100)).all():
        return None
    scales = _scales(np.sqrt(squares), shift + offsets, rows)
    gram /= scales
    gram /= scales[:, None]
    factor, failed = lapack.dpotrf(gram)
    if failed:
        return None
    inverse = lapack.dtrtri(factor)[0]
    if not np.einsum("ij,ij->i", inverse, inverse).max() < _MOST_INFLATION:
        return None
    return Design(rows, shift + offsets, scales, factor, gram, inverse)


def _by_qr(features: Floats, target: Floats) -> Design:
    least = np.append(features.min(0), target.min())
    most = np.append(features.max(0), target.max())
    middle, reach = least / 2 + most / 2, np.where(most > least, most / 2 - least / 2, 1.0)
    rows, units = len(target), np.append(1.0, reach)
    chunks = (chunk / units for chunk in _chunks(features, target, middle))
    if rows < len(units):
        upper = np.asarray(np.linalg.qr(np.vstack(list(chunks)), mode="r"))
    else:
        upper = np.zeros((len(units), len(units)))
        for chunk in chunks:
            upper = qr_append(upper, chunk)
    means, factor = middle + reach * upper[0, 1:] / upper[0, 0], upper[1:, 1:]
    scales = _scales(np.linalg.norm(factor, axis=0) * reach, means, rows)
    return Design(rows, means, scales, factor * (reach / scales))
