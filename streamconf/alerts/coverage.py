"""Tests of whether labels miss their intervals too often, or hardly ever.

Each is a Cusum of misses less a reference rate. Its threshold gives the stated false-alarm rate
for independent misses, and is multiplied by the variance inflation that clustering brings.
"""

import math

from streamconf.alerts.cusum import Cusum, Switch, flip, push
from streamconf.alerts.dependence import Dependence, caution, note_value
from streamconf.compiled import kernel
from streamconf.structs import Struct


class _Test(Struct):
    reference: float  # a miss rate
    threshold: float
    per_log_tests: float  # what the threshold gains for each factor of e in the number of tests


class CoveragePlan(Struct):
    variance: float
    slow: _Test
    sharp: _Test
    recovery: _Test
    over: _Test
    over_recovery: _Test


class Coverage(Struct):
    dependence: Dependence
    calm_inflation: float
    under: Switch
    sharp: Cusum
    over: Switch


# Reference rates, as factors on the odds of a miss. At 90% they are 14%, 3% and 5%.
_TOLERATED_ODDS, _OVER_ODDS, _OVER_RECOVERY_ODDS = 1.465, 0.28, 0.47
# These two are powers of the tolerated factor: 18.5% and 13%.
_SHARP_POWER, _RECOVERY_POWER = 1.87, 0.8
# Shares of the false-alarm rate. The rest is a margin for the approximation in `_alarm_test`.
_SLOW_SHARE, _SHARP_SHARE = 0.15, 0.35
_MOST_RISE = 1.3  # of the inflation, within one run of misses
_RECOVERY_EXPONENT, _OVER_RECOVERY_MISSES = 7.0, 6.0


def coverage_plan(level: float, tolerance: float | None, false_alarm_rate: float) -> CoveragePlan:
    alpha, odds = 1 - level, (1 - level) / level

    def rate(factor: float) -> float:
        return odds * factor / (1 + odds * factor)

    tolerated = _TOLERATED_ODDS if tolerance is None else (1 / (level - tolerance) - 1) / odds
    plan: CoveragePlan = CoveragePlan.zeros(1)[0]
    plan["variance"] = alpha * level
    plan["slow"] = _alarm_test(alpha, rate(tolerated), _SLOW_SHARE * false_alarm_rate)
    plan["sharp"] = _alarm_test(
        alpha, rate(tolerated**_SHARP_POWER), _SHARP_SHARE * false_alarm_rate
    )
    plan["over"] = _alarm_test(alpha, rate(_OVER_ODDS), _SHARP_SHARE * false_alarm_rate)
    recovered = rate(tolerated**_RECOVERY_POWER)
    plan["recovery"] = (
        recovered,
        _RECOVERY_EXPONENT * alpha * level / (2 * (recovered - alpha)),
        0,
    )
    plan["over_recovery"] = (rate(_OVER_RECOVERY_ODDS), _OVER_RECOVERY_MISSES, 0)
    return plan


def _alarm_test(alpha: float, reference: float, rate: float) -> tuple[float, float, float]:
    """Siegmund's approximation: alarms come at a rate of tilt * drift * exp(-tilt * threshold)."""
    sign = math.copysign(1, reference - alpha)
    low, high = 0.0, 50.0
    for _ in range(60):  # the tilt at which exp(tilt * step) has mean 1
        tilt = (low + high) / 2
        mean = (alpha * math.exp(sign * tilt) + 1 - alpha) * math.exp(-sign * tilt * reference)
        low, high = (tilt, high) if mean < 1 else (low, tilt)
    exponent = max(math.log(tilt * abs(reference - alpha) / rate), 5)
    overshoot = 0.5 * (1 - reference if sign > 0 else reference)
    return reference, max(exponent / tilt - overshoot, 2), 1 / tilt


@kernel
def check_coverage(
    plan: CoveragePlan, state: Coverage, side: int, time: int, log_tests: float
) -> None:
    """Take one label: `side` is 0 if it was covered, 1 if above and -1 if below."""
    miss, under, over = 1.0 if side else 0.0, state.under, state.over
    # Misses during an alert are the change itself, and would raise the bar for the next one.
    if not under.is_firing:
        note_value(state.dependence, miss, 1.0)
    inflation = max(state.dependence.variance / plan.variance, 1.0)
    # So would those that lead up to it, above all in a young stream. They count only in part.
    if state.sharp.score == 0 and not under.is_firing:
        state.calm_inflation = inflation
    inflation = min(inflation, _MOST_RISE * max(state.calm_inflation, 1.0))
    factor = inflation * caution(state.dependence)

    if under.is_firing:
        score = push(under.run, plan.recovery.reference - miss, miss, side, time)
        if score > inflation * plan.recovery.threshold:
            flip(under, under.run)
    else:
        slow = push(under.run, miss - plan.slow.reference, miss, side, time)
        sharp = push(state.sharp, miss - plan.sharp.reference, miss, side, time)
        if sharp > factor * _threshold(plan.sharp, log_tests):
            flip(under, state.sharp)
        elif slow > factor * _threshold(plan.slow, log_tests):
            flip(under, under.run)
            state.sharp.score = 0.0

    if over.is_firing:
        score = push(over.run, miss - plan.over_recovery.reference, miss, side, time)
        if score > inflation * plan.over_recovery.threshold:
            flip(over, over.run)
    elif push(over.run, plan.over.reference - miss, miss, side, time) > factor * _threshold(
        plan.over, log_tests
    ):
        flip(over, over.run)


@kernel
def _threshold(test: _Test, log_tests: float) -> float:
    return float(test.threshold + test.per_log_tests * log_tests)
