"""Sets against refitting the estimator itself, label by label."""

import math
from fractions import Fraction

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from streamconf.inference.full import homotopy, lasso_bounds
from streamconf.sklearn import FullConformalRegressor

pytestmark = pytest.mark.filterwarnings("ignore:Every label is accepted")


def tight_lasso(alpha, **settings):
    return Lasso(alpha, tol=1e-13, max_iter=1_000_000, **settings)


def data(rows, columns, seed=0, new=2):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows + new, columns)) * rng.uniform(0.5, 2, columns) + 1
    y = 5 + 2 * X[:, 0] - X[:, -1] + rng.standard_t(3, rows + new)
    return X[:rows], y[:rows], X[rows:]


def rank_by_refit(estimator, X, y, row, label):
    X, y = np.vstack((X, row)), np.append(y, label)
    errors = np.abs(y - clone(estimator).fit(X.copy(), y).predict(X))
    return 1 + np.count_nonzero(errors[:-1] < errors[-1] * (1 - 1e-9) - 1e-11)


def check_against_refits(estimator, X, y, new, level="0.9", method="exact", step=1e-5):
    """Just inside and outside each end, and at labels near and far."""
    model = FullConformalRegressor(estimator, float(level), grid_size=20).fit(X, y)
    assert model.method_ == method
    most = math.ceil((len(y) + 1) * Fraction(level))
    sets = model.predict_set(new)
    for row, parts in zip(new, sets, strict=True):
        ends = parts[np.isfinite(parts)]
        margins = step * (1 + np.abs(ends - y.mean()))
        labels = np.r_[ends - margins, ends + margins, y.mean() + np.array([-300, -9, 0.1, 9, 300])]
        ranks = np.array([rank_by_refit(estimator, X, y, row, label) for label in labels])
        inside = ((parts[:, :1] <= labels) & (labels <= parts[:, 1:])).any(0)
        assert inside.tolist() == (ranks <= most).tolist()
        pvalues = model.predict_pvalues([row], [labels])[0]
        assert pvalues == pytest.approx((len(y) + 2 - ranks) / (len(y) + 1))
    if method == "exact":
        hulls = [(parts[0, 0], parts[-1, 1]) for parts in sets]
        np.testing.assert_allclose(np.transpose(model.predict_interval(new)), hulls, atol=1e-8)
    return sets


@pytest.mark.parametrize("columns", [4, 60], ids=["p<n", "p>n"])
@pytest.mark.parametrize(
    "estimator",
    [
        Ridge(3.0),
        Ridge(0.01, fit_intercept=False, copy_X=False),
        KernelRidge(0.5),
        KernelRidge(0.1, kernel="rbf", gamma=0.01),
        KernelRidge(2.0, kernel="poly", degree=2, coef0=0.5),
        tight_lasso(0.2),
        tight_lasso(0.05, fit_intercept=False),
        tight_lasso(50.0),
        tight_lasso(50.0, fit_intercept=False),
        make_pipeline(StandardScaler(), Ridge(10.0)),
        make_pipeline(StandardScaler(), tight_lasso(0.2)),
        make_pipeline(PCA(3), LinearRegression()),
    ],
    ids=lambda estimator: "".join(str(estimator).split())[:50],
)
def test_exact_ends_agree_with_refitting(estimator, columns):
    sets = check_against_refits(estimator, *data(30, columns))
    assert any(np.isfinite(parts).all() for parts in sets)


@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_agrees_with_refitting(intercept):
    sets = check_against_refits(LinearRegression(fit_intercept=intercept), *data(30, 4))
    assert np.isfinite(sets).all()


@pytest.mark.parametrize("estimator", [LinearRegression(), Ridge(0.3), tight_lasso(0.05)], ids=str)
def test_far_rows_have_sets_of_several_parts(estimator):
    several = 0
    for seed in range(8):
        X, y, new = data(9, 3, seed)
        sets = check_against_refits(estimator, X, y, 6 * new, "0.7")
        several += sum(len(parts) > 1 for parts in sets)
    assert several >= 2


