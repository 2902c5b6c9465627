"""Lei's conformal examples: a sine curve, and 200 rows of 2,000 features with heavy tails.

His talk shows pictures and leaves some details open, so the set-ups follow its description.
"""

import numpy as np
from command_line import read_options
from scipy.interpolate import BSpline
from sklearn.linear_model import Lasso, Ridge
from sklearn.preprocessing import SplineTransformer

from streamconf.extras import needs_extra
from streamconf.sklearn import FullConformalRegressor, SplitConformalRegressor

with needs_extra("examples"):
    from matplotlib.figure import Figure

KINDS = {"full": FullConformalRegressor, "split": SplitConformalRegressor}
SPLINES = SplineTransformer(n_knots=10).fit([[0], [2 * np.pi]])  # 12 functions, whatever the data
SMOOTHER = Ridge(0.1)
TUNINGS = {
    "lasso": [Lasso(alpha, max_iter=20_000) for alpha in (1.5, 0.8, 0.5, 0.35, 0.25)],
    "ridge": [Ridge(alpha) for alpha in (1e5, 1e4, 3e3, 1e3, 1e2)],
}


def judge(model, X, y, train):
    """Coverage and mean width on the rows after the first `train`."""
    lower, upper = model.fit(X[:train], y[:train]).predict_interval(X[train:])
    return np.mean((lower <= y[train:]) & (y[train:] <= upper)), np.mean(upper - lower)


def sine_data(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2 * np.pi, rows)
    return x, SPLINES.transform(x[:, None]), np.sin(x) + rng.normal(size=rows)


def sine(repeats):
    """Coverage and width, by data set and kind."""
    samples = (sine_data(300, seed)[1:] for seed in range(repeats))
    return np.array([[judge(k(SMOOTHER), X, y, 100) for k in KINDS.values()] for X, y in samples])


def plot_sine(path):
    x, X, y = sine_data(100, 0)
    grid, labels = np.linspace(0, 2 * np.pi, 200), np.linspace(-5, 3, 400)
    figure = Figure((12, 3.8), layout="constrained")
    *bands, pvalues = figure.subplots(1, 3)
    for axes, (name, kind) in zip(bands, KINDS.items(), strict=True):
        model, new = kind(SMOOTHER).fit(X, y), SPLINES.transform(grid[:, None])
        axes.fill_between(grid, *model.predict_interval(new), alpha=0.25, label="90% band")
        axes.plot(grid, model.predict(new), label="fit")
        axes.plot(grid, np.sin(grid), "k--", label="sin x")
        axes.plot(x, y, "k.", markersize=3)
        axes.set(title=f"{name.capitalize()} conformal", xlabel="x", ylabel="y", ylim=(-4.5, 4.5))
    bands[0].legend(ncols=3, loc="lower left")
    model, new = FullConformalRegressor(SMOOTHER).fit(X, y), SPLINES.transform([[4.75]])
    pvalues.plot(labels, model.predict_pvalues(new, [labels])[0])
    pvalues.axvspan(*np.ravel(model.predict_interval(new)), alpha=0.25)
    pvalues.axhline(0.1, color="k", linestyle=":")
    pvalues.set(title="Full conformal at x = 4.75", xlabel="trial label", ylabel="p-value")
    figure.savefig(path, dpi=100)


def wide_data(rows, seed):
    """A sum of cubic B-splines in five of the features, plus t noise with 2 degrees of freedom."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 2_000))
    knots = np.r_[[-3] * 4, 0, [3] * 4]
    shapes = np.random.default_rng(0).choice([-4.0, 4.0], (5, 5))
    mean = sum(BSpline(knots, shape, 3)(X[:, j].clip(-3, 3)) for j, shape in enumerate(shapes))
    return X, mean + rng.standard_t(2, rows)


def wide(estimators, repeats, new_rows):
    """Coverage, width, test error and relative optimism, by data set and estimator."""
    results = np.empty((repeats, len(estimators), 4))
    for seed in range(repeats):
        X, y = wide_data(200 + new_rows, seed)
        for at, estimator in enumerate(estimators):
            model = FullConformalRegressor(estimator, method="exact")
            judged = judge(model, X, y, 200)
            train, test = map(np.mean, np.split(np.abs(y - model.predict(X)), [200]))
            results[seed, at] = *judged, test, 1 - train / test
    return results


def plot_wide(results, path):
    figure = Figure((12, 3.8), layout="constrained")
    panels = figure.subplots(1, 3)
    for at, title in enumerate(["Coverage", "Mean width", "Mean absolute test error"]):
        for name, values in results.items():
            means, errors = summary(values)
            panels[at].errorbar(means[:, 3], means[:, at], errors[:, at], marker="o", label=name)
        panels[at].set(title=title, xlabel="relative optimism")
    panels[0].axhline(0.9, color="k", linestyle=":")
    panels[0].set(ylim=(0.7, 1))
    panels[0].legend()
    figure.savefig(path, dpi=100)


def summary(values):
    return values.mean(0), values.std(0, ddof=1) / np.sqrt(len(values))


def report(names, values):
    for name, mean, error in zip(names, *summary(values), strict=True):
        print(f"{name:>18}: covers {mean[0]:.1%} ± {error[0]:.1%}, width {mean[1]:.2f}")


def main():
    out, small = read_options(__doc__, "conformal-plots")

    print("Sine curve, 100 rows")
    report(KINDS, sine(10 if small else 500))
    plot_sine(out / "sine.png")
    print("200 rows, 2,000 features, full conformal")
    results = {}
    for name, estimators in TUNINGS.items():
        results[name] = wide(estimators, *((2, 3) if small else (20, 30)))
        report([f"{name} {each.alpha:g}" for each in estimators], results[name])
    plot_wide(results, out / "high-dimensional.png")
    print(f"The plots are in {out}")


if __name__ == "__main__":
    main()
