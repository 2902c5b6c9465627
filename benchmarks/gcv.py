"""`gcv_select` against refitting each candidate of the greedy search by `lstsq`.

Usage: OMP_NUM_THREADS=1 python benchmarks/gcv.py
"""

import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from streamconf import gcv_select
from timing import best_times

sys.path.append(str(Path(__file__).parents[1] / "examples"))
import leeb

ROWS, BLOCKS, BLOCK_SIZE = 1300, 20, 50
GROUPS = np.arange(BLOCKS).repeat(BLOCK_SIZE)


def refit(X, y, blocks):
    design = np.column_stack([np.ones(len(y)), X[:, np.isin(GROUPS, blocks)]])
    residuals = y - design @ np.linalg.lstsq(design, y)[0]
    n, k = design.shape
    return residuals @ residuals / (n - k) * n / (n + 1 - k)


def greedy_by_refitting(X, y):
    kept = list(range(BLOCKS))
    path = [(refit(X, y, kept), kept)]
    while kept:
        smaller = [[block for block in kept if block != dropped] for dropped in kept]
        path.append(min((refit(X, y, blocks), blocks) for blocks in smaller))
        kept = path[-1][1]
    return min(path)


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def searches():
    rng = np.random.default_rng(0)
    thetas = {name: leeb.coefficients(name, BLOCK_SIZE, rng) for name in ("sparse", "spread")}
    thetas["pure noise"] = np.zeros(len(GROUPS))
    print(
        "| Scenario | Refitting | Greedy | Times faster | Exact | Over refitting | rho2 of each |"
    )
    print("| --- | --- | --- | --- | --- | --- | --- |")
    for scenario, theta in thetas.items():
        X, y = leeb.sample(theta, ROWS, rng)
        select = partial(gcv_select, X, y, GROUPS)
        (risk, blocks), slow = timed(partial(greedy_by_refitting, X, y))
        fast = best_times({"greedy": lambda select=select: select})["greedy"]
        greedy = select()
        optimum, exhaustive = timed(partial(select, search="exact"))
        assert np.array_equal(greedy.support, np.isin(GROUPS, blocks))
        assert np.isclose(greedy.risk, risk, rtol=1e-9)
        assert np.isclose(optimum.risk, refit(X, y, GROUPS[optimum.support]), rtol=1e-9)
        assert optimum.risk <= risk * (1 + 1e-9)
        print(
            f"| {scenario} | {slow:.1f} s | {fast:.3f} s | {slow / fast:.0f} | {exhaustive:.1f} s "
            f"| {exhaustive / slow:.2f} | {greedy.risk:.4f}, {optimum.risk:.4f} |",
            flush=True,
        )


def long_table():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 50))
    y = X[:, :5].sum(1) + rng.normal(size=len(X))
    copied = X.copy()
    copied[:, 9] = copied[:, 8]
    times = best_times(
        {
            "`gcv_select`": lambda: partial(gcv_select, X, y),
            "`gcv_select`, one column duplicated": lambda: partial(gcv_select, copied, y),
            "`X.T @ X`": lambda: partial(np.matmul, X.T, X),
            "one `lstsq`": lambda: partial(np.linalg.lstsq, X, y),
        },
        rounds=2,
    )
    print("\n| 1,000,000 rows by 50 columns | Time |\n| --- | --- |")
    for name, seconds in times.items():
        print(f"| {name} | {seconds:.2f} s |")


if __name__ == "__main__":
    searches()
    long_table()
