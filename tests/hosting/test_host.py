import copy
import doctest
import io
import math
import random

import msgspec
import pandas as pd
import pytest
import skops.io
from river import base, facto, linear_model, preprocessing
from sklearn.linear_model import Ridge

import streamconf_connectors.hosting
from streamconf.errors import InputError, SettingsError
from streamconf.monitor import Label, Monitor, Prediction
from streamconf_connectors.hosting import Host, dump_learner, dump_linear

RIDGE = skops.io.dumps(Ridge(alpha=0).fit(pd.DataFrame({"x": [0, 1]}), [0, 2]))


class Diary(base.Regressor):
    """Writes what it is taught where tests can read it, and predicts how much that was."""

    lessons = None

    def __init__(self, start=0):
        self.start = start

    def predict_one(self, x):
        return self.start + 0 * x["x"]

    def learn_one(self, x, y):
        Diary.lessons.append((x["x"], y))
        self.start += 1
        if "spoil" in x:
            self.spoiled = lambda: None


@pytest.fixture
def lessons(monkeypatch):
    monkeypatch.setattr(Diary, "lessons", [])
    return Diary.lessons


@pytest.fixture
def calls(monkeypatch):
    sizes, predict = [], Ridge.predict
    monkeypatch.setattr(Ridge, "predict", lambda m, X: sizes.append(len(X)) or predict(m, X))
    return sizes


def hosting(data, max_waiting=100, **caps):
    host = Host(max_waiting, **caps)
    host.add("m", data)
    return host


def row(id_, x, **fields):
    return Prediction(id_, features={"x": x}, **fields)


def filled(host, records, monitor=None):
    for batch in host.batches(records):
        (monitor or Monitor()).run(*batch)
    return [each.predictions["m"] for each in records if getattr(each, "predictions", None)]


def restored(host, max_waiting=100):
    return Host.restore(io.BytesIO(b"".join(host.snapshot_parts())), max_waiting)


def test_a_static_model_is_called_once_and_not_for_entries_that_stand(calls):
    host, plain = hosting(RIDGE), Prediction("plain", 1.0)
    records = [row(0, 1), plain, row(1, 2, predictions={"m": 9.0, "own": 1.0}), row(2, 3)]
    assert filled(host, records) == pytest.approx([2, 9, 6])
    host.fill(records)
    assert (calls, plain.predictions, records[2].predictions["own"]) == ([2], None, 1.0)


def test_bad_rows_cost_only_their_own_answers(calls, caplog):
    host, bad = hosting(RIDGE), {3: "text", 400: None, 999: 1e100}
    answers = filled(host, [row(i, bad.get(i, i)) for i in range(1000)])
    assert answers == pytest.approx([None if i in bad else 2 * i for i in range(1000)])
    assert host.failures == {"m": 3}
    assert len(calls) < 100
    assert [record.model for record in caplog.records] == ["m"]


@pytest.mark.parametrize("size", [1, 37, 5000])
def test_a_model_that_keeps_raising_is_paused_and_comes_back(calls, size):
    host, records = hosting(RIDGE), [row(i, None if i < 3050 else 1) for i in range(3110)]
    for start in range(0, len(records), size):
        host.fill(records[start : start + size])
    assert [each.predictions["m"] is None for each in records] == [True] * 3099 + [False] * 11
    assert host.failures == {"m": 3099}
    assert len(calls) < 170


def test_a_learner_learns_each_id_once_and_after_predicting_it(lessons):
    records = [
        *(row(7, 1), row("7", 2), Label("7", math.nan), Label("7", 10), Label(7, 11)),
        *(Label("early", 20), Label("early", 21), row("early", 3)),
        *(row("known", 4, actual=30), Label("known", 31), row("known", 5, actual=32)),
        *(row("never", 6), row("", 7, actual=1), row("infinite", 8, actual=math.inf)),
        *(Prediction("plain", 1.0), Label("plain", 1), row("plain", 9)),
    ]
    answers = filled(hosting(dump_learner(Diary())), records)
    assert [answers[n] for n in (0, 2, 3, 5)] == [0, 1, 2, 3]
    assert lessons == [(1, 10), (3, 21), (4, 30)]


