"""Coverage control: how far to widen the bounds that the experts give.

A side's debt is its misses so far less those allowed. It widens as its debt grows, by at most about
five times, and is unbounded past a ceiling. So the debt is bounded, and coverage holds in the long
run on any sequence. A group that misses too often is widened too.
"""

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.adaptive.groups import find_group
from streamconf.intervals.adaptive.state import Estimate, SharedLevel, SharedModel

_CEILING = 8.0  # this and the next are in patiences
_MOST_CREDIT = 0.6  # so that a calm spell does not excuse a bad one
_AIM = 0.98  # of the allowed misses, so that a finite run more often ends above the level
_GENTLE_WIDENING, _STEEP_WIDENING = 0.3, 0.1
_GROUP_STEP, _GROUP_PRIOR, _MOST_GROUP_WIDENING = 0.28, 0.7, 0.8  # the prior is in misses
_MOST_GROUP_RATE = 2.0  # for each independent label
_GROUP_TOLERANCE = 1.2  # a group widens while it misses more than this multiple of what is allowed


@kernel
def settle(debt: float, tail: float, lag: float, is_miss: bool) -> float:
    return max(debt + is_miss - _AIM * tail, -_MOST_CREDIT * _patience(lag))


@kernel
def debt_in_patiences(debt: float, lag: float) -> float:
    return max(debt, 0.0) / _patience(lag)


@kernel
def debt_widening(owed: float) -> float:
    """The share by which to move the bound outward, for a debt in patiences."""
    if owed > _CEILING:
        return np.inf
    # Debt is repaid only as fast as misses are allowed, so widening much buys little at first.
    return _GENTLE_WIDENING * owed / (1 + owed) + _STEEP_WIDENING * max(owed - 1, 0.0) ** 2


@kernel
def group_widening(model: SharedModel, level: SharedLevel, estimate: Estimate) -> float:
    """That of the prediction's worst group."""
    most = 0.0
    for slot in range(estimate.group_count):
        if model.groupings[slot].is_controlled and estimate.groups[slot].tag:
            most = max(most, level.widenings[find_group(model, estimate.groups[slot].tag)])
    return most


@kernel
def settle_groups(
    model: SharedModel, level: SharedLevel, alpha: float, estimate: Estimate, is_miss: bool
) -> None:
    """Steps shrink as a group grows, and with the lag, so they settle and do not oscillate.

    They are small too where labels repeat one another, since a run of misses then says little.
    """
    most_rate = _MOST_GROUP_RATE / (1 + model.redundancy)
    push = _GROUP_STEP * (is_miss - _GROUP_TOLERANCE * alpha)
    for slot in range(estimate.group_count):
        if model.groupings[slot].is_controlled and estimate.groups[slot].tag:
            place = find_group(model, estimate.groups[slot].tag)
            rate = 1 / ((model.groups[place].count + model.lag) * alpha + _GROUP_PRIOR)
            widening = level.widenings[place] + push * min(rate, most_rate)
            level.widenings[place] = min(max(widening, 0.0), _MOST_GROUP_WIDENING)


@kernel
def _patience(lag: float) -> float:
    """In misses. Those among the labels on their way could not be helped."""
    return 35 + lag / 2
