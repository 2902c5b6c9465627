"""A key's seasons: by the clock where there are times, and by phase at the likeliest period."""

import numpy as np

from streamconf.arrays import Records
from streamconf.compiled import kernel
from streamconf.intervals.adaptive.groups import SPREAD_FLOOR, By, join
from streamconf.intervals.adaptive.state import (
    FIXED_POINT,
    HOURS_OF_WORK_AND_REST,
    PER_POINT,
    ClockCell,
    Estimate,
    KeyModel,
    KeyState,
    Shift,
    Spread,
)
from streamconf.intervals.adaptive.vectors import BLOCK, add_block, clip, log_ratio, mix
from streamconf.times import DAY, HOUR

_CLOCK_RATE, _CLOCK_PRIOR = 0.06, 2.0
_PHASE_RATE = 0.12
_NEAR_LAGS = 256  # are followed at every label; each further stretch of as many takes its turn
_COVARIANCE_RATE, _LEAST_PEAK = 0.002, 0.03
_LONGER, _LONGER_MARGIN = 1.15, 0.1  # a longer season must be clearer, or multiples win by chance
_DIP, _STICKY = 2.0, 1.1
_SIZE_SIGNAL, _CHANGE_SIGNAL = 0.7, 0.5  # a season may show in the error, its size or the change
_MOST_GAPS_FILLED = 8


@kernel
def read_clock(key: KeyState, moment: int, estimate: Estimate) -> None:
    model, summary, forecast = key.shared, key.summary, estimate.forecast
    hour, weekday, month = moment // HOUR % 24, (moment // DAY + 3) % 7, _month(moment // DAY)
    model.hours_seen |= 1 << hour
    others = model.hours_seen & (model.hours_seen - 1)
    # Daily or slower data has one hour, or two with summer time. Its main season is the year.
    estimate.clock = hour + 24 * (weekday >= 5) if others & (others - 1) else month
    estimate.weekday = HOURS_OF_WORK_AND_REST + weekday
    main, week = key.own.clock[estimate.clock], key.own.clock[estimate.weekday]
    model.shifts[Shift.CLOCK_ERROR.value] = main.error * PER_POINT
    model.shifts[Shift.WEEKDAY_ERROR.value] = week.error * PER_POINT
    model.spreads[Spread.CLOCK.value] = log_ratio(1 + main.residual * PER_POINT, SPREAD_FLOOR)
    model.spreads[Spread.WEEKDAY.value] = log_ratio(1 + week.residual * PER_POINT, SPREAD_FLOOR)
    if main.count > 0:
        usual = summary.mean_actual + main.actual * PER_POINT * summary.mean_size * forecast.scale
        gap = (usual - forecast.prediction) / (estimate.scale * estimate.unit)
        model.shifts[Shift.CLOCK_ACTUAL.value] = gap
    join(model, estimate, By.HOUR.value, hour, False)
    join(model, estimate, By.WEEKDAY.value, weekday, False)
    join(model, estimate, By.MONTH.value, month, False)


@kernel
def teach_clock(cell: ClockCell, error: float, residual: float, actual: float) -> None:
    cell.count = min(cell.count + 1, 1_000)
    rate, even = max(_CLOCK_RATE, 1 / (cell.count + _CLOCK_PRIOR)), max(_CLOCK_RATE, 1 / cell.count)
    cell.error = int(cell.error + rate * (FIXED_POINT * clip(error, 5.0) - cell.error))
    cell.residual = int(cell.residual + rate * (FIXED_POINT * (residual - 1) - cell.residual))
    cell.actual = int(cell.actual + even * (FIXED_POINT * clip(actual, 8.0) - cell.actual))


@kernel
def read_phase(key: KeyState, estimate: Estimate) -> None:
    shifts, period, mask = key.shared.shifts, key.own.period, len(key.phases) - 1
    ahead = estimate.serial - key.own.newest  # a season must reach past the labels still awaited
    back = period if ahead <= period else (ahead + period - 1) // period * period
    then, per_unit = (
        key.phases[(estimate.serial - back) & mask],
        1 / (estimate.scale * estimate.unit),
    )
    gap = (then.actual - estimate.forecast.prediction) * per_unit
    shifts[Shift.SEASON_ACTUAL.value], shifts[Shift.PHASE_ACTUAL.value] = (
        gap,
        gap + then.mean_actual,
    )
    shifts[Shift.PHASE_ERROR.value] = then.error
    key.shared.spreads[Spread.PHASE.value] = log_ratio(1 + then.residual, SPREAD_FLOOR)
    if back <= mask:
        change = key.summary.last_actual - key.phases[(key.own.newest - back) & mask].actual
        shifts[Shift.SEASON_CHANGE.value] = change * per_unit


