"""A forecast, the interval that was issued for it, and how its label is scored."""

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.plan import Plan, is_usable
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.structs import Array, Struct

_ROUNDING = 1e-6


class Forecast(Struct):
    prediction: float
    low: float  # the model's own quantiles; both are the prediction if it has none
    high: float
    scale: float


class Issued(Struct):
    """One calibration's interval for one forecast."""

    lower: float
    upper: float
    forecast: Forecast
    own_unit: float  # what its score is divided by in the key's window: the horizon's factor
    sized_unit: float  # and further, in the sized pool. 0 if that is not known yet
    own_number: int  # its score's number in each of those windows, for a correction
    raw_number: int
    sized_number: int
    is_issued: bool  # false for a model that had no forecast
    is_warm: bool  # whether the calibration had enough labels
    is_bounded: bool
    is_pooled: bool
    is_sized: bool  # from the sized pool
    is_empty: bool  # ACI asked for the empty set, and got a point
    has_advice: bool  # from the present revision of the adaptive method


@kernel
def is_usable_forecast(forecast: Forecast) -> bool:
    return (
        is_usable(forecast.prediction)
        and is_usable(forecast.low)
        and is_usable(forecast.high)
        and 1 / MAX_MAGNITUDE <= forecast.scale <= MAX_MAGNITUDE
    )


@kernel
def is_bounded(plan: Plan, lower: float, upper: float) -> bool:
    return (lower > -np.inf or not plan.has_lower) and (upper < np.inf or not plan.has_upper)


@kernel
def set_bounds(plan: Plan, issued: Issued, lower: float, upper: float) -> None:
    """Set the bounds of the sides that were asked for, uncrossed and within the target's limits."""
    # Written so that NaN, which numbers near the size limit could give, means no bound.
    lower = lower if plan.has_lower and lower > -np.inf else -np.inf
    upper = upper if plan.has_upper and upper < np.inf else np.inf
    issued.is_bounded = is_bounded(plan, lower, upper)
    if lower > upper:
        lower = upper = (lower + upper) / 2
    lower = min(max(lower, plan.minimum), plan.maximum)
    upper = min(max(upper, plan.minimum), plan.maximum)
    if plan.is_integer:
        # Inward, which shuts out no whole number. A bound may be a last digit short of one.
        middle = np.rint((lower + upper) / 2)
        lower, upper = np.ceil(lower - _ROUNDING), np.floor(upper + _ROUNDING)
        lower, upper = (lower + 0.0, upper) if lower <= upper else (middle, middle)
    issued.lower, issued.upper = lower, upper


@kernel
def nest(plans: Array[Plan], issued: Array[Issued]) -> None:
    """Widen each level's interval to hold those of the lower levels."""
    for outer in range(len(plans)):
        for inner in range(len(plans)):
            if plans[inner].alpha > plans[outer].alpha:
                issued[outer].lower = min(issued[outer].lower, issued[inner].lower)
                issued[outer].upper = max(issued[outer].upper, issued[inner].upper)
                issued[outer].is_bounded &= issued[inner].is_bounded


@kernel
def conformity_score(plan: Plan, forecast: Forecast, actual: float) -> float:
    """How far outside the forecast the label is, in the forecast's scale."""
    below = forecast.low - actual if plan.has_lower else -np.inf
    above = actual - forecast.high if plan.has_upper else -np.inf
    return max(below, above) / forecast.scale


@kernel
def interval_width(plan: Plan, lower: float, upper: float, prediction: float) -> float:
    """For a one-sided interval, the distance from the prediction to the bound."""
    return (upper if plan.has_upper else prediction) - (lower if plan.has_lower else prediction)


@kernel
def interval_score(
    plan: Plan, lower: float, upper: float, prediction: float, actual: float
) -> float:
    """Winkler's score: the width, plus a penalty for the distance by which it missed."""
    outside = max(lower - actual, actual - upper, 0.0)
    return interval_width(plan, lower, upper, prediction) + outside / plan.tail
