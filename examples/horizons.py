"""With a `target_time`, each forecast horizon gets its own width.

Each day we forecast two random walks 1, 7 and 28 days ahead. One label a day, by key and target
time, answers all the forecasts of a series for that day.

Usage: python examples/horizons.py
"""

from collections import defaultdict
from datetime import date, timedelta

import numpy as np

from streamconf import Label, Monitor, Prediction
from streamconf.monitor import IntervalRecord

DAYS = 5_000
FIRST_DAY = date(2010, 1, 1)
HORIZONS = (1, 7, 28)
DAILY_SPREADS = {"north": 1.0, "south": 5.0}


def records(walks):
    for day in range(DAYS):
        today = FIRST_DAY + timedelta(day)
        for series, walk in walks.items():
            if day:  # no forecast is about the first day
                yield Label(actual=walk[day], key=series, target_time=today)
            for horizon in HORIZONS:
                # The best forecast of a random walk is its last value.
                due = today + timedelta(horizon)
                yield Prediction(prediction=walk[day], key=series, time=today, target_time=due)


def main():
    rng = np.random.default_rng(0)
    walks = {name: rng.normal(0, spread, DAYS).cumsum() for name, spread in DAILY_SPREADS.items()}
    outcomes = defaultdict(list)
    for each in Monitor(confidence_level=0.9).process(records(walks)):
        if isinstance(each, IntervalRecord) and each.basis != "warming_up":
            day = (each.target_time.date() - FIRST_DAY).days
            if day < DAYS:
                is_covered = each.lower <= walks[each.key][day] <= each.upper
                outcomes[each.key, each.horizon].append((each.upper - each.lower, is_covered))
    print(f"{'series':8}{'horizon':>7}{'width':>8}{'coverage':>10}")
    for series in walks:
        for horizon in (f"P{days}D" for days in HORIZONS):
            width, coverage = np.mean(outcomes[series, horizon], axis=0)
            print(f"{series:8}{horizon:>7}{width:8.1f}{coverage:10.1%}")


if __name__ == "__main__":
    main()
