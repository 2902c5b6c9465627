"""Learning the shift and the spread from a label, with the inputs that its prediction had."""

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.adaptive.estimation import SIZE_FLOOR, YOUNG, prediction_size
from streamconf.intervals.adaptive.groups import load_group_inputs, teach_groups
from streamconf.intervals.adaptive.regression import add_row, descend, forget, regress
from streamconf.intervals.adaptive.seasons import teach_clock, teach_phase
from streamconf.intervals.adaptive.state import (
    PER_POINT,
    SHIFTS_PER_GROUP,
    Estimate,
    KeyState,
    KeySummary,
    SharedModel,
    Shift,
    Spread,
)
from streamconf.intervals.adaptive.vectors import BLOCK, clip, dot_block, exp2, log2, mean_rate
from streamconf.intervals.issued import Forecast
from streamconf.intervals.sizes import add_point, note_error

HALF_PACE_LAG = 10.0
_OUTLIER, _PEAK_DECAY = 10.0, 0.002  # an error counts up to this multiple of the recent peak
_FAST, _MEDIUM, _SLOW, _MEAN, _LONG = 0.35, 0.12, 0.025, 0.004, 0.002
_STALE = 20.0  # the long means stay within this factor of the slow ones
_NEW_REGIME = 4.0
_MOST_UNITS = 1e4  # an error is measured up to this size
_MOST_SURPRISE, _MOST_STANDARD_ERROR = 8.0, 3.0
_LEVERAGE, _MOST_LEVERAGE = 0.03, 100.0  # how much a row with large inputs is held back
_FORGETTING, _OWN_FORGETTING, _FORGETTING_LAG = 0.0002, 0.003, 50.0
_RIDGE, _SPREAD_RIDGE, _OWN_RIDGE = 5.0, 16.0, 60.0  # in independent labels
_LASSO, _SPREAD_LASSO, _OWN_LASSO = 0.1, 0.15, 0.3
# The square root of a Gaussian's size over its mean is 0.9 on average. The slope makes it a log2.
_MEAN_ROOT, _ROOT_SLOPE = 0.9, 2.88


@kernel
def learning_pace(key: KeySummary) -> float:
    """Late feedback must be acted on slowly, or it is chased and overshot."""
    return HALF_PACE_LAG / (HALF_PACE_LAG + key.lag)


@kernel
def clipped_error(key: KeySummary, prediction: float, scale: float, actual: float) -> float:
    """A spike is pulled in. A real jump counts in full within a few labels."""
    error = (actual - prediction) / scale
    return clip(error, _OUTLIER * key.peak_error) if key.peak_error > 0 else error


@kernel
def is_current(key: KeySummary, estimate: Estimate) -> bool:
    """Not if errors shrank by far while the label was awaited: it would teach narrowing.

    Growth is worth learning, as it may come again, unless it is past measuring in the old unit.
    """
    typical = key.typical_error
    is_same_regime = typical * (1 / _MOST_UNITS) < estimate.unit < _NEW_REGIME * typical
    return estimate.unit > 0 and (is_same_regime or estimate.key_labels < YOUNG)


@kernel
def learn_estimate(key: KeyState, estimate: Estimate, actual: float) -> None:
    model, summary, forecast = key.shared, key.summary, estimate.forecast
    error = clipped_error(summary, forecast.prediction, estimate.scale, actual)
    actual = _clipped_actual(summary, error, estimate.scale, actual)
    key_lag, model_lag = summary.labels - estimate.key_labels, model.labels - estimate.model_labels
    summary.lag += mean_rate(_SLOW, summary.labels + 1) * (max(key_lag, 0) - summary.lag)
    model.lag += mean_rate(_SLOW, model.labels + 1) * (model_lag - model.lag)
    if is_current(summary, estimate):
        in_units = clip(error / estimate.unit, _MOST_UNITS)
        residual = in_units - estimate.shift
        _measure_redundancy(model, summary, residual)
        _load_inputs(model, estimate)
        _fit_shift(key, estimate, in_units, abs(residual))
        # A new key's unit is a guess. One that was far off says nothing of other keys' spreads.
        if estimate.key_labels > 0 or abs(residual) < _STALE:
            _fit_spread(model, estimate, abs(residual))
        _teach_means(key, estimate, in_units, abs(residual), actual)
    note_error(key.law, estimate.size, error, key.has_key)
    horizon = estimate.spreads[Spread.HORIZON.value] * PER_POINT
    if horizon != 0 and error != 0:
        in_units = abs(error) * estimate.scale / (forecast.scale * estimate.unit)
        add_point(model.by_horizon, horizon, clip(log2(in_units), 6.0))
    residual = error - estimate.shift * estimate.unit
    _summarise(summary, forecast, estimate.scale, estimate.size, error, abs(residual), actual)
    model.labels += 1


