"""Lei's simulations with 200 rows and 200 columns, beside his figures."""

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from sklearn.linear_model import lasso_path

from streamconf.sklearn import PathCVC

ROWS = COLUMNS = 200
CORRELATIONS = {"identity": 0.0, "correlated": 0.5}
SIGNALS = {"simple": [1, 1, 1], "mixed": [1, 1, 1, 0.7, 0.5, 0.3]}
SET_MEASURES = ["coverage", "set size", "CV is best"]
VARIABLE_MEASURES = ["right variables: oracle", "right variables: cvc.min", "right variables: CV"]

# Means over 100 data sets, with their standard errors, in the order of SET_MEASURES.
PUBLISHED_SETS = {
    ("lasso", "identity", "simple"): [(0.92, 0.03), (5.1, 0.19), (0.27, 0.04)],
    ("lasso", "identity", "mixed"): [(0.95, 0.02), (5.1, 0.18), (0.37, 0.05)],
    ("lasso", "correlated", "simple"): [(0.96, 0.02), (7.5, 0.18), (0.18, 0.04)],
    ("lasso", "correlated", "mixed"): [(0.93, 0.03), (7.4, 0.23), (0.19, 0.04)],
    ("stepwise", "identity", "simple"): [(1.0, 0.0), (3.7, 0.29), (0.87, 0.03)],
    ("stepwise", "identity", "mixed"): [(0.95, 0.02), (5.2, 0.33), (0.58, 0.05)],
    ("stepwise", "correlated", "simple"): [(0.97, 0.02), (4.1, 0.31), (0.80, 0.04)],
    ("stepwise", "correlated", "mixed"): [(0.93, 0.03), (6.3, 0.36), (0.44, 0.05)],
}
# Shares of 100 data sets, in the order of VARIABLE_MEASURES.
PUBLISHED_VARIABLES = {
    ("stepwise", "identity", "simple"): [1.0, 1.0, 0.87],
    ("stepwise", "correlated", "simple"): [1.0, 0.97, 0.80],
    ("lasso_ls", "identity", "simple"): [1.0, 1.0, 0.88],
    ("lasso_ls", "correlated", "simple"): [0.87, 0.85, 0.71],
}
SETTINGS = list(PUBLISHED_SETS | PUBLISHED_VARIABLES)


def published(setting):
    """Each measure's mean and standard error."""
    shares = [(p, np.sqrt(p * (1 - p) / 100)) for p in PUBLISHED_VARIABLES.get(setting, [])]
    sets = dict(zip(SET_MEASURES, PUBLISHED_SETS.get(setting, []), strict=False))
    return sets | dict(zip(VARIABLE_MEASURES, shares, strict=False))


def data_set(setting, seed):
    _, design, signal = setting
    rng = np.random.default_rng([seed, SETTINGS.index(setting)])
    shared = CORRELATIONS[design]
    X = np.sqrt(1 - shared) * rng.normal(size=(ROWS, COLUMNS))
    X += np.sqrt(shared) * rng.normal(size=(ROWS, 1))
    beta = np.pad(SIGNALS[signal], (0, COLUMNS - len(SIGNALS[signal])))
    return X, X @ beta + rng.normal(size=ROWS), beta


def trial(setting, seed, judge_refits=False):
    X, y, beta = data_set(setting, seed)
    fit, shared = PathCVC(setting[0], max_steps=20, seed=seed).fit(X, y), CORRELATIONS[setting[1]]

    def excess_risk(coefs, intercepts):
        error = coefs - beta
        return (1 - shared) * (error**2).sum(-1) + shared * error.sum(-1) ** 2 + intercepts**2

    # The test is about the fold fits, so the best candidate is the one whose folds do best.
    refits = excess_risk(fit.coef_path_, fit.intercept_path_)
    risks = refits if judge_refits else excess_risk(fit.fold_coefs_, fit.fold_intercepts_).mean(0)
    is_best = np.isclose(risks, risks.min(), rtol=1e-12, atol=0)
    oracle = refits.argmin()
    is_right = ((fit.coef_path_ != 0) == (beta != 0)).all(1)
    result = fit.result_
    values = [is_best[result.members].any(), len(result.members), is_best[result.winner]]
    values += [is_right[oracle], is_right[result.simplest], is_right[result.winner]]
    return dict(zip(SET_MEASURES + VARIABLE_MEASURES, values, strict=True))


