"""Estimating the unit, the shift and the spread of one prediction's error."""

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.adaptive.groups import NUMBER_INPUT, join_groups, load_group_inputs
from streamconf.intervals.adaptive.regression import regress
from streamconf.intervals.adaptive.seasons import read_clock, read_phase
from streamconf.intervals.adaptive.state import (
    FIXED_POINT,
    SHIFTS_PER_GROUP,
    Estimate,
    KeyState,
    KeySummary,
    SharedModel,
    Shift,
    Spread,
)
from streamconf.intervals.adaptive.vectors import BLOCK, clip, exp2, log2, log_ratio, mean_rate
from streamconf.intervals.context import Context
from streamconf.intervals.issued import Forecast
from streamconf.intervals.sizes import exponent, usual_error
from streamconf.times import NO_TIME

SIZE_FLOOR = 0.03  # the share of the key's mean size that keeps a prediction's size off zero
YOUNG = 256  # labels
_POOL_LABELS = 8.0  # what the other keys say of the unit counts as this many of the key's labels
_YOUTH = 20.0  # the same, for how much of the error the shift explains
_ALIKE = 5.0  # keys are alike up to this mean squared log2 of their errors over the pool's
_MOST_DISAGREEMENT, _DISAGREEMENT_RATE = 100.0, 0.0005
_HORIZON_RIDGE = 300.0
_MOST_INPUT = 6.0  # in units
_FLOOR, _BASE_FLOOR = 0.1, 0.02
_NARROWEST, _WIDEST = -5.0, 3.0  # log2 of the spread over its base


@kernel
def prediction_size(summary: KeySummary, forecast: Forecast) -> float:
    return abs(forecast.prediction) / forecast.scale + SIZE_FLOOR * summary.mean_size


@kernel
def estimate_error(key: KeyState, forecast: Forecast, context: Context, estimate: Estimate) -> None:
    model, summary, held = key.shared, key.summary, estimate.forecast
    held.prediction, held.scale = forecast.prediction, forecast.scale
    held.low, held.high = forecast.low, forecast.high
    for place in range(BLOCK):
        model.shifts[place] = model.spreads[place] = estimate.spreads[place] = 0
    estimate.serial, estimate.key_labels = summary.issued, summary.labels
    estimate.model_labels, estimate.group_count, estimate.clock = model.labels, 0, -1
    estimate.last_actual = summary.last_actual if summary.labels else forecast.prediction
    estimate.shift, estimate.spread, estimate.group_factor = 0, 0, 1
    summary.issued += 1
    time, target_time = context.time, context.target_time
    horizon = target_time - time if time != NO_TIME and target_time != NO_TIME else 0
    _set_scale(model, horizon, estimate)
    _set_unit(key, estimate)
    if estimate.unit == 0:
        return
    _read_key(model, summary, estimate)
    has_one_horizon = abs(model.spreads[Spread.HORIZON.value]) < 0.01  # or there is no one phase
    if key.own.period > 0 and has_one_horizon:
        read_phase(key, estimate)
    if time != NO_TIME or target_time != NO_TIME:
        read_clock(key, time if target_time == NO_TIME else target_time, estimate)
    join_groups(model, key.law.reference, horizon, context, estimate)
    _regress(key, estimate)


@kernel
def _set_scale(model: SharedModel, horizon: int, estimate: Estimate) -> None:
    """Errors are taken to grow as a power of the horizon, at first as a random walk's do."""
    estimate.scale = estimate.forecast.scale
    if horizon > 0:
        gap = log2(float(horizon)) - model.log_horizon
        model.horizons += 1
        model.log_horizon += gap / model.horizons
        gap = model.spreads[Spread.HORIZON.value] = clip(gap * (1 - 1 / model.horizons), 5.0)
        estimate.scale *= exp2(exponent(model.by_horizon, 0.5, _HORIZON_RIDGE) * gap)


@kernel
def _set_unit(key: KeyState, estimate: Estimate) -> None:
    """The key's own typical error, drawn towards that of all predictions of this size."""
    summary = key.summary
    estimate.size, unit = prediction_size(summary, estimate.forecast), summary.typical_error
    pooled = usual_error(key.law, estimate.size) if key.has_key else 0.0
    if pooled > 0:
        if unit == 0:
            unit = pooled * _pool_share(key.shared, summary)
        elif summary.labels < YOUNG:
            gap = log2(pooled / unit)
            _note_disagreement(key.shared, gap)
            unit *= exp2(_pool_share(key.shared, summary) * gap)
        key.shared.spreads[Spread.POOLED.value] = clip(log2(pooled / unit), 4.0)
    estimate.unit = unit if unit > 1e-200 else 0.0


@kernel
def _pool_share(model: SharedModel, key: KeySummary) -> float:
    """The more that keys differ from one another, the less the others say of this one."""
    worth = _POOL_LABELS / max(model.disagreement * (1 / _ALIKE), 1.0) ** 2
    return worth / (worth + key.labels)


@kernel
def _note_disagreement(model: SharedModel, gap: float) -> None:
    model.comparisons += 1
    rate = mean_rate(_DISAGREEMENT_RATE, model.comparisons)
    model.disagreement += rate * (min(gap * gap, _MOST_DISAGREEMENT) - model.disagreement)


