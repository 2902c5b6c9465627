"""State outlives changes to the adaptive method, and is checked before a kernel trusts it."""

import pickle
from collections import namedtuple

import numpy as np
import pytest
from scipy.signal import lfilter

from streamconf import (
    Calibrator,
    CoverageAlarm,
    IntervalRecord,
    Label,
    Monitor,
    Prediction,
    RollingCVC,
    SnapshotError,
    snapshots,
)
from streamconf.intervals.adaptive import state

# Biased and autocorrelated, so that a plain window would be several times too wide.
ACTUALS = 5 + lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(20, 1_100)))


def records(start, stop):
    for step in range(start, stop):
        for key, actuals in enumerate(ACTUALS):
            yield from [Label(f"{key}/{step - 1}", actuals[step - 1])] * (step > 0)
            yield Prediction(f"{key}/{step}", 0.0, key)


def with_changed_arrays(kind, snapshot, change):
    facts, arrays = snapshots.unpack(kind, snapshot)
    change(arrays)
    return snapshots.pack(kind, facts, arrays)


def scramble_what_was_learned(arrays):
    """Another revision may lay its state out in any way."""
    for name in arrays:
        if name.endswith(("learned", "shared", "summaries", "_levels", "phases", "advice")):
            arrays[name] = np.full(7, 1e9)


def widths_and_coverage(outputs):
    intervals = [each for each in outputs if isinstance(each, IntervalRecord)]
    actuals = [ACTUALS[*map(int, each.id.split("/"))] for each in intervals]
    covered = [each.lower <= y <= each.upper for each, y in zip(intervals, actuals, strict=True)]
    return np.array([each.upper - each.lower for each in intervals]), np.mean(covered)


@pytest.fixture(params=["a new revision", "two experts swapped"])
def upgrade(request, monkeypatch):
    if request.param == "a new revision":
        return lambda: monkeypatch.setattr(state, "REVISION", state.REVISION + 1)
    first, second, *others = state.Frames._fields
    swapped = namedtuple("Frames", (second, first, *others))
    return lambda: monkeypatch.setattr(state, "Frames", swapped)


def test_a_monitor_of_another_revision_is_rebuilt_from_its_facts(upgrade):
    old, plain = Monitor(), Monitor(method="split")
    old.process(records(0, 1_000))
    snapshot = with_changed_arrays("Monitor", old.snapshot(), scramble_what_was_learned)
    with pytest.raises(SnapshotError, match="not in this release's form"):
        Monitor.restore(snapshot)
    upgrade()
    new = Monitor.restore(snapshot)
    assert new.is_migrated
    assert (new.tallies(), new.counts()) == (old.tallies(), old.counts())
    expected, _ = widths_and_coverage(old.process(records(1_000, 1_100)))
    widths, coverage = widths_and_coverage(new.process(records(1_000, 1_100)))
    assert widths[:20].mean() == pytest.approx(expected[:20].mean(), rel=0.25)
    assert coverage == pytest.approx(0.9, abs=0.025)
    assert (
        widths.mean() < widths_and_coverage(plain.process(records(0, 1_100)))[0][-2_000:].mean() / 3
    )


def test_a_calibrator_of_another_revision_takes_its_waiting_intervals(upgrade):
    old = Calibrator([0.5, 0.9])
    old.run(np.zeros(1_000), ACTUALS[0, :1_000])
    waiting = pickle.dumps(old.predict_interval(0.0))
    snapshot = with_changed_arrays("Calibrator", old.snapshot(), scramble_what_was_learned)
    upgrade()
    new, widths = Calibrator.restore(snapshot), []
    for calibrator in (old, new):
        calibrator.update(pickle.loads(waiting), ACTUALS[0, 1_000])
        lower, upper = calibrator.run(np.zeros(30), ACTUALS[0, 1_001:1_031])
        widths.append(np.mean(upper - lower))
    assert widths[1] == pytest.approx(widths[0], rel=0.25)


def test_the_method_does_not_change_without_its_revision():
    """If this fails, raise `REVISION`, and then put the new figures here."""
    monitor = Monitor()
    monitor.process(
        Prediction(n, n % 7, (n % 3, n % 2), n * 3_600_000, actual, features={"x": n % 5})
        for n, actual in enumerate(ACTUALS[:3].ravel())
    )
    assert (state.REVISION, monitor.tallies()[0].mean_width) == pytest.approx((2, 5.7672615))


def stored_objects():
    monitor, calibrator, rolling = (
        Monitor([0.5, 0.9], window=20),
        Calibrator(),
        RollingCVC(["a", "b"], 100),
    )
    monitor.process(
        Prediction(n, n, n % 3, predictions={"b": 0}, actual=None if n > 300 else n % 7)
        for n in range(310)
    )
    monitor.process([Label(305, 0.0)])
    calibrator.run(np.zeros(50), ACTUALS[0, :50], delay=3)
    rolling.update(ACTUALS[:2, :203].T)
    return [monitor, calibrator, rolling, CoverageAlarm()]


@pytest.mark.parametrize("index", range(4))
def test_any_array_that_is_one_short_is_refused(index):
    stored = stored_objects()[index]
    kind, snapshot = type(stored).__name__, stored.snapshot()
    arrays = snapshots.unpack(kind, snapshot)[1]
    for name in (name for name in arrays if len(arrays[name])):
        short = with_changed_arrays(kind, snapshot, lambda a, n=name: a.update({n: a[n][:-1]}))
        with pytest.raises(SnapshotError, match="the snapshot's"):
            type(stored).restore(short)


@pytest.mark.parametrize(
    ("name", "field"),
    [("join.entries", "row"), ("join.ids.slots", "later"), ("streams.allotments", "row")],
)
def test_an_index_out_of_bounds_is_refused(name, field):
    snapshot = stored_objects()[0].snapshot()
    changed = with_changed_arrays("Monitor", snapshot, lambda a: a[name][field].fill(10**6))
    with pytest.raises(SnapshotError, match="point outside"):
        Monitor.restore(changed)
