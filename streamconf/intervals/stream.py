"""One key of one model, at all levels and by any method: issue, learn, score and correct.

`Calibrator` and `Monitor` lay their state out differently, and each makes a `Stream` to call these.
"""

from typing import NamedTuple

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.adaptive.estimation import estimate_error
from streamconf.intervals.adaptive.learning import learn_estimate, observe
from streamconf.intervals.adaptive.method import advise, review
from streamconf.intervals.adaptive.state import Advice, Estimate, KeyLevel, KeyState, SharedLevel
from streamconf.intervals.adaptive.vectors import clip
from streamconf.intervals.calibration import Calibration, Pool, correct_score, is_warm, note_score
from streamconf.intervals.context import Context
from streamconf.intervals.issued import Forecast, Issued, conformity_score, nest, set_bounds
from streamconf.intervals.plan import ACI, ADAPTIVE, Plan
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.intervals.sizes import note_error, size_matters, usual_error
from streamconf.intervals.window import Arena
from streamconf.structs import Array

NOT_SCORED = -1


class Stream(NamedTuple):
    """The arrays are by level."""

    plans: Array[Plan]
    own: Array[Calibration]
    pools: Array[Pool]
    has_own: bool  # false for a key that found no room
    has_pool: bool
    key: KeyState
    key_levels: Array[KeyLevel]
    shared_levels: Array[SharedLevel]


@kernel
def issue(
    stream: Stream,
    forecast: Forecast,
    context: Context,
    estimate: Estimate,
    issued: Array[Issued],
    advice: Array[Advice],
) -> None:
    """From the key's own calibration once it is warm, and until then from a pool."""
    plans, key, is_adaptive = stream.plans, stream.key, stream.plans[0].method == ADAPTIVE
    for level in range(len(plans)):
        plan, interval, held = plans[level], issued[level], issued[level].forecast
        _hold(forecast, held)
        if level == 0 and is_adaptive:
            estimate_error(key, held, context, estimate)
        scale = estimate.scale if is_adaptive else held.scale
        interval.own_unit, interval.sized_unit = scale / held.scale, 0.0
        if key.has_key:
            interval.sized_unit = estimate.unit if is_adaptive else _usual_error(key, held)
        interval.is_pooled = not is_warm(stream.own[level])
        interval.is_sized = (
            interval.is_pooled
            and key.has_key
            and is_warm(stream.pools[level].sized)
            and (is_adaptive or size_matters(key.law))
        )
        issuer = _issuer(stream, level, interval)
        interval.is_issued, interval.is_warm, interval.has_advice = (
            True,
            is_warm(issuer),
            is_adaptive,
        )
        interval.is_empty, lower, upper = issuer.radius == -np.inf, -np.inf, np.inf
        radius = issuer.radius * scale * (interval.sized_unit if interval.is_sized else 1.0)
        if interval.is_warm and is_adaptive:
            shared, own = stream.shared_levels[level], stream.key_levels[level]
            lower, upper = advise(
                plan, key, shared, own, issuer, estimate, interval, radius, advice[level]
            )
        elif interval.is_empty:
            lower = upper = held.prediction
        elif interval.is_warm:
            lower, upper = held.low - radius, held.high + radius
        set_bounds(plan, interval, lower, upper)
    if len(plans) > 1:
        nest(plans, issued)


@kernel
def learn(
    stream: Stream, estimate: Estimate, issued: Array[Issued], advice: Array[Advice], actual: float
) -> None:
    """Learn how the intervals did. `score` is apart, since a window can take a label back."""
    plans, key, first = stream.plans, stream.key, issued[0]
    for level in range(len(plans)):
        plan, interval, issuer = plans[level], issued[level], _issuer(stream, level, issued[level])
        if interval.has_advice:
            shared, own = stream.shared_levels[level], stream.key_levels[level]
            review(plan, key, shared, own, issuer, estimate, interval, advice[level], actual)
        elif plan.method == ACI and interval.is_warm:
            issuer.aci_shift += plan.aci_step * (plan.alpha - _is_aci_miss(interval, actual))
    if first.has_advice:
        learn_estimate(key, estimate, actual)
    else:
        _observe(stream, first.forecast, actual)


