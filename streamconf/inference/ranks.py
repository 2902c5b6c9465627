"""From conformity scores to bounds."""

import math

import numpy as np

from streamconf.arrays import Floats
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
