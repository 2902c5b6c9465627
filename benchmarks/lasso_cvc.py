"""Lasso CVC against LassoCV, on the same standardised data, penalties and folds."""

import warnings
from functools import partial

import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV
from sklearn.model_selection import KFold
from sklearn.preprocessing import PolynomialFeatures, scale

from streamconf.sklearn import PathCVC
from timing import best_times


def simulated(rows, columns, correlation):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns)) * np.sqrt(1 - correlation)
    X += rng.normal(size=(rows, 1)) * np.sqrt(correlation)
    return X, X[:, :6] @ [1, 1, 1, 0.7, 0.5, 0.3] + rng.normal(size=rows)


def diabetes(degree):
    X, y = load_diabetes(return_X_y=True)
    return PolynomialFeatures(degree, include_bias=False).fit_transform(X), y


CASES = {
    "Diabetes": partial(diabetes, 1),
    "Diabetes, quadratic": partial(diabetes, 2),
    "Independent": partial(simulated, 200, 200, 0),
    "Correlated": partial(simulated, 200, 200, 0.5),
    "Wide": partial(simulated, 200, 2_000, 0.5),
    "Medium": partial(simulated, 10_000, 100, 0.5),
    "Long": partial(simulated, 1_000_000, 50, 0.5),
}


def main():
    warnings.simplefilter("ignore", ConvergenceWarning)
    print("| Data | Rows | Columns | PathCVC, s | LassoCV, s | Ratio |\n" + "| --- " * 6 + "|")
    for name, make in CASES.items():
        X, y = make()
        X, folds = scale(X), KFold(5, shuffle=True, random_state=0)
        grid = np.abs(X.T @ y).max() / len(y) * np.geomspace(1, 1e-4, 50)
        fits = {
            "ours": partial(PathCVC(penalties=grid, cv=folds).fit, X, y),
            "peer": partial(LassoCV(alphas=grid, cv=folds).fit, X, y),
        }
        rounds = 2 if X.size > 100_000 else 5
        ours, peer = best_times(
            {k: lambda fit=fit: fit for k, fit in fits.items()}, rounds
        ).values()
        size = f"{len(X):,} | {X.shape[1]:,}"
        print(f"| {name} | {size} | {ours:.3f} | {peer:.3f} | {ours / peer:.2f} |")


if __name__ == "__main__":
    main()