@kernel
def observe(key: KeyState, forecast: Forecast, actual: float) -> None:
    """Take a label whose prediction had no estimate. It teaches only the size of errors."""
    summary, size = key.summary, prediction_size(key.summary, forecast)
    error = clipped_error(summary, forecast.prediction, forecast.scale, actual)
    actual = _clipped_actual(summary, error, forecast.scale, actual)
    note_error(key.law, size, error, key.has_key)
    _summarise(summary, forecast, forecast.scale, size, error, abs(error), actual)


@kernel
def _clipped_actual(key: KeySummary, error: float, scale: float, actual: float) -> float:
    """Either number may be the spike, so a label counts as far as it is near the last one."""
    is_spike = error != 0 and abs(error) == _OUTLIER * key.peak_error
    return (
        key.last_actual + clip(actual - key.last_actual, abs(error) * scale) if is_spike else actual
    )


@kernel
def _measure_redundancy(model: SharedModel, key: KeySummary, residual: float) -> None:
    """Labels that overlap, as those of several horizons do, repeat one another's residuals."""
    agreement = np.sign(residual) * np.sign(key.last_residual)
    model.persistence += mean_rate(_LONG, model.spread.rows + 10) * (agreement - model.persistence)
    key.last_residual, alike = residual, max(model.persistence, 0.0)
    model.redundancy = max(min(((1 + alike) / (1.01 - alike)) ** 2 - 1, key.lag), 0.0)


@kernel
def _load_inputs(model: SharedModel, estimate: Estimate) -> None:
    step = np.float32(PER_POINT)
    for place in range(BLOCK):
        model.shifts[place] = np.float32(estimate.shifts[place]) * step
        model.spreads[place] = np.float32(estimate.spreads[place]) * step
    load_group_inputs(model, estimate, True)


@kernel
def _fit_shift(key: KeyState, estimate: Estimate, error: float, residual: float) -> None:
    """The shared regression, then the key's own on what that leaves. Rows have Huber's weights."""
    model, own, inputs = key.shared, key.own.shift, key.shared.shifts
    width, caution = BLOCK + SHIFTS_PER_GROUP * model.grouping_count, 1 + model.redundancy
    leverage = min(dot_block(inputs, inputs, 0), _MOST_LEVERAGE * estimate.base**2)
    variance = np.sqrt(estimate.base * estimate.spread) * max(estimate.spread, residual)
    weight, root = 1 / (variance + _LEVERAGE * leverage), np.sqrt(caution)
    left = error - regress(model.shift, inputs, 0, width)
    add_row(model.shift, inputs, width, left, weight)
    descend(model.shift, width, _RIDGE * caution, _LASSO * root)
    forget(model.shift, width, _FORGETTING / (1 + model.lag / _FORGETTING_LAG))
    if key.is_equipped:
        add_row(own, inputs, BLOCK, left - regress(own, inputs, 0, BLOCK), weight)
        descend(own, BLOCK, _OWN_RIDGE * caution, _OWN_LASSO * root)
        forget(own, BLOCK, _OWN_FORGETTING * learning_pace(key.summary))


@kernel
def _fit_spread(model: SharedModel, estimate: Estimate, residual: float) -> None:
    """One scoring step of a log-linear model for the residual's size. The root tames outliers."""
    width, caution = BLOCK + model.grouping_count, np.sqrt(1 + model.redundancy)
    surprise = residual / estimate.base * exp2(-regress(model.spread, model.spreads, 0, width))
    step = _ROOT_SLOPE * (np.sqrt(min(surprise, _MOST_SURPRISE)) - _MEAN_ROOT)
    add_row(model.spread, model.spreads, width, step, 1.0)
    descend(model.spread, width, _SPREAD_RIDGE * caution, _SPREAD_LASSO * np.sqrt(caution))
    forget(model.spread, width, _FORGETTING / (1 + model.lag / _FORGETTING_LAG))


