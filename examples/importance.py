"""Reproduce the two variable importance examples of Lei's talk, with plots.

The additive model's components are our own: three are zero, and three are large enough to show
in single rows.
"""

from itertools import product

import numpy as np
from command_line import read_options
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Lasso, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import SplineTransformer

from streamconf.extras import needs_extra
from streamconf.selection.paths import Moments, Standardised, stepwise
from streamconf.sklearn import loco

with needs_extra("examples"):
    from matplotlib.figure import Figure


class ThreeForwardSteps(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        problem = Standardised(Moments.of(X, y, np.arange(len(y))))
        (self.coef_,), (self.intercept_,) = problem.in_input_units(stepwise(problem, np.array([3])))
        return self

    def predict(self, X):
        return X @ self.coef_ + self.intercept_


METHODS = {"lasso": Lasso(0.3), "forward stepwise": ThreeForwardSteps()}


def additive(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, size=(rows, 6))
    signal = 7 * np.sin(np.pi * X[:, 0]) * (X[:, 0] < 0) + 5 * np.sin(2 * np.pi * X[:, 1])
    y = signal + 8 * np.maximum(X[:, 2], 0) ** 2 + rng.normal(size=rows)
    splines = make_pipeline(SplineTransformer(n_knots=9), Ridge(0.1))
    return X, loco(splines, X, y, seed=seed)


def sparse_linear(method, correlation, columns, seed):
    rng = np.random.default_rng(seed)
    shared, own = rng.normal(size=(200, 1)), rng.normal(size=(200, columns))
    X = correlation**0.5 * shared + (1 - correlation) ** 0.5 * own
    return loco(METHODS[method], X, 2 * X[:, :3].sum(1) + rng.normal(size=200), seed=seed)


def draw_additive(out, seed):
    X, importance = additive(1_000, seed)
    describe("Additive model", importance)
    figure = Figure((13, 6), layout="constrained")
    panels = figure.subplot_mosaic([[0, 1, 2, "summary"], [3, 4, 5, "summary"]])
    for column in importance.features:
        panels[column].sharey(panels[0])
        importance.plot_rows(column, X[:, column], panels[column]).set_xlabel(f"column {column}")
    importance.plot(panels["summary"])
    figure.savefig(out / "importance-additive.png", dpi=120)


def draw_sparse_linear(out, columns, seed):
    figure = Figure((16, 7), layout="constrained")
    panels = figure.subplots(2, 4).T
    for (correlation, method), (top, bottom) in zip(
        product((0, 0.7), METHODS), panels, strict=True
    ):
        title = f"{method.capitalize()}, correlation {correlation}"
        importance = sparse_linear(method, correlation, columns, seed)
        describe(title, importance)
        shown = slice(10)  # each column's rows side by side, in the order of their lower bounds
        lower, upper = importance.lower[:, shown], importance.upper[:, shown]
        places = np.arange(10) + 0.8 * (lower.argsort(0).argsort(0) / len(lower) - 0.5)
        colours = np.where(lower > 0, "C0", "0.7")
        top.vlines(places.ravel(), lower.ravel(), upper.ravel(), colours.ravel(), linewidth=0.4)
        top.set(title=title, xlabel="column", ylabel="excess error of each row", xticks=range(10))
        importance.plot(bottom, most=10)
    figure.savefig(out / "importance-sparse.png", dpi=120)


def describe(title, importance):
    shares = (importance.lower > 0).mean(0)
    print(
        f"{title}: important columns {importance.important}. Rows whose interval is above 0: "
        f"{', '.join(f'{share:.0%}' for share in shares[:3])} for the three that matter, "
        f"and at most {shares[3:].max():.0%} for another."
    )


def main():
    out, small = read_options(__doc__, "importance-plots", "10 columns instead of 100")
    draw_additive(out, seed=0)
    draw_sparse_linear(out, 10 if small else 100, seed=0)
    print(f"The plots are in {out}")


if __name__ == "__main__":
    main()
