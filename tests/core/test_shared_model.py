"""What the default method learns across keys, horizons, seasons and features."""

import numpy as np
import pandas as pd
import pytest

from streamconf import Calibrator, Events, InputError, Label, Monitor, Prediction, SettingsError
from streamconf.times import DAY, HOUR, arrival_position, epoch_millis

START = epoch_millis("2030-01-01")
Z = 1.645  # of a 90% interval
IDEAL_SCORE = 4.125  # of that interval, on a standard normal


def scores(lower, upper, actuals):
    return upper - lower + 20 * np.maximum(np.maximum(lower - actuals, actuals - upper), 0)


def run_panel(frame, **settings):
    """Adds the bounds to rows with a key, time, target, prediction and actual."""
    rows, is_label = np.tile(np.arange(len(frame)), 2), np.repeat([False, True], len(frame))
    time, target = (frame[name].to_numpy()[rows] for name in ("time", "target"))
    order = np.argsort(arrival_position(time, target, is_label), kind="stable")
    events = frame.iloc[rows[order]]
    results = Monitor(**settings).run(
        Events.from_columns(
            row=rows[order],
            is_label=is_label[order],
            time=events.time,
            target_time=events.target,
            key=events.key,
            predictions={"model": events.prediction},
            actual=events.actual.where(is_label[order]),
        )
    )
    found = pd.DataFrame(results.intervals(), rows[order][results.answered])
    frame = frame.join(found[["lower", "upper", "basis"]])
    frame["is_covered"] = frame.actual.between(frame.lower, frame.upper)
    return frame, [notice for _, notice in results.notices]


@pytest.mark.parametrize("method", ["adaptive", "split", "aci"])
@pytest.mark.parametrize("power", [0, 0.5, 1])
def test_a_new_key_gets_an_interval_of_its_own_size(method, power):
    rng = np.random.default_rng(0)
    key, age = np.divmod(np.arange(1_000 * 15), 15)
    size, day = (10 ** rng.uniform(0, 5, 1_000))[key], rng.integers(0, 100, 1_000)[key] + age
    spread, time = 0.1 * size**power, START + day * DAY
    columns = {"key": key, "time": time, "target": time + DAY, "prediction": size}
    frame = pd.DataFrame(columns | {"actual": rng.normal(size, spread), "spread": spread})
    new = run_panel(frame, method=method)[0][(age < 9) & (day > 10)]
    assert set(new.basis) == {"pooled"}
    for _, decade in new.groupby(np.log10(new.prediction).astype(int)):
        assert decade.is_covered.mean() == pytest.approx(0.9, abs=0.03)
        width = (decade.upper - decade.lower) / (2 * Z * decade.spread)
        assert width.mean() == pytest.approx(1, abs=0.15)


def test_each_horizon_of_a_few_random_walks_is_covered():
    frames = []
    origin, key, horizon = np.indices((60, 5, 12)).reshape(3, -1) + np.array([[0], [0], [1]])
    for seed in range(15):
        walks = 100 + np.random.default_rng(seed).normal(size=(5, 72)).cumsum(1)
        times = {"time": START + origin * DAY, "target": START + (origin + horizon) * DAY}
        values = {"prediction": walks[key, origin], "actual": walks[key, origin + horizon]}
        frames.append(run_panel(pd.DataFrame({"key": key, "horizon": horizon} | times | values))[0])
    bounded = pd.concat(frames).query("basis != 'warming_up'")
    assert bounded.groupby("horizon").is_covered.mean().between(0.87, 0.95).all()


@pytest.mark.parametrize("level", [0.9, 0.95])
def test_a_launch_gets_bounds_of_its_own_order(level):
    rng = np.random.default_rng(0)
    month, key, horizon = np.indices((60, 40, 6)).reshape(3, -1) + np.array([[0], [0], [1]])
    series = 10 ** rng.uniform(0, 6, (40, 1)) * rng.lognormal(0, 0.2, (40, 66))
    series[0] = np.clip(2.5 ** (np.arange(66) - 30.0), 0, 2_000).round()
    times = {"time": START + month * 30 * DAY, "target": START + (month + horizon) * 30 * DAY}
    values = {"prediction": series[key, month], "actual": series[key, month + horizon]}
    frame, _ = run_panel(pd.DataFrame({"key": key} | times | values), confidence_level=level)
    assert frame.upper[(key == 0) & (month > 0)].max() < 20 * 2_000