def test_a_learner_learns_only_what_the_monitor_accepted(lessons):
    records = [row("a", 1, time=0), Label("a", 99_999, 1), Label("a", 5, 2)]
    records += [row("bad scale", 2, scale=-1.0), Label("bad scale", 6), row("late", 3, time=3)]
    records += [*(row(n, 4, time=10**7 + n) for n in range(100)), Label("late", 7, 10**7 + 100)]
    monitor = Monitor(maximum=100, max_wait="1h")
    filled(hosting(dump_learner(Diary()), 1_000), records, monitor)
    assert monitor.counts().rejected == {"outside_limits": 1, "bad_number": 1, "late_label": 1}
    assert lessons == [(1, 5)]


def test_fill_asks_a_learner_and_teaches_it_nothing(lessons):
    record = row(0, 1, actual=2)
    hosting(dump_learner(Diary(7))).fill([record])
    assert (record.predictions, lessons) == ({"m": 7}, [])


@pytest.mark.parametrize(
    "caps",
    [{"max_waiting": 100}, {"max_waiting": 9_999, "max_waiting_bytes": 100 * len('{"x":0}')}],
)
def test_learners_go_on_when_labels_are_later_than_their_features_can_wait(lessons, caps):
    host = hosting(dump_learner(Diary()), **caps)
    filled(host, [each for i in range(5_000) for each in (row(i, 0), Label(i - 1_000, i))])
    assert 50 < len(lessons) < 400


def test_a_learner_that_keeps_raising_is_paused(monkeypatch):
    host, calls = hosting(dump_learner(Diary())), []
    for method in ("predict_one", "learn_one"):
        monkeypatch.setattr(Diary, method, lambda *_: calls.append(1) / 0)
    assert filled(host, [row(i, i, prediction=0, actual=1) for i in range(1000)]) == [None] * 1000
    assert (host.failures, len(calls)) == ({"m": 2000}, 2 * 109)


def test_adding_replacing_and_removing(lessons):
    data = dump_learner(Diary())
    host = hosting(data)
    monitor = Monitor()
    filled(host, [row(0, 0, actual=1), row("before", 1)], monitor)
    host.add("m", data)
    with pytest.raises(InputError, match="model 'm'"):
        host.add("m", b"broken")
    assert filled(host, [row(1, 0)], monitor) == [1]
    host.add("m", dump_learner(Diary(50)))
    assert filled(host, [Label("before", 1), row(2, 0, actual=1), row(3, 0)], monitor) == [50, 51]
    host.remove("m")
    assert (host.names, filled(host, [row(4, 0)])) == ([], [])
    with pytest.raises(SettingsError, match="'m'"):
        host.remove("m")


def test_a_learner_matches_river_run_by_hand():
    model = preprocessing.StandardScaler() | linear_model.LinearRegression()
    host, records, expected = hosting(dump_learner(model)), [], []
    for i in range(200):
        records.append(Prediction(i, features={"x": i % 7, "gap": None, "absurd": 1e300}))
        expected.append(model.predict_one({"x": i % 7}))
        if i >= 5:
            records.append(Label(i - 5, 3.0 * ((i - 5) % 7)))
            model.learn_one({"x": (i - 5) % 7}, 3.0 * ((i - 5) % 7))
    assert filled(host, records) == expected


