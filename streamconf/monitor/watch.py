"""The kernel that takes a batch's outcomes through the alert tests of each key and the stream."""

import math
from typing import NamedTuple

import numpy as np

from streamconf.alerts.coverage import COVERAGE, COVERAGE_PLAN, check_coverage
from streamconf.alerts.growth import (
    BASELINE,
    GROWTH,
    check_growth,
    error_ratio,
    is_settled,
    is_steady,
    note_error,
)
from streamconf.alerts.labels import (
    MISMATCH,
    SILENCE,
    check_match,
    note_claim,
    note_label,
    note_prediction,
)
from streamconf.compiled import Record, Records, entry_kernel, kernel, long_kernel, record_type
from streamconf.monitor.batch import UNBOUNDED, Match
from streamconf.monitor.keys import WHOLE_STREAM

ALERTS = ("under_coverage", "over_coverage", "error_growth", "labels_stopped", "labels_unmatched")
WATCH = record_type(
    announced="i8",  # a bit for each of ALERTS that is known to be firing
    is_named="i8",  # the key None has no alerts of its own
    coverage=COVERAGE,
    baseline=BASELINE,
    growth=GROWTH,
    silence=SILENCE,
)
WATCH_HEAD = record_type(
    plan=COVERAGE_PLAN,
    deadline="i8",
    partitions="i8",
    keys="i8",
    log_keys="f8",  # keys share one false-alarm rate
    mismatch=MISMATCH,
    stream_alerts=("i8", len(ALERTS)),  # how often each has fired
    key_alerts=("i8", len(ALERTS)),
)


class Watches(NamedTuple):
    head: Records
    rows: Records  # by key slot
    blank: Records


@long_kernel
def watch_events(watches: Watches, outcomes: Records, start: int) -> int:
    """Returns the first row that has something to announce, or the number of rows.

    That row is done, unless its key is new and has the slot of one with alerts to resolve.
    """
    head, stream = watches.head[0], watches.rows[WHOLE_STREAM]
    for row in range(start, len(outcomes)):
        outcome = outcomes[row]
        signal, slot = outcome.signal, outcome.key_slot
        key = watches.rows[slot]
        if outcome.is_new_key:
            if key.announced:
                return row
            _start_key(watches, slot, outcome.has_key)
        has_baseline = key.is_named and is_settled(key.baseline)
        if signal.match == Match.FOUND.value or signal.match == Match.CLAIMED.value:
            signal.ratio = _weigh_error(stream, key, has_baseline, outcome.error)
        _take_signal(head, stream, signal, True, True)
        _check_stream_match(head, signal)
        if key.is_named:
            # When all labels have stopped, one alert says so.
            _take_signal(head, key, signal, has_baseline, not stream.silence.switch.is_firing)
        if has_news(watches, WHOLE_STREAM) or has_news(watches, slot):
            return row
    return len(outcomes)


@entry_kernel
def watch_signals(watches: Watches, signals: Records, start: int) -> int:
    """The same for the signals of another partition, which bear on the whole stream alone."""
    for row in range(start, len(signals)):
        _take_signal(watches.head[0], watches.rows[WHOLE_STREAM], signals[row], True, True)
        _check_stream_match(watches.head[0], signals[row])
        if has_news(watches, WHOLE_STREAM):
            return row
    return len(signals)


@kernel
def has_news(watches: Watches, slot: int) -> bool:
    watch = watches.rows[slot]
    firing = 0
    for is_firing in (
        watches.head[0].mismatch.switch.is_firing if slot == WHOLE_STREAM else 0,
        watch.silence.switch.is_firing,
        watch.growth.switch.is_firing,
        watch.coverage.over.is_firing,
        watch.coverage.under.is_firing,
    ):
        firing = 2 * firing + is_firing
    return bool(firing != watch.announced)


def switches(watches: Watches, slot: int) -> dict[str, Record]:
    """The switch of each alert that the slot has, in the order of ALERTS."""
    watch = watches.rows[slot]
    found = [watch["coverage"]["under"], watch["coverage"]["over"]]
    found += [watch["growth"]["switch"], watch["silence"]["switch"]]
    if slot == WHOLE_STREAM:
        found.append(watches.head[0]["mismatch"]["switch"])
    return dict(zip(ALERTS, found, strict=False))


@kernel
def _start_key(watches: Watches, slot: int, is_named: bool) -> None:
    head = watches.head[0]
    watches.rows[slot] = watches.blank[0]
    watches.rows[slot].is_named = is_named
    head.keys = max(head.keys, slot)
    head.log_keys = math.log(head.keys * head.partitions)


@kernel
def _weigh_error(stream: Record, key: Record, is_own: bool, error: float) -> float:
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
    head: Record, watch: Record, signal: Record, has_baseline: bool, may_stop: bool
) -> None:
    log_tests = head.log_keys if watch.is_named else 0.0
    keys = 1 if watch.is_named else max(head.keys, 1) * head.partitions
    if signal.is_prediction:
        note_prediction(watch.silence, signal.time, head.deadline, may_stop)
    if signal.match == Match.FOUND.value or signal.match == Match.CLAIMED.value:
        note_label(watch.silence, signal.time)
        if signal.side != UNBOUNDED:
            check_coverage(head.plan, watch.coverage, signal.side, signal.time, log_tests)
        if signal.ratio >= 0 and has_baseline:
            check_growth(watch.growth, float(signal.ratio), signal.time, log_tests, keys)


@kernel
def _check_stream_match(head: Record, signal: Record) -> None:
    if signal.match == Match.CLAIMED.value:
        note_claim(head.mismatch, signal.time)
    elif signal.match != Match.NONE.value:
        check_match(head.mismatch, signal.match == Match.ORPHAN.value, signal.time)
