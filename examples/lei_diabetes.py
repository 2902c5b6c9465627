"""The lasso on the diabetes data of Efron et al. (2004), with all 64 quadratic terms."""

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_diabetes
from sklearn.model_selection import ShuffleSplit
from sklearn.preprocessing import PolynomialFeatures

from streamconf.sklearn import PathCVC

RULES = ["CV", "cvc.min"]


def quadratic_terms():
    data = load_diabetes()
    expansion = PolynomialFeatures(include_bias=False)
    X = expansion.fit_transform(data.data)
    # Sex takes two values, so its square adds nothing.
    return X[:, expansion.get_feature_names_out(data.feature_names) != "sex^2"], data.target


def compare(X, y, repeats):
    """Errors on 142 rows, and variable counts, of fits to the other 300: repeats by RULES."""
    errors, sizes = [], []
    for train, test in ShuffleSplit(repeats, test_size=142, random_state=0).split(X):
        fit = PathCVC("lasso").fit(X[train], y[train])
        picks = [fit.result_.winner, fit.result_.simplest]
        predictions = X[test] @ fit.coef_path_[picks].T + fit.intercept_path_[picks]
        errors.append(((predictions - y[test, None]) ** 2).mean(0))
        sizes.append(fit.complexities_[picks])
    return np.array(errors), np.array(sizes)


def main(out, small):
    X, y = quadratic_terms()
    errors, sizes = compare(X, y, 5 if small else 100)
    print(f"\nDiabetes: medians over {len(errors)} splits into 300 and 142 rows")
    for rule, error, size in zip(RULES, np.median(errors, 0), np.median(sizes, 0), strict=True):
        print(f"{rule:8} squared error {error:,.0f} with {size:g} variables")
    print("Published, as a plot: cvc.min predicts about as well as CV, with fewer variables.")

    fit = PathCVC("lasso").fit(X, y)
    figure = Figure((13, 4), layout="constrained")
    curve, *boxes = figure.subplots(1, 3, width_ratios=[2, 1, 1])
    losses, members, winner = fit.result_.mean_losses, fit.result_.members, fit.result_.winner
    curve.semilogx(fit.grid_, losses, ".", color="grey")
    curve.plot(fit.grid_[members], losses[members], "^C0", mfc="white", ms=8, label="in the set")
    curve.plot(fit.grid_[winner], losses[winner], "^C0", ms=8, label="CV winner")
    curve.set(xlabel="penalty", ylabel="cross-validated squared error", title="All 442 rows")
    curve.legend()
    for axes, values, title in zip(
        boxes, (errors, sizes), ("Test error", "Variables"), strict=True
    ):
        axes.boxplot(values, tick_labels=RULES)
        axes.set_title(title)
    figure.savefig(out / "lei-diabetes.png", dpi=120)
