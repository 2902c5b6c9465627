"""Groups of columns taken one at a time, by Gram-Schmidt: the step of both greedy searches."""

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.linalg import blas, lapack

from streamconf.arrays import Floats
from streamconf.selection.gcv.design import LEAST_RSS, TOLERANCE, Group

_CLEARLY_INDEPENDENT = 1e-3


def span(block: Floats) -> tuple[Floats, Group]:
    """An orthonormal basis of the block, and which of its columns are enough to span it."""
    basis, upper, order = linalg.qr(block, mode="economic", pivoting=True, check_finite=False)
    rank = np.count_nonzero(np.abs(upper.diagonal()) >= TOLERANCE)
    return basis[:, :rank], order[:rank]


class Projection:
    """What the groups taken so far leave of the other groups, and of a target."""

    def __init__(self, columns: Floats, target: Floats, groups: list[Group]) -> None:
        self.waiting = list(range(len(groups)))
        self._target = target.copy()
        self._sizes = np.array([len(group) for group in groups])
        self._columns = np.asfortranarray(columns[:, np.concatenate(groups)])

    @property
    def rss(self) -> float:
        return max(float(self._target @ self._target), LEAST_RSS)

    def gains(self) -> tuple[NDArray[np.intp], Floats]:
        """For each waiting group, the rank it would add and the sum of squares it would explain."""
        starts = self._sizes.cumsum() - self._sizes
        products = self._target @ self._columns
        squares = np.einsum("ij,ij->j", self._columns, self._columns)[starts]
        ranks = (squares >= TOLERANCE**2).astype(np.intp)
        explained = ranks * products[starts] ** 2 / np.maximum(squares, TOLERANCE**2)
        for place in np.flatnonzero(self._sizes > 1):
            part = slice(starts[place], starts[place] + self._sizes[place])
            along = self._coordinates(self._columns[:, part], products[part])
            ranks[place], explained[place] = len(along), along @ along
        return ranks, explained

    def _coordinates(self, block: Floats, products: Floats) -> Floats:
        gram = blas.dsyrk(1.0, block, trans=True)
        upper, failed = lapack.dpotrf(gram)
        least = np.maximum(_CLEARLY_INDEPENDENT * np.sqrt(gram.diagonal()), TOLERANCE)
        if failed or (upper.diagonal() < least).any():
            return self._target @ span(block)[0]
        return np.asarray(blas.dtrsv(upper, products, trans=True))

    def take(self, place: int) -> int:
        """Take the group at this place among those waiting, and return its number."""
        start, size = self._sizes[:place].sum(), self._sizes[place]
        basis = span(self._columns[:, start : start + size])[0]
        self._columns[:, size : start + size] = self._columns[:, :start]
        rest = self._columns = self._columns[:, size:]
        self._sizes = np.delete(self._sizes, place)
        self._target -= basis @ (self._target @ basis)
        if rest.size and basis.size:
            along = blas.dgemm(1.0, basis, rest, trans_a=True)
            self._columns = blas.dgemm(-1.0, basis, along, beta=1.0, c=rest, overwrite_c=True)
        return self.waiting.pop(place)
