"""The engine's door: columns and records, served bounds, and the types that users have."""

import math
import pickle
import shutil
import subprocess
import sys
import tracemalloc
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamconf
from streamconf import Alert, Calibrator, Events, InputError, Label, Monitor, Prediction
from streamconf.monitor import Status, key_fields, key_text
from streams import messy_records


def as_columns(records):
    names = ("id", "time", "key", "actual", "prediction")
    columns = {name: [getattr(each, name, None) for each in records] for name in names}
    is_label = [isinstance(each, Label) for each in records]
    return Events.from_columns(
        is_label=is_label, predictions={"default": columns.pop("prediction")}, **columns
    )


def test_columns_give_what_records_give():
    bad = [Prediction("", 1.0), Prediction("x", math.inf), Prediction("y", 1.0, "k" * 600)]
    records = [*messy_records(0), *bad, Label("z", 1.0, "soon"), Label("z", math.nan)]
    by_record, by_column = Monitor([0.5, 0.9]), Monitor([0.5, 0.9])
    expected, events = by_record.run(Events.from_records(records)), as_columns(records)
    results = by_column.run(events)
    assert by_column.snapshot() == by_record.snapshot()
    assert results.statuses.tolist() == expected.statuses.tolist()
    reasons = [Status(status).reason for status in events.statuses()[-5:]]
    assert reasons == ["bad_id", "bad_number", "bad_key", "bad_time", "bad_number"]
    intervals = [each for each in expected.records() if hasattr(each, "bands")]
    columns = results.intervals()
    assert columns["upper_0.9"].tolist() == [each.bands[1].upper for each in intervals]
    assert columns["basis"].tolist() == [each.basis for each in intervals]
    # Labels that may still be corrected are tallied, but are not yet pairs.
    assert 0 < len(results.pairs) == len(expected.pairs) <= by_column.tallies()[0].labels


def test_columns_of_unequal_length_are_refused():
    with pytest.raises(InputError, match="one value for each event"):
        Events.from_columns(id=[1, 2, 3], predictions={"a": [1.0, 2.0]})


def test_served_bounds_are_what_is_scored_and_alerted_on():
    actuals = np.random.default_rng(0).normal(size=2_000)
    watched, plain = Monitor(), Monitor()
    outputs = watched.process(
        Prediction(n, 0.0, actual=y, served=(-0.5, 0.5)) for n, y in enumerate(actuals)
    )
    assert (outputs[0].lower, outputs[0].upper, outputs[0].basis) == (-0.5, 0.5, "served")
    assert watched.tallies()[0].coverage == pytest.approx(np.mean(abs(actuals) <= 0.5))
    assert [each.alert for each in outputs if isinstance(each, Alert)] == ["under_coverage"]
    plain.process(Prediction(n, 0.0, actual=y) for n, y in enumerate(actuals))
    assert watched.process([Prediction("own", 0.0)]) == plain.process([Prediction("own", 0.0)])


def test_served_bounds_are_for_the_callers_model_and_may_be_given_for_each_level():
    monitor = Monitor([0.5, 0.9], pin="other")
    [answer] = monitor.process(
        [Prediction(1, 5.0, predictions={"other": 0.0}, served=[(4, 6), (None, 9)])]
    )
    assert (answer.model, answer.prediction) == ("default", 5.0)
    assert [(band.lower, band.upper) for band in answer.bands] == [(4, 6), (-math.inf, 9)]


@pytest.mark.parametrize(
    "served", [(2, 1), (1,), "wide", (1, "x"), [(0, 1), (0, 2)], (math.inf,) * 2]
)
def test_bad_served_bounds_are_rejected(served):
    [rejection] = Monitor().process([Prediction(1, 0.0, served=served)])
    assert rejection.reason == "bad_served"


def test_a_run_under_other_code_scores_what_the_first_run_served():
    records, first, second = messy_records(1), Monitor([0.5, 0.9]), Monitor([0.5, 0.9], "split")
    results, events = first.run(Events.from_records(records)), Events.from_records(records)
    events.set_served(results.answered, results.served)
    second.run(events)
    assert second.key_tallies() == first.key_tallies()