@kernel
def teach_phase(
    key: KeyState, estimate: Estimate, error: float, left: float, residual: float, actual: float
) -> None:
    """Each phase's means come from those one season before, so a new period needs no new table.

    `left` is what the other inputs left of the error.
    """
    own, summary, length, serial = key.own, key.summary, len(key.phases), estimate.serial
    if length == 0 or serial <= own.newest - length:
        return
    period, per_unit = max(own.period, 1), 1 / (estimate.scale * estimate.unit)
    signal = clip(error - summary.mean_error / estimate.unit, 2.0)
    signal += _SIZE_SIGNAL * (min(abs(error), 3.0) - 0.9)
    signal += _CHANGE_SIGNAL * clip((actual - summary.last_actual) * per_unit, 2.0)
    _follow_covariances(key.signals, length, summary.labels, serial, signal)
    kept = 1 - min(max(_PHASE_RATE, period / summary.labels), 1.0)
    for place in range(max(min(own.newest + 1, serial), serial - _MOST_GAPS_FILLED), serial + 1):
        now, before = key.phases[place & (length - 1)], key.phases[(place - period) & (length - 1)]
        now.mean_actual = kept * clip(before.mean_actual + (before.actual - actual) * per_unit, 1e4)
        now.error = before.error + _PHASE_RATE * (clip(left, 8.0) - before.error)
        now.residual = before.residual + _PHASE_RATE * (residual - 1 - before.residual)
        now.actual, back = actual, -place & (length - 1)
        key.signals[length + back] = signal
        if back < BLOCK:  # the first block comes again at the end, so that none wraps around
            key.signals[2 * length + back] = signal
    own.newest = max(own.newest, serial)
    every = 16 if summary.labels < 512 else max(length // 8, 64)
    if summary.labels & (every - 1) == 0:
        _choose_period(own, key.signals, min(length, summary.labels // 2))
        for lag in range(0, length, BLOCK):
            share = 1.0 if lag < _NEAR_LAGS else 1 / (length // _NEAR_LAGS - 1)
            loss = -min(every * _COVARIANCE_RATE * share, 0.5)
            add_block(key.signals, lag, loss, key.signals, lag)


@kernel
def _follow_covariances(
    signals: Records, length: int, labels: int, serial: int, signal: float
) -> None:
    step, far = np.float32(_COVARIANCE_RATE * signal), 0
    if length > _NEAR_LAGS:
        turn = np.int64(mix(labels, 0) >> np.uint64(40))
        far = int(_NEAR_LAGS * (1 + turn % (length // _NEAR_LAGS - 1)))
    for lag in range(0, min(length, _NEAR_LAGS), BLOCK):
        add_block(signals, lag, step, signals, length + ((1 - serial + lag) & (length - 1)))
    for lag in range(far, far + _NEAR_LAGS if far else 0, BLOCK):
        add_block(signals, lag, step, signals, length + ((1 - serial + lag) & (length - 1)))


@kernel
def _choose_period(own: KeyModel, covariances: Records, longest: int) -> None:
    """The lag of the highest peak that follows a dip, or 0. The covariances start at lag 1."""
    trough, best, period = covariances[1], 0.0, 0
    for lag in range(3, longest + 1):
        peak = covariances[lag - 1]
        trough = min(trough, peak)
        if peak > best and peak > max(trough, _DIP * trough) + _LEAST_PEAK:
            is_near = 2 * lag < 3 * period or period == 0
            if is_near or peak > _LONGER * best + _LONGER_MARGIN:
                best, period = peak, lag
    period = _refine_period(covariances, period, longest)
    is_longer = own.period > 0 and 8 * period >= 9 * own.period
    if not (is_longer and 0 < best < _STICKY * covariances[own.period - 1]):
        own.period = period


@kernel
def _refine_period(covariances: Records, rough: int, longest: int) -> int:
    """Neighbouring lags look alike, but their multiples drift apart."""
    reach, best, period = min(rough // 8, 3), -1e30, rough
    multiples = min(longest // (rough + reach), 6) if rough else 0
    for lag in range(rough - reach, rough + reach + 1 if multiples > 1 else 0):
        total = 0.0
        for multiple in range(1, multiples + 1):
            total += covariances[lag * multiple - 1]
        if total > best:
            best, period = total, lag
    return period


@kernel
def _month(epoch_day: int) -> int:
    """From March as 0, in the Gregorian calendar's eras of 400 years."""
    day = (epoch_day + 719_468) % 146_097
    year = (day - day // 1_460 + day // 36_524 - day // 146_096) // 365
    return (5 * (day - (365 * year + year // 4 - year // 100)) + 2) // 153
