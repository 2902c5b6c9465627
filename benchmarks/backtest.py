"""`streamconf.backtest` beside a loop with a river jackknife for each key, frame to frame.

Usage: python benchmarks/backtest.py [--rows 1000000] [--keys 1000] [--rounds 3]
Both take the same pandas frame, sorted by series as forecasting libraries give it, learn each
actual at its target time, and return the frame with its bounds.
"""

import argparse
import time
from collections import defaultdict

import numpy as np
import pandas as pd
from river import conf

import streamconf
from given_prediction import GivenPrediction
from streamconf.monitor import DEFAULT_WINDOW

HORIZONS = 5


def forecasts(rows, keys):
    """Daily series of many sizes, each forecast 1 to 5 days ahead at every cutoff."""
    rng, cutoffs = np.random.default_rng(0), rows // keys // HORIZONS
    key, cutoff, step = np.indices((keys, cutoffs, HORIZONS)).reshape(3, -1)
    sizes = rng.lognormal(3, 1, (keys, 1))
    actuals = sizes * (10 + rng.normal(size=(keys, cutoffs + HORIZONS)))
    day = np.datetime64("2020-01-01") + cutoff
    return pd.DataFrame(
        {
            "series": pd.Index([f"store-{each}" for each in range(keys)])[key],
            "cutoff": day,
            "day": day + step + 1,
            "forecast": sizes[key, 0] * rng.normal(10, 0.3, len(key)),
            "actual": actuals[key, cutoff + step],
        }
    )


def ours(frame, **settings):
    columns = {"key": "series", "time": "cutoff", "target_time": "day"}
    columns |= {"prediction": "forecast", "actual": "actual"}
    return streamconf.backtest(frame, **columns, **settings).intervals


def peer(frame):
    rows = len(frame)
    models = defaultdict(
        lambda: conf.RegressionJackknife(GivenPrediction(), 0.9, window_size=DEFAULT_WINDOW)
    )
    keys, predictions, actuals = (frame[name].tolist() for name in ("series", "forecast", "actual"))
    lower, upper = [0.0] * rows, [0.0] * rows
    for event in np.concatenate([frame.day, frame.cutoff]).argsort(kind="stable").tolist():
        if event < rows:
            models[keys[event]].learn_one(predictions[event], actuals[event])
        else:
            row = event - rows
            interval = models[keys[row]].predict_one(predictions[row], with_interval=True)
            lower[row], upper[row] = interval.lower, interval.upper
    return frame.assign(lower=lower, upper=upper)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--keys", type=int, default=1_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    frame = forecasts(options.rows, options.keys)
    contenders = {
        "streamconf": ours,
        "streamconf, `split`": lambda frame: ours(frame, method="split"),
        "river loop": peer,
    }
    ours(frame.head(1_000))  # compiles, if that is still to do
    runs = defaultdict(list)
    for _ in range(options.rounds):
        for name, contender in contenders.items():
            wall, cpu = time.perf_counter(), time.process_time()
            found = contender(frame)
            seconds = time.perf_counter() - wall, time.process_time() - cpu
            runs[name].append((*seconds, found.actual.between(found.lower, found.upper).mean()))
    size = f"{len(frame):,} rows, {options.keys:,} keys"
    print(f"| {size} | Seconds | CPU seconds | Coverage | Speed, loop = 1 |\n{'| --- ' * 5}|")
    for name, (wall, cpu, coverage) in ((name, min(each)) for name, each in runs.items()):
        ratio = min(runs["river loop"])[0] / wall
        print(f"| {name} | {wall:.2f} | {cpu:.2f} | {coverage:.1%} | {ratio:.1f} |")


if __name__ == "__main__":
    main()
