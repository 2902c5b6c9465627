import math
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

import brute_force
from streamconf import (
    Alert,
    Calibrator,
    IntervalRecord,
    Label,
    Monitor,
    Prediction,
    Rejection,
    SettingsError,
)
from streamconf.intervals.settings import METHODS
from streams import in_batch, messy_records, random_cuts

HOUR = 3_600_000


def essence(output):
    if isinstance(output, Rejection):
        return output.reason
    return output.lower, output.upper, output.basis


def hourly(start, stop):
    return [Prediction(hour, 0.0, time=hour * HOUR) for hour in range(start, stop)]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("level", "window"), [(0.9, 500), (0.68, 74), (0.5, 1), (0.9, 5)])
def test_messy_stream_equals_brute_force(seed, level, window):
    records, plain = messy_records(seed), brute_force.KeyedSplit(level, window)
    expected = [
        plain.predict(record.id, record.key, record.prediction)
        if isinstance(record, Prediction)
        else plain.label(record.id, record.actual)
        for record in records
    ]
    monitor = Monitor(confidence_level=level, method="split", window=window)
    answers = [each for each in monitor.process(records) if not isinstance(each, Alert)]
    assert [essence(each) for each in answers] == [e for e in expected if e]
    [tally], counts = monitor.tallies(), monitor.counts()
    assert (tally.labels, tally.missed_below + tally.missed_above) == (
        len(plain.pool),
        plain.misses,
    )
    assert counts.waiting_predictions == len(plain.issued) - len(plain.pool)
    by_key = {key: tally.labels for key, [tally] in monitor.key_tallies().items()}
    assert by_key == {key: len(scores) for key, scores in plain.scores.items()}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "caps", [{}, {"max_wait": "20s"}, {"max_waiting": 15, "max_keys": 4, "window": 20}]
)
def test_batching_and_snapshots_change_nothing(method, caps):
    records, whole = messy_records(7), Monitor(method=method, **caps)
    expected = whole.process(records)
    monitor, outputs = Monitor(method=method, **caps), []
    for piece in random_cuts(records, seed=1):
        outputs += monitor.process(piece)
        monitor = Monitor.restore(monitor.snapshot())
    assert outputs == expected
    assert monitor.snapshot() == whole.snapshot()


@pytest.mark.parametrize("method", METHODS)
def test_one_key_gets_what_a_calibrator_gives(method):
    predictions, actuals = np.random.default_rng(0).normal(size=(2, 800))
    pairs = enumerate(zip(predictions, actuals, strict=True))
    outputs = Monitor(method=method).process(Prediction(i, p, actual=a) for i, (p, a) in pairs)
    expected = in_batch(Calibrator(method=method), predictions, actuals)
    assert [(each.lower, each.upper) for each in outputs] == expected


@pytest.mark.parametrize("method", METHODS)
def test_a_label_changes_later_intervals_only(method):
    records = messy_records(3)
    at = next(i for i in range(900, len(records)) if isinstance(records[i], Label))
    changed = [*records[:at], Label(records[at].id, 1e6), *records[at + 1 :]]
    earlier = len(Monitor(method=method).process(records[:at]))
    before, after = (Monitor(method=method, window=12).process(each) for each in (records, changed))
    assert before[:earlier] == after[:earlier]
    assert before[earlier:] != after[earlier:]


def test_a_label_is_scored_against_the_interval_that_was_issued():
    monitor = Monitor(confidence_level=0.5, method="split", window=1)
    monitor.process([Prediction(1, 0, actual=1), Prediction(2, 0), Prediction(3, 0, actual=100)])
    monitor.process([Label(2, -5)])
    [tally] = monitor.tallies()
    assert (tally.missed_below, tally.missed_above, tally.mean_width) == (1, 1, 2)
    assert tally.mean_score == ((2 + 4 * 99) + (2 + 4 * 4)) / 2


def test_waiting_predictions_and_early_labels_expire_by_event_time():
    monitor = Monitor(max_wait="10h")
    monitor.process([*hourly(0, 20), Label("orphan", 1.0, time=20 * HOUR), *hourly(20, 50)])
    # The clock trails the newest prediction by seven, so it stands at hour 42.
    counts = monitor.counts()
    assert (counts.expired_predictions, counts.waiting_predictions) == (32, 18)
    assert (counts.expired_labels, counts.early_labels) == (1, 0)
    assert [each.reason for each in monitor.process([Label(31, 0), Label(32, 0)])] == ["late_label"]
    assert monitor.tallies()[0].labels == 1


@pytest.mark.parametrize("absurd", ["9999-01-01", "0001-01-01"])
@pytest.mark.parametrize("at", [0, 5])
def test_an_absurd_timestamp_neither_expires_the_rest_nor_keeps_them(absurd, at):
    monitor = Monitor(max_wait="100h")
    odd = [Prediction("odd", 0.0, time=absurd), Label("stray", 0.0, time=absurd)]
    monitor.process([*hourly(0, at), *odd, *hourly(at, 60)])
    assert monitor.process([Label(hour, 0.0) for hour in range(30)]) == []
    assert monitor.tallies()[0].labels == 30
    monitor.process(hourly(60, 1000))
    assert (monitor.counts().waiting_predictions, monitor.counts().early_labels) == (108, 0)


