"""The archives that commit b64fc47 wrote open whole, and carry on as that release did.

Facts are compared exactly. What a method has learned may be rebuilt, so widths may differ a little.
"""

import multiprocessing
import pickle

import msgspec
import pytest

from stored_streams import KEYS, as_records, assert_near, open_archive, run_spark
from streamconf import Calibrator, IntervalRecord, Monitor, Rejection


def assert_holds(found, expected):
    """Every stored figure is there. Later releases may have more."""
    found = msgspec.to_builtins(found)
    if isinstance(expected, dict):
        for name, value in expected.items():
            assert_holds(found[name], value)
    elif isinstance(expected, list):
        for ours, theirs in zip(found, expected, strict=True):
            assert_holds(ours, theirs)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-12)
    else:
        assert found == expected


@pytest.mark.parametrize(("name", "scale"), [("one_level", None), ("several_levels", 2.0)])
def test_a_calibrator_and_its_waiting_intervals(name, scale):
    files, answers = open_archive("calibrators")
    said = answers[name]
    first = Calibrator.restore(files[name]).predict_interval(50.0, scale)
    assert_near(first.lower, first.upper, said["first"])
    calibrator, waiting = pickle.loads(files[f"{name}.pickle"])
    assert_holds([[each.lower, each.upper] for each in waiting], said["served"])
    unflushed = calibrator.snapshot()
    calibrator.flush()
    assert (calibrator.snapshot() != unflushed) == (name == "several_levels")
    for interval, actual in zip(waiting, said["actuals"], strict=True):
        calibrator.update(interval, actual)
    last = calibrator.predict_interval(50.0, scale)
    assert_near(last.lower, last.upper, said["after_labels"])
    assert last.upper != first.upper


def test_the_river_wrapper_scores_what_it_served(monkeypatch):
    files, said = open_archive("river")
    model, scored, update = pickle.loads(files["model.pickle"]), [], Calibrator.update

    def recording_update(calibrator, interval, actual):
        scored.append([interval.lower, interval.upper])
        update(calibrator, interval, actual)

    monkeypatch.setattr(Calibrator, "update", recording_update)
    for features, actual, id_ in said["waiting"]:
        model.learn_one(features, actual, id_)
    assert scored == said["served"]
    last = model.predict_one({"x": 0.5}, True)
    assert last.prediction == said["after_labels"][0]
    assert_near(last.lower, last.upper, said["after_labels"][1:])


@pytest.fixture
def stored_monitor():
    files, said = open_archive("monitor")
    return Monitor.restore(files["monitor"]), said


def assert_same_tallies(monitor, expected):
    assert_holds(monitor.tallies(), expected["tallies"])
    assert_holds(monitor.counts(), expected["counts"])
    # Version 1 had no way to tell the text "north|south" from two fields.
    by_key = {key.replace("\\|", "|"): each for key, each in monitor.key_tallies().items()}
    assert by_key.keys() == expected["key_tallies"].keys()
    assert_holds(by_key, expected["key_tallies"])


def test_a_monitor_keeps_its_tallies_alerts_and_champions(stored_monitor):
    monitor, said = stored_monitor
    for opened in (monitor, Monitor.restore(monitor.snapshot())):
        assert_same_tallies(opened, said["stored"])
        for alert, expected in said["stored"]["alerts"].items():
            found = msgspec.to_builtins(opened.alerts()[alert])
            found["keys"] = [key.replace("\\|", "|") for key in found["keys"]]
            assert_holds(found, expected)
        for key, expected in zip((None, *KEYS), said["stored"]["model_sets"], strict=True):
            assert_holds(opened.model_set(key), {n: v for n, v in expected.items() if n != "key"})


def test_each_key_of_a_monitor_keeps_its_calibration(stored_monitor):
    monitor, said = stored_monitor
    answers = monitor.process(as_records(said["probes"]))
    answers = [each for each in answers if isinstance(each, IntervalRecord)]
    for answer, expected in zip(answers, said["first"], strict=True):
        assert (answer.model, answer.basis) == (expected["model"], "key")
        # Errors had just grown fourfold, and the narrow band is the noisier to relearn.
        for band, old, share in zip(answer.bands, expected["bands"], (0.25, 0.5), strict=True):
            assert_near(band.lower, band.upper, (old["lower"], old["upper"]), share)
    assert monitor.counts().keys == len(KEYS)


def test_what_waited_in_a_monitor_is_joined_and_scored_as_served(stored_monitor):
    monitor, said = stored_monitor
    assert Rejection not in map(type, monitor.process(as_records(said["labels"])))
    assert_same_tallies(monitor, said["after_labels"])
    monitor.process(as_records(said["late"]))
    counts, labels = monitor.counts(), said["after_labels"]["tallies"][0]["labels"]
    assert (counts.waiting_predictions, counts.early_labels) == (0, 0)
    assert monitor.tallies()[0].labels == labels + len(said["late"])


def test_a_spark_stream_resumes_from_its_checkpoint(tmp_path, program):
    program("java")
    files, said = open_archive("spark")
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        if name.startswith("checkpoint/sources/"):
            data = data.replace(b"FOLDER", bytes(tmp_path))
        (tmp_path / name).write_bytes(data)
    # A process has one Spark session, and other tests set up theirs differently.
    with multiprocessing.get_context("spawn").Pool(1) as process:
        first, rejected = process.apply(run_spark, (tmp_path, "2.json", said["later"]))
    for answer, expected in zip(first, said["first"], strict=True):
        for name in ("id", "key", "shard", "sequence", "model", "prediction", "basis"):
            assert answer[name] == expected[name]
        assert_near(answer["lower"], answer["upper"], (expected["lower"], expected["upper"]))
    assert rejected == said["rejected"]