def test_the_types_that_users_have():
    id_, moment = uuid.uuid4(), datetime(2024, 3, 1, tzinfo=UTC)
    monitor = Monitor(0.8)
    outputs = monitor.process(
        [
            Prediction(id_, np.float32(1), time=np.datetime64("2024-03-01T00:00:00.000000000")),
            Prediction(2, time=date(2024, 3, 1), predictions=pd.Series({"a": 1.0, "b": 2.0})),
            Label(str(id_), 1.0),
            Prediction(3, 1.0, time=np.datetime64("NaT")),
        ]
    )
    assert [each.time for each in outputs[:2]] == [moment, moment]
    assert (outputs[1].model, outputs[2].reason) == ("a", "bad_time")
    for wrap in (bytearray, memoryview):
        [tally] = Monitor.restore(wrap(monitor.snapshot())).tallies()
        assert (tally.confidence_level, tally.labels) == (0.8, 1)
        assert Calibrator.restore(wrap(Calibrator(0.7).snapshot())).settings.levels == (0.7,)


def test_no_two_keys_share_a_text():
    keys = [("a|b",), ("a", "b"), ("a\\", "b"), ("a\\|b",), ("a\\b",), ("", "|"), ("|", "")]
    assert [key_fields(key_text(key)) for key in keys] == keys
    monitor = Monitor()
    monitor.process([Prediction(1, 0.0, "a|b"), Prediction(2, 0.0, ("a", "b"))])
    assert monitor.counts().keys == 2


def test_threads_share_a_monitor_and_a_calibrator():
    monitor, calibrator = Monitor(), Calibrator(0.5, "split", window=100_000)

    def work(thread):
        for start in range(0, 5_000, 100):
            ids = [f"{thread}/{number}" for number in range(start, start + 100)]
            monitor.process(Prediction(id_, 0.0, id_[-2:], actual=1.0) for id_ in ids)
        for _ in range(5_000):
            calibrator.update(calibrator.predict_interval(100.0 * thread), 100.0 * thread + 1)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    assert monitor.tallies()[0].labels == 20_000
    assert calibrator.predict_interval(0.0).upper == 1


def test_an_interval_is_updated_once_and_by_its_own_calibrator():
    calibrator, other = Calibrator(), Calibrator()
    interval, _ = calibrator.predict_interval(1.0), other.predict_interval(1.0)
    with pytest.raises(InputError, match="from this calibrator"):
        other.update(interval, 1.0)
    before = calibrator.snapshot()
    calibrator.update(interval, 1.0)
    for same in (calibrator, Calibrator.restore(calibrator.snapshot())):
        with pytest.raises(InputError, match="has had its label"):
            same.update(pickle.loads(pickle.dumps(interval)), 2.0)
    # After a crash, intervals from beyond the snapshot meet new ones with their serial.
    late, restored = calibrator.predict_interval(2.0), Calibrator.restore(before)
    for each in (interval, late, restored.predict_interval(3.0)):
        restored.update(each, 1.0)


def test_memory_follows_use_whatever_the_window():
    Monitor().process([Prediction(0, 0.0)])
    tracemalloc.start()
    monitor, models = Monitor([0.5, 0.8, 0.9], window=10**7), {"a": 0.0, "b": 1.0, "c": 2.0}
    monitor.process(Prediction(n, predictions=models, actual=n % 7) for n in range(1_000))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 20e6


def test_a_constant_changed_in_a_file_without_kernels_is_compiled_anew(tmp_path):
    package = tmp_path / "streamconf"
    shutil.copytree(Path(streamconf.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    (package / "probe.py").write_text(
        "from streamconf.compiled import entry_kernel\n"
        "from streamconf.times import NO_TIME\n"
        "@entry_kernel\ndef constant(): return NO_TIME\n"
        "print(constant())\n"
    )
    command, times = [sys.executable, "-B", "-m", "streamconf.probe"], package / "times.py"
    assert int(subprocess.check_output(command, cwd=tmp_path)) == -(2**62)
    times.write_text(times.read_text().replace("-(2**62)", "-(2**61)"))
    assert int(subprocess.check_output(command, cwd=tmp_path)) == -(2**61)
