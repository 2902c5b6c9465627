import pickle

import numpy as np
import pytest
from scipy.signal import lfilter

from streamconf import Calibrator, IntervalRecord, Label, Monitor, Prediction

COUNT = 20_000
NOISE = np.random.default_rng(0).normal(size=COUNT)
TIME = np.arange(COUNT)
IS_RARE = np.random.default_rng(1).random(COUNT) < 0.1
HOSTILE = {
    "linear growth": NOISE * (1 + TIME),
    "exponential growth": NOISE * 1.001**TIME,
    "errors that only rise": 1.001**TIME,
    "a jump up": NOISE * np.where(TIME > 5_000, 1_000, 1),
    "a jump down": NOISE * np.where(TIME > 5_000, 1, 1_000),
    "a shift": NOISE + np.where(TIME > 5_000, 1_000, 0),
    "mostly zeros": NOISE * IS_RARE,
    "mostly zeros, never negative": np.abs(NOISE) * IS_RARE,
    "zeros, then noise": NOISE * (TIME > 5_000),
    "a constant": np.full(COUNT, 3.3),
    "one huge value": np.where(TIME == 5_000, 1e12, NOISE),
    "a huge value at the start": np.where(TIME == 9, 1e12, NOISE),
}


def bounds(errors, delay=0, **settings):
    return Calibrator(**settings).run(np.zeros(len(errors)), errors, delay)


def coverage(lower, upper, actuals):
    return np.mean((lower <= actuals) & (actuals <= upper))


def score_ratio(predictions, actuals, delay=0):
    """The interval score against a plain window's."""
    scores = []
    for method in ("adaptive", "split"):
        lower, upper = Calibrator(method=method).run(predictions, actuals, delay)
        outside = np.maximum(np.maximum(lower - actuals, actuals - upper), 0)
        scores.append((upper - lower + 20 * outside)[delay + 500 :].mean())
    return scores[0] / scores[1]


def not_finite(records, path=""):
    """The fields, at any depth, that hold an infinity or a NaN."""
    if records.dtype.names is None:
        return [] if np.isfinite(records).all() else [path]
    names = records.dtype.names
    return [field for name in names for field in not_finite(records[name], f"{path}.{name}")]


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.parametrize(("delay", "least"), [(0, 0.898), (1_000, 0.875)])
def test_coverage_holds_and_width_recovers(name, delay, least):
    errors = HOSTILE[name]
    lower, upper = bounds(errors, delay)
    assert np.isfinite(upper - lower)[delay + 9 :].all()
    assert coverage(lower[delay + 9 :], upper[delay + 9 :], errors[delay + 9 :]) > least
    assert coverage(lower[-8_000:], upper[-8_000:], errors[-8_000:]) > 0.89
    needed = 2 * np.quantile(np.abs(errors[-1_000:]), 0.96)
    assert np.mean((upper - lower)[-1_000:]) < 1.3 * needed


@pytest.mark.parametrize("spikes", [20, 200])
@pytest.mark.parametrize(("delay", "most"), [(0, 1_000), (1_000, 3_100)])
def test_width_recovers_soon_after_a_run_of_spikes(spikes, delay, most):
    errors = NOISE.copy()
    errors[5_000 : 5_000 + spikes] = 1e12
    lower, upper = bounds(errors, delay)
    assert (upper - lower)[5_000 + spikes + most :].max() < 2 * 3.29


def test_a_spread_that_keeps_switching_is_covered_with_late_labels():
    time = np.arange(100_000)
    errors = np.random.default_rng(0).normal(size=len(time)) * np.where(time // 2_000 % 2, 1_000, 1)
    lower, upper = bounds(errors, 1_000)
    assert np.isfinite(upper - lower)[1_009:].all()
    assert coverage(lower[1_009:], upper[1_009:], errors[1_009:]) > 0.88


def test_a_plain_window_fails_on_steady_growth():
    errors = HOSTILE["errors that only rise"]
    assert coverage(*bounds(errors, method="split"), errors) < 0.1


@pytest.mark.parametrize("delay", [0, 40])
def test_the_guarantee_holds_against_labels_chosen_to_miss(delay):
    calibrator, waiting, misses, count = Calibrator(), [], 0, 12_000
    for _ in range(count):
        interval = calibrator.predict_interval(0.0)
        actual = interval.upper + 1 if interval.upper < 1e90 else 0.0
        misses += actual > interval.upper
        waiting.append((interval, actual))
        if len(waiting) > delay:
            calibrator.update(*waiting.pop(0))
    assert 30 < misses <= 0.05 * count + 280 + 4 * delay + (delay + 1)


def test_a_side_is_unbounded_while_its_debt_is_past_the_ceiling():
    calibrator = Calibrator()
    calibrator.run(np.zeros(500), NOISE[:500])
    calibrator._levels["calibration"]["upper_debt"] = 281
    lower, upper = calibrator.run(np.zeros(100), NOISE[500:600])
    assert np.isfinite(lower).all()
    assert np.isinf(upper).tolist() == [True] * 21 + [False] * 79  # each cover repays 0.049


@pytest.mark.parametrize("delay", [0, 50])
def test_costs_under_one_percent_on_independent_errors(delay):
    predictions = np.random.default_rng(2).normal(100, 10, COUNT)
    assert score_ratio(predictions, predictions + NOISE, delay) < 1.01


def test_very_late_labels_on_independent_errors_are_not_over_covered():
    runs = np.random.default_rng(4).normal(size=(10, 8_000))
    covered = [coverage(*np.array(bounds(run, 1_500))[:, 3_000:], run[3_000:]) for run in runs]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.006)


