"""The experts for one side of an interval, and their weights.

Every number on a side points outward: the lower side works on negated values. An expert's bound is
`origin + unit * quantile`, where it tracks the quantile of `(actual - origin) / unit`.
"""

from typing import Annotated, NamedTuple

from streamconf.arrays import Floats
from streamconf.compiled import kernel
from streamconf.intervals.adaptive.summary import Context
from streamconf.structs import Struct

TRACKERS = 6
WINDOW_EXPERT = TRACKERS  # the plain conformal window, which tracks nothing
EXPERTS = TRACKERS + 1


class ExpertState(Struct):
    labels: int
    blend_loss: float
    quantiles: Annotated[Floats, TRACKERS]
    distances: Annotated[
        Floats, TRACKERS
    ]  # of labels from the quantile; sets the size of its steps
    losses: Annotated[Floats, EXPERTS]  # discounted, and relative to the blend's loss at the time
    weights: Annotated[Floats, EXPERTS]


class SideAdvice(Struct):
    bounds: Annotated[Floats, EXPERTS]
    blend: float


class Frames(NamedTuple):
    """An origin and a unit for each tracker, by what its width follows or where it starts."""

    recent_errors: tuple[float, float]
    prediction_size: tuple[float, float]
    corrected: tuple[float, float]
    corrected_recent_errors: tuple[float, float]
    last_label: tuple[float, float]
    label_quantile: tuple[float, float]  # whatever the model says


_WARM_UP_MISSES = 0.5
_TRUSTED_LABELS, _TRUSTED_MISSES = 80, 4
_STEP, _EARLY_STEP = 0.04, 0.6
_DISTANCE_RATE, _FAR, _LEAST_DISTANCE = 0.05, 4.0, 0.01
_LOSS_MEMORY_MISSES = 16.0
_BLEND_LOSS_RATE = 0.01
_WORST_LOSS = 200.0
_SHARPNESS = 16  # an expert whose loss is 10% above the best gets a fifth of its weight
_LEAST_WEIGHT = 0.002  # any weight at all would let a wild bound through
_WINDOW_FAVOUR = 3.0  # the window is exact where errors are exchangeable


@kernel
def frame_experts(sign: float, edge: float, scale: float, context: Context) -> Frames:
    """`edge` is the prediction, or the model's own quantile for this side."""
    own, corrected = sign * edge, sign * (edge + scale * context.expected_error)
    return Frames(
        recent_errors=(own, scale * context.error_spread),
        prediction_size=(own, context.size),
        corrected=(corrected, scale),
        corrected_recent_errors=(corrected, scale * context.residual_spread),
        last_label=(sign * context.last_actual, 1.0),
        label_quantile=(0.0, 1.0),
    )


@kernel
def combine(
    experts: ExpertState, tail: float, frames: Frames, window_bound: float, advice: SideAdvice
) -> None:
    """Note each expert's bound, and their weighted mean."""
    bounds = advice.bounds
    is_warm = (experts.labels - 1) * _rarity(tail) > _WARM_UP_MISSES
    bounds[WINDOW_EXPERT], shift = window_bound, 0.0
    for expert in range(TRACKERS):
        origin, unit = frames[expert]
        bounds[expert] = origin + unit * experts.quantiles[expert] if is_warm else window_bound
        shift += experts.weights[expert] * (bounds[expert] - window_bound)
    # Young trackers have seen too few misses, and would cover less than the window does.
    trust = min(experts.labels * min(1 / _TRUSTED_LABELS, _rarity(tail) / _TRUSTED_MISSES), 1.0)
    advice.blend = window_bound + (shift if shift > 0 else trust * trust * shift)


@kernel
def track_quantiles(
    experts: ExpertState,
    tail: float,
    frames: Frames,
    typical_error: float,
    actual: float,
    pace: float,
) -> None:
    experts.labels += 1
    expected_misses = experts.labels * _rarity(tail)
    step = max(_STEP * pace, _EARLY_STEP / expected_misses)
    rate = max(_DISTANCE_RATE * pace, 1 / experts.labels)
    is_warming = experts.labels == 1 or expected_misses <= _WARM_UP_MISSES
    for expert in range(TRACKERS):
        origin, unit = frames[expert]
        if unit < 1e-200:
            continue
        per_unit, distance = 1 / unit, experts.distances[expert]
        gap = (actual - origin) * per_unit - experts.quantiles[expert]
        if experts.labels == 1:
            move = gap
        elif is_warming:
            distance += rate * (abs(gap) - distance)
            move = max(gap, 0.0)
        else:
            distance += rate * (min(abs(gap), _FAR * distance) - distance)
            distance = max(distance, _LEAST_DISTANCE * typical_error * per_unit)
            # It never steps past the label, so it comes to rest on a value that repeats.
            move = min(max(gap, -step * distance * tail), step * distance * (1 - tail))
        experts.quantiles[expert] += move
        experts.distances[expert] = distance


@kernel
def reweigh(
    experts: ExpertState, tail: float, advice: SideAdvice, actual: float, pace: float
) -> None:
    """Weigh the experts by the pinball loss of their bounds as they were issued."""
    rate = max(_BLEND_LOSS_RATE, 1 / experts.labels)
    experts.blend_loss += rate * (_pinball(tail, advice.blend, actual) - experts.blend_loss)
    if experts.blend_loss < 1e-300:
        return
    rate, per_blend = pace * _rarity(tail) / _LOSS_MEMORY_MISSES, 1 / experts.blend_loss
    losses, weights, least = experts.losses, experts.weights, _WORST_LOSS
    for expert in range(EXPERTS):
        loss = min(_pinball(tail, advice.bounds[expert], actual) * per_blend, _WORST_LOSS)
        losses[expert] += rate * (max(loss, 1e-9) - losses[expert])
        least = min(least, losses[expert])
    total = 0.0
    for expert in range(EXPERTS):
        favour = _WINDOW_FAVOUR if expert == WINDOW_EXPERT else 1.0
        weight = favour * (least / losses[expert]) ** _SHARPNESS
        weights[expert] = weight if weight > _LEAST_WEIGHT else 0.0
        total += weights[expert]
    for expert in range(EXPERTS):
        weights[expert] *= 1 / total


@kernel
def _pinball(tail: float, bound: float, actual: float) -> float:
    return max(actual - bound, 0.0) - tail * (actual - bound)


@kernel
def _rarity(tail: float) -> float:
    return min(tail, 1 - tail)
