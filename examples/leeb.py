"""Leeb's (2008) experiment: choose among 2^20 models of up to 1,001 parameters from 1,300 rows.

The talk shows its coefficients and results as pictures, without numbers. So the coefficients here
follow its description, and the results stand beside what it states and what its formulas predict.
"""

import numpy as np
from command_line import read_options

from streamconf import gcv_select
from streamconf.extras import needs_extra
from streamconf.selection.gcv.select import factors

with needs_extra("examples"):
    from matplotlib.figure import Figure

BLOCKS = 20
LEVEL = 0.9
CRITERIA = ("rho2", "gcv", "aic", "aicc", "fpe", "bic")
LAWS = {  # each has mean 0 and variance 1
    "Gaussian": lambda rng, shape: rng.normal(size=shape),
    "exponential": lambda rng, shape: rng.exponential(size=shape) - 1,
    "Bernoulli": lambda rng, shape: rng.choice([-1.0, 1.0], shape),
}
DATA = (("Gaussian", "Gaussian"), ("exponential", "Bernoulli"), ("Bernoulli", "exponential"))
PUBLISHED = {  # the talk's ratio of criterion to true risk, for a model fixed beforehand
    "rho2": lambda n, k: 1.0,
    "gcv": lambda n, k: 1.0,
    "aic": lambda n, k: np.exp(2 * k / n) * (1 - k / n) ** 2,
    "aicc": lambda n, k: np.exp(2 * (k + 1) / (n - k - 2)) * (1 - k / n) ** 2,
    "fpe": lambda n, k: (1 + k / n) * (1 - k / n),
    "bic": lambda n, k: n ** (k / n) * (1 - k / n) ** 2,
}


def coefficients(scenario, block_size, rng):
    """Large in three blocks and small in the rest, or alike in all. The signal's variance is 5."""
    spreads = np.ones(BLOCKS)
    if scenario == "sparse":
        spreads[[2, 9, 15]] = 15
    theta = rng.normal(size=BLOCKS * block_size) * spreads.repeat(block_size)
    return theta * np.sqrt(5 / (theta @ theta))


def sample(theta, rows, rng, laws=DATA[0]):
    X = LAWS[laws[0]](rng, (rows, len(theta)))
    return X, X @ theta + LAWS[laws[1]](rng, rows)


def true_risks(X, y, theta, path):
    """Exact, since features are uncorrelated: the noise plus the squared error of the fit."""
    design = np.column_stack([np.ones(len(y)), X])
    gram, products, risks = design.T @ design, design.T @ y, []
    for step in path:
        kept, error = np.append(True, step.support), np.append(0.0, theta)
        error[kept] -= np.linalg.solve(gram[np.ix_(kept, kept)], products[kept])
        risks.append(1 + error @ error)
    return np.array(risks)


def coverage(fit, X, y):
    lower, upper = fit.predict_interval(X, LEVEL)
    return np.mean((lower <= y) & (y <= upper))


def run(theta, rows, laws, rng):
    """One training sample. Blocks are equal in size, so all criteria walk the same path."""
    X, y = sample(theta, rows, rng, laws)
    fit = gcv_select(X, y, np.arange(BLOCKS).repeat(len(theta) // BLOCKS))
    sizes = np.array([step.parameters for step in fit.path])
    sums = np.array([step.risk for step in fit.path]) / factors("rho2", rows, sizes[-1])[sizes]
    new = sample(theta, 2000, rng, laws)
    return {
        "sizes": sizes,
        "true": true_risks(X, y, theta, fit.path),
        "coverage": coverage(fit, *new),
        "ungrouped coverage": coverage(gcv_select(X, y), *new),
        **{name: sums * factors(name, rows, sizes[-1])[sizes] for name in CRITERIA},
    }


def regret(runs, name):
    """The true risk of a criterion's choice, over the least on the path."""
    return np.mean([run["true"][run[name].argmin()] / run["true"].min() for run in runs])


def full_model_ratio(runs, name):
    """A criterion over the true risk, for the full model, which no search has flattered."""
    return np.mean([run[name][-1] / run["true"][-1] for run in runs])


def percent(shares):
    error = np.std(shares, ddof=1) / len(shares) ** 0.5
    return f"{100 * np.mean(shares):.1f} ± {100 * error:.1f}"


def tables(results, rows):
    def line(*cells):
        return "| " + " | ".join(cells) + " |"

    everything = [run for runs in results.values() for run in runs]
    largest = everything[0]["sizes"][-1]
    lines = [
        f"Leeb: {rows:,} rows, {largest - 1:,} features, {len(everything) // len(results)} runs a "
        "row. True risk of each criterion's choice over the least on the path, and coverage.",
        "",
        line("Scenario", "X, noise", *CRITERIA, f"{LEVEL:.0%} interval covers", "without blocks"),
        line(*["---"] * (len(CRITERIA) + 4)),
    ]
    for (scenario, laws), runs in results.items():
        regrets = (f"{regret(runs, name):.2f}" for name in CRITERIA)
        covered = (percent([run[x] for run in runs]) for x in ("coverage", "ungrouped coverage"))
        lines.append(line(scenario, ", ".join(laws), *regrets, *covered))
    lines += [
        "",
        "Published: rho2's choice is near the best (1.00) and its interval near the level, if the "
        "sample is large for the number of models. His bound is vacuous at this size.",
        "",
        line("Criterion over true risk, full model", *CRITERIA),
        line(*["---"] * (len(CRITERIA) + 1)),
        line("published formula", *(f"{PUBLISHED[x](rows, largest):.3g}" for x in CRITERIA)),
        line("measured", *(f"{full_model_ratio(everything, x):.3g}" for x in CRITERIA)),
    ]
    return "\n".join(lines) + "\n"


def plot(scenario, theta, results, path):
    figure = Figure(figsize=(11, 8), layout="constrained")
    figure.suptitle(f"Leeb's {scenario} scenario: the first run of each, with choices marked")
    first, *panels = figure.subplots(2, 2).flat
    first.vlines(np.arange(len(theta)), 0, np.abs(theta), linewidth=0.6)
    first.set(title="Coefficients", xlabel="Feature", ylabel="Absolute value")
    for panel, laws in zip(panels, DATA, strict=True):
        run = results[scenario, laws][0]
        for name in ("true", "gcv", "aic", "aicc", "fpe", "bic"):
            style = {"color": "black", "linewidth": 2.5} if name == "true" else {}
            best = [run[name].argmin()]
            panel.plot(run["sizes"], run[name], "-o", markevery=best, label=name, **style)
        panel.set(title=f"X {laws[0]}, noise {laws[1]}", ylim=(0, 2 * run["true"].max()))
        panel.set(xlabel="Number of parameters", ylabel="Squared error on new rows")
    panels[0].legend(ncols=3)
    figure.savefig(path, dpi=100)


def main(out, small):
    """Write `leeb.md` and a plot of each scenario to `out`, and print the tables."""
    rows, block_size, repeats = (260, 10, 6) if small else (1300, 50, 10)
    rng, results = np.random.default_rng(2008), {}
    for scenario in ("sparse", "spread"):
        theta = coefficients(scenario, block_size, rng)
        for laws in DATA:
            results[scenario, laws] = [run(theta, rows, laws, rng) for _ in range(repeats)]
        plot(scenario, theta, results, out / f"leeb-{scenario}.png")
    text = tables(results, rows)
    (out / "leeb.md").write_text(text, encoding="utf-8")
    print(text)
    return results


if __name__ == "__main__":
    main(*read_options(__doc__, "leeb-results", out="out"))
