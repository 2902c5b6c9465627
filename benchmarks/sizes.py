"""What few and many keys, models and records cost, in the library and on the command line.

Usage: python benchmarks/sizes.py [monitor] [replay] [select]
"""

import sys
import tempfile
import time
from pathlib import Path

from processes import STREAMCONF, call, measure
from replay import FLAGS, write_log

LABEL_DELAY = 1_000  # in predictions
SELECT_ROWS, SELECT_FEATURES = 1_000_000, 20


def traffic(count, keys, models):
    import numpy as np

    from streamconf import Label, Prediction

    rng = np.random.default_rng(0)
    names = [f"m{index}" for index in range(models)]
    records = []
    for number, key in enumerate(rng.integers(keys, size=count).tolist()):
        values = dict(zip(names, rng.normal(size=models).tolist(), strict=True))
        given = {"predictions": values} if models > 1 else {"prediction": values["m0"]}
        records.append(Prediction(number, key=f"store-{key}", time=1000 * number, **given))
        if number >= LABEL_DELAY:
            records.append(Label(number - LABEL_DELAY, rng.normal(), 1000 * number))
    return records


def time_monitor(count, keys, models, batch):
    from streamconf import Monitor
    from timing import best_times

    records = traffic(count, keys, models)

    def prepare():
        monitor = Monitor()

        def work():
            for start in range(0, len(records), batch):
                monitor.process(records[start : start + batch])

        return work

    cost = best_times({"ours": prepare}, rounds=2)["ours"] / len(records) * 1e6
    print(f"| {count:,} | {keys:,} | {models} | {batch:,} | {cost:.1f} |")


def monitor(_):
    print(f"| Predictions | Keys | Models | Batch | CPU µs a record |\n{'| --- ' * 5}|", flush=True)
    for size in (
        (300_000, 1, 1, 10_000),
        (300_000, 1_000, 1, 10_000),
        (300_000, 100_000, 1, 10_000),
        (30_000, 1_000, 50, 10_000),
        (10_000, 1_000, 1, 1),
        (5_000, 1_000, 50, 1),
    ):
        measure(*call(time_monitor, *size), is_quiet=False)


def write_rivals(log, models):
    import duckdb

    noisy = (
        f"round(prediction + hash(id, {index}) / 2 ** 62 - 2, 2) AS m{index}"
        for index in range(models)
    )
    duckdb.execute(f"COPY (SELECT *, {', '.join(noisy)} FROM '{log}') TO '{log}.rivals.csv'")


def replay_timing_report(arguments, note):
    """The command itself, which also leaves the CPU seconds of its report in the file `note`."""
    from streamconf_connectors.cli import app
    from streamconf_connectors.replay import run

    def timed(*inputs, report=run.replay_report):
        start = time.process_time()
        page = report(*inputs)
        Path(note).write_text(f"{time.process_time() - start:.2f}")
        return page

    run.replay_report = timed
    app(arguments)


def replay(folder):
    print("| Rows | Keys | Models | CPU seconds | MB | Of that, the report | Its KB |")
    print(f"{'| --- ' * 7}|", flush=True)
    log, note = f"{folder}/log.csv", folder / "note"
    for rows, keys, models in ((1_000_000, 1, 1), (1_000_000, 100_000, 1), (100_000, 1_000, 50)):
        measure(*call(write_log, log, rows, keys))
        inputs = f"{log} --prediction prediction"
        if models > 1:
            measure(*call(write_rivals, log, models))
            inputs = f"{log}.rivals.csv" + "".join(f" --prediction m{i}" for i in range(models))
        arguments = f"replay {inputs} {FLAGS} --out {folder}".split()
        _, cpu, megabytes = measure(*call(replay_timing_report, arguments, str(note)))
        report = f"{note.read_text()} | {(folder / 'report.html').stat().st_size / 1024:,.0f}"
        print(f"| {rows:,} | {keys:,} | {models} | {cpu:.1f} | {megabytes:,.0f} | {report} |")


def write_features(path):
    import duckdb

    def uniform(seed):
        return f"round(hash(range * {SELECT_FEATURES + 1} + {seed}) / 2 ** 63 - 1, 4)"

    features = ", ".join(f"{uniform(index)} AS x{index}" for index in range(SELECT_FEATURES))
    target = f"round(3 * x0 - 2 * x1 + x2 + 0.1 * x3 + {uniform(SELECT_FEATURES)}, 4) AS y"
    duckdb.execute(f"COPY (SELECT {features}, {target} FROM range({SELECT_ROWS})) TO '{path}'")


def select(folder):
    print(f"| `select`, {SELECT_ROWS:,} rows by {SELECT_FEATURES} | CPU seconds | MB |")
    print(f"{'| --- ' * 3}|", flush=True)
    table = f"{folder}/features.csv"
    measure(*call(write_features, table))
    for flags in ("--method gcv", "--method cvc", "--method cvc --search lasso"):
        command = ("select", table, "--target", "y", "--out", folder, *flags.split())
        _, cpu, megabytes = measure(STREAMCONF, *command)
        print(f"| `{flags}` | {cpu:.1f} | {megabytes:,.0f} |", flush=True)


def main():
    parts = {part.__name__: part for part in (monitor, replay, select)}
    if not set(sys.argv[1:]) <= set(parts):
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        measure(STREAMCONF, "demo", "--out", folder)  # compiles, if that is still to do
        for name in sys.argv[1:] or parts:
            parts[name](Path(folder))
            print()


if __name__ == "__main__":
    main()
