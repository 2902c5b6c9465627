import numpy as np
import pytest

from streamconf import IntervalRecord, Label, ModelSet, Monitor, Prediction, Rejection, RollingCVC
from streamconf.monitor import ShardReport
from streams import random_cuts

TRUTH = np.random.default_rng(99).normal(0, 100, 8_000).tolist()


def contest(spreads, delay=0, keys=1, seed=0):
    """`spreads` has each model's error size at each event, or NaN."""
    rng, records = np.random.default_rng(seed), []
    errors = {name: (rng.normal(size=len(each)) * each).tolist() for name, each in spreads.items()}
    for n, row in enumerate(zip(*errors.values(), strict=True)):
        named = {name: TRUTH[n] + e for name, e in zip(errors, row, strict=True) if e == e}
        records.append(Prediction(n, predictions=named, key=f"k{n % keys}", time=n))
        if n >= delay:
            records.append(Label(n - delay, TRUTH[n - delay], time=n))
    return records


def steps(*values, length=4_000):
    return np.repeat(values, length).astype(float)


def of_kind(kind, outputs):
    return [each for each in outputs if isinstance(each, kind)]


def reigns(intervals):
    served = [each.model for each in intervals]
    return [name for index, name in enumerate(served) if not index or name != served[index - 1]]


@pytest.mark.parametrize("method", ["adaptive", "split"])
def test_coverage_holds_across_a_switch(method):
    covered = []
    for seed in range(12):
        records = contest({"a": steps(1, 3), "b": steps(2, 2)}, delay=50, seed=seed)
        outputs = Monitor(method=method).process(records)
        intervals = of_kind(IntervalRecord, outputs)
        assert reigns(intervals) == ["a", "b"]
        [change] = [each for each in of_kind(ModelSet, outputs) if each.previous_champion]
        assert (change.champion, change.removed) == ("b", ("a",))
        after = of_kind(IntervalRecord, outputs[outputs.index(change) :])
        assert {each.model for each in after} == {"b"}
        covered += [each.lower <= TRUTH[each.id] <= each.upper for each in after[:300]]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.015)


def test_each_model_is_calibrated_as_if_it_were_alone():
    records = contest({"a": steps(1), "b": steps(5)}, delay=9, keys=3)
    alone = [
        Prediction(r.id, r.predictions["b"], r.key, r.time) if isinstance(r, Prediction) else r
        for r in records
    ]
    pinned = Monitor(pin="b")
    bounds = [
        [(each.lower, each.upper) for each in of_kind(IntervalRecord, outputs)]
        for outputs in (pinned.process(records), Monitor().process(alone))
    ]
    assert bounds[0] == bounds[1]
    assert (pinned.model_set().champion, pinned.model_set().members) == ("b", ("a",))


@pytest.mark.parametrize(
    ("loss", "of_error"),
    [
        ("squared", np.square),
        ("absolute", np.abs),
        ("pinball", lambda error: np.where(error > 0, 0.8 * error, -0.2 * error)),
    ],
)
def test_losses_reach_the_test_as_defined(loss, of_error):
    records = contest({"a": steps(1), "b": steps(1.05)})
    monitor, rolling = Monitor(loss=loss, quantile=0.8), RollingCVC(["a", "b"])
    monitor.process(records)
    errors = [[TRUTH[r.id] - value for value in r.predictions.values()] for r in records[::2]]
    rolling.update(of_error(np.array(errors)))
    assert list(monitor.model_set().pvalues.values()) == pytest.approx(rolling.pvalues, abs=0.002)
    assert list(monitor.model_set().mean_losses.values()) == pytest.approx(rolling.mean_losses)


def test_the_interval_score_forgives_a_bias_that_calibration_removes():
    records = contest({"noisy": steps(2), "biased": steps(1)})
    for record in records[::2]:
        record.predictions["biased"] += 5
    for loss, best in (("squared", "noisy"), ("interval_score", "biased")):
        monitor = Monitor(loss=loss)
        monitor.process(records)
        assert monitor.model_set().members == (best,)


