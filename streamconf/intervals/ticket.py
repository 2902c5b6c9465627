"""A ticket holds a forecast's bounds, and all that is needed to learn from its label."""

import numpy as np

from streamconf.compiled import Record, Records, kernel, record_type
from streamconf.intervals.adaptive.learner import ADVICE
from streamconf.intervals.plan import is_usable
from streamconf.intervals.settings import MAX_MAGNITUDE

FORECAST = record_type(
    prediction="f8",
    low="f8",  # the model's own quantiles; both are the prediction if it has none
    high="f8",
    scale="f8",
)
TICKET = record_type(
    lower="f8",
    upper="f8",
    forecast=FORECAST,
    advice=ADVICE,
    is_issued="i1",  # false for a model that had no forecast
    is_warm="i1",  # whether the lane that issued it had enough labels
    is_bounded="i2",
    is_pooled="i2",
    is_empty="i2",  # ACI asked for the empty set, and a point was served
)


@kernel
def is_usable_forecast(forecast: Record) -> bool:
    return (
        is_usable(forecast.prediction)
        and is_usable(forecast.low)
        and is_usable(forecast.high)
        and 1 / MAX_MAGNITUDE <= forecast.scale <= MAX_MAGNITUDE
    )


@kernel
def set_bounds(plan: Record, ticket: Record, lower: float, upper: float) -> None:
    """Set the bounds of the sides that were asked for, uncrossed and within the target's limits."""
    # Written so that NaN, which numbers near the size limit could give, means no bound.
    lower = lower if plan.has_lower and lower > -np.inf else -np.inf
    upper = upper if plan.has_upper and upper < np.inf else np.inf
    ticket.is_bounded = int(lower > -np.inf) + int(upper < np.inf) == plan.sides
    if lower > upper:
        lower = upper = (lower + upper) / 2
    ticket.lower = min(max(lower, plan.minimum), plan.maximum)
    ticket.upper = min(max(upper, plan.minimum), plan.maximum)


@kernel
def nest(plans: Records, tickets: Records) -> None:
    """Widen each level's interval to hold those of the lower levels."""
    for outer in range(len(plans)):
        for inner in range(len(plans)):
            if plans[inner].alpha > plans[outer].alpha:
                tickets[outer].lower = min(tickets[outer].lower, tickets[inner].lower)
                tickets[outer].upper = max(tickets[outer].upper, tickets[inner].upper)
                tickets[outer].is_bounded &= tickets[inner].is_bounded


@kernel
def conformity_score(plan: Record, forecast: Record, actual: float) -> float:
    """How far outside the forecast the label is, in the forecast's scale."""
    below = forecast.low - actual if plan.has_lower else -np.inf
    above = actual - forecast.high if plan.has_upper else -np.inf
    return float(max(below, above) / forecast.scale)


@kernel
def interval_width(plan: Record, ticket: Record) -> float:
    """For a one-sided interval, the distance from the prediction to the bound."""
    lower = ticket.lower if plan.has_lower else ticket.forecast.prediction
    upper = ticket.upper if plan.has_upper else ticket.forecast.prediction
    return float(upper - lower)


@kernel
def interval_score(plan: Record, ticket: Record, actual: float) -> float:
    """Winkler's score: the width, plus a penalty for the distance by which it missed."""
    outside = max(ticket.lower - actual, actual - ticket.upper, 0.0)
    return float(interval_width(plan, ticket) + outside / plan.tail)
