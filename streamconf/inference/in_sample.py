"""Intervals for the rows of the sample itself: each is ranked against the rest of its half."""

import numpy as np

from streamconf.arrays import Floats, Rows
from streamconf.inference.ranks import conformal_rank


def split_in_halves(units: Rows, seed: int) -> tuple[Rows, Rows]:
    """At random. `units` numbers the rows from 0, and those that share a number stay together."""
    in_second = np.random.default_rng(seed).permutation(int(units.max()) + 1)[units] % 2 == 1
    return np.flatnonzero(~in_second), np.flatnonzero(in_second)


def radii_from_others(scores: Floats, level: float) -> Floats:
    """For each score, the conformal radius of all the others, from one sort.

    >>> radii_from_others(np.array([3.0, 1.0, 4.0, 2.0]), 0.5).tolist()
    [2.0, 3.0, 2.0, 3.0]
    """
    rank = conformal_rank(len(scores) - 1, level)
    if rank >= len(scores):
        return np.full(len(scores), np.inf)
    at_rank, following = np.sort(scores)[rank - 1 : rank + 1]
    radii: Floats = np.where(scores <= at_rank, following, at_rank)
    return radii
