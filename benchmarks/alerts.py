"""False alarms and delays of the alerts: in simulation beside river's ADWIN, and on the grid log.

Usage: python benchmarks/alerts.py [DATA_FOLDER]
"""

import sys
from collections import Counter
from pathlib import Path

import numpy as np
from river.drift import ADWIN
from scipy.signal import lfilter

from logs import DAY, read_grid, run_monitor
from streamconf import CoverageAlarm
from streamconf.times import epoch_millis

LENGTH, AFTER = 50_000, 10_000
BOUND, WORSE = 1.645, 1.587  # a miss rate of 10%, and the factor that makes it 30%


def errors(rng, correlation, length):
    shocks = rng.normal(size=length) * np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], shocks, zi=[correlation * rng.normal()])[0]


def ours(covered):
    firing = CoverageAlarm().run(covered)
    return np.flatnonzero(np.diff(firing.astype(int), prepend=0) > 0)


def adwin(covered):
    detector, alarms = ADWIN(), []
    for index, value in enumerate(covered.tolist()):
        detector.update(value)
        if detector.drift_detected:
            alarms.append(index)
    return np.array(alarms, int)


def simulate(detect, correlation, streams):
    rng, false_alarms, delays = np.random.default_rng(0), 0, []
    for _ in range(streams):
        series = errors(rng, correlation, LENGTH + AFTER)
        series[LENGTH:] *= WORSE
        alarms = detect(np.abs(series) <= BOUND)
        false_alarms += np.sum(alarms < LENGTH)
        delays.append(np.min(alarms[alarms >= LENGTH] - LENGTH + 1, initial=AFTER))
    return 1e6 * false_alarms / (streams * LENGTH), np.median(delays)


def days_to_notice(log, operator, start):
    """Days from the doubling of one operator's errors to a new alert for that operator."""
    log = log[log.time < start + 90 * DAY].copy()
    worse = (log.key == operator) & (log.time >= start)
    log.loc[worse, "prediction"] += (log.prediction - log.actual)[worse].fillna(0)
    times = [
        epoch_millis(alert.time)
        for alert in run_monitor(log)[1]
        if alert.key == operator and alert.alert in ("under_coverage", "error_growth")
    ]
    return min([(time - start) / DAY for time in times if time >= start], default=np.inf)


def grid(data):
    log = read_grid(data)
    counts = Counter((each.alert, each.key or "all") for each in run_monitor(log)[1])
    for (alert, key), count in sorted(counts.items()):
        print(f"grid: {alert} fired {count} times for {key}")
    starts = np.linspace(log.time.min() + 90 * DAY, log.time.max() - 90 * DAY, 40) // DAY * DAY
    days = {
        operator: [days_to_notice(log, operator, start) for start in starts]
        for operator in log.key.unique()
    }
    for operator, each in (days | {"all": np.concatenate(list(days.values()))}).items():
        print(f"grid: errors of {operator} doubled: median {np.median(each):.1f} days to an alert")


if __name__ == "__main__":
    for correlation in (0, 0.9):
        for name, detect, streams in (("streamconf", ours, 600), ("ADWIN", adwin, 40)):
            rate, delay = simulate(detect, correlation, streams)
            print(f"AR(1) {correlation}, {name}: {rate:.1f} false a million, delay {delay:g}")
    if sys.argv[1:]:
        grid(Path(sys.argv[1]))