def test_late_labels_on_dependent_errors_do_no_harm():
    errors = lfilter([1], [1, -0.98], NOISE)
    assert score_ratio(np.zeros(COUNT), errors, delay=300) < 1.03


@pytest.mark.parametrize(
    ("errors", "most"),
    [
        pytest.param(lambda size: NOISE + 5, 0.4, id="bias"),
        pytest.param(lambda size: lfilter([1], [1, -0.9], NOISE), 0.5, id="memory"),
        pytest.param(lambda size: NOISE * np.where(TIME // 200 % 2, 10, 1), 0.85, id="bursts"),
        pytest.param(lambda size: NOISE + 10 * (TIME % 12 == 0), 0.5, id="season"),
        pytest.param(lambda size: NOISE * size, 0.65, id="proportional"),
    ],
)
def test_tighter_than_a_window_where_errors_have_structure(errors, most):
    predictions = np.random.default_rng(3).lognormal(3, 1, COUNT)
    assert score_ratio(predictions, predictions + errors(predictions / 5)) < most


@pytest.mark.parametrize("unit", [2.0**-40, 1e-9, 1_000.0, 2.0**60])
def test_results_scale_with_the_unit(unit):
    predictions, actuals = np.sin(TIME / 9), np.sin(TIME / 9) + HOSTILE["a jump up"]
    expected = np.array(Calibrator().run(predictions, actuals, 3))
    scaled = np.array(Calibrator().run(predictions * unit, actuals * unit, 3))
    np.testing.assert_allclose(scaled / unit, expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_wild_numbers_give_ordered_bounds(seed):
    rng = np.random.default_rng(seed)
    sizes = 10.0 ** np.repeat(rng.choice([-300, -99, -5, 0, 12, 99], (3, 30)), 50, axis=1)
    predictions, actuals = sizes[:2] * rng.choice([-1, 0, 0.3, 1], (2, 1_500))
    scales = np.maximum(sizes[2], 1e-99) if seed % 2 else 1.0
    calibrator = Calibrator([0.5, 0.9])
    lower, upper = calibrator.run(predictions, actuals, seed % 3, scales=scales)
    assert (lower <= upper).all()
    levels = calibrator._levels
    for learned in (calibrator._head["learned"], levels["key_level"], levels["shared_level"]):
        assert not_finite(learned) == []


def test_a_level_that_needs_more_than_the_window_still_gets_bounds():
    lower, upper = bounds(NOISE, confidence_level=0.999)
    assert np.isfinite(upper[999:]).all()
    assert coverage(lower, upper, NOISE) == pytest.approx(0.999, abs=0.0007)


def test_keys_that_never_return_get_adaptive_intervals_from_the_pool():
    errors = HOSTILE["exponential growth"][:5_000]
    monitor = Monitor(max_keys=100)
    monitor.process(Prediction(i, 0.0, key=i, actual=error) for i, error in enumerate(errors))
    [tally] = monitor.tallies()
    assert tally.pooled == 4_991
    assert tally.coverage == pytest.approx(0.9, abs=0.007)


def test_a_key_soon_leaves_a_pool_of_keys_whose_errors_differ_in_size():
    keys, sizes = 200, 10.0 ** (TIME[:3_000] % 5)
    outputs = Monitor().process(
        Prediction(i, 0.0, key=i % keys, actual=error)
        for i, error in enumerate(NOISE[:3_000] * sizes)
    )
    widths = [each.upper - each.lower for each in outputs if isinstance(each, IntervalRecord)]
    by_size = (widths / (3.29 * sizes))[9 * keys :].reshape(-1, 5).mean(axis=0)
    assert by_size.max() < 1.35


def snapshot_size(keys, labels):
    monitor = Monitor(max_waiting=10)
    for round_ in range(labels):
        ids = range(round_ * keys, (round_ + 1) * keys)
        monitor.process(r for i in ids for r in (Prediction(i, 0, i % keys), Label(i, i % 7)))
    return len(monitor.snapshot())


@pytest.mark.parametrize(("labels", "most"), [(1, 1_500), (600, 16_000)])
def test_memory_for_each_key(labels, most):
    """A difference, since a model has a fixed cost too."""
    assert (snapshot_size(400, labels) - snapshot_size(100, labels)) / 300 < most


def test_memory_of_a_calibrator_is_bounded():
    calibrator = Calibrator()
    calibrator.run(np.zeros(COUNT), NOISE)
    assert len(pickle.dumps(calibrator)) < 400_000


@pytest.mark.parametrize("level", [0.8, 0.9, 0.99])
def test_a_young_stream_is_covered_at_every_age(level):
    rng, length = np.random.default_rng(0), 8 * round(1 / (1 - level)) + 40
    missed = []
    for actuals in rng.normal(size=(1_000, length)):
        lower, upper = Calibrator(level).run(np.zeros(length), actuals)
        missed.append((actuals < lower) | (actuals > upper))
    by_age = np.mean(missed, axis=0).reshape(8, -1).mean(axis=1)
    assert by_age.max() < 1.2 * (1 - level)
