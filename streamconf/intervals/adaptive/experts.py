"""The bound of one side at one level: a quantile that all keys share, and then the key's experts.

Every number on a side points outward: the lower side works on negated values. A tracker's bound is
`origin + unit * quantile`, where it follows the quantile of `(actual - origin) / unit`.
"""

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.adaptive.estimation import YOUNG
from streamconf.intervals.adaptive.learning import HALF_PACE_LAG, learning_pace
from streamconf.intervals.adaptive.state import (
    EXPERTS,
    SHARED_EXPERT,
    TRACKERS,
    WINDOW_EXPERT,
    Estimate,
    Experts,
    Frames,
    KeySummary,
    SharedQuantile,
    SharedSide,
    SideAdvice,
)
from streamconf.intervals.adaptive.vectors import clip, mean_rate

_STEP, _SHARED_STEP, _EARLY_STEP = 0.02, 0.002, 0.6
_DISTANCE_RATE, _FAR, _LEAST_DISTANCE = 0.05, 4.0, 0.01
_WARM_UP_MISSES, _TRUSTED_MISSES, _TRUSTED_LABELS = 0.5, 4.0, 80
_TRUSTED_ROUNDS, _SHARED_ROUNDS = 16.0, 12.0  # a round is the labels that come while one is awaited
_PROOF = 2.0  # experts whose loss is this many times less need no more rounds
_FARTHEST = 2.6  # times the largest recent error, or the prediction
_LOSS_MEMORY_MISSES, _BLEND_LOSS_RATE, _WORST_LOSS = 16.0, 0.01, 200.0
_WEIGH_EVERY = 8
_SHARPNESS = 12  # an expert whose loss is 10% above the best gets a third of its weight
_LEAST_WEIGHT = 0.002  # any weight at all would let a wild bound through
_FAVOUR = 2.0  # of the shared bound and the window, which are the least noisy


@kernel
def centre_of(sign: float, estimate: Estimate) -> float:
    return sign * (estimate.forecast.prediction + estimate.scale * estimate.unit * estimate.shift)


@kernel
def edge_of(sign: float, estimate: Estimate) -> float:
    """The prediction, or the model's own quantile for this side."""
    return estimate.forecast.high if sign > 0 else -estimate.forecast.low


@kernel
def shared_bound(
    side: SharedSide,
    key: KeySummary,
    tail: float,
    sign: float,
    estimate: Estimate,
    window: float,
    owed: float,
) -> float:
    """Takes over from the window's bound as labels gather. `owed` is the debt, in patiences."""
    shared = side.known_keys if estimate.key_labels > 0 else side.young_keys
    misses = shared.labels * _rarity(tail)
    if misses <= _WARM_UP_MISSES:
        return window
    spread = estimate.scale * estimate.unit * estimate.spread
    bound = centre_of(sign, estimate) + spread * shared.quantile
    trust = (shared.labels + shared.earlier_labels) / max(_SHARED_ROUNDS * key.lag, 1.0)
    if bound < window:  # to narrow, it must also have seen some misses
        trust = min(trust, shared.labels / _TRUSTED_LABELS, misses * (1 / _TRUSTED_MISSES))
        weight = trust * trust
    else:  # it may widen sooner as far as misses show the need, or its noise would only ever widen
        weight = max(trust * trust, owed)
    if weight < 1:
        bound = window + weight * (bound - window)
    # A log-linear model can compound, and no bound should go far past all that the key has seen.
    seen = max(
        max(key.peak_error, estimate.unit) * estimate.scale, abs(estimate.forecast.prediction)
    )
    return min(bound, max(window, edge_of(sign, estimate) + _FARTHEST * seen))


@kernel
def blend(
    experts: Experts,
    key: KeySummary,
    tail: float,
    sign: float,
    estimate: Estimate,
    shared: float,
    window: float,
    advice: SideAdvice,
) -> float:
    """The experts' weighted mean, which takes over from the shared bound as evidence grows."""
    if (experts.labels - 1) * _rarity(tail) <= _WARM_UP_MISSES:
        return shared
    start, per_unit = sign * estimate.forecast.prediction, 1 / (estimate.scale * estimate.unit)
    frames, move = _frames(sign, estimate), experts.weights[WINDOW_EXPERT] * (window - shared)
    for expert in range(TRACKERS):
        origin, unit = frames[expert]
        bound = origin + unit * experts.quantiles[expert]
        advice.experts[expert] = (bound - start) * per_unit
        move += experts.weights[expert] * (bound - shared)
    pace = min(_rarity(tail) * (1 / _TRUSTED_MISSES), 1 / (_TRUSTED_ROUNDS * (1 + key.lag)))
    trust = min(experts.judged * pace, 1.0)
    bound = shared + max(trust * trust, experts.proof) * move
    advice.experts[SHARED_EXPERT] = (shared - start) * per_unit
    advice.experts[WINDOW_EXPERT] = (window - start) * per_unit
    advice.blend, advice.is_given = (bound - start) * per_unit, True
    return bound


@kernel
def track_shared(
    side: SharedSide, estimate: Estimate, tail: float, lag: float, value: float
) -> None:
    if estimate.key_labels > 0:
        _track_slowly(side.known_keys, tail, lag, value)
    if estimate.key_labels < YOUNG:
        _track_slowly(side.young_keys, tail, lag, value)