@kernel
def _read_key(model: SharedModel, key: KeySummary, estimate: Estimate) -> None:
    forecast, shifts, spreads = estimate.forecast, model.shifts, model.spreads
    base, per_unit = 1.0, 1 / estimate.unit
    if key.typical_error > 0:
        youth = _YOUTH / (_YOUTH + key.labels) if key.labels < YOUNG else 0.0
        unexplained = min(key.typical_residual / key.typical_error, 2.0)
        base = youth + (1 - youth) * unexplained + _BASE_FLOOR
    per_base, per_error = per_unit / base, per_unit / estimate.scale
    estimate.base, spreads[Spread.BIAS.value] = base, 1
    if forecast.high > forecast.low:
        midpoint = 0.5 * (forecast.low + forecast.high)
        shifts[Shift.MIDPOINT.value] = (midpoint - forecast.prediction) * per_error
        if key.mean_width > 0:
            width = (forecast.high - forecast.low) / (forecast.scale * key.mean_width)
            spreads[Spread.WIDTH.value] = log_ratio(width, _FLOOR)
    if key.labels == 0:
        return
    jump = (key.last_actual - forecast.prediction) * per_error
    shifts[Shift.LAST_ERROR.value] = key.last_error * per_unit
    shifts[Shift.EARLIER_ERROR.value] = key.earlier_error * per_unit
    shifts[Shift.MEAN_ERROR.value] = key.mean_error * per_unit
    shifts[Shift.RELATIVE_ERROR.value] = key.mean_relative_error * estimate.size * per_unit
    shifts[Shift.LAST_ACTUAL.value] = jump
    shifts[Shift.MEAN_ACTUAL.value] = (key.mean_actual - forecast.prediction) * per_error
    spreads[Spread.FAST.value] = log_ratio(key.fast_residual * per_base, _FLOOR)
    spreads[Spread.MEDIUM.value] = log_ratio(key.medium_residual * per_base, _FLOOR)
    spreads[Spread.SLOW.value] = log_ratio(key.slow_residual * per_base, _FLOOR)
    spreads[Spread.STANDARD.value] = log_ratio(1 + key.standard_residual, _FLOOR)
    spreads[Spread.EXPLAINED.value] = log2(base)
    spreads[Spread.JUMP.value] = log_ratio(abs(jump), 1.0)
    if key.mean_size > 0:
        relative = key.relative_residual * estimate.size * per_base
        spreads[Spread.RELATIVE.value] = log_ratio(relative, _FLOOR)
        spreads[Spread.SIZE.value] = _log_size(key, forecast, forecast.prediction)


@kernel
def _regress(key: KeyState, estimate: Estimate) -> None:
    """A rough spread sets the size of the shift's inputs. The shift then refines the spread."""
    model, forecast, groups = key.shared, estimate.forecast, key.shared.grouping_count
    shifts, spreads, weights = model.shifts, model.spreads, model.spread.coefficients
    load_group_inputs(model, estimate, False)
    by_groups = regress(model.spread, spreads, BLOCK, BLOCK + groups)
    by_key = regress(model.spread, spreads, 0, BLOCK)
    rough = estimate.rough_spread = estimate.base * _spread_factor(by_key + by_groups)
    shifts[Shift.BIAS.value] = NUMBER_INPUT * rough
    shifts[Shift.STANDARD_ERROR.value] = key.summary.mean_standard_error * rough
    most, per_unit = np.float32(_MOST_INPUT), np.float32(FIXED_POINT)
    for place in range(BLOCK):
        shifts[place] = min(max(shifts[place], -most), most)
        estimate.shifts[place] = shifts[place] * per_unit
    load_group_inputs(model, estimate, True)
    by_shared = regress(model.shift, shifts, 0, BLOCK)
    estimate.key_shift = by_shared + regress(key.own.shift, shifts, 0, BLOCK)
    end = BLOCK + SHIFTS_PER_GROUP * groups
    shift = estimate.shift = estimate.key_shift + regress(model.shift, shifts, BLOCK, end)
    shift_size, size = log_ratio(abs(shift) / estimate.base, 1.0), 0.0
    if key.summary.mean_size > 0:
        corrected = forecast.prediction + estimate.scale * estimate.unit * shift
        size = _log_size(key.summary, forecast, corrected)
    by_key += weights[Spread.SHIFT_SIZE.value] * shift_size
    by_key += weights[Spread.SIZE.value] * (size - spreads[Spread.SIZE.value])
    for place in range(BLOCK):
        estimate.spreads[place] = spreads[place] * per_unit
    estimate.spreads[Spread.SHIFT_SIZE.value] = FIXED_POINT * shift_size
    estimate.spreads[Spread.SIZE.value] = FIXED_POINT * size
    estimate.key_spread = _spread_factor(by_key)
    estimate.group_factor = exp2(clip(by_groups, _WIDEST))
    estimate.spread = estimate.base * _spread_factor(by_key + by_groups)


@kernel
def _log_size(key: KeySummary, forecast: Forecast, value: float) -> float:
    return log_ratio(abs(value) / (forecast.scale * key.mean_size), SIZE_FLOOR)


@kernel
def _spread_factor(log_spread: float) -> float:
    return exp2(min(max(log_spread, _NARROWEST), _WIDEST))
