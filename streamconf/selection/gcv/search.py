"""Searches among subsets of groups. The greedy ones give nested models, smallest first."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special
from scipy.linalg import blas, lapack

from streamconf.arrays import Floats
from streamconf.errors import SettingsError
from streamconf.selection.gcv.design import (
    LEAST_RSS,
    TIE,
    TOLERANCE,
    Design,
    Model,
    echelon,
    prefixes,
    qr_append,
    upper_entries,
)
from streamconf.selection.gcv.inputs import Group

_CLEARLY_INDEPENDENT = 1e-3
_RIDGE = 1e-8
_CHANCE = 0.2  # the p-value, allowing for the search, below which a step counts as significant
_PATIENCE = 100
MOST_GROUPS = 25
_MOST_OPERATIONS = 5e12


def span(block: Floats) -> tuple[Floats, Group]:
    """An orthonormal basis of the block, and which of its columns are enough to span it."""
    basis, upper, order = linalg.qr(block, mode="economic", pivoting=True, check_finite=False)
    rank = np.count_nonzero(np.abs(upper.diagonal()) >= TOLERANCE)
    return basis[:, :rank], order[:rank]


class Projection:
    """Gram-Schmidt: what the groups taken so far leave of the other groups, and of a target."""

    def __init__(self, columns: Floats, target: Floats, groups: list[Group]) -> None:
        self.remaining = list(range(len(groups)))
        self._target = target.copy()
        self._sizes = np.array([len(group) for group in groups])
        self._columns = np.asfortranarray(columns[:, np.concatenate(groups)])

    @property
    def rss(self) -> float:
        return max(float(self._target @ self._target), LEAST_RSS)

    def gains(self) -> tuple[NDArray[np.intp], Floats]:
        """For each remaining group, the rank it would add and the squares it would explain."""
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
        """Take the group at this place among those remaining, and return its number."""
        start, size = self._sizes[:place].sum(), self._sizes[place]
        basis = span(self._columns[:, start : start + size])[0]
        self._columns[:, size : start + size] = self._columns[:, :start]
        rest = self._columns = self._columns[:, size:]
        self._sizes = np.delete(self._sizes, place)
        self._target -= basis @ (self._target @ basis)
        if rest.size and basis.size:
            along = blas.dgemm(1.0, basis, rest, trans_a=True)
            self._columns = blas.dgemm(-1.0, basis, along, beta=1.0, c=rest, overwrite_c=True)
        return self.remaining.pop(place)


class Elimination:
    """The steps of a `Projection` from inner products: much faster, if they are well conditioned.

    It is a Cholesky factorisation by blocks, whose caller picks each pivot. Only the diagonal
    blocks are kept up to date. Of `gram`, only the upper triangle is read.
    """

    def __init__(self, gram: Floats, products: Floats, groups: list[Group]) -> None:
        self.remaining = list(range(len(groups)))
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

    def _remaining_blocks(self) -> list[tuple[int, slice]]:
        ends = self._sizes.cumsum()
        return [
            (place, slice(ends[place] - self._sizes[place], ends[place]))
            for place in np.flatnonzero(self._sizes > 1).tolist()
        ]

    def gains(self) -> tuple[NDArray[np.intp], Floats]:
        explained = (self._products**2 / self._squares)[self._sizes.cumsum() - self._sizes]
        for place, part in self._remaining_blocks():
            upper = lapack.dpotrf(self._blocks[self.remaining[place]])[0]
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
        taken = self.remaining.pop(place)
        for other, rows in self._remaining_blocks():
            self._blocks[self.remaining[other]] -= panel[rows] @ panel[rows].T
        return taken


def forward(design: Design, groups: list[Group], factors: Floats, screen: bool) -> list[Model]:
    """Add the group that leaves the least criterion, while any fits within `factors`.

    With more columns than rows, the best of the rest always improves a criterion by luck. To
    `screen` is to end the path where its steps have most outdone that luck.
    """
    state = Projection(design.factor, design.factor[:, -1], groups)
    path = [Model(1, state.rss, design.support([]))]
    significance = [0.0]
    while state.remaining and state.rss > LEAST_RSS:
        parameters, rss, support = path[-1]
        ranks, explained = state.gains()
        fitting = np.flatnonzero((ranks > 0) & (parameters + ranks < len(factors)))
        if not fitting.size:
            break
        left = np.maximum(rss - explained[fitting], LEAST_RSS)
        values = left * factors[parameters + ranks[fitting]]
        place = fitting[np.argmax(values <= values.min() * TIE)]
        group, rank = groups[state.take(place)], int(ranks[place])
        path.append(Model(parameters + rank, state.rss, support | design.support([group])))
        # The step's F test, against the best of as many useless groups.
        spare = design.rows - parameters - rank
        pvalue = special.betainc(spare / 2, rank / 2, min(state.rss / rss, 1.0))
        significance.append(significance[-1] - np.log(max(pvalue, 1e-300) * fitting.size / _CHANCE))
        if screen and len(significance) - np.argmax(significance) > _PATIENCE:
            break
    return path[: np.argmax(significance) + 1] if screen else path


def backward(design: Design, groups: list[Group], factors: Floats) -> list[Model]:
    """From all the groups, drop the one that leaves the least criterion, down to none.

    Dropping columns adds to the residual the part of the fit that lies along their rows of the
    inverse factor. So this is a forward search among those rows.
    """
    if design.inverse is None or sum(map(len, groups)) < design.columns:
        return design.nested(_collinear_order(design, groups, factors))
    slopes = design.inverse[:-1, :-1] @ design.factor[:-1, -1]
    state = Elimination(lapack.dlauum(design.inverse[:-1, :-1])[0], slopes, groups)
    path = [Model(design.columns + 1, design.factor[-1, -1] ** 2, design.support(groups))]
    for number, parameters, rss in _drops(state, path[0].parameters, path[0].rss, factors):
        path.append(Model(parameters, rss, path[-1].support & ~design.support([groups[number]])))
    return path[::-1]


def _collinear_order(design: Design, groups: list[Group], factors: Floats) -> list[Group]:
    """The groups from the last dropped to the first, however collinear they are."""
    spanning = [group[span(design.factor[:, group])[1]] for group in groups]
    groups = [group for group, kept in zip(groups, spanning, strict=True) if kept.size]
    spanning = [kept for kept in spanning if kept.size]
    if not groups:
        return []
    ends = np.cumsum([len(kept) for kept in spanning])
    size = int(ends[-1])
    # A trace of ridge makes the inverse exist, and a redundant group free to drop.
    triangle = qr_append(design.triangle(spanning), _RIDGE * np.eye(size, size + 1))
    rows = lapack.dtrtri(triangle[:-1, :-1])[0]
    state = Projection(rows.T, triangle[:-1, -1], np.split(np.arange(size), ends[:-1]))
    drops = _drops(state, size + 1, max(triangle[-1, -1] ** 2, LEAST_RSS), factors)
    return [groups[number] for number, _, _ in drops][::-1]


def _drops(
    state: Projection | Elimination, parameters: int, rss: float, factors: Floats
) -> Iterator[tuple[int, int, float]]:
    """Each dropped group's number, and the parameters and residual that it leaves."""
    while state.remaining:
        ranks, lost = state.gains()
        values = (rss + lost) * factors.take(parameters - ranks, mode="clip")
        place = np.flatnonzero(values <= values.min() * TIE)[-1]  # of two copies, keep the first
        parameters, rss = parameters - int(ranks[place]), float(rss + lost[place])
        yield state.take(int(place)), parameters, rss