def test_the_lasso_stops_early_only_where_no_part_is_left(monkeypatch):
    def all_sets():
        for seed in range(60):
            rng = np.random.default_rng(seed)
            X, y, new = data(rng.integers(6, 25), rng.choice([2, 5, 12, 80]), seed)
            model = FullConformalRegressor(tight_lasso(rng.uniform(0.1, 1)), rng.uniform(0.3, 0.85))
            yield from model.fit(X, y).predict_set(new * [[1], [5]])

    early = list(all_sets())
    monkeypatch.setattr(lasso_bounds.Bounds, "clear_distance", lambda *_: 0.0)
    for ours, whole_path in zip(early, all_sets(), strict=True):
        np.testing.assert_allclose(ours, whole_path)
    assert sum(len(parts) > 1 for parts in early) >= 5


@pytest.mark.parametrize("estimator", [LinearRegression(), Ridge(), tight_lasso(0.1)], ids=str)
def test_duplicate_constant_and_dummy_columns(estimator):
    X, y, _ = data(32, 2)
    X = np.column_stack((X, X[:, 0], np.ones(32), np.eye(3)[np.arange(32) % 3]))
    assert np.isfinite(check_against_refits(estimator, X[:30], y[:30], X[30:])).all()


def test_least_squares_drops_tiny_columns_as_the_estimator_does():
    X, y, new = data(30, 3)
    check_against_refits(LinearRegression(), X * [1e-8, 1, 1], y, new * [1e-8, 1, 1])


@pytest.mark.filterwarnings("ignore:Singular matrix")
def test_a_kernel_that_is_not_positive_definite():
    check_against_refits(KernelRidge(0.01, kernel="sigmoid", gamma=0.5), *data(30, 3))


def test_a_row_that_always_ties_with_its_only_twin():
    X, y, new = data(30, 2)
    X, new = np.column_stack((X, np.arange(30) == 0)), np.column_stack((new, [1, 1]))
    check_against_refits(LinearRegression(), X, y, new)


@pytest.mark.parametrize("estimator", [Ridge(), tight_lasso(9.0), tight_lasso(0.05)], ids=str)
def test_tied_labels_are_in_the_set_exactly_when_their_pvalue_says_so(estimator):
    labels = np.arange(-1, 7) / 10
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = rng.integers(2, size=(19, 2)), rng.integers(5, size=19) / 10
        model = FullConformalRegressor(estimator, 0.8).fit(X, y)
        expected = [rank_by_refit(estimator, X, y, X[0], label) <= 16 for label in labels]
        (lower,), (upper,) = model.predict_interval(X[:1])
        assert ((lower <= labels) & (labels <= upper)).tolist() == expected
        assert (model.predict_pvalues(X[:1], [labels])[0] > 0.2).tolist() == expected


@pytest.mark.parametrize(
    "estimator",
    [
        LinearRegression(positive=True),
        tight_lasso(0.1, positive=True),
        Ridge(solver="lsqr"),
        Lasso(0.1, tol=0.1),
        type("Subclass", (Ridge,), {})(),
        KNeighborsRegressor(),
        make_pipeline(SelectKBest(f_regression, k=2), Ridge()),
    ],
    ids=lambda estimator: "".join(str(estimator).split())[:50],
)
def test_anything_else_is_searched_with_refits(estimator):
    check_against_refits(estimator, *data(30, 4, new=1), method="search")


def test_a_path_that_cannot_be_followed_is_searched_with_a_warning(monkeypatch):
    X, y, new = data(30, 4, new=1)
    model = FullConformalRegressor(tight_lasso(0.2), grid_size=10).fit(X, y)
    exact = model.predict_interval(new)
    monkeypatch.setattr(homotopy, "_STEPS_A_COLUMN", 0)
    with pytest.warns(UserWarning, match="searched with refits"):
        np.testing.assert_allclose(model.predict_interval(new), exact, atol=1e-4)
    assert model.fit(X, y).method_ == "search"


def test_the_rank_is_exact_where_floats_round_up():
    assert math.ceil(75 * 0.68) == 52
    check_against_refits(Ridge(), *data(74, 3), level="0.68")


@pytest.mark.parametrize("estimator", [Ridge(0.1), Lasso(0.1, max_iter=100_000)], ids=str)
def test_leaving_each_row_out_covers_exactly_the_level(estimator):
    """Each turn refits the same 20 rows, so exactly 16 of them rank in the lowest 16."""
    X, y, _ = data(20, 30)
    covered = 0
    for row in range(20):
        model = FullConformalRegressor(estimator, 0.8).fit(np.delete(X, row, 0), np.delete(y, row))
        (parts,) = model.predict_set(X[[row]])
        covered += ((parts[:, 0] <= y[row]) & (y[row] <= parts[:, 1])).any()
    assert covered == 16
