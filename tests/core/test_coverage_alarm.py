import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from streamconf import CoverageAlarm, InputError, SettingsError
from streamconf.alerts.coverage import coverage_plan


def starts(firing):
    return np.flatnonzero(np.diff(firing.astype(int), prepend=0) > 0)


def exact_alarm_rate(alpha, reference, threshold, grid=200):
    """From the Markov chain of a CUSUM whose steps are rounded to 1 / grid."""
    down, states = round(reference * grid), int(threshold * grid) + 1
    moves = np.zeros((states, states))
    for state in range(states):
        moves[state, max(state - down, 0)] += 1 - alpha
        if state + grid - down < states:
            moves[state, state + grid - down] += alpha
    return 1 / np.linalg.solve(np.eye(states) - moves, np.ones(states))[0]


@pytest.mark.parametrize(("level", "tolerance"), [(0.9, None), (0.8, 0.15), (0.5, 0.25)])
@pytest.mark.parametrize("rate", [1e-4, 1e-6])
def test_the_stated_rate_bounds_the_exact_one(level, tolerance, rate):
    plan = coverage_plan(level, tolerance, rate)
    tests = [plan[name].tolist()[:2] for name in ("slow", "sharp")]
    exact = sum(exact_alarm_rate(1 - level, *test, grid=100) for test in tests)
    assert rate / 10 < exact < rate


@pytest.mark.parametrize(("correlation", "most_false", "most_delay"), [(0, 2, 85), (0.9, 16, 500)])
def test_quiet_and_quick(correlation, most_false, most_delay):
    rng, false_alarms, delays = np.random.default_rng(1), 0, []
    for _ in range(200):
        errors = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=55_000))
        errors[50_000:] *= 1.587
        firing = CoverageAlarm().run(np.abs(errors) <= 1.645)
        false_alarms += len(starts(firing[:50_000]))
        delays.append(firing[50_000:].argmax() if firing[50_000:].any() else np.inf)
    assert false_alarms / 10 <= most_false
    assert np.median(delays) <= most_delay


@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_fires_once_stays_and_resolves(level):
    low = level - min(2 * (1 - level), 0.3)
    chances = np.repeat([level, low, level, low], 50_000)
    firing = CoverageAlarm(level).run(np.random.default_rng(2).random(len(chances)) < chances)
    changes = np.flatnonzero(np.diff(firing))
    assert (changes // 50_000).tolist() == [1, 2, 3]
    assert max(changes % 50_000) < 10_000


def test_over_coverage_is_apart_and_tolerance_counts():
    alarm, draws = CoverageAlarm(), np.random.default_rng(3).random(100_000)
    assert not alarm.run(draws < 0.995).any()
    assert alarm.over_covering
    alarm.run(draws < 0.9)
    assert not alarm.over_covering
    assert not CoverageAlarm(tolerance=0.15).run(draws < 0.88).any()
    assert CoverageAlarm(tolerance=0.01).run(draws < 0.88)[20_000:].all()


def test_update_run_and_restore_agree():
    covered = np.random.default_rng(4).random(6_000) < np.repeat([0.9, 0.6, 0.95], 2_000)
    alarm, firing = CoverageAlarm(), []
    for index, value in enumerate(covered):
        alarm.update(value)
        if index % 700 == 0:
            alarm = pickle.loads(pickle.dumps(alarm))
        firing.append(alarm.firing)
    assert firing == CoverageAlarm().run(covered).tolist()
    assert any(firing)


def test_bad_input():
    for value in (None, np.nan, pd.NA, 0.9, "yes"):
        with pytest.raises(InputError, match="true"):
            CoverageAlarm().update(value)
        with pytest.raises(InputError, match="true"):
            CoverageAlarm().run([True, value])
    with pytest.raises(SettingsError, match="4 points"):
        CoverageAlarm(tolerance=4)
    with pytest.raises(SettingsError, match="must be a number"):
        CoverageAlarm([0.5, 0.9])


@pytest.mark.parametrize("age", [100, 250, 500])
def test_a_young_stream_does_not_take_a_collapse_for_dependence(age):
    draws = np.random.default_rng(5).random((200, age + 100))
    found = [CoverageAlarm().run(row < np.repeat([0.9, 0.25], [age, 100]))[-1] for row in draws]
    assert np.mean(found) > 0.95
