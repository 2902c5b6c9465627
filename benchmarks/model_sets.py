"""Model confidence sets: error rates, steadiness and speed, the last beside arch's MCS.

Usage: python benchmarks/model_sets.py [DATA_FOLDER]
"""

import sys
import tracemalloc
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
from arch.bootstrap import MCS
from scipy.signal import lfilter

from logs import read_flights, read_grid
from streamconf import RollingCVC, cvc
from timing import best_times

WINDOW, EVENTS, NAMES = 2_000, 200_000, list("abcde")


def autoregressive(rng, correlation, rows):
    shocks = rng.normal(size=(rows + 200, len(NAMES))) * np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], shocks, axis=0)[200:]


def follow(losses, names=NAMES):
    """Yield the number of rows taken and the set, after each step."""
    rolling = RollingCVC(names, WINDOW)
    step = rolling.rows_until_test
    for stop in range(step, len(losses) + 1, step):
        rolling.update(losses[stop - step : stop])
        yield stop, rolling


def changes(sets):
    return sum(before != after for before, after in pairwise(sets))


def header(*titles):
    print("\n| " + " | ".join(titles) + " |\n" + "| --- " * len(titles) + "|")


def equal_models(streams=10):
    header("Losses", "Plain test", "`time_ordered`", "Rolling", "Changes: mean, most")
    for power, kind in ((1, "AR(1)"), (2, "Squares of AR(1)")):
        for correlation in (0, 0.5, 0.9):
            rng, pvalues, counts = np.random.default_rng(0), [], []
            for _ in range(streams):
                losses, sets = autoregressive(rng, correlation, EVENTS) ** power, []
                for stop, rolling in follow(losses):
                    sets.append(rolling.members)
                    if stop % WINDOW == 0:
                        test = partial(cvc, losses[stop - WINDOW : stop], draws=2_000)
                        plain, in_time = test().pvalues, test(time_ordered=True).pvalues
                        pvalues.append([plain, in_time, rolling.pvalues])
                counts.append(changes(sets))
            rates = " | ".join(f"{x:.1%}" for x in (np.array(pvalues) <= 0.05).mean((0, 2)))
            print(f"| {kind} {correlation} | {rates} | {np.mean(counts):.1f}, {max(counts)} |")


def delays(streams=100):
    header("Squared error rises", "Errors' AR(1)", "Out within a window", "Median rows")
    for factor, correlation in ((1.5, 0), (1.5, 0.5), (1.5, 0.9), (4, 0), (4, 0.9), (100, 0)):
        rng, waits = np.random.default_rng(1), []
        for _ in range(streams):
            losses = autoregressive(rng, correlation, 4 * WINDOW) ** 2
            losses[WINDOW:, 0] *= factor
            out = (stop for stop, rolling in follow(losses) if "a" not in rolling.members)
            waits.append(next(out, np.inf) - WINDOW)
        share, median = np.mean(np.array(waits) <= WINDOW), np.median(waits)
        shown = f"{median:,.0f}" if np.isfinite(median) else f"over {3 * WINDOW:,}"
        print(f"| {factor - 1:.0%} | {correlation} | {share:.1%} | {shown} |")


def gaps(windows=500):
    header("Of two models, one skips", "Its variance", "It is excluded", "The other is", "It leads")
    for kind, share, variance in (
        *(("its worst rows", share, 1) for share in (0.001, 0.01, 0.05)),
        ("the hardest rows", 0.05, 1),
        *(("rows at random", share, 1) for share in (0.01, 0.05)),
        *(("its worst rows", share, 1.5) for share in (0, 0.01, 0.05)),
    ):
        rng, rows, outcomes = np.random.default_rng(5), windows * WINDOW, []
        hardness = rng.lognormal(size=rows)
        losses = rng.normal(size=(rows, 2)) ** 2 * hardness[:, None] * [variance, 1]
        reasons = {"its worst rows": losses[:, 0], "the hardest rows": hardness}
        reason = reasons.get(kind, rng.random(rows))
        losses[reason > np.quantile(reason, 1 - share), 0] = np.nan
        for stop, rolling in follow(losses, NAMES[:2]):
            if stop % WINDOW == 0:
                outcomes.append([*(rolling.pvalues <= 0.05), rolling.mean_losses.argmin() == 0])
        rates = " | ".join(f"{x:.1%}" for x in np.mean(outcomes, 0))
        print(f"| {kind}, {share:.1%} | {variance} | {rates} |")


