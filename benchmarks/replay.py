"""`streamconf replay` beside a pandas script with a river jackknife for each key.

Usage: python benchmarks/replay.py [--rows 3000000] [--keys 1000] [--rounds 1] [--no-peer]
Both are timed as whole processes, from a CSV file to a CSV file, with labels that come late.
"""

import argparse
import tempfile

from processes import STREAMCONF, call, measure

MAX_DELAY_SECONDS = 7_200
FLAGS = "--actual actual --id id --key key --time time --label-time label_time"


def write_log(path, rows, keys):
    import duckdb

    def moment(seconds):
        return f"strftime(epoch_ms(1000 * (1600000000 + {seconds})), '%Y-%m-%dT%H:%M:%SZ')"

    def uniform(seed):
        return f"(hash(range * 4 + {seed}) / 2 ** 64)"

    duckdb.execute(f"""COPY (
        SELECT range AS id, 'store-' || hash(range * 4) % {keys} AS key, {moment("range")} AS time,
            {moment(f"range + ({uniform(1)} * {MAX_DELAY_SECONDS})::BIGINT")} AS label_time,
            round(100 * {uniform(2)}, 2) AS prediction,
            round(prediction + tan(3 * ({uniform(3)} - 0.5)), 2) AS actual
        FROM range({rows})) TO '{path}'""")


def peer(log, out):
    from collections import defaultdict

    import numpy as np
    import pandas as pd
    from river import conf

    from given_prediction import GivenPrediction

    frame = pd.read_csv(log)
    rows = len(frame)
    arrivals = pd.to_datetime(pd.concat([frame.time, frame.label_time]), format="ISO8601")
    models = defaultdict(lambda: conf.RegressionJackknife(GivenPrediction(), 0.9, window_size=500))
    keys, predictions, actuals = (frame[name].tolist() for name in ("key", "prediction", "actual"))
    lower, upper = [0.0] * rows, [0.0] * rows
    for event in np.argsort(arrivals.to_numpy("datetime64[ms]"), kind="stable").tolist():
        if event < rows:
            interval = models[keys[event]].predict_one(predictions[event], with_interval=True)
            lower[event], upper[event] = interval.lower, interval.upper
        else:
            models[keys[event - rows]].learn_one(predictions[event - rows], actuals[event - rows])
    frame.drop(columns="label_time").assign(lower=lower, upper=upper).to_csv(out, index=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--keys", type=int, default=1_000)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        log = f"{folder}/log.csv"
        measure(*call(write_log, log, options.rows, options.keys))
        measure(STREAMCONF, "demo", "--out", folder)  # compiles, if that is still to do
        flags = f"--prediction prediction {FLAGS}"
        commands = {"streamconf": (STREAMCONF, "replay", log, *flags.split(), "--out", folder)}
        if not options.no_peer:
            commands["pandas and river"] = call(peer, log, f"{folder}/peer.csv")
        rounds = [[measure(*each) for each in commands.values()] for _ in range(options.rounds)]
    best = [min(runs) for runs in zip(*rounds, strict=True)]
    size = f"{options.rows:,} rows, {options.keys:,} keys"
    print(f"| {size} | Seconds | CPU seconds | MB | Ratio | Ratio of CPU |\n{'| --- ' * 6}|")
    for name, (wall, cpu, megabytes) in zip(commands, best, strict=True):
        ratios = f"{wall / best[0][0]:.1f} | {cpu / best[0][1]:.1f}"
        print(f"| {name} | {wall:.1f} | {cpu:.1f} | {megabytes:,.0f} | {ratios} |")


if __name__ == "__main__":
    main()
