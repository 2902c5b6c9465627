"""The adaptive method's state for one lane, and its two steps."""

import numpy as np

from streamconf.compiled import Record, kernel, record_type
from streamconf.intervals.adaptive.control import settle, stretch
from streamconf.intervals.adaptive.experts import (
    OPINIONS,
    PANEL,
    consult,
    frame_experts,
    reweigh,
    track_quantiles,
)
from streamconf.intervals.adaptive.history import (
    HISTORY,
    OUTLOOK,
    believed_actual,
    is_informed,
    learning_pace,
    look_ahead,
    remember,
    review_outlook,
)

SIDE = record_type(panel=PANEL, debt="f8")
LEARNER = record_type(history=HISTORY, lower=SIDE, upper=SIDE)
"""All zeros is a learner that has seen nothing."""
ADVICE = record_type(outlook=OUTLOOK, lower=OPINIONS, upper=OPINIONS)
"""What each expert said for one prediction, and what it knew."""

LOWER, UPPER = -1.0, 1.0
_LEAST_REACH = 0.5  # so that a bound which sits on the centre can still be moved
_MOST_USUAL_REACH = 3.0  # in typical errors, which a spike does not inflate
# A value that repeats, such as zero sales, must not be missed by a hair or by a last digit.
_MARGIN, _ROUNDING = 0.005, 2e-15


@kernel
def advise(plan: Record, learner: Record, radius: float, ticket: Record) -> tuple[float, float]:
    """Bounds for the ticket's forecast. `radius` is the plain window's."""
    look_ahead(learner.history, ticket.forecast, ticket.advice.outlook)
    lower = _outward_bound(plan, learner, radius, ticket, LOWER) if plan.has_lower else np.inf
    upper = _outward_bound(plan, learner, radius, ticket, UPPER) if plan.has_upper else np.inf
    return -lower, upper


@kernel
def review(plan: Record, learner: Record, ticket: Record, actual: float) -> None:
    """Learn from the label of a ticket that this learner advised on."""
    history, forecast, outlook = learner.history, ticket.forecast, ticket.advice.outlook
    believed = believed_actual(history, forecast, actual)
    review_outlook(history, forecast, outlook, believed)
    if plan.has_lower:
        _review_side(plan, learner, ticket, LOWER, actual, believed)
    if plan.has_upper:
        _review_side(plan, learner, ticket, UPPER, actual, believed)
    remember(history, forecast, outlook.expected_error, actual)


@kernel
def _outward_bound(
    plan: Record, learner: Record, radius: float, ticket: Record, sign: float
) -> float:
    forecast, outlook = ticket.forecast, ticket.advice.outlook
    if sign == UPPER:
        side, edge, opinions = learner.upper, forecast.high, ticket.advice.upper
    else:
        side, edge, opinions = learner.lower, forecast.low, ticket.advice.lower
    frames = frame_experts(sign, edge, forecast.scale, outlook)
    consult(side.panel, plan.tail, frames, sign * edge + radius * forecast.scale, opinions)
    share = stretch(side.debt, learner.history.lag)
    if share == np.inf:
        return np.inf
    bound, most_reach = opinions.blend, _MOST_USUAL_REACH * forecast.scale * outlook.typical_error
    usual_reach = min(side.panel.blend_loss / plan.tail, most_reach)
    centre = sign * (forecast.prediction + forecast.scale * outlook.expected_error)
    reach = max(abs(bound - centre), _LEAST_REACH * usual_reach)
    margin = _MARGIN * min(reach, usual_reach) + _ROUNDING * (abs(bound) + abs(edge))
    return float(bound + share * reach + margin)


@kernel
def _review_side(
    plan: Record, learner: Record, ticket: Record, sign: float, actual: float, believed: float
) -> None:
    forecast, advice = ticket.forecast, ticket.advice
    if sign == UPPER:
        side, edge, opinions, served = learner.upper, forecast.high, advice.upper, ticket.upper
    else:
        side, edge, opinions, served = learner.lower, forecast.low, advice.lower, -ticket.lower
    side.debt = settle(side.debt, plan.tail, learner.history.lag, sign * actual > served)
    scale, outlook = forecast.scale, advice.outlook
    if is_informed(outlook):
        frames, pace = frame_experts(sign, edge, scale, outlook), learning_pace(learner.history)
        typical = scale * outlook.typical_error
        track_quantiles(side.panel, plan.tail, frames, typical, sign * believed, pace)
        reweigh(side.panel, plan.tail, opinions, sign * believed, pace)
