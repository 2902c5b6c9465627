"""How tight the intervals are, and whom they cover, beside peers.

Usage: python benchmarks/quality.py DATA_DIR [PART ...]
The parts are prescriptions, flights, grid, bikes, published, streams and independent.
docs/benchmarks.md says what DATA_DIR holds.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from learned_peer import LEVEL, interval_scores, learned_bounds
from logs import read_bikes, read_flights, read_grid, read_prescriptions, read_stream, run_monitor
from streamconf import Calibrator

WARM_UP_ROWS = 500
YEAR = 12  # in monthly cutoffs
BIKE_FEATURES = ("holiday", "workingday", "weather", "temp")


def geometric_mean(values):
    return np.exp(np.mean(np.log(values)))


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print_row(*["---"] * len(names))


def percent(shares):
    ends = sorted({round(100 * end(np.atleast_1d(shares)), 1) for end in (np.min, np.max)})
    return " to ".join(f"{end:.1f}" for end in ends) + "%"


def covered(log, bounds):
    """1 or 0 for each row, and NaN where there is no label."""
    return log.actual.between(*bounds).where(log.actual.notna()).astype(float)


def print_ratios(data, peer, ratios, coverages):
    print_row(data, peer, f"{geometric_mean(ratios):.3f}", f"{max(ratios):.3f}", percent(coverages))


def compare(data, log, ours, peers, groups=None, rows=True):
    """Over the labelled rows that every peer bounds, whether or not we do."""
    scores = pd.DataFrame({name: interval_scores(peers[name], log.actual) for name in peers})
    is_scored = np.isfinite(scores).all(axis=1) & rows
    groups = np.zeros(len(log)) if groups is None else groups
    scores = scores.assign(ours=interval_scores(ours, log.actual), covered=covered(log, ours))
    means = scores[is_scored].groupby(groups[is_scored]).mean(skipna=False)
    for name in peers:
        print_ratios(data, name, means.ours / means[name], means.covered)


def plain_window(log):
    return run_monitor(log, method="split")[0]


def panel_baseline(log):
    """For each horizon, quantiles of the relative errors of all series over the last year."""
    size = log.prediction.abs() + 1
    relative, bounds = (log.actual - log.prediction) / size, np.full((2, len(log)), np.nan)
    for (origin, horizon), rows in log[log.origin >= YEAR].groupby(["origin", "horizon"]):
        is_known = (log.horizon == horizon) & (origin - log.origin - horizon).between(0, YEAR - 1)
        tails = relative[is_known].quantile([(1 - LEVEL) / 2, (1 + LEVEL) / 2])
        bounds[:, rows.index] = rows.prediction.to_numpy() + np.outer(tails, size[rows.index])
    return bounds


def prescriptions(data):
    log = read_prescriptions(data)
    ours, peers = run_monitor(log)[0], {"panel baseline": panel_baseline(log)}
    by_series, is_scored = log.groupby("key"), log.origin >= YEAR
    start = by_series.origin.transform("min")
    is_new = (start > 0) & (log.origin < start + YEAR)
    compare("Prescriptions", log, ours, peers, log.key)
    compare("Prescriptions, new series", log, ours, peers, log.key, is_new)

    hits = covered(log, ours)[is_scored]
    quarter = log.key.map(pd.qcut(by_series.actual.mean(), 4, labels=False))
    yield (
        "Prescriptions: coverage of all, and of new series",
        listed([hits.mean(), hits[is_new].mean()]),
    )
    yield (
        "Prescriptions: coverage by quarter of size, smallest first",
        listed(hits.groupby(quarter).mean()),
    )
    yield (
        "Prescriptions: coverage by horizon, 1 to 6 months",
        listed(hits.groupby(log.horizon).mean()),
    )
    peak = by_series.actual.transform("max") + 1
    for level in (0.8, 0.9, 0.95):
        upper = run_monitor(log, confidence_level=level)[0][1]
        highest = (upper / peak)[log.origin > 0].max()  # the first cutoff has no labels
        yield (
            f"Prescriptions: highest upper bound at {level:.0%}, over the series' peak + 1",
            f"{highest:.1f}",
        )


def listed(shares):
    return ", ".join(map(percent, shares))


def flights(data):
    log = read_flights(data)
    peers = {"plain window": plain_window(log)}
    for name, features in (("Flights", ()), ("Flights with features", ("carrier", "distance"))):
        ours = run_monitor(log, features)[0]
        if features:
            groups = "origin", "dest", "key", "carrier"
            peers["learned peer"] = learned_bounds(log, features, groups)
        compare(name, log, ours, peers)
        late = covered(log, ours)[log.prediction > 180]
        yield f"{name}: coverage of those that left over 3 hours late", percent(late.mean())


def grid(data):
    log = read_grid(data)
    ours, learned = run_monitor(log)[0], np.empty((2, len(log)))
    for _, rows in log.groupby("key"):
        learned[:, rows.index] = learned_bounds(rows)
    compare(
        "Grid", log, ours, {"plain window": plain_window(log), "learned peer": learned}, log.key
    )
    return []


def bikes(data):
    log = read_bikes(data)
    ours = run_monitor(log, BIKE_FEATURES)[0]
    learned = learned_bounds(log.assign(hour=log.hour_start.dt.hour), BIKE_FEATURES, ["hour"])
    compare(
        "Bikes with features",
        log,
        ours,
        {"plain window": plain_window(log), "learned peer": learned},
    )
    hits = covered(log, ours)
    yield "Bikes: coverage in rain", percent(hits[log.weather.str.contains("rain")].mean())
    yield "Bikes: coverage on holidays", percent(hits[log.holiday == 1].mean())
    yield "Bikes: coverage at each hour", percent(hits.groupby(log.hour_start.dt.hour).mean())


def calibrated(log, method="adaptive"):
    return Calibrator(method=method).run(log.prediction, log.actual)


def mean_score(log, bounds):
    return interval_scores(bounds, log.actual)[WARM_UP_ROWS:].mean()


def compare_streams(data, folder, recorded_path):
    """Gives back the logs, our scores and those of the best recorded peer."""
    recorded = pd.read_csv(recorded_path, index_col="stream")
    logs = [read_stream(folder / f"{name}.csv") for name in recorded.index]
    ours = [calibrated(log) for log in logs]
    scores = np.array(list(map(mean_score, logs, ours)))
    coverages = [each[WARM_UP_ROWS:].mean() for each in map(covered, logs, ours)]
    best = recorded.apply(geometric_mean).idxmin()
    peers = {
        "plain window": [mean_score(log, calibrated(log, "split")) for log in logs],
        "learned peer": [mean_score(log, learned_bounds(log, has_clock=False)) for log in logs],
        f"best recorded peer ({best})": recorded[best],
    }
    peers["best of all on each stream"] = np.min([*peers.values(), recorded.min(axis=1)], axis=0)
    for name, theirs in peers.items():
        print_ratios(data, name, scores / theirs, coverages)
    return logs, scores, recorded[best]


def published(data):
    folder = data / "published"
    compare_streams("Published", folder, folder / "peer_scores.csv")
    return []


def streams(data):
    logs, scores, recorded = compare_streams("Metrics", data / "streams", data / "peer_scores.csv")
    constant = [mean_score(log, calibrated(log.assign(prediction=log.actual[0]))) for log in logs]
    for name, other in (("with the model", scores), (f"of {recorded.name}", recorded)):
        ratio = geometric_mean(np.divide(constant, other))
        yield (
            f"Metrics: score with the first value as a constant prediction, over that {name}",
            f"{ratio:.3f}",
        )


def independent_log(seed, batch, useless):
    """Gaussian errors, labelled a batch at a time. Half of the features are categories."""
    rng, rows = np.random.default_rng(seed), np.arange(max(20_000, 8 * batch))
    prediction = rng.normal(100, 10, len(rows))
    log = pd.DataFrame({"prediction": prediction, "actual": rng.normal(prediction), "key": "all"})
    for index in range(useless):
        categories = rng.integers(3 + 5 * index, size=len(rows)).astype(str)
        log[f"x{index}"] = rng.normal(size=len(rows)) if index % 2 else categories
    return log.assign(time=rows, label_time=(rows // batch + 1) * batch - 1)


def independent():
    print_header(
        "Labels in a batch",
        "Useless features",
        "Score over `split`",
        "Worst run",
        "Coverage",
        "Alerts",
        "Alerts of `split`",
    )
    for batch, useless in ((1, 0), (1, 10), (100, 0), (1_000, 0), (5_000, 0), (5_000, 10)):
        runs, start = [], max(WARM_UP_ROWS, batch)
        for seed in range(10):
            log = independent_log(seed, batch, useless)
            ours, alerts = run_monitor(log, log.filter(like="x").columns, has_clock=False)
            plain, plain_alerts = run_monitor(log, has_clock=False, method="split")
            score, plain_score = (
                interval_scores(each, log.actual)[start:].mean() for each in (ours, plain)
            )
            fired = (sum(each.key is None for each in of) for of in (alerts, plain_alerts))
            runs.append(
                (
                    score / plain_score,
                    covered(log, ours)[start:].mean(),
                    *fired,
                )
            )
        ratios, coverages, *counts = np.transpose(runs)
        costs = f"{ratios.mean():.3f}", f"{ratios.max():.3f}"
        print_row(
            f"{batch:,}",
            str(useless),
            *costs,
            percent(coverages),
            *(f"{each.sum():.0f}" for each in counts),
        )


def main(data, names):
    parts = {
        part.__name__: part for part in (prescriptions, flights, grid, bikes, published, streams)
    }
    if not set(names) <= {*parts, "independent"}:
        raise SystemExit(__doc__)
    if chosen := [parts[name] for name in names or parts if name in parts]:
        print_header("Data", "Score relative to", "Geometric mean", "Worst", "Our coverage")
        details = [detail for part in chosen for detail in part(data)]
        print_header("Figure", "Value")
        for detail in details:
            print_row(*detail)
    if not names or "independent" in names:
        independent()


if __name__ == "__main__":
    if not sys.argv[1:]:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]), sys.argv[2:])