@pytest.mark.parametrize(
    ("period", "has_times"), [(7, False), (288, False), (1_000, False), (24, True)]
)
def test_seasons_of_any_length(period, has_times):
    step = np.arange(20_000)
    angle = 2 * np.pi * step / period
    spread = np.exp(np.cos(angle))
    actuals = np.random.default_rng(0).normal(3 * (np.sin(angle) > 0.5), spread)
    kept = np.random.default_rng(1).random(len(step)) < (0.3 if has_times else 1)  # no one phase
    actuals, times = actuals[kept], START + step[kept] * HOUR if has_times else None
    bounds = Calibrator().run(0 * actuals, actuals, times=times)
    assert scores(*bounds, actuals)[len(actuals) // 2 :].mean() < 1.2 * IDEAL_SCORE * spread.mean()


def weather(count=12_000):
    rng = np.random.default_rng(0)
    sky, wind = rng.choice(["sun", "rain", None], count, p=[0.8, 0.1, 0.1]), rng.normal(size=count)
    spread = np.where(sky == "rain", 4.0, 1.0)
    return {"sky": sky, "wind": wind}, rng.normal(2 * wind, spread), spread


def test_features_set_the_centre_and_the_width():
    features, actuals, spread = weather()
    lower, upper = Calibrator().run(0 * actuals, actuals, features=features)
    assert scores(lower, upper, actuals)[4_000:].mean() < 1.25 * IDEAL_SCORE * spread.mean()
    assert (
        scores(*Calibrator().run(0 * actuals, actuals), actuals)[4_000:].mean()
        > 2 * IDEAL_SCORE * spread.mean()
    )
    is_covered = ((lower <= actuals) & (actuals <= upper))[4_000:]
    assert is_covered[spread[4_000:] > 1].mean() == pytest.approx(0.9, abs=0.035)


def test_features_and_times_give_the_same_through_every_call():
    features, actuals, _ = weather(600)
    features["wind"][::7], times = np.nan, START + np.arange(600) * HOUR
    frame = pd.DataFrame(features | {"is_late": actuals > 1})
    _, expected = Calibrator().run(0 * actuals, actuals, features=frame, times=times)
    rows, calibrator, found = frame.to_dict("records"), Calibrator(), []
    for row, time, actual in zip(rows, times.tolist(), actuals, strict=True):
        found.append(calibrator.predict_interval(0.0, features=row, time=time))
        calibrator.update(found[-1], actual)
    assert [each.upper for each in found] == expected.tolist()
    records = [
        Prediction(n, 0.0, None, times[n], actuals[n], features=row | {"ignored": n})
        for n, row in enumerate(rows)
    ]
    outputs = Monitor(features=list(frame)).process(records)
    assert [each.upper for each in outputs] == expected.tolist()


@pytest.mark.parametrize(("batch", "useless"), [(1, 10), (1_000, 0), (5_000, 10)])
def test_independent_errors_cost_next_to_nothing_and_raise_no_alert(batch, useless):
    rng, count = np.random.default_rng(batch), 40_000
    predictions = rng.normal(100, 10, count)
    actuals = rng.normal(predictions)
    rows = np.repeat(np.arange(count).reshape(-1, batch), 2, axis=0).ravel()
    is_label = np.arange(2 * count) // batch % 2 == 1
    features = {
        f"x{n}": (
            rng.normal(size=count) if n % 2 else rng.integers(0, 5 * n + 2, count).astype(str)
        )[rows]
        for n in range(useless)
    }
    means = []
    for method in ("adaptive", "split"):
        columns = {"actual": np.where(is_label, actuals[rows], np.nan), "features": features}
        named = {"model": predictions[rows]}
        events = Events.from_columns(row=rows, is_label=is_label, predictions=named, **columns)
        results = Monitor(method=method).run(events)
        bounds = results.intervals()
        means.append(scores(bounds["lower"], bounds["upper"], actuals)[max(batch, 500) :].mean())
        assert results.notices == []
    assert means[0] < 1.015 * means[1]


def test_bad_features_are_named():
    many = {f"x{n}": 0.0 for n in range(21)}
    with pytest.raises(InputError, match="20 features, not 21"):
        Calibrator().predict_interval(0.0, features=many)
    with pytest.raises(SettingsError, match="number of features"):
        Monitor(features=list(many))
    with pytest.raises(InputError, match="by name"):
        Calibrator().run([0.0], [0.0], features=[[1.0]])
    with pytest.raises(InputError, match="'x' has 2 values for 1 rows"):
        Calibrator().run([0.0], [0.0], features={"x": [1, 2]})


@pytest.mark.parametrize("method", ["adaptive", "split"])
def test_counts_get_whole_bounds_that_cover(method):
    rng = np.random.default_rng(0)
    means = rng.uniform(0.2, 20, 10_000)
    counts = rng.poisson(means)
    lower, upper = Calibrator(method=method, minimum=0, integer=True).run(means, counts)
    assert (np.array([lower, upper])[:, 9:] % 1 == 0).all()
    assert np.mean((lower <= counts) & (counts <= upper)) == pytest.approx(0.905, abs=0.015)
    real = Calibrator(method=method, minimum=0).run(means, counts)
    assert np.mean((upper - lower)[9:]) < np.mean((real[1] - real[0])[9:]) - 0.5


def test_each_band_has_its_own_basis():
    monitor = Monitor([0.5, 0.95])
    monitor.process(r for n in range(60) for r in (Prediction(n, 0.0, n % 12), Label(n, n % 7)))
    columns = monitor.run(Events.from_records([Prediction("a", 0.0, 3)])).intervals()
    assert [columns[f"basis_{level}"][0] for level in (0.5, 0.95)] == ["key", "pooled"]
