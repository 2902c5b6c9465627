"""Coverage control for one side of the interval that is served.

The debt is the misses so far less those allowed. A side widens as its debt grows, and is unbounded
past a ceiling. So the debt is bounded, and coverage holds in the long run on any sequence.
"""

import numpy as np

from streamconf.compiled import kernel

_CEILING = 8.0  # this and the next two are in patiences
_ALARMING_DEBT = 3.0
_MOST_CREDIT = 0.6  # so that a calm spell does not excuse a bad one
_AIM = 0.98  # of the allowed misses, so that a finite run more often ends above the level
_GENTLE_WIDENING = 0.6


@kernel
def settle(debt: float, tail: float, lag: float, is_miss: bool) -> float:
    return max(debt + is_miss - _AIM * tail, -_MOST_CREDIT * _patience(lag))


@kernel
def stretch(debt: float, lag: float) -> float:
    """The share by which to move the bound outward."""
    owed = max(debt, 0.0) / _patience(lag)
    if owed > _CEILING:
        return np.inf
    # Debt is repaid only as fast as misses are allowed, so widening much buys little at first.
    return _GENTLE_WIDENING * owed / (1 + owed) + (owed / _ALARMING_DEBT) ** 8


@kernel
def _patience(lag: float) -> float:
    """In misses. Those among the labels on their way could not be helped."""
    return 35 + lag / 2