def test_labels_stamped_on_arrival_join_a_backfill():
    monitor = Monitor(max_wait="100h")
    monitor.process([*hourly(0, 50), *(Label(hour, 0.0, time="2030-01-01") for hour in range(50))])
    assert monitor.tallies()[0].labels == 50


def test_memory_is_flat_past_the_caps():
    monitor, sizes = Monitor(max_waiting=100, max_keys=50, window=10), []
    for start in range(10_000, 16_000, 2_000):
        for i in range(start, start + 2_000):
            monitor.process([Prediction(i, 0.0, key=i), Label(-i, 0.0)])
        sizes.append(len(monitor.snapshot()))
    counts = monitor.counts()
    assert sizes[2] == pytest.approx(sizes[1], rel=0.01)
    assert max(counts.waiting_predictions, counts.early_labels, 2 * counts.keys) == 100
    assert counts.unsampled_predictions + counts.waiting_predictions == 6_000
    assert counts.evicted_keys + counts.refused_keys == 5_950


def test_a_key_that_takes_an_evicted_slot_starts_afresh():
    monitor = Monitor(confidence_level=0.5, method="split", max_keys=1)
    monitor.process([Prediction(1, 0, key="old", actual=7)])
    new, refused = monitor.process([Prediction(2, 0, key="new"), Prediction(3, 0, key="third")])
    assert essence(new) == essence(refused) == (-7, 7, "pooled")
    assert {key: tally.predictions for key, [tally] in monitor.key_tallies().items()} == {"new": 1}


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (Prediction("x", math.nan), "bad_number"),
        (Prediction("x", None), "missing_field"),
        (Prediction("x", "twelve"), "bad_number"),
        (Prediction("x", 10**400), "bad_number"),
        (Prediction("x", 1.0, actual=math.inf), "bad_number"),
        (Prediction("x", 1.0, scale=0.0), "bad_number"),
        (Prediction("x", 1.0, quantiles=(0.0, math.nan)), "bad_number"),
        (Prediction("x", 1.0, time="yesterday"), "bad_time"),
        (Prediction("x", 1.0, time=10**18), "bad_time"),
        (Prediction("", 1.0), "bad_id"),
        (Prediction(None, 1.0), "bad_id"),
        (Prediction("x" * 2000, 1.0), "bad_id"),
        (Prediction("x", 1.0, key="k" * 600), "bad_key"),
        (Prediction("id1", 1.0, key="another"), "repeated_prediction"),
        (Label("id1499", math.nan), "bad_number"),
        (Label("id1499", None), "bad_number"),
        (Label("id1499", -1e6), "outside_limits"),
    ],
)
def test_a_bad_record_is_rejected_and_changes_nothing(record, reason):
    records = messy_records(0)
    clean, spoiled = Monitor(minimum=-1000), Monitor(minimum=-1000)
    expected = clean.process([*records, Prediction("x", 1.0)])
    outputs = spoiled.process([*records[:200], record, *records[200:], Prediction("x", 1.0)])
    [rejection] = [each for each in outputs if getattr(each, "record", None) is record]
    assert rejection.reason == reason
    assert [each for each in outputs if each is not rejection] == expected
    assert spoiled.counts().rejected[reason] == clean.counts().rejected.get(reason, 0) + 1


def test_interval_record_has_its_public_json_form():
    [interval] = Monitor().process([Prediction("a1", 12.5, "JFK", "2013-01-01T05:17:00-05:00")])
    assert isinstance(interval, IntervalRecord)
    assert msgspec.json.decode(msgspec.json.encode(interval)) == {
        "id": "a1",
        "key": "JFK",
        "time": "2013-01-01T10:17:00Z",
        "model": "default",
        "prediction": 12.5,
        "lower": None,
        "upper": None,
        "confidence_level": 0.9,
        "basis": "warming_up",
    }


def test_spellings_of_times_ids_and_keys():
    moment, monitor = datetime(2013, 1, 1, tzinfo=UTC), Monitor()
    times = ["2013-01-01", "2013-01-01 00:00", 1356998400000, 1356998400000.0, moment]
    keys = [("a|b", "c"), ("a", "b|c"), ("JFK", 3), "", None]
    outputs = monitor.process(map(Prediction, range(5), [0.0] * 5, keys, times))
    assert [each.time for each in outputs] == [moment] * 5
    assert list(monitor.key_tallies()) == ["a\\|b|c", "a|b\\|c", "JFK|3", "", None]
    monitor.process([Label("3", 1.0)])
    assert monitor.tallies()[0].labels == 1


def test_new_caps_are_adopted_and_a_new_window_is_refused():
    monitor = Monitor()
    monitor.process(hourly(0, 10))
    monitor.adopt(Monitor(max_waiting=3, confidence_level=[0.9]).settings)
    monitor.process(hourly(10, 11))
    assert monitor.counts().waiting_predictions == 3
    with pytest.raises(SettingsError, match="made with window 500, and cannot take 9"):
        monitor.adopt(Monitor(window=9).settings)


def test_a_misspelt_setting_is_named():
    with pytest.raises(SettingsError, match="did you mean 'window'"):
        Monitor(windw=5)
    with pytest.raises(SettingsError, match="max_wait must be a number and a unit"):
        Monitor(max_wait="soon")