def require_feasible(groups: list[Group]) -> None:
    """Refuse by the cost with nothing pruned, since pruning cannot be known beforehand."""
    sizes = np.array([len(group) for group in groups], float)
    if len(groups) <= MOST_GROUPS:
        sizes.sort()  # the largest groups last is the dearest order
        after = sizes.sum() - sizes.cumsum()
        if 2.0 ** np.arange(len(sizes)) @ (2 * sizes * after**2) <= _MOST_OPERATIONS:
            return
    raise SettingsError(
        f"an exact search of 2^{len(groups)} models over {sizes.sum():,.0f} columns is too large: "
        f"the limit is {MOST_GROUPS} groups, and fewer if they are wide (22 of 50 columns). "
        "Use the greedy search, or fewer groups"
    )


def exact(design: Design, groups: list[Group], factors: Floats) -> list[Model]:
    """The best model met at each size; the optimum is one. Strong groups first prune most.

    Branch and bound: one triangular factor gives the models of all its leading groups at no cost.
    Every other subset leaves out a first group, and lies under the factor with that group deleted.
    """
    sizes = np.array([len(group) for group in groups], int)
    ends = [np.append(0, sizes[first:].cumsum()) for first in range(len(groups) + 1)]
    factor_of = factors.tolist()
    met: dict[int, tuple[float, tuple[int, ...]]] = {}
    best = np.inf

    def visit(triangle: Floats, first: int, held: tuple[int, ...], parameters: int) -> None:
        """Search the models of the `held` groups with any from `first` on, as in `triangle`."""
        nonlocal best
        added, residuals = prefixes(triangle, ends[first])
        counts, sums = (added + parameters).tolist(), residuals.tolist()
        leading = [held]
        for step, (count, rss) in enumerate(zip(counts, sums, strict=True)):
            if count >= len(factor_of) or (step and count == counts[step - 1]):
                break  # too large, or the same models are found without this redundant group
            if step:
                leading.append((*leading[-1], first + step - 1))
            if count not in met or rss < met[count][0]:
                met[count] = rss, leading[-1]
                best = min(best, rss * factor_of[count])
        # Weak groups are dropped first: that finds good models soonest.
        for step in reversed(range(min(len(leading), len(counts) - 2))):
            if counts[step] + 1 >= len(factor_of):
                continue
            least_factor = factor_of[counts[step] + 1]
            if sums[-1] * least_factor < best:
                start, end = ends[first][step : step + 2]
                rest = qr_append(triangle[end:, end:], triangle[start:end, end:])
                if rest[-1, -1] ** 2 * least_factor < best:
                    rest = echelon(rest) if design.gram is None else rest
                    visit(rest, first + step + 1, leading[step], counts[step])

    visit(design.triangle(groups), 0, (), 1)
    return [
        Model(count, rss, design.support([groups[number] for number in held]))
        for count, (rss, held) in met.items()
    ]