@pytest.mark.parametrize("seed", range(4))
def test_batches_snapshots_and_journals_change_nothing(seed):
    chance, records = random.Random(seed), []
    for i in range(600):
        id_ = i // 2 + chance.randrange(15)
        x = "text" if chance.random() < 0.05 else chance.random()
        features = {"x": x, f"new{i % 97}": 1.0}
        records.append(chance.choice([Label(str(id_), 2.0), Prediction(id_, features=features)]))
    whole = hosting(dump_linear(1, {"x": 2}), max_waiting=8)
    whole.add("scaled", dump_learner(preprocessing.StandardScaler() | linear_model.PARegressor()))
    # This one draws random weights when it predicts, so a journal has to ask it again.
    whole.add("factors", dump_learner(facto.FMRegressor(seed=1)))
    host, expected = restored(whole, 8), copy.deepcopy(records)
    filled(whole, expected)
    monitor = Monitor()
    cuts = sorted(chance.sample(range(600), 20))
    for start, end in zip([0, *cuts], [*cuts, 600], strict=True):
        successor = restored(host, 8)
        filled(host, records[start:end], copy.deepcopy(monitor))
        journal = [msgspec.convert(msgspec.to_builtins(r), type(r)) for r in records[start:end]]
        filled(successor, journal, monitor)
        host = successor
    assert records == expected
    assert host.failures == whole.failures
    assert 0 < host.failures["m"] < 50


def test_a_wrong_key_is_raised_and_loses_nothing(monkeypatch, lessons):
    host = hosting(dump_learner(Diary()))
    filled(host, [row(0, 0, actual=1)])
    for key, cause in [("x" * 32, "another STREAMCONF_SIGNING_KEY"), ("", "KEY is not set")]:
        snapshot = io.BytesIO(b"".join(host.snapshot_parts()))
        with monkeypatch.context() as patch:
            patch.setenv("STREAMCONF_SIGNING_KEY", key)
            host = Host.restore(snapshot, 100)
            with pytest.raises(SettingsError, match=cause):
                host.report_errors()
    assert filled(restored(host), [row(1, 0)]) == [1]


@pytest.mark.parametrize(("loads_up_to", "answer"), [(0, 0), (-1, None)])
def test_a_learner_that_no_longer_loads(monkeypatch, lessons, caplog, loads_up_to, answer):
    def set_state(self, state):
        assert state["start"] <= loads_up_to
        vars(self).update(state)

    host = hosting(dump_learner(Diary()))
    host.add("line", dump_linear(1, {}))
    filled(host, [row(0, 0, actual=1)])
    with monkeypatch.context() as patch:
        patch.setattr(Diary, "__setstate__", set_state, raising=False)
        host = restored(host)
    host.report_errors()
    assert host.failures == {"m": 1, "line": 0}
    assert [(each.levelname, each.model) for each in caplog.records] == [("ERROR", "m")]
    assert filled(host, [row(1, 0)]) == [answer]
    if answer is None:  # going back to the old library brings back what it had learned
        assert filled(restored(host), [row(2, 0)]) == [1]


def test_restoring_static_models_needs_no_key(monkeypatch):
    monkeypatch.delenv("STREAMCONF_SIGNING_KEY")
    assert restored(Host(1)).names == []
    assert filled(restored(hosting(RIDGE)), [row(0, 2)]) == pytest.approx([4])


def test_a_learner_that_cannot_be_pickled_starts_anew(lessons):
    host = hosting(dump_learner(Diary()))
    filled(host, [Prediction(0, actual=1, features={"x": 1, "spoil": 1})])
    successor = restored(host)
    assert filled(host, [row(1, 1)]) == filled(successor, [row(1, 1)]) == [0]
    assert host.failures == successor.failures == {"m": 1}


@pytest.mark.parametrize("name", streamconf_connectors.hosting.__all__)
def test_each_exported_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exported = getattr(streamconf_connectors.hosting, name)
    example = doctest.DocTestFinder().find(exported)[0]
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


def test_an_actual_for_a_moment_teaches_each_of_its_forecasts_once(lessons):
    host, monitor = Host(max_waiting=10), Monitor()
    host.add("diary", dump_learner(Diary()))
    records = [
        Prediction(key=key, time=time, target_time=target, features={"x": x})
        for x, (key, time, target) in enumerate(
            [("a", 1, 3), ("a", 2, 3), ("b", 2, 3), ("a", 2, 4)]
        )
    ]
    records += [Label(key="a", target_time=3, actual=7.0)] * 2
    records.append(Prediction(key="a", time=3, target_time=3, features={"x": 4}))
    for record in records:
        for events, learners in host.batches([record]):
            monitor.run(events, learners)
    assert lessons == [(0, 7.0), (1, 7.0), (4, 7.0)]
