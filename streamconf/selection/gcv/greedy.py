"""Greedy searches. Each returns groups in the order in which they enter a nested path."""

import numpy as np
from scipy import special
from scipy.linalg import lapack

from streamconf.selection.gcv.design import LEAST_RSS, Design, Group, absorb
from streamconf.selection.gcv.projection import Projection, span
from streamconf.selection.losses import Floats

_RIDGE = 1e-8
_CHANCE = 0.2


def forward(design: Design, groups: list[Group], factors: Floats, screen: bool) -> list[Group]:
    """Add the group that leaves the least criterion, while any fits within `factors`.

    With more columns than rows, the best of the rest always improves a criterion by luck. To
    `screen` is to end the path where its steps have most outdone that luck.
    """
    state = Projection(design.factor, design.factor[:, -1], groups)
    order, evidence, parameters = [], [0.0], 1
    while state.waiting and (rss := state.target @ state.target) > LEAST_RSS:
        ranks, explained = state.gains()
        fitting = np.flatnonzero((ranks > 0) & (parameters + ranks < len(factors)))
        if not fitting.size:
            break
        left = np.maximum(rss - explained, LEAST_RSS)
        place = fitting[np.argmin(left[fitting] * factors[parameters + ranks[fitting]])]
        parameters += ranks[place]
        # The step's F test, against the best of as many useless groups.
        pvalue = special.betainc(
            (design.rows - parameters) / 2, ranks[place] / 2, left[place] / rss
        )
        evidence.append(evidence[-1] - np.log(max(pvalue, 1e-300) * fitting.size / _CHANCE))
        order.append(groups[state.take(place)])
    return order[: np.argmax(evidence)] if screen else order


def backward(design: Design, groups: list[Group], factors: Floats) -> list[Group]:
    """From all the groups, drop the one that leaves the least criterion, down to none.

    Dropping columns adds to the residual the part of the fit that lies along their rows of the
    inverse factor. So this is a forward search among those rows.
    """
    spanning = groups
    if design.gram is None:
        spanning = [group[span(design.factor[:, group])[1]] for group in groups]
        groups = [group for group, kept in zip(groups, spanning, strict=True) if kept.size]
        spanning = [kept for kept in spanning if kept.size]
    if not groups:
        return []
    triangle = design.triangle(spanning)
    size = len(triangle) - 1
    if design.gram is None:
        # A trace of ridge makes the inverse exist, and a redundant group free to drop.
        triangle = absorb(triangle, _RIDGE * np.eye(size, size + 1))
    places = np.split(np.arange(size), np.cumsum([len(kept) for kept in spanning[:-1]], dtype=int))
    state = Projection(lapack.dtrtri(triangle[:-1, :-1])[0].T, triangle[:-1, -1], places)
    order, parameters, rss = [], size + 1, max(triangle[-1, -1] ** 2, LEAST_RSS)
    while state.waiting:
        ranks, lost = state.gains()
        place = int(np.argmin((rss + lost) * factors.take(parameters - ranks, mode="clip")))
        parameters, rss = parameters - ranks[place], rss + lost[place]
        order.append(groups[state.take(place)])
    return order[::-1]
