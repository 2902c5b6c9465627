"""A lane calibrates one stream at one confidence level.

It issues a ticket for each forecast. The ticket holds the bounds and all that the lane needs to
learn from the label, however late that comes.
"""

import numpy as np

from streamconf.compiled import Record, Records, kernel, record_type
from streamconf.intervals.plan import conformal_rank, is_usable
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.intervals.window import WINDOW, Arena, add_score, clear_window, select_rank

FORECAST = record_type(
    prediction="f8",
    low="f8",  # the model's own quantiles; both are the prediction if it has none
    high="f8",
    scale="f8",
)
TICKET = record_type(lower="f8", upper="f8", forecast=FORECAST, is_bounded="i4", is_pooled="i4")
LANE = record_type(window=WINDOW, rank="i8", radius="f8")


@kernel
def is_usable_forecast(forecast: Record) -> bool:
    return (
        is_usable(forecast.prediction)
        and is_usable(forecast.low)
        and is_usable(forecast.high)
        and 1 / MAX_MAGNITUDE <= forecast.scale <= MAX_MAGNITUDE
    )


@kernel
def reset_lane(lane: Record) -> None:
    clear_window(lane.window)
    lane.rank, lane.radius = 1, np.inf


@kernel
def is_warm(lane: Record) -> bool:
    """Whether the lane has enough labels to bound an interval at its level."""
    return bool(lane.rank <= lane.window.count)


@kernel
def issue(plan: Record, lane: Record, forecast: Record, ticket: Record) -> None:
    held = ticket.forecast
    held.prediction, held.scale = forecast.prediction, forecast.scale
    held.low, held.high = min(forecast.low, forecast.high), max(forecast.low, forecast.high)
    ticket.is_pooled = False
    _set_bounds(plan, ticket, -lane.radius, lane.radius)


@kernel
def borrow(plan: Record, pool: Record, ticket: Record) -> None:
    """Give an issued ticket the pool's bounds."""
    ticket.is_pooled = True
    _set_bounds(plan, ticket, -pool.radius, pool.radius)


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
def learn(plan: Record, lane: Record, arena: Arena, ticket: Record, actual: float) -> None:
    forecast = ticket.forecast
    below = forecast.low - actual if plan.has_lower else -np.inf
    above = actual - forecast.high if plan.has_upper else -np.inf
    was_filling = lane.window.count < plan.window
    add_score(lane.window, arena, plan.window, max(below, above) / forecast.scale)
    if was_filling:
        lane.rank = conformal_rank(plan, lane.window.count)
    lane.radius = select_rank(lane.window, arena.nodes, lane.rank)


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


@kernel
def _set_bounds(plan: Record, ticket: Record, below: float, above: float) -> None:
    """Set the bounds at these offsets, in scales, from the forecast."""
    forecast = ticket.forecast
    lower = forecast.low + below * forecast.scale if plan.has_lower else -np.inf
    upper = forecast.high + above * forecast.scale if plan.has_upper else np.inf
    if lower > upper:
        lower = upper = (lower + upper) / 2
    ticket.lower = min(max(lower, plan.minimum), plan.maximum)
    ticket.upper = min(max(upper, plan.minimum), plan.maximum)
    ticket.is_bounded = above < np.inf