@kernel
def _teach_means(
    key: KeyState, estimate: Estimate, error: float, residual: float, actual: float
) -> None:
    summary, per_rough, in_bases = key.summary, 1 / estimate.rough_spread, residual / estimate.base
    standard = clip(error * per_rough, _MOST_STANDARD_ERROR)
    summary.mean_standard_error += _MEDIUM * (standard - summary.mean_standard_error)
    excess = min(residual / estimate.spread, 5.0) - 1
    summary.standard_residual += _MEDIUM * (excess - summary.standard_residual)
    # A group learns what the key's own inputs left, and a season what all other inputs left.
    shift = clip((error - estimate.key_shift) * per_rough, _MOST_STANDARD_ERROR)
    teach_groups(key.shared, estimate, shift, min(in_bases / estimate.key_spread, _MOST_SURPRISE))
    if not key.is_equipped:
        return
    in_bases, left = min(in_bases, _MOST_SURPRISE), error - estimate.shift
    by_phase = left + _contribution(key, Shift.PHASE_ERROR.value)
    teach_phase(key, estimate, error, by_phase, in_bases, actual)
    if estimate.clock >= 0:
        size, clock = summary.mean_size * estimate.forecast.scale, key.own.clock
        in_sizes = (actual - summary.mean_actual) / size if size > 0 else 0.0
        by_clock = left + _contribution(key, Shift.CLOCK_ERROR.value)
        teach_clock(clock[estimate.clock], by_clock, in_bases, in_sizes)
        teach_clock(clock[estimate.weekday], error, in_bases, in_sizes)


@kernel
def _contribution(key: KeyState, place: int) -> float:
    weight = key.shared.shift.coefficients[place] + key.own.shift.coefficients[place]
    return weight * key.shared.shifts[place]


@kernel
def _summarise(
    key: KeySummary,
    forecast: Forecast,
    scale: float,
    size: float,
    error: float,
    residual: float,
    actual: float,
) -> None:
    key.labels += 1
    # Once the long mean is stale, all means forget fast, until an error of its size comes again.
    is_stale = key.typical_error >= key.recent_error * _STALE
    key.is_shrinking = (is_stale or key.is_shrinking != 0) and abs(error) < key.typical_error
    # At first, every label counts alike.
    least = max(1 / key.labels, _MEDIUM if key.is_shrinking else 0.0)
    medium, slow, mean, long = (
        max(_MEDIUM, least),
        max(_SLOW, least),
        max(_MEAN, least),
        max(_LONG, least),
    )
    key.peak_error = max(key.peak_error * (1 - _PEAK_DECAY), abs(error))
    residual = min(residual, 2 * key.peak_error)  # any more came of a shift learned on other keys
    key.earlier_error, key.last_error, key.last_actual = key.last_error, error, actual
    key.fast_residual += max(_FAST, least) * (residual - key.fast_residual)
    key.medium_residual += medium * (residual - key.medium_residual)
    key.slow_residual += slow * (residual - key.slow_residual)
    key.recent_error += slow * (abs(error) - key.recent_error)
    key.typical_error = _long_mean(key.typical_error, long, abs(error), key.recent_error)
    key.typical_residual = _long_mean(key.typical_residual, long, residual, key.slow_residual)
    key.mean_error = clip(key.mean_error + mean * (error - key.mean_error), key.typical_error)
    key.mean_actual += mean * (actual - key.mean_actual)
    sober_size = min(abs(forecast.prediction), abs(actual) + abs(error) * scale)  # a spike has none
    key.mean_size += mean * (sober_size / forecast.scale - key.mean_size)
    if forecast.high > forecast.low:
        key.mean_width += mean * ((forecast.high - forecast.low) / forecast.scale - key.mean_width)
    size += SIZE_FLOOR * key.typical_error
    if size > 1e-300:
        per_size = 1 / size
        key.mean_relative_error += medium * (clip(error * per_size, 2.0) - key.mean_relative_error)
        key.relative_residual += mean * (min(residual * per_size, 10.0) - key.relative_residual)


@kernel
def _long_mean(mean: float, rate: float, value: float, slow_mean: float) -> float:
    """A long memory makes a steady unit, but it must not outlast a new regime."""
    return min(max(mean + rate * (value - mean), slow_mean * (1 / _STALE)), slow_mean * _STALE)