def compare(setting, data_sets, n_jobs=None):
    """By measure: our mean and standard error, Lei's, and the gap in its own standard errors."""
    trials = Parallel(n_jobs)(delayed(trial)(setting, seed) for seed in range(data_sets))
    cells = {}
    for measure, (theirs, their_error) in published(setting).items():
        values = np.array([each[measure] for each in trials], float)
        ours, error = values.mean(), values.std(ddof=1) / np.sqrt(data_sets)
        gap = 0.0 if ours == theirs else (ours - theirs) / np.hypot(error, their_error)
        cells[measure] = ours, error, theirs, their_error, gap
    return cells


def unscaled_path_holds_the_truth(setting, seed):
    X, y, beta = data_set(setting, seed)
    X, y = X - X.mean(0), y - y.mean()
    penalties = np.abs(X.T @ y).max() / ROWS * np.geomspace(1, 1e-4, 50)
    coefs = lasso_path(X, y, alphas=penalties[:16])[1]  # the rest keep far too many columns
    return ((coefs.T != 0) == (beta != 0)).all(1).any()


def explain(data_sets):
    """Rerun the rows that differ most, changing a detail that the talk leaves open."""
    print("If the best candidate is the one whose refit on all rows does best, not its fold fits:")
    for setting in ("lasso", "identity", "simple"), ("stepwise", "correlated", "mixed"):
        trials = [trial(setting, seed, judge_refits=True) for seed in range(data_sets)]
        shares = [f"{m} {np.mean([each[m] for each in trials]):.2f}" for m in SET_MEASURES[::2]]
        print(f"  {', '.join(setting)}: {', '.join(shares)}")
    setting = "lasso_ls", "correlated", "simple"
    share = np.mean([unscaled_path_holds_the_truth(setting, seed) for seed in range(data_sets)])
    print("If the lasso's columns are not scaled to unit variance:")
    print(f"  {', '.join(setting)}: the right variables are on the path in {share:.2f}")


def main(out, small):
    data_sets = 4 if small else 100
    print(f"\nLei's tables: {data_sets} data sets each, standard errors in brackets")
    print(f"{'setting':30} {'measure':25} {'here':>11} {'published':>12}  gap in s.e.")
    table = {}
    for setting in SETTINGS:
        name = ", ".join(setting)
        table[name] = compare(setting, data_sets, None if small else -1)
        for measure, cell in table[name].items():
            figures = "{:4.2f} ({:.2f}) {:5.2f} ({:.2f}) {:+6.1f}".format(*cell)
            print(f"{name:30} {measure:25} {figures}", flush=True)
    gaps = [abs(cell[-1]) for cells in table.values() for cell in cells.values()]
    print(f"{sum(gap <= 2 for gap in gaps)} of {len(gaps)} are within two standard errors.")
    if not small:
        explain(data_sets)
    plot(table).savefig(out / "lei-tables.png", dpi=120)


def plot(table):
    figure = Figure((14, 7), layout="constrained")
    panels = figure.subplots(2, 3, sharey="row", height_ratios=[2, 1])
    for axes, measure in zip(panels.flat, SET_MEASURES + VARIABLE_MEASURES, strict=True):
        names = [name for name, cells in table.items() if measure in cells]
        ours, error, theirs, their_error, _ = np.array([table[n][measure] for n in names]).T
        lines = -np.arange(len(names))
        axes.errorbar(ours, lines + 0.15, xerr=2 * error, fmt="o", label="here")
        axes.errorbar(theirs, lines - 0.15, xerr=2 * their_error, fmt="s", label="published")
        axes.set_yticks(lines, names)
        axes.set_title(measure)
        axes.locator_params("x", nbins=5)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.suptitle("Lei's simulations: means, with two standard errors")
    return figure
