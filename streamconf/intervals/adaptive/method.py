"""The adaptive method at one level: from an estimate to bounds, and back from the label."""

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.adaptive.control import (
    debt_in_patiences,
    debt_widening,
    group_widening,
    settle,
    settle_groups,
)
from streamconf.intervals.adaptive.experts import (
    blend,
    centre_of,
    edge_of,
    shared_bound,
    teach_experts,
    track_shared,
)
from streamconf.intervals.adaptive.learning import clipped_error, is_current
from streamconf.intervals.adaptive.state import Advice, Estimate, KeyLevel, KeyState, SharedLevel
from streamconf.intervals.adaptive.vectors import clip
from streamconf.intervals.calibration import Calibration
from streamconf.intervals.issued import Issued
from streamconf.intervals.plan import Plan

LOWER, UPPER = -1.0, 1.0
_LEAST_REACH = 0.5  # so that a bound which sits on the centre can still be moved
_MOST_USUAL_REACH = 3.0  # in units, which a spike does not inflate
# A value that repeats, such as zero sales, must not be missed by a hair or by a last digit.
_MARGIN, _ROUNDING = 0.005, 2e-15


@kernel
def advise(
    plan: Plan,
    key: KeyState,
    shared: SharedLevel,
    own: KeyLevel,
    issuer: Calibration,
    estimate: Estimate,
    issued: Issued,
    radius: float,
    advice: Advice,
) -> tuple[float, float]:
    """The lower and upper bound. `radius` is that of the issuer's window."""
    lag, unit = (
        key.shared.lag if issued.is_pooled else key.summary.lag,
        estimate.scale * estimate.unit,
    )
    widening, lower, upper = group_widening(key.shared, shared, estimate), -np.inf, np.inf
    for sign in (LOWER, UPPER):
        if sign == UPPER:
            quantile, experts, side, debt = shared.upper, own.upper, advice.upper, issuer.upper_debt
        else:
            quantile, experts, side, debt = shared.lower, own.lower, advice.lower, issuer.lower_debt
        owed = debt_in_patiences(debt, lag)
        side.is_given, share = False, widening + debt_widening(owed)
        if share == np.inf or not (plan.has_upper if sign == UPPER else plan.has_lower):
            continue
        edge = edge_of(sign, estimate)
        bound = window = edge + radius
        if unit > 0:
            bound = shared_bound(quantile, key.summary, plan.tail, sign, estimate, window, owed)
            bound = blend(experts, key.summary, plan.tail, sign, estimate, bound, window, side)
        usual = min(experts.blend_loss / plan.tail, _MOST_USUAL_REACH * unit)
        reach = max(abs(bound - centre_of(sign, estimate)), _LEAST_REACH * usual)
        bound += share * reach + _MARGIN * min(reach, usual) + _ROUNDING * (abs(bound) + abs(edge))
        if not abs(bound) < np.inf:  # wild scales can overflow
            side.is_given = False
        elif sign == UPPER:
            upper = bound
        else:
            lower = -bound
    return lower, upper


@kernel
def review(
    plan: Plan,
    key: KeyState,
    shared: SharedLevel,
    own: KeyLevel,
    issuer: Calibration,
    estimate: Estimate,
    issued: Issued,
    advice: Advice,
    actual: float,
) -> None:
    """Learn from the label of an interval that `advise` gave."""
    model, summary, tail = key.shared, key.summary, plan.tail
    if issued.is_warm:
        lag = model.lag if issued.is_pooled else summary.lag
        issuer.lower_debt = settle(issuer.lower_debt, tail, lag, actual < issued.lower)
        issuer.upper_debt = settle(issuer.upper_debt, tail, lag, actual > issued.upper)
        settle_groups(
            model, shared, plan.alpha, estimate, not issued.lower <= actual <= issued.upper
        )
    if not is_current(summary, estimate):
        return
    error = clipped_error(summary, estimate.forecast.prediction, estimate.scale, actual)
    standard = clip((error / estimate.unit - estimate.shift) / estimate.spread, 1e3)
    for sign in (LOWER, UPPER):
        if sign == UPPER:
            quantile, experts, side, is_asked = (
                shared.upper,
                own.upper,
                advice.upper,
                plan.has_upper,
            )
        else:
            quantile, experts, side, is_asked = (
                shared.lower,
                own.lower,
                advice.lower,
                plan.has_lower,
            )
        if is_asked:
            track_shared(quantile, estimate, tail, model.lag, sign * standard)
            if key.is_equipped and not issued.is_pooled:
                teach_experts(experts, summary, tail, sign, estimate, side, error)