@pytest.mark.parametrize("simplest", ["b", "c"])
def test_an_equal_champion_stays_and_the_simplest_member_succeeds_it(simplest):
    records = contest({"a": steps(1, 3), "b": steps(1, 1), "c": steps(1, 1)})
    outputs = Monitor(complexity={"a": 9, "b": 5, "c": 5, simplest: 1}).process(records)
    assert reigns(of_kind(IntervalRecord, outputs)) == ["a", simplest]


def test_models_come_and_go_and_batching_changes_nothing():
    nan = np.nan
    spreads = {
        "old": steps(2, 2, nan, nan, length=1_000),
        "new": steps(nan, 1, 1, 1, length=1_000),
        "late": steps(nan, nan, nan, 4, length=1_000),
    }
    records = contest(spreads, delay=20, keys=3)
    settings = {"model_window": 400, "per_key_models": True}
    whole = Monitor(**settings)
    outputs, monitor, pieces = whole.process(records), Monitor(**settings), []
    for piece in random_cuts(records, seed=1):
        pieces += monitor.process(piece)
        monitor = Monitor.restore(monitor.snapshot())
    assert repr(pieces) == repr(outputs)
    for key in ("k0", "k1", "k2"):
        served = [each for each in of_kind(IntervalRecord, outputs) if each.key == key]
        assert reigns(served) == ["old", "new"]
    assert set(whole.model_set().pvalues) == set(whole.counts().served) == {"new", "late"}


def test_each_key_can_have_its_own_champion():
    even = np.tile([1.0, 3.0], 2_000)
    monitor = Monitor(per_key_models=True, model_window=500)
    outputs = monitor.process(contest({"a": even, "b": 4 - even}, keys=2))
    assert [(i.key, i.model) for i in of_kind(IntervalRecord, outputs)[-2:]] == [
        ("k0", "a"),
        ("k1", "b"),
    ]
    assert monitor.model_set().members in (("a", "b"), ("b", "a"))
    assert monitor.model_set("k1").members == ("b",)


def test_all_partitions_serve_the_first_ones_choice():
    monitors = [Monitor(partition=n, partitions=2) for n in range(2)]
    records = contest({"a": steps(2), "b": steps(1)})
    model_sets = []
    for piece in random_cuts(records, seed=0):
        outputs = monitors[1].process(piece)
        assert not of_kind(ModelSet, outputs)
        for evidence in of_kind(ShardReport, outputs):
            for model_set in of_kind(ModelSet, monitors[0].receive(evidence)):
                model_sets.append(model_set)
                monitors[1].receive(model_set)
    assert model_sets[-1].members == ("b",)
    for monitor in monitors:
        assert monitor.process([Prediction("x", predictions={"a": 0, "b": 1})])[0].model == "b"


def test_missing_and_bad_forecasts():
    monitor = Monitor()
    outputs = monitor.process(
        [
            Prediction(1, 1.0, predictions={"b": 2.0}),
            Prediction(2, np.nan, predictions={"b": 2.0}),
            Prediction(3, predictions={"b": None, "c": np.inf}),
            Prediction(4, features={"x": 1}),
            Prediction(5, predictions={"": 1.0}),
            Prediction(6, predictions={f"m{n}": 1.0 for n in range(101)}),
            *(Prediction(f"n{n}", predictions={f"m{n}": 1.0}) for n in range(99)),
        ]
    )
    told = [each.reason if isinstance(each, Rejection) else each.model for each in outputs]
    assert told[:6] == ["default", "b", "bad_number", "missing_field", "bad_model", "bad_model"]
    assert told[-2:] == ["m97", "bad_model"]
    assert monitor.counts().missing["default"] == 99


def test_history_calibrates_and_counts_as_nothing_else():
    history = [Prediction(n, 0.0, f"k{n % 2}", actual=float(n)) for n in range(1, 39)]
    monitor = Monitor(method="split")
    assert monitor.warm_start([*history, Prediction(0, np.nan, actual=1.0)]) == 38
    assert (monitor.tallies()[0].labels, monitor.counts().rejected) == (0, {})
    own, pooled = monitor.process([Prediction(1, 0.0, "k1"), Prediction(2, 0.0, "other")])
    assert [(own.upper, own.basis), (pooled.upper, pooled.basis)] == [(35, "key"), (36, "pooled")]
