import numpy as np
import pytest

from streamconf import Alert, IntervalRecord, Label, Monitor, Prediction
from streamconf.monitor import ShardReport
from streamconf.times import epoch_millis
from streams import random_cuts

MINUTE = 60_000
STATIC = {"method": "split", "window": 100_000}


def labelled(errors, keys=1):
    return [
        Prediction(n, 0.0, f"k{n % keys}" if keys > 1 else None, n * MINUTE, error)
        for n, error in enumerate(errors.tolist())
    ]


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count)


def alerts(outputs, name=None):
    return [each for each in outputs if isinstance(each, Alert) and name in (None, each.alert)]


def story(outputs, name=None):
    return [(each.alert, each.state, each.key) for each in alerts(outputs, name)]


def minute(time):
    return epoch_millis(time) // MINUTE


def test_evidence_describes_the_misses_since_the_change():
    errors = noise(12_000)
    errors[10_000:10_500] -= 1.5
    outputs = Monitor(**STATIC).process(labelled(errors))
    fired, resolved = alerts(outputs, "under_coverage")
    assert (fired.state, fired.side, fired.target_coverage) == ("firing", "below", 0.9)
    assert abs(minute(fired.since) - 10_000) < 40
    before = [each for each in outputs[: outputs.index(fired)] if isinstance(each, IntervalRecord)]
    covered = [each.lower <= errors[each.id] <= each.upper for each in before[-fired.count :]]
    assert fired.observed_coverage == pytest.approx(np.mean(covered))
    assert resolved.state == "resolved"
    assert minute(resolved.time) > 10_500


@pytest.mark.parametrize("ramp", [1, 30_000])
def test_a_worse_model_is_found_though_intervals_widen(ramp):
    errors = noise(90_000) * np.interp(np.arange(90_000), [50_000, 50_000 + ramp], [1, 3])
    monitor = Monitor()
    fired = alerts(monitor.process(labelled(errors)), "error_growth")[0]
    assert 50_000 < minute(fired.time) < 50_100 + ramp
    assert fired.error_ratio > 1.3
    assert monitor.tallies()[0].coverage > 0.895


def test_one_bad_key_among_many_healthy_ones_of_all_sizes():
    count, keys = 400_000, 200
    errors = noise(count) * 10.0 ** (np.arange(count) % keys % 5)
    errors[300_007::keys] *= 4
    monitor = Monitor()
    outputs = monitor.process(labelled(errors, keys))
    assert {key for _, _, key in story(outputs)} == {"k7"}
    status = monitor.alerts()["error_growth"]
    assert (status.keys, status.is_firing, status.times_fired_for_keys) == (["k7"], False, 1)


def test_keys_share_one_false_alarm_rate():
    outputs = Monitor(false_alarm_rate=1e-3, **STATIC).process(labelled(noise(300_000), 100))
    fired = [key for _, state, key in story(outputs, "under_coverage") if state == "firing"]
    assert 0 < fired.count(None) < 300
    assert len(fired) - fired.count(None) < 30


def late_labels(arrival, count=20_000, keys=2):
    """`arrival` gives the minute at which prediction n's label comes, or None."""
    records = [Prediction(n, 0.0, f"k{n % keys}", n * MINUTE) for n in range(count)]
    for n, error in enumerate(noise(count).tolist()):
        if (due := arrival(n)) is not None and due < count:
            records.append(Label(n, error, due * MINUTE))
    return sorted(records, key=lambda record: record.time)


@pytest.mark.parametrize(
    "arrival",
    [
        lambda n: n + 3_000,
        lambda n: n // 1_440 * 1_440 + 2_000,
        lambda n: n + 5 if hash((n, 1)) % 20 == 0 else None,
        lambda n: n - 50,
    ],
    ids=["late", "daily", "sparse", "early"],
)
def test_usual_habits_of_labels_raise_nothing(arrival):
    assert story(Monitor().process(late_labels(arrival))) == []


@pytest.mark.parametrize(("step", "key"), [(1, None), (2, "k0")])
def test_labels_that_stop_and_come_back(step, key):
    lost = range(5_000, 9_000, step)
    outputs = Monitor().process(late_labels(lambda n: None if n in lost else n + 30))
    assert story(outputs) == [("labels_stopped", state, key) for state in ("firing", "resolved")]
    assert 5_000 < minute(alerts(outputs)[0].time) < 5_400


def test_labels_that_never_come_meet_the_deadline():
    [alert] = alerts(Monitor(label_deadline="1d").process(late_labels(lambda n: None)))
    assert (alert.alert, minute(alert.time) - minute(alert.since)) == ("labels_stopped", 1_441)


def test_labels_that_stop_matching():
    records = late_labels(lambda n: n + 30)
    for record in records:
        if isinstance(record, Label) and 5_000 <= record.id < 9_000 and record.id % 4 < 2:
            record.id = f"other-{record.id}"
    fired, resolved = alerts(Monitor().process(records))
    assert (fired.alert, resolved.state) == ("labels_unmatched", "resolved")
    assert fired.unmatched_share == pytest.approx(0.5, abs=0.01)


def test_batches_snapshots_and_evictions_keep_alerts_whole():
    errors = noise(9_000) * np.repeat([1, 5, 1], 3_000)
    records = labelled(errors, keys=2)[:3_600]
    records += [Prediction(f"new{n}", 0.0, f"new{n}", 3_600 * MINUTE, 0.0) for n in range(5)]
    settings = {"max_keys": 2, **STATIC}
    whole = Monitor(**settings).process(records)
    monitor, pieces = Monitor(**settings), []
    for piece in random_cuts(records, seed=0):
        pieces += monitor.process(piece)
        monitor = Monitor.restore(monitor.snapshot())
    assert pieces == whole
    of_key = [each for each in alerts(whole, "under_coverage") if each.key == "k1"]
    assert [(a.state, a.is_evicted) for a in of_key] == [("firing", False), ("resolved", True)]
    assert monitor.alerts()["under_coverage"].keys == []


def test_the_first_partition_judges_the_whole_stream():
    monitors = [Monitor(partition=n, partitions=3, **STATIC) for n in range(3)]
    streams = [labelled(noise(6_000, n) * np.repeat([1, 1 + 2 * n], 3_000)) for n in range(3)]
    outputs = [[], [], []]
    for start in range(0, 3_500, 20):
        for monitor, stream, output in zip(monitors, streams, outputs, strict=True):
            for record in monitor.process(stream[start : start + 20]):
                output.append(record)
                if isinstance(record, ShardReport):
                    outputs[0] += monitors[0].receive(record)
    assert [story(output, "under_coverage") for output in outputs] == [
        [("under_coverage", "firing", None)],
        [],
        [],
    ]
