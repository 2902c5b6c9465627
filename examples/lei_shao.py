"""Shao's (1993) five-variable regression: cvc.min finds the true model, and CV need not.

Shao's own 40 rows are not shipped, so all rows are simulated: skewed and strongly correlated.
"""

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.base import BaseEstimator, RegressorMixin

from streamconf.sklearn import CVCSearch

BETA = np.array([2, 9, 0, 4, 8])  # the first column is the intercept
CANDIDATES = [(1, 4, 5), (1, 2, 4, 5), (1, 3, 4, 5), (1, 2, 3, 4, 5)]
TRUE_MODEL = CANDIDATES.index((1, 2, 4, 5))


class LeastSquares(RegressorMixin, BaseEstimator):
    """On some columns, numbered from 1."""

    def __init__(self, columns=()):
        self.columns = columns

    def fit(self, X, y):
        self.coef_ = np.linalg.lstsq(X[:, np.subtract(self.columns, 1)], y)[0]
        return self

    def predict(self, X):
        return X[:, np.subtract(self.columns, 1)] @ self.coef_


def trial(rows, seed):
    rng = np.random.default_rng([rows, seed])
    logs = 0.7 * rng.normal(size=(rows, 1)) + 0.4 * rng.normal(size=(rows, 4)) - 0.5
    X = np.column_stack((np.ones(rows), np.exp(logs)))
    search = CVCSearch(
        LeastSquares(), {"columns": CANDIDATES}, complexity=lambda m: len(m.columns), seed=seed
    )
    result = search.fit(X, X @ BETA + rng.normal(size=rows)).result_
    return result.winner == TRUE_MODEL, result.simplest == TRUE_MODEL


def shares_right(rows, repeats, n_jobs=None):
    """How often CV, and cvc.min, pick the true model."""
    return np.mean(Parallel(n_jobs)(delayed(trial)(rows, seed) for seed in range(repeats)), 0)


def main(out, small):
    sizes, repeats = ([40, 160], 30) if small else (range(40, 161, 20), 1_000)
    shares = np.array([shares_right(rows, repeats, None if small else -1) for rows in sizes])
    print(f"\nShao's example: share of {repeats:,} data sets in which the true model is picked")
    for rows, (cv, cvc_min) in zip(sizes, shares, strict=True):
        print(f"{rows:4} rows: CV {cv:.2f}, cvc.min {cvc_min:.2f}")
    print("Published, as a plot: cvc.min finds the true model as the rows grow, and CV does not.")

    figure = Figure((6, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(sizes, shares, "o-", label=["CV", "cvc.min"])
    axes.set(xlabel="rows", ylabel="true model picked", ylim=(0, 1.02), title="Shao's example")
    axes.legend()
    figure.savefig(out / "lei-shao.png", dpi=120)
