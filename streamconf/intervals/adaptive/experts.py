"""The experts for one side of an interval, and their weights.

Every number on a side points outward: the lower side works on negated values. An expert's bound is
`origin + unit * quantile`, where it tracks the quantile of `(actual - origin) / unit`.
"""

from typing import TypeAlias

from streamconf.compiled import Record, kernel, record_type

TRACKERS = 6
WINDOW_EXPERT = TRACKERS  # the plain conformal window, which tracks nothing
EXPERTS = TRACKERS + 1
PANEL = record_type(
    labels="i8",
    blend_loss="f8",
    quantiles=("f8", TRACKERS),
    distances=("f8", TRACKERS),  # of labels from the quantile; sets the size of its steps
    losses=("f8", EXPERTS),  # discounted, and relative to the blend's loss at the time
    weights=("f8", EXPERTS),
)
OPINIONS = record_type(bounds=("f8", EXPERTS), blend="f8")
Frames: TypeAlias = tuple[tuple[float, float], ...]
"""An origin and a unit for each tracker."""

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
def frame_experts(sign: float, edge: float, scale: float, outlook: Record) -> Frames:
    """`edge` is the prediction, or the model's own quantile for this side."""
    own, corrected = sign * edge, sign * (edge + scale * outlook.expected_error)
    return (
        (own, scale * outlook.error_spread),  # as wide as the last few errors
        (own, outlook.size),  # as wide as the prediction is large
        (corrected, scale),
        (corrected, scale * outlook.residual_spread),
        (sign * outlook.last_actual, 1.0),
        (0.0, 1.0),  # the label's own quantile, whatever the model says
    )


@kernel
def consult(
    panel: Record, tail: float, frames: Frames, window_bound: float, opinions: Record
) -> None:
    """Note each expert's bound, and their weighted mean."""
    bounds = opinions.bounds
    is_warm = (panel.labels - 1) * _rarity(tail) > _WARM_UP_MISSES
    bounds[WINDOW_EXPERT], shift = window_bound, 0.0
    for expert in range(TRACKERS):
        origin, unit = frames[expert]
        bounds[expert] = origin + unit * panel.quantiles[expert] if is_warm else window_bound
        shift += panel.weights[expert] * (bounds[expert] - window_bound)
    # Young trackers have seen too few misses, and would cover less than the window does.
    trust = min(panel.labels * min(1 / _TRUSTED_LABELS, _rarity(tail) / _TRUSTED_MISSES), 1.0)
    opinions.blend = window_bound + (shift if shift > 0 else trust * trust * shift)


@kernel
def track_quantiles(
    panel: Record, tail: float, frames: Frames, typical_error: float, actual: float, pace: float
) -> None:
    panel.labels += 1
    expected_misses = panel.labels * _rarity(tail)
    step = max(_STEP * pace, _EARLY_STEP / expected_misses)
    rate = max(_DISTANCE_RATE * pace, 1 / panel.labels)
    is_warming = panel.labels == 1 or expected_misses <= _WARM_UP_MISSES
    for expert in range(TRACKERS):
        origin, unit = frames[expert]
        if unit < 1e-200:
            continue
        per_unit, distance = 1 / unit, panel.distances[expert]
        gap = (actual - origin) * per_unit - panel.quantiles[expert]
        if panel.labels == 1:
            move = gap
        elif is_warming:
            distance += rate * (abs(gap) - distance)
            move = max(gap, 0.0)
        else:
            distance += rate * (min(abs(gap), _FAR * distance) - distance)
            distance = max(distance, _LEAST_DISTANCE * typical_error * per_unit)
            # It never steps past the label, so it comes to rest on a value that repeats.
            move = min(max(gap, -step * distance * tail), step * distance * (1 - tail))
        panel.quantiles[expert] += move
        panel.distances[expert] = distance


@kernel
def reweigh(panel: Record, tail: float, opinions: Record, actual: float, pace: float) -> None:
    """Weigh the experts by the pinball loss of their bounds as they were issued."""
    rate = max(_BLEND_LOSS_RATE, 1 / panel.labels)
    panel.blend_loss += rate * (_pinball(tail, opinions.blend, actual) - panel.blend_loss)
    if panel.blend_loss < 1e-300:
        return
    rate, per_blend = pace * _rarity(tail) / _LOSS_MEMORY_MISSES, 1 / panel.blend_loss
    losses, weights, least = panel.losses, panel.weights, _WORST_LOSS
    for expert in range(EXPERTS):
        loss = min(_pinball(tail, opinions.bounds[expert], actual) * per_blend, _WORST_LOSS)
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
