"""The adaptive method's state for one stream and level, and its two steps."""

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.adaptive.control import settle, stretch
from streamconf.intervals.adaptive.experts import (
    ExpertState,
    Frames,
    SideAdvice,
    combine,
    frame_experts,
    reweigh,
    track_quantiles,
)
from streamconf.intervals.adaptive.summary import (
    Context,
    ErrorSummary,
    clipped_actual,
    is_informed,
    learning_pace,
    read_context,
    review_context,
    summarise,
)
from streamconf.intervals.issued import Issued
from streamconf.intervals.plan import Plan
from streamconf.structs import Struct

REVISION = 1
"""Raise it whenever the method changes. What another revision has learned is then rebuilt."""


class Side(Struct):
    experts: ExpertState
    debt: float


class AdaptiveState(Struct):
    """All zeros is the state before any label."""

    summary: ErrorSummary
    lower: Side
    upper: Side


class Advice(Struct):
    """What each expert said for one prediction, and what it knew."""

    context: Context
    lower: SideAdvice
    upper: SideAdvice


LOWER, UPPER = -1.0, 1.0
_LEAST_REACH = 0.5  # so that a bound which sits on the centre can still be moved
_MOST_USUAL_REACH = 3.0  # in typical errors, which a spike does not inflate
# A value that repeats, such as zero sales, must not be missed by a hair or by a last digit.
_MARGIN, _ROUNDING = 0.005, 2e-15


def revision() -> str:
    """What learned state is stored with. Experts are stored by place, so their order is in it."""
    return f"{REVISION}: {', '.join(Frames._fields)}"


@kernel
def advise(
    plan: Plan, state: AdaptiveState, radius: float, issued: Issued, advice: Advice
) -> tuple[float, float]:
    """Bounds for the forecast in `issued`. `radius` is the plain window's."""
    read_context(state.summary, issued.forecast, advice.context)
    lower = _outward_bound(plan, state, radius, issued, advice, LOWER) if plan.has_lower else np.inf
    upper = _outward_bound(plan, state, radius, issued, advice, UPPER) if plan.has_upper else np.inf
    return -lower, upper


@kernel
def review(plan: Plan, state: AdaptiveState, issued: Issued, advice: Advice, actual: float) -> None:
    """Learn from the label of an interval that this state advised on."""
    summary, forecast = state.summary, issued.forecast
    clipped = clipped_actual(summary, forecast, actual)
    review_context(summary, forecast, advice.context, clipped)
    if plan.has_lower:
        _review_side(plan, state, issued, advice, LOWER, actual, clipped)
    if plan.has_upper:
        _review_side(plan, state, issued, advice, UPPER, actual, clipped)
    summarise(summary, forecast, advice.context.expected_error, actual)


@kernel
def amend(plan: Plan, state: AdaptiveState, issued: Issued, former: float, actual: float) -> None:
    """Take a correction of a label that was reviewed."""
    state.lower.debt += int(actual < issued.lower) - int(former < issued.lower)
    state.upper.debt += int(actual > issued.upper) - int(former > issued.upper)


@kernel
def _outward_bound(
    plan: Plan, state: AdaptiveState, radius: float, issued: Issued, advice: Advice, sign: float
) -> float:
    forecast, context = issued.forecast, advice.context
    if sign == UPPER:
        side, edge, own = state.upper, forecast.high, advice.upper
    else:
        side, edge, own = state.lower, forecast.low, advice.lower
    frames = frame_experts(sign, edge, forecast.scale, context)
    combine(side.experts, plan.tail, frames, sign * edge + radius * forecast.scale, own)
    share = stretch(side.debt, state.summary.lag)
    if share == np.inf:
        return np.inf
    bound, most_reach = own.blend, _MOST_USUAL_REACH * forecast.scale * context.typical_error
    usual_reach = min(side.experts.blend_loss / plan.tail, most_reach)
    centre = sign * (forecast.prediction + forecast.scale * context.expected_error)
    reach = max(abs(bound - centre), _LEAST_REACH * usual_reach)
    margin = _MARGIN * min(reach, usual_reach) + _ROUNDING * (abs(bound) + abs(edge))
    return bound + share * reach + margin


@kernel
def _review_side(
    plan: Plan,
    state: AdaptiveState,
    issued: Issued,
    advice: Advice,
    sign: float,
    actual: float,
    clipped: float,
) -> None:
    forecast, context = issued.forecast, advice.context
    if sign == UPPER:
        side, edge, own, bound = state.upper, forecast.high, advice.upper, issued.upper
    else:
        side, edge, own, bound = state.lower, forecast.low, advice.lower, -issued.lower
    side.debt = settle(side.debt, plan.tail, state.summary.lag, sign * actual > bound)
    if is_informed(context):
        frames = frame_experts(sign, edge, forecast.scale, context)
        typical, pace = forecast.scale * context.typical_error, learning_pace(state.summary)
        track_quantiles(side.experts, plan.tail, frames, typical, sign * clipped, pace)
        reweigh(side.experts, plan.tail, own, sign * clipped, pace)
