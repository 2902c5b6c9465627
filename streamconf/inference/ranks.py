"""From conformity scores to bounds, for new rows and for the rows of the sample itself."""

import math

import numpy as np

from streamconf.arrays import Floats, Rows
from streamconf.intervals.settings import checked_level, exact_level

_ROUNDING = 1 + 4 * np.finfo(np.float64).eps


def conformal_rank(count: int, level: float) -> int:
    """Which of `count` scores, from the smallest, bounds the next. Above `count`, none does.

    >>> conformal_rank(74, 0.68), math.ceil(75 * 0.68)
    (51, 52)
    """
    numerator, denominator = exact_level(checked_level(level)).as_integer_ratio()
    return -(-(int(count) + 1) * numerator // denominator)


def conformal_radius(scores: Floats, level: float) -> float:
    rank = conformal_rank(len(scores), level)
    return float(np.partition(scores, rank - 1)[rank - 1]) if rank <= len(scores) else math.inf


def bounds_around(predictions: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """Closed bounds. Rounding must not shut out a tied score: discrete targets have many."""
    reach = radii * _ROUNDING
    return predictions - reach, predictions + reach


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