def batch_speed():
    header("Losses", "Models", "`cvc`, ms", "arch `MCS`, ms", "Ratio")
    for rows, models in ((2_000, 20), (10_000, 200)):
        rng = np.random.default_rng(2)
        noise, spread = rng.normal(size=(rows, models)), np.linspace(0.2, 1, models)
        shared = rng.normal(size=(rows, 1))
        for kind, losses in (("equal", noise**2), ("graded", (shared + spread * noise) ** 2)):
            ours = partial(cvc, losses, draws=1_000)

            def peer(losses=losses):
                MCS(losses, 0.05, reps=1_000, method="max", seed=0).compute()

            times = best_times({"ours": lambda f=ours: f, "peer": lambda f=peer: f})
            mine, theirs = times["ours"] * 1e3, times["peer"] * 1e3
            figures = f"{mine:.2f} | {theirs:.0f} | {theirs / mine:.0f}"
            print(f"| {rows:,} by {models} | {kind} | {figures} |")


def rolling_speed():
    header("Window", "µs a row, in bulk", "With every p-value", "One row a call", "KB")
    losses = np.random.default_rng(3).normal(size=(EVENTS, len(NAMES))) ** 2

    def feed(window, size, read_pvalues=False):
        rolling = RollingCVC(NAMES, window)
        rolling.update(losses[:window])
        pieces = np.split(losses, EVENTS // size)

        def work():
            for piece in pieces:
                rolling.update(piece)
                if read_pvalues:
                    _ = rolling.pvalues

        return work

    for window in (500, 2_000, 20_000, 200_000):
        ways = {"bulk": (EVENTS,), "read": (window // 20, True), "row": (1,)}
        times = best_times({name: partial(feed, window, *way) for name, way in ways.items()}, 2)
        tracemalloc.start()
        rolling = RollingCVC(NAMES, window)
        rolling.update(losses[:window])
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        costs = " | ".join(f"{seconds / EVENTS * 1e6:.2f}" for seconds in times.values())
        print(f"| {window:,} | {costs} | {size / 1e3:.0f} |")


def real_logs(data):
    """The log's own prediction, two corrections of it by past errors, and a noisy copy."""
    header("Log", "Rows", "Changes of the raw set", "Of the announced set", "Undone in 500 rows")
    grid = read_grid(data).dropna()
    logs = {"Flights": read_flights(data).dropna().sort_values("label_time", kind="stable")}
    for name, log in (logs | dict(list(grid.groupby("key")))).items():
        error = pd.Series((log.actual - log.prediction).to_numpy())
        biases = [error.rolling(rows, 1).median().shift(24).fillna(0) for rows in (168, 2_000)]
        noise = np.random.default_rng(4).normal(size=len(error)) * error.abs().median()
        losses = np.column_stack([error, error - biases[0], error - biases[1], error + noise]) ** 2
        raw, announced = [], []
        for _, rolling in follow(losses, NAMES[:4]):
            raw.append((rolling.pvalues > 0.05).tolist())
            announced.append([each in rolling.members for each in rolling.names])
        flips = np.diff(announced, axis=0).T
        undone = sum((np.diff(np.flatnonzero(each)) <= 5).sum() for each in flips)
        print(f"| {name} | {len(losses):,} | {changes(raw)} | {changes(announced)} | {undone} |")


if __name__ == "__main__":
    batch_speed()
    rolling_speed()
    equal_models()
    delays()
    gaps()
    if len(sys.argv) > 1:
        real_logs(Path(sys.argv[1]))
