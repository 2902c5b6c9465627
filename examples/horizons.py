"""A key of (series, horizon) gives each forecast horizon its own width.

Each day we forecast two random walks 1, 7 and 28 days ahead. With the series alone as the key, the
horizons share a width, which is too wide for tomorrow and too narrow for next month.

Usage: python examples/horizons.py
"""

from collections import defaultdict

import numpy as np

from streamconf import Label, Monitor, Prediction

DAYS = 5_000
HORIZONS = (1, 7, 28)
DAILY_SPREADS = {"north": 1.0, "south": 5.0}


def backtest(walks, make_key):
    """The width, and whether it covered, of each bounded interval, by series and horizon."""
    monitor, issued, results = Monitor(confidence_level=0.9), {}, defaultdict(list)
    for day in range(DAYS):
        for series, walk in walks.items():
            today = walk[day]
            for horizon in HORIZONS:
                if due := issued.pop((series, horizon, day), None):
                    monitor.process([Label(due.id, today)])
                    if due.basis != "warming_up":
                        outcome = due.upper - due.lower, due.lower <= today <= due.upper
                        results[series, horizon].append(outcome)
            for horizon in HORIZONS:
                # The best forecast of a random walk is its last value.
                forecast = Prediction(f"{series}/{day}+{horizon}", today, make_key(series, horizon))
                [issued[series, horizon, day + horizon]] = monitor.process([forecast])
    return results


def main():
    rng = np.random.default_rng(0)
    walks = {name: rng.normal(0, spread, DAYS).cumsum() for name, spread in DAILY_SPREADS.items()}
    keyings = {
        "series": lambda series, horizon: series,
        "series,horizon": lambda series, horizon: (series, horizon),
    }
    print(f"{'key':16}{'series':8}{'horizon':>7}{'width':>8}{'coverage':>10}")
    for name, make_key in keyings.items():
        for (series, horizon), outcomes in sorted(backtest(walks, make_key).items()):
            width, coverage = np.mean(outcomes, axis=0)
            print(f"{name:16}{series:8}{horizon:7}{width:8.1f}{coverage:10.1%}")


if __name__ == "__main__":
    main()
