"""The steps of a `Projection` from inner products alone: much faster, for sound columns only."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import blas, lapack

from streamconf.arrays import Floats
from streamconf.selection.gcv.design import Group, upper_entries


class Elimination:
    """A Cholesky factorisation by blocks, whose caller picks each pivot.

    Only the diagonal blocks are kept up to date. Of `gram`, only the upper triangle is read.
    """

    def __init__(self, gram: Floats, products: Floats, groups: list[Group]) -> None:
        self.waiting = list(range(len(groups)))
        self._gram = gram
        self._sizes = np.array([len(group) for group in groups])
        self._columns = np.concatenate(groups)
        self._products = products[self._columns]
        self._squares = gram.diagonal()[self._columns]
        self._blocks = {
            number: upper_entries(self._gram, group, group)
            for number, group in enumerate(groups)
            if len(group) > 1
        }
        self._lower = np.empty((len(self._columns), len(self._columns)))
        self._done = 0

    def _waiting_blocks(self) -> list[tuple[int, slice]]:
        ends = self._sizes.cumsum()
        return [
            (place, slice(ends[place] - self._sizes[place], ends[place]))
            for place in np.flatnonzero(self._sizes > 1).tolist()
        ]

    def gains(self) -> tuple[NDArray[np.intp], Floats]:
        explained = (self._products**2 / self._squares)[self._sizes.cumsum() - self._sizes]
        for place, part in self._waiting_blocks():
            upper = lapack.dpotrf(self._blocks[self.waiting[place]])[0]
            along = blas.dtrsv(upper, self._products[part], trans=True)
            explained[place] = along @ along
        return self._sizes, explained

    def take(self, place: int) -> int:
        start, size, done = self._sizes[:place].sum(), self._sizes[place], self._done
        part, lower = slice(start, start + size), self._lower
        panel = upper_entries(self._gram, self._columns, self._columns[part])
        panel -= lower[:, :done] @ lower[part, :done].T
        whitener = lapack.dtrtri(lapack.dpotrf(panel[part])[0])[0]
        along = self._products[part] @ whitener
        panel = np.delete(panel, part, axis=0) @ whitener

        lower[size : start + size, :done] = lower[:start, :done]
        self._lower, self._done = lower[size:], done + size
        self._lower[:, done : done + size] = panel
        self._sizes, self._columns = np.delete(self._sizes, place), np.delete(self._columns, part)
        self._products = np.delete(self._products, part) - panel @ along
        self._squares = np.delete(self._squares, part) - np.einsum("ij,ij->i", panel, panel)
        taken = self.waiting.pop(place)
        for other, rows in self._waiting_blocks():
            self._blocks[self.waiting[other]] -= panel[rows] @ panel[rows].T
        return taken
