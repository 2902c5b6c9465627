"""Greedy searches. Each gives nested models, from the intercept alone upwards."""

from collections.abc import Iterator

import numpy as np
from scipy import special
from scipy.linalg import lapack

from streamconf.arrays import Floats
from streamconf.selection.gcv.design import LEAST_RSS, TIE, Design, Group, Model, absorb
from streamconf.selection.gcv.elimination import Elimination
from streamconf.selection.gcv.projection import Projection, span

_RIDGE = 1e-8
_CHANCE = 0.2  # the p-value, allowing for the search, below which a step counts as evidence
_PATIENCE = 100


def forward(design: Design, groups: list[Group], factors: Floats, screen: bool) -> list[Model]:
    """Add the group that leaves the least criterion, while any fits within `factors`.

    With more columns than rows, the best of the rest always improves a criterion by luck. To
    `screen` is to end the path where its steps have most outdone that luck.
    """
    state = Projection(design.factor, design.factor[:, -1], groups)
    path = [Model(1, state.rss, design.support([]))]
    evidence = [0.0]
    while state.waiting and state.rss > LEAST_RSS:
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
        evidence.append(evidence[-1] - np.log(max(pvalue, 1e-300) * fitting.size / _CHANCE))
        if screen and len(evidence) - np.argmax(evidence) > _PATIENCE:
            break
    return path[: np.argmax(evidence) + 1] if screen else path


def backward(design: Design, groups: list[Group], factors: Floats) -> list[Model]:
    """From all the groups, drop the one that leaves the least criterion, down to none.

    Dropping columns adds to the residual the part of the fit that lies along their rows of the
    inverse factor. So this is a forward search among those rows.
    """
    if design.inverse is None or sum(map(len, groups)) < design.columns:
        return design.nested(_careful_order(design, groups, factors))
    slopes = design.inverse[:-1, :-1] @ design.factor[:-1, -1]
    state = Elimination(lapack.dlauum(design.inverse[:-1, :-1])[0], slopes, groups)
    path = [Model(design.columns + 1, design.factor[-1, -1] ** 2, design.support(groups))]
    for number, parameters, rss in _drops(state, path[0].parameters, path[0].rss, factors):
        path.append(Model(parameters, rss, path[-1].support & ~design.support([groups[number]])))
    return path[::-1]


def _careful_order(design: Design, groups: list[Group], factors: Floats) -> list[Group]:
    """The groups from the last dropped to the first, however collinear they are."""
    spanning = [group[span(design.factor[:, group])[1]] for group in groups]
    groups = [group for group, kept in zip(groups, spanning, strict=True) if kept.size]
    spanning = [kept for kept in spanning if kept.size]
    if not groups:
        return []
    ends = np.cumsum([len(kept) for kept in spanning])
    size = int(ends[-1])
    # A trace of ridge makes the inverse exist, and a redundant group free to drop.
    triangle = absorb(design.triangle(spanning), _RIDGE * np.eye(size, size + 1))
    rows = lapack.dtrtri(triangle[:-1, :-1])[0]
    state = Projection(rows.T, triangle[:-1, -1], np.split(np.arange(size), ends[:-1]))
    drops = _drops(state, size + 1, max(triangle[-1, -1] ** 2, LEAST_RSS), factors)
    return [groups[number] for number, _, _ in drops][::-1]


def _drops(
    state: Projection | Elimination, parameters: int, rss: float, factors: Floats
) -> Iterator[tuple[int, int, float]]:
    """Each dropped group's number, and the parameters and residual that it leaves."""
    while state.waiting:
        ranks, lost = state.gains()
        values = (rss + lost) * factors.take(parameters - ranks, mode="clip")
        place = np.flatnonzero(values <= values.min() * TIE)[-1]  # of two copies, keep the first
        parameters, rss = parameters - int(ranks[place]), float(rss + lost[place])
        yield state.take(int(place)), parameters, rss
