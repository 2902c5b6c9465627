"""From conformity scores to bounds."""

import math
from fractions import Fraction
from numbers import Real
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamconf.errors import SettingsError
from streamconf.settings import require_level

Floats: TypeAlias = NDArray[np.float64]

_ROUNDING = 1 + 4 * np.finfo(np.float64).eps


def checked_level(level: object, name: str = "confidence_level") -> float:
    if not isinstance(level, Real):
        raise SettingsError(f"{name} must be a number between 0 and 1, not {level!r:.60}")
    require_level(name, float(level))
    return float(level)


def exact_level(level: float) -> Fraction:
    """The fraction that the user meant: 17/25 for 0.68, and also for 1 - 0.32."""
    return Fraction(checked_level(level)).limit_denominator(10**9)


def conformal_rank(count: int, level: float) -> int:
    """Which of `count` scores, from the smallest, bounds the next. Above `count`, none does.

    >>> conformal_rank(74, 0.68), math.ceil(75 * 0.68)
    (51, 52)
    """
    return math.ceil((int(count) + 1) * exact_level(level))


def conformal_radius(scores: Floats, level: float) -> float:
    rank = conformal_rank(len(scores), level)
    return float(np.partition(scores, rank - 1)[rank - 1]) if rank <= len(scores) else math.inf


def bounds_around(predictions: Floats, radii: Floats) -> tuple[Floats, Floats]:
    """Closed bounds. Rounding must not shut out a tied score: discrete targets have many."""
    reach = radii * _ROUNDING
    return predictions - reach, predictions + reach
