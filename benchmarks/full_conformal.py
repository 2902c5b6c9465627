"""Full conformal: ridge against online-cp, and the lasso against a grid of refits."""

from functools import partial

import numpy as np
from online_cp import ConformalRidgeRegressor
from sklearn.linear_model import Lasso, Ridge

from streamconf.sklearn import FullConformalRegressor
from timing import best_times, compare, print_header

LASSO_CASES = [
    (100, 10, 0.1),
    (1_000, 10, 0.1),
    (1_000, 100, 0.1),
    (200, 200, 0.15),
    (200, 500, 0.2),
    (200, 2_000, 0.25),
    (200, 2_000, 0.1),
]


def data(rows, columns, new):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows + new, columns))
    return X[:rows], X[:rows, :5].sum(1) + rng.normal(size=rows), X[rows:]


def ridge():
    X, y, new = data(1_000, 10, 1_000)
    ours = FullConformalRegressor(Ridge(1.0, fit_intercept=False)).fit(X, y)
    peer = ConformalRidgeRegressor(a=1.0, epsilon=0.1)
    peer.learn_initial_training_set(X, y)

    def singly():
        return [ours.predict_interval(row) for row in new[:, None]]

    def theirs():
        return [peer.predict(row) for row in new]

    print_header()
    batch = partial(ours.predict_interval, new)
    for job, work in (("Ridge, one row a call", singly), ("Ridge, 1,000 rows a call", batch)):
        compare(job, len(new), lambda work=work: work, "online-cp", lambda: theirs)
    widths = np.diff(batch(), axis=0).mean(), np.mean([i.upper - i.lower for i in theirs()])
    print("\nMean width: ours {:.2f}, online-cp {:.2f}\n".format(*widths))


def by_grid(model, X, y, row):
    rows, accepted = np.vstack((X, row)), []
    for label in np.linspace(-1.25, 1.25, 100) * np.abs(y).max():
        labels = np.append(y, label)
        model.fit(rows, labels)
        errors = np.abs(labels - rows @ model.coef_ - model.intercept_)
        if 10 * np.count_nonzero(errors >= errors[-1]) > len(labels):
            accepted.append(label)
    return accepted[0], accepted[-1]


def lasso(rows, columns, alpha):
    X, y, new = data(rows, columns, 10)
    model = FullConformalRegressor(Lasso(alpha), method="exact")
    jobs = {
        "fit": partial(model.fit, X, y),
        "ours": partial(model.predict_interval, new),
        "cold": partial(by_grid, Lasso(alpha), X, y, new[0]),
        "warm": partial(by_grid, Lasso(alpha, warm_start=True), X, y, new[0]),
    }
    times = best_times({name: lambda job=job: job for name, job in jobs.items()}, 3)
    fit, ours, cold, warm = (1e3 * seconds for seconds in times.values())
    ours /= len(new)
    step = 2.5 * np.abs(y).max() / 99
    np.testing.assert_allclose(np.array(jobs["ours"]())[:, 0], jobs["cold"](), atol=1.05 * step)
    cells = f"{fit:.0f} | {ours:.2f} | {cold:.0f} | {cold / ours:.1f} | {warm / ours:.1f}"
    print(f"| {rows:,} | {columns:,} | {alpha} | {cells} |")


def main():
    ridge()
    print("| Rows | Columns | alpha | Fit, ms | A set, ms | Grid, ms | Ratio | With warm starts |")
    print("| --- " * 8 + "|")
    for case in LASSO_CASES:
        lasso(*case)


if __name__ == "__main__":
    main()