@kernel
def _track_slowly(shared: SharedQuantile, tail: float, lag: float, value: float) -> None:
    """Labels that arrive together tend to be alike."""
    shared.labels += 1
    step = _step(shared.labels, tail, _SHARED_STEP / np.sqrt(1 + lag * (1 / HALF_PACE_LAG)))
    rate = mean_rate(_SHARED_STEP, shared.labels)
    shared.quantile, shared.distance = _track(
        shared.quantile, shared.distance, value, shared.labels, tail, step, rate, _LEAST_DISTANCE
    )


@kernel
def teach_experts(
    experts: Experts,
    key: KeySummary,
    tail: float,
    sign: float,
    estimate: Estimate,
    advice: SideAdvice,
    error: float,
) -> None:
    experts.labels += 1
    labels, pace, usual = experts.labels, learning_pace(key), estimate.scale * estimate.unit
    frames, actual = (
        _frames(sign, estimate),
        sign * (estimate.forecast.prediction + estimate.scale * error),
    )
    step, rate = _step(labels, tail, _STEP * pace), mean_rate(_DISTANCE_RATE * pace, labels)
    quantiles, distances = experts.quantiles, experts.distances
    for expert in range(TRACKERS):
        origin, unit = frames[expert]
        if unit > 1e-200:
            per_unit = 1 / unit
            value, least = (actual - origin) * per_unit, _LEAST_DISTANCE * usual * per_unit
            quantiles[expert], distances[expert] = _track(
                quantiles[expert], distances[expert], value, labels, tail, step, rate, least
            )
    if advice.is_given:
        _judge(experts, tail, advice, sign * error / estimate.unit, usual, pace)


@kernel
def _frames(sign: float, estimate: Estimate) -> Frames:
    edge, scale, factor = edge_of(sign, estimate), estimate.scale, estimate.group_factor
    return Frames(
        uncorrected=(edge, scale * estimate.unit * estimate.spread),
        proportional=(edge, scale * factor * estimate.size),
        constant=(edge + sign * scale * estimate.unit * estimate.shift, scale * factor),
        last_label=(sign * estimate.last_actual, scale * factor / estimate.forecast.scale),
        label_quantile=(0.0, 1.0),
    )


@kernel
def _step(labels: int, tail: float, least: float) -> float:
    misses = labels * _rarity(tail)
    return least if least * misses > _EARLY_STEP else _EARLY_STEP / misses


@kernel
def _track(
    quantile: float,
    distance: float,
    value: float,
    labels: int,
    tail: float,
    step: float,
    rate: float,
    least: float,
) -> tuple[float, float]:
    """Move a quantile, by steps in proportion to the labels' mean distance from it."""
    gap = value - quantile
    if labels == 1:
        return value, 0.0
    if labels * _rarity(tail) <= _WARM_UP_MISSES:
        return quantile + max(gap, 0.0), distance + rate * (abs(gap) - distance)
    distance = max(distance + rate * (min(abs(gap), _FAR * distance) - distance), least)
    # It never steps past the label, so it comes to rest on a value that repeats.
    return quantile + min(max(gap, -step * distance * tail), step * distance * (1 - tail)), distance


@kernel
def _judge(
    experts: Experts, tail: float, advice: SideAdvice, outward: float, unit: float, pace: float
) -> None:
    """Score the experts by the pinball loss of their bounds as they were issued."""
    experts.judged += 1
    loss = unit * _pinball(tail, advice.blend, outward)
    experts.blend_loss += mean_rate(_BLEND_LOSS_RATE, experts.judged) * (loss - experts.blend_loss)
    if experts.blend_loss < 1e-300:
        return
    rate, per_blend = pace * _rarity(tail) * (1 / _LOSS_MEMORY_MISSES), unit / experts.blend_loss
    for expert in range(EXPERTS):
        loss = min(_pinball(tail, advice.experts[expert], outward) * per_blend, _WORST_LOSS)
        experts.losses[expert] += rate * (max(loss, 1e-9) - experts.losses[expert])
    if experts.judged % _WEIGH_EVERY == 0:
        _reweigh(experts, tail)


@kernel
def _reweigh(experts: Experts, tail: float) -> None:
    losses, weights, least, total = experts.losses, experts.weights, _WORST_LOSS, 0.0
    for expert in range(EXPERTS):
        least = min(least, losses[expert])
    for expert in range(EXPERTS):
        weight = (_FAVOUR if expert >= TRACKERS else 1.0) * (least / losses[expert]) ** _SHARPNESS
        weights[expert] = weight if weight > _LEAST_WEIGHT else 0.0
        total += weights[expert]
    for expert in range(EXPERTS):
        weights[expert] *= 1 / total
    has_missed = experts.judged * _rarity(tail) >= _TRUSTED_MISSES
    experts.proof = 1 - (_PROOF * least / losses[SHARED_EXPERT]) ** 4 if has_missed else 0.0


@kernel
def _pinball(tail: float, bound: float, actual: float) -> float:
    gap = clip(actual - bound, 1e30)  # a single float may have overflowed
    return max(gap, 0.0) - tail * gap


@kernel
def _rarity(tail: float) -> float:
    return min(tail, 1 - tail)