@kernel
def warm_up(
    stream: Stream, arena: Arena, forecast: Forecast, scratch: Array[Issued], actual: float
) -> None:
    """Take a past label, for which no interval was issued."""
    for interval in scratch:
        _hold(forecast, interval.forecast)
        interval.own_unit, interval.sized_unit = 1.0, 0.0
    _observe(stream, scratch[0].forecast, actual)
    score(stream, arena, scratch, actual)


@kernel
def score(stream: Stream, arena: Arena, issued: Array[Issued], actual: float) -> None:
    """Add a label's score to the key's windows and to the pools."""
    for level in range(len(stream.plans)):
        plan, interval, pool = stream.plans[level], issued[level], stream.pools[level]
        own = conformity_score(plan, interval.forecast, actual) / interval.own_unit
        interval.own_number = interval.raw_number = interval.sized_number = NOT_SCORED
        if stream.has_own:
            interval.own_number = note_score(plan, stream.own[level], arena, own)
        if stream.has_pool:
            interval.raw_number = note_score(plan, pool.raw, arena, own)
        score_sized(stream, arena, level, interval, actual)


@kernel
def score_sized(stream: Stream, arena: Arena, level: int, interval: Issued, actual: float) -> None:
    if stream.key.has_key:
        if interval.sized_unit == 0:
            interval.sized_unit = _usual_error(stream.key, interval.forecast)
        plan, sized = stream.plans[level], stream.pools[level].sized
        own = conformity_score(plan, interval.forecast, actual) / interval.own_unit
        interval.sized_number = note_score(plan, sized, arena, _sized(interval, own))


@kernel
def correct(
    stream: Stream,
    arena: Arena,
    issued: Array[Issued],
    former: float,
    actual: float,
    was_learned: bool,
) -> None:
    """Replace a label's scores, and its part in the counts of misses behind the guarantees."""
    for level in range(len(stream.plans)):
        plan, interval, pool = stream.plans[level], issued[level], stream.pools[level]
        issuer, lower, upper = _issuer(stream, level, interval), interval.lower, interval.upper
        if was_learned and interval.is_warm and (interval.is_pooled or stream.has_own):
            if interval.has_advice:
                issuer.lower_debt += int(actual < lower) - int(former < lower)
                issuer.upper_debt += int(actual > upper) - int(former > upper)
            elif plan.method == ACI:
                change = int(_is_aci_miss(interval, actual)) - int(_is_aci_miss(interval, former))
                issuer.aci_shift -= plan.aci_step * change
        own = conformity_score(plan, interval.forecast, actual) / interval.own_unit
        if stream.has_own:
            correct_score(plan, stream.own[level], arena.nodes, interval.own_number, own)
        correct_score(plan, pool.raw, arena.nodes, interval.raw_number, own)
        correct_score(plan, pool.sized, arena.nodes, interval.sized_number, _sized(interval, own))
    summary = stream.key.summary
    if was_learned and issued[0].has_advice and summary.last_actual == former:
        summary.last_actual = actual
        summary.last_error = (actual - issued[0].forecast.prediction) / issued[0].forecast.scale


@kernel
def _hold(forecast: Forecast, held: Forecast) -> None:
    held.prediction, held.scale = forecast.prediction, forecast.scale
    held.low, held.high = min(forecast.low, forecast.high), max(forecast.low, forecast.high)


@kernel
def _observe(stream: Stream, forecast: Forecast, actual: float) -> None:
    if stream.plans[0].method == ADAPTIVE:
        observe(stream.key, forecast, actual)
    elif stream.key.has_key:
        size, error = abs(forecast.prediction), actual - forecast.prediction
        note_error(stream.key.law, size / forecast.scale, error / forecast.scale, True)


@kernel
def _issuer(stream: Stream, level: int, interval: Issued) -> Calibration:
    if not interval.is_pooled:
        return stream.own[level]
    return stream.pools[level].sized if interval.is_sized else stream.pools[level].raw


@kernel
def _usual_error(key: KeyState, forecast: Forecast) -> float:
    return usual_error(key.law, abs(forecast.prediction) / forecast.scale)


@kernel
def _sized(interval: Issued, score: float) -> float:
    is_known = interval.sized_unit > 0
    return clip(score / interval.sized_unit, MAX_MAGNITUDE) if is_known else np.sign(score)


@kernel
def _is_aci_miss(issued: Issued, actual: float) -> bool:
    return issued.is_empty or not issued.lower <= actual <= issued.upper
