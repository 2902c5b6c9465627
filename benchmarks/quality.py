"""How tight the intervals are on real streams. Usage: python benchmarks/quality.py DATA_DIR

DATA_DIR holds `streams/*.csv`, `peer_scores.csv`, `grid.csv.gz` and `flights.csv.gz`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from logs import read_flights, read_grid, run_monitor
from streamconf import Calibrator

ALPHA = 0.1
WARM_UP_ROWS = 500


def assess(lower, upper, actuals):
    """The mean interval score, and the coverage."""
    outside = np.maximum(np.maximum(lower - actuals, actuals - upper), 0)
    return np.mean(upper - lower + 2 / ALPHA * outside), np.mean(outside == 0)


def geometric_mean(values):
    return np.exp(np.mean(np.log(values)))


def on_arrays(method, predictions, actuals):
    lower, upper = Calibrator(method=method).run(predictions, actuals)
    return assess(lower[WARM_UP_ROWS:], upper[WARM_UP_ROWS:], actuals[WARM_UP_ROWS:])


def print_row(data, method, ratios, coverages):
    cover = sorted({f"{100 * bound(coverages):.1f}" for bound in (min, max)}, key=float)
    print(
        f"| {data} | {method} | {geometric_mean(ratios):.3f} | {max(ratios):.3f} "
        f"| {' to '.join(cover)}% |"
    )


def streams(data):
    peers = pd.read_csv(data / "peer_scores.csv", index_col="stream")
    logs = [pd.read_csv(data / "streams" / f"{name}.csv").to_numpy().T for name in peers.index]
    ours, plain = (
        np.array([on_arrays(method, *log) for log in logs]).T for method in ("adaptive", "split")
    )
    (scores, coverages), best = ours, peers.apply(geometric_mean).idxmin()
    name = f"{len(logs)} streams"
    print_row(name, "plain window", scores / plain[0], coverages)
    print_row(name, f"best peer ({best})", scores / peers[best], coverages)
    print_row(name, "best peer on each stream", scores / peers.min(axis=1), coverages)


def late_labels(name, log, groups):
    """Scores are over the rows that both methods bound."""
    ours, plain = (run_monitor(log, method=method)[0] for method in ("adaptive", "split"))
    is_scored = np.isfinite(ours.upper - ours.lower + plain.upper - plain.lower + log.actual)
    ratios, coverages = [], []
    for _, rows in log[is_scored].groupby(groups):
        (score, coverage), (plain_score, _) = (
            assess(each.lower[rows.index], each.upper[rows.index], rows.actual)
            for each in (ours, plain)
        )
        ratios.append(score / plain_score)
        coverages.append(coverage)
    print_row(name, "plain window", ratios, coverages)


def gaussian():
    rng = np.random.default_rng(0)
    predictions = rng.normal(100, 10, (10, 20_000))
    logs = [(each, each + rng.normal(size=len(each))) for each in predictions]
    ours, plain = (
        np.array([on_arrays(method, *log) for log in logs]).T for method in ("adaptive", "split")
    )
    print_row("Independent Gaussian errors", "plain window", ours[0] / plain[0], ours[1])


def main(data):
    print("| Data | Score relative to | Geometric mean | Worst | Our coverage |")
    print("| --- | --- | --- | --- | --- |")
    streams(data)
    late_labels("4 grid operators, labels 24 h late", read_grid(data), "key")
    late_labels("Flights, by route, labels on arrival", read_flights(data), lambda _: "all")
    gaussian()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
