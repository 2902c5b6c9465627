import math
import pickle

import numpy as np
import pytest

import brute_force
from streamconf import Calibrator, InputError, Monitor, SettingsError, SnapshotError
from streamconf.intervals.settings import METHODS
from streams import in_batch, per_event, random_cuts


def noisy(seed, count=600, ties=False):
    rng = np.random.default_rng(seed)
    predictions = rng.normal(50, 10, count)
    actuals = predictions + rng.standard_t(3, count) * np.linspace(1, 3, count)
    return (predictions.round(), actuals.round()) if ties else (predictions, actuals)


@pytest.mark.parametrize("window", [1, 2, 3, 8, 9, 10, 64, 74, 500])
@pytest.mark.parametrize("level", [0.05, 0.5, 0.68, 0.9, 0.99])
@pytest.mark.parametrize(("delay", "ties"), [(0, False), (0, True), (1, True), (37, False)])
def test_split_equals_brute_force(window, level, delay, ties):
    predictions, actuals = noisy(window + delay, ties=ties)
    expected = brute_force.split_bounds(predictions, actuals, level, window, delay)
    for drive in (per_event, in_batch):
        assert drive(Calibrator(level, "split", window), predictions, actuals, delay) == expected


@pytest.mark.parametrize("errors", [np.arange(300.0), np.arange(300.0)[::-1], np.zeros(300)])
def test_split_on_ordered_errors(errors):
    expected = brute_force.split_bounds(np.zeros(300), errors, 0.8, 70, 0)
    assert in_batch(Calibrator(0.8, "split", 70), np.zeros(300), errors) == expected


@pytest.mark.parametrize("level", [0.68, 1 - 0.32])
def test_rank_is_exact_where_floats_are_one_too_high(level):
    calibrator = Calibrator(level, "split")
    calibrator.run(np.zeros(74), np.arange(1.0, 75.0))
    assert calibrator.predict_interval(0).upper == 51


@pytest.mark.parametrize(("window", "expected"), [(9, 0.9), (14, 14 / 15), (19, 0.9)])
def test_split_coverage_on_exchangeable_errors(window, expected):
    errors = np.random.default_rng(0).standard_cauchy(200_000)
    lower, upper = Calibrator(0.9, "split", window).run(np.zeros(len(errors)), errors)
    assert np.mean((lower <= errors) & (errors <= upper)) == pytest.approx(expected, abs=0.003)


@pytest.mark.parametrize("method", METHODS)
def test_unbounded_until_there_are_enough_labels(method):
    lower, upper = Calibrator(method=method).run(np.zeros(10), np.ones(10))
    assert lower[:9].tolist() == [-math.inf] * 9
    assert upper[:9].tolist() == [math.inf] * 9
    assert np.isfinite([lower[9], upper[9]]).all()


def test_labels_in_any_order_enter_the_window_as_they_arrive():
    calibrator = Calibrator(0.5, "split", window=3)
    intervals = [calibrator.predict_interval(prediction) for prediction in (0, 10, 20, 30)]
    for index, actual in ((3, 130), (0, 1), (2, 23), (1, 12)):
        calibrator.update(intervals[index], actual)
    assert calibrator.predict_interval(0).upper == 2


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("delay", [0, 5, 100, 10**12])
def test_batching_and_snapshots_change_nothing(method, delay):
    predictions, actuals = noisy(1)
    expected = per_event(Calibrator(method=method, window=50), predictions, actuals, delay)
    calibrator, bounds = Calibrator(method=method, window=50), []
    for rows in random_cuts(np.arange(len(actuals)), seed=delay):
        bounds += in_batch(calibrator, predictions[rows], actuals[rows], delay)
        calibrator = pickle.loads(pickle.dumps(calibrator))
    assert bounds == expected


def test_flush_delivers_the_labels_on_their_way():
    calibrator = Calibrator(0.5, "split")
    calibrator.run([0, 0, 0], [1, 2, 3], delay=3)
    assert calibrator.predict_interval(0).upper == math.inf
    calibrator.flush()
    assert calibrator.predict_interval(0).upper == 2


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, 1e200, None])
def test_bad_numbers_are_refused_and_change_nothing(bad):
    calibrator = Calibrator()
    calibrator.run(*noisy(2), delay=3)
    interval, before = calibrator.predict_interval(1.0), calibrator.snapshot()
    with pytest.raises(InputError, match="prediction must be a finite number"):
        calibrator.predict_interval(bad)
    with pytest.raises(InputError, match="actual must be a finite number"):
        calibrator.update(interval, bad)
    with pytest.raises(InputError, match="row 2: actual"):
        calibrator.run([1, 2, 3], [1, 2, bad])
    with pytest.raises(InputError, match="row 1: prediction"):
        calibrator.run([1, bad, 3], [1, 2, 3])
    assert calibrator.snapshot() == before


def test_misuse_is_named():
    calibrator = Calibrator()
    for call, message in [
        (lambda: calibrator.run([1, 2], [1]), "equally long"),
        (lambda: calibrator.run(["late"], [1]), "must be numbers.*late"),
        (lambda: calibrator.run([1], [1], delay=-1), "delay"),
        (lambda: calibrator.run([1], [1], delay="24h"), "delay"),
        (lambda: calibrator.run([1, 2, 3], [1, 2, 3], scales=[1, 2]), "one for each"),
        (lambda: calibrator.run([1, 2, 3], [1, 2, 3], quantiles=np.ones((3, 2))), "pair of"),
        (lambda: calibrator.predict_interval(np.ones(2)), r"prediction must .* not \[1. 1.\]"),
        (lambda: calibrator.predict_interval(1, quantiles=(1, 2, 3)), "pair of numbers"),
        (lambda: calibrator.predict_interval(1, scale=0), "scale must be positive"),
        (lambda: calibrator.update(12.5, 14.0), "takes an interval"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("confidence_level", 90),
        ("confidence_level", 0),
        ("confidence_level", 1),
        ("confidence_level", math.nan),
        ("confidence_level", [0.9, 0.9]),
        ("method", "jackknife"),
        ("window", 0),
        ("window", 2.5),
        ("window", 10**9),
        ("side", "left"),
        ("minimum", math.nan),
    ],
)
def test_wrong_settings_are_named(name, value):
    with pytest.raises(SettingsError, match=name):
        Calibrator(**{name: value})


def test_numpy_numbers_are_settings_too():
    assert (
        Calibrator(np.float64(0.8), window=np.int64(7)).settings
        == Calibrator(0.8, window=7).settings
    )


def test_damaged_snapshots_are_refused():
    good = Calibrator().snapshot()
    for snapshot, message in (
        (b"", "not a streamconf snapshot"),
        (good[:-1], "checksum"),
        (good[:-1] + b"\xff", "checksum"),
        (good[:10] + b"\xff\x00" + good[12:], "format version 255"),
        (Monitor().snapshot(), "of a Monitor"),
    ):
        with pytest.raises(SnapshotError, match=message):
            Calibrator.restore(snapshot)
