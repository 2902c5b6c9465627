"""The kernel that takes a batch's outcomes through the alert tests of each key and the stream."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streamconf.alerts.coverage import Coverage, CoveragePlan, check_coverage
from streamconf.alerts.cusum import Switch
from streamconf.alerts.growth import (
    Baseline,
    Growth,
    check_growth,
    error_ratio,
    is_settled,
    is_steady,
    note_error,
)
from streamconf.alerts.labels import (
    Mismatch,
    Silence,
    check_match,
    check_times,
    note_claim,
    note_label,
    note_prediction,
)
from streamconf.compiled import entry_kernel, kernel, long_kernel
from streamconf.monitor.outcomes import UNBOUNDED, WHOLE_STREAM, Match, Outcome, Signal
from streamconf.structs import Array, Struct

ALERTS = (
    *("under_coverage", "over_coverage", "error_growth"),
    *("labels_stopped", "labels_unmatched", "times_wrong"),
)


class AlertTests(Struct):
    announced: int  # a bit for each of ALERTS that is known to be firing
    is_named: int  # the key None has no alerts of its own
    coverage: Coverage
    baseline: Baseline
    growth: Growth
    silence: Silence


class AlertsHead(Struct):
    plan: CoveragePlan
    deadline: int
    partitions: int
    keys: int
    log_keys: float  # keys share one false-alarm rate
    mismatch: Mismatch
    wrong_times: Switch
    stream_alerts: Annotated[Array[int], len(ALERTS)]  # how often each has fired
    key_alerts: Annotated[Array[int], len(ALERTS)]


class AlertState(NamedTuple):
    head: Array[AlertsHead]
    rows: Array[AlertTests]  # by key slot
    blank: Array[AlertTests]


@long_kernel
def test_outcomes(state: AlertState, outcomes: Array[Outcome], start: int) -> int:
    """Returns the first step that has something to announce, or the number of steps.

    That step is done, unless its key is new and has the slot of one with alerts to resolve.
    """
    head, stream = state.head[0], state.rows[WHOLE_STREAM]
    for row in range(start, len(outcomes)):
        outcome = outcomes[row]
        signal, slot = outcome.signal, outcome.key_slot
        key = state.rows[slot]
        if outcome.is_new_key:
            if key.announced:
                return row
            _start_key(state, slot, outcome.has_key)
        has_baseline = key.is_named > 0 and is_settled(key.baseline)
        signal.ratio = np.nan
        if outcome.is_pair and outcome.error >= 0:
            signal.ratio = _weigh_error(stream, key, has_baseline, outcome.error)
        _take_signal(head, stream, signal, True, True)
        _check_stream(head, signal)
        if key.is_named:
            # When all labels have stopped, one alert says so.
            _take_signal(head, key, signal, has_baseline, not stream.silence.switch.is_firing)
        if has_news(state, WHOLE_STREAM) or has_news(state, slot):
            return row
    return len(outcomes)


@entry_kernel
def test_signals(state: AlertState, signals: Array[Signal], start: int) -> int:
    """The same for the signals of another shard, which bear on the whole stream alone."""
    for row in range(start, len(signals)):
        _take_signal(state.head[0], state.rows[WHOLE_STREAM], signals[row], True, True)
        _check_stream(state.head[0], signals[row])
        if has_news(state, WHOLE_STREAM):
            return row
    return len(signals)


@kernel
def has_news(state: AlertState, slot: int) -> bool:
    tests = state.rows[slot]
    firing = 0
    for is_firing in (
        state.head[0].wrong_times.is_firing if slot == WHOLE_STREAM else 0,
        state.head[0].mismatch.switch.is_firing if slot == WHOLE_STREAM else 0,
        tests.silence.switch.is_firing,
        tests.growth.switch.is_firing,
        tests.coverage.over.is_firing,
        tests.coverage.under.is_firing,
    ):
        firing = 2 * firing + is_firing
    return bool(firing != tests.announced)


def switches(state: AlertState, slot: int) -> dict[str, Switch]:
    """The switch of each alert that the slot has, in the order of ALERTS."""
    tests = state.rows[slot]
    found = [tests["coverage"]["under"], tests["coverage"]["over"]]
    found += [tests["growth"]["switch"], tests["silence"]["switch"]]
    if slot == WHOLE_STREAM:
        found += [state.head[0]["mismatch"]["switch"], state.head[0]["wrong_times"]]
    return dict(zip(ALERTS, found, strict=False))


@kernel
def _start_key(state: AlertState, slot: int, is_named: bool) -> None:
    head = state.head[0]
    state.rows[slot] = state.blank[0]
    state.rows[slot].is_named = is_named
    head.keys = max(head.keys, slot)
    head.log_keys = math.log(head.keys * head.partitions)


@kernel
def _weigh_error(stream: AlertTests, key: AlertTests, is_own: bool, error: float) -> float:
    """The error against its key's baseline, or a young key's against the stream's. Else NaN."""
    baseline = key.baseline if is_own else stream.baseline
    is_known = is_settled(baseline) if is_own or not key.is_named else is_steady(baseline)
    ratio = error_ratio(baseline, error) if is_known else np.nan
    if not is_own:
        note_error(stream.baseline, error, stream.growth.switch.is_firing)
    if key.is_named:
        note_error(key.baseline, error, key.growth.switch.is_firing)
    return ratio


@kernel
def _take_signal(
    head: AlertsHead, tests: AlertTests, signal: Signal, has_baseline: bool, may_stop: bool
) -> None:
    log_tests = head.log_keys if tests.is_named else 0.0
    keys = 1 if tests.is_named else max(head.keys, 1) * head.partitions
    if signal.is_prediction:
        note_prediction(tests.silence, signal.time, head.deadline, may_stop)
    if signal.match == Match.FOUND.value or signal.match == Match.CLAIMED.value:
        note_label(tests.silence, signal.time)
    if signal.match != Match.NONE.value and signal.match != Match.UNMATCHED.value:
        if signal.side != UNBOUNDED:
            check_coverage(head.plan, tests.coverage, signal.side, signal.time, log_tests)
        if signal.ratio >= 0 and has_baseline:
            check_growth(tests.growth, float(signal.ratio), signal.time, log_tests, keys)


@kernel
def _check_stream(head: AlertsHead, signal: Signal) -> None:
    if signal.is_prediction:
        check_times(head.wrong_times, signal.ends_wrong_times == 1, signal.time)
    if signal.match == Match.CLAIMED.value:
        note_claim(head.mismatch, signal.time)
    elif signal.match == Match.FOUND.value or signal.match == Match.UNMATCHED.value:
        check_match(head.mismatch, signal.match == Match.UNMATCHED.value, signal.time)
