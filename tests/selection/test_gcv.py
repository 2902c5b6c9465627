"""`gcv_select` against searches that refit every model by `lstsq`."""

from itertools import combinations

import numpy as np
import pytest

from streamconf import gcv_select

SEARCHES = ("greedy", "forward", "exact")
FORMULAS = {
    "rho2": lambda rss, n, k: rss / (n - k) * n / (n + 1 - k),
    "gcv": lambda rss, n, k: rss / n / (1 - k / n) ** 2,
    "sp": lambda rss, n, k: rss / (n - k) * (n - 2) / (n - 1 - k),
    "aic": lambda rss, n, k: np.exp(np.log(rss / n) + 2 * k / n),
    "aicc": lambda rss, n, k: rss / n * np.exp(2 * (k + 1) / (n - k - 2)),
    "fpe": lambda rss, n, k: rss / n * (1 + k / n) / (1 - k / n),
    "bic": lambda rss, n, k: np.exp(np.log(rss / n) + np.log(n) * k / n),
}


def refit(X, y, support):
    design = np.column_stack([np.ones(len(y)), X[:, support]])
    solution, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-12)
    return design @ solution, rank


def value(X, y, support, criterion="rho2"):
    fitted, rank = refit(X, y, support)
    return FORMULAS[criterion](((y - fitted) ** 2).sum(), len(y), rank)


def all_supports(groups):
    labels = np.unique(groups)
    return [
        np.isin(groups, x) for size in range(len(labels) + 1) for x in combinations(labels, size)
    ]


def stepwise(X, y, groups, criterion, adding):
    path, left = [np.full(len(groups), not adding)], set(groups)
    while left:
        label = min(left, key=lambda x: value(X, y, path[-1] ^ (groups == x), criterion))
        path.append(path[-1] ^ (groups == label))
        left.remove(label)
    return path if adding else path[::-1]


def problem(seed, rows=40, columns=14, labels=7):
    """Correlated columns, some of them useful, in uneven and scattered groups."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) @ (np.eye(columns) + 0.4 * rng.normal(size=(columns,) * 2))
    y = 3 + X @ (rng.normal(size=columns) * (rng.random(columns) < 0.4)) / 2 + rng.normal(size=rows)
    return X, y, rng.integers(labels, size=columns)


def spoil(X, seed):
    a, b, c, d, e, f, g, h = np.random.default_rng(seed).permutation(X.shape[1])[:8]
    X = X.copy()
    X[:, a], X[:, b], X[:, c], X[:, d] = X[:, e], X[:, f] - 2 * X[:, g], 0.1, 0
    X[:, h] = X[:, f] + 1e-5 * X[:, h]
    return X


def assert_is_least_squares(fit, X, y, criterion="rho2"):
    fitted, rank = refit(X, y, fit.support)
    assert fit.predict(X) == pytest.approx(fitted, abs=1e-6)
    assert fit.parameters == rank
    assert not fit.coef[~fit.support].any()
    assert fit.risk == pytest.approx(min(step.risk for step in fit.path), rel=1e-10)
    assert [step.parameters for step in fit.path] == sorted(step.parameters for step in fit.path)
    for step in fit.path:
        assert step.risk == pytest.approx(value(X, y, step.support, criterion), rel=1e-6)


@pytest.mark.parametrize("criterion", FORMULAS)
@pytest.mark.parametrize("search", ["greedy", "forward"])
@pytest.mark.parametrize("closeness", [1, 1e-5])
def test_stepwise_paths_match_refitting(search, criterion, closeness):
    for seed in range(4):
        X, y, groups = problem(seed)
        groups = groups if seed else np.arange(14)
        X[:, 0] = X[:, 1] + closeness * X[:, 0]
        fit = gcv_select(X, y, groups, search, criterion)
        expected = stepwise(X, y, groups, criterion, adding=search == "forward")
        assert np.array_equal([step.support for step in fit.path], expected)
        assert_is_least_squares(fit, X, y, criterion)


@pytest.mark.parametrize("spoiled", [False, True])
def test_exact_matches_enumeration(spoiled):
    greedy_misses = 0
    for seed in range(42):
        X, y, groups = problem(seed, rows=22)
        X, criterion = spoil(X, seed) if spoiled else X, list(FORMULAS)[seed % 7]
        least = min(value(X, y, support, criterion) for support in all_supports(groups))
        fit = gcv_select(X, y, groups, "exact", criterion)
        assert fit.risk == pytest.approx(least, rel=1e-7)
        assert_is_least_squares(fit, X, y, criterion)
        greedy_misses += gcv_select(X, y, groups, criterion=criterion).risk > least * 1.001
    assert greedy_misses


@pytest.mark.parametrize(("rows", "most"), [(9, None), (40, 4), (40, 1)])
def test_exact_respects_the_largest_size(rows, most):
    for seed in range(8):
        X, y, groups = problem(seed, rows=rows)
        fitting = [x for x in all_supports(groups) if x.sum() < (most or rows - 2)]
        fit = gcv_select(X, y, groups, "exact", max_parameters=most)
        assert fit.risk == pytest.approx(min(value(X, y, support) for support in fitting))


@pytest.mark.parametrize("search", SEARCHES)
def test_collinear_duplicated_and_constant_columns(search):
    for seed in range(15):
        X, y, groups = problem(seed)
        X = spoil(X, seed)
        assert_is_least_squares(gcv_select(X, y, groups, search), X, y)
        single = gcv_select(X, y, search=search)
        assert_is_least_squares(single, X, y)
        assert single.parameters == single.support.sum() + 1


@pytest.mark.parametrize("search", SEARCHES)
def test_all_levels_of_a_category_count_as_their_rank(search):
    rng = np.random.default_rng(0)
    levels = rng.integers(4, size=80)
    X, y = np.column_stack([np.eye(4)[levels], rng.normal(size=80)]), levels + rng.normal(size=80)
    fit = gcv_select(X, y, ["city"] * 4 + ["noise"], search, "bic")
    assert (fit.support.tolist(), fit.parameters) == ([True] * 4 + [False], 4)
    assert_is_least_squares(fit, X, y, "bic")


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize(("power", "offset"), [(12, 0), (200, 0), (3, 1e6), (0, 1e9)])
def test_units_and_offsets_do_not_matter(search, power, offset):
    X, y, _ = problem(1)
    moved = (X + offset) * np.logspace(-power, power, 14)
    plain, fit = gcv_select(X, y, search=search), gcv_select(moved, 1e9 * y, search=search)
    assert np.array_equal(fit.support, plain.support)
    assert fit.risk == pytest.approx(1e18 * plain.risk, rel=1e-5)
    assert fit.predict(moved) / 1e9 == pytest.approx(plain.predict(X), abs=1e-4)


@pytest.mark.parametrize("search", SEARCHES)
def test_perfect_fits_choose_the_smallest_model(search):
    for seed in range(10):
        X, _, _ = problem(seed)
        X[:, 5] = X[:, 6]
        y = 7 + 2 * X[:, 3] - X[:, 9]
        fit = gcv_select(X, y, search=search)
        assert np.flatnonzero(fit.support).tolist() == [3, 9]
        lower, upper = fit.predict_interval(X)
        assert ((lower <= y) & (y <= upper) & (upper - lower < 1e-8)).all()
    for constant in (0.0, 0.1):
        fit = gcv_select(X, np.full(40, constant), search=search)
        assert not fit.support.any()
        assert fit.intercept == pytest.approx(constant)
    assert not gcv_select(np.ones((40, 3)), y, search=search).support.any()


@pytest.mark.parametrize("duplicated", [False, True])
def test_rows_in_many_chunks(duplicated):
    X, y, groups = problem(0, rows=5000)
    X[:, 0] = X[:, 1] if duplicated else np.sort(X[:, 0])
    before = X.copy()
    assert_is_least_squares(gcv_select(X, y, groups), X, y)
    assert np.array_equal(X, before)


def test_candidates_as_masks_or_columns():
    X, y, groups = problem(2)
    masks = all_supports(groups)[::3]
    best = min(masks, key=lambda support: value(X, y, support))
    for candidates in (masks, [np.flatnonzero(mask) for mask in masks]):
        fit = gcv_select(X, y, candidates=candidates)
        assert np.array_equal(fit.support, best)
        assert len(fit.path) == len(masks)
        assert fit.diagnostics.log_models == pytest.approx(np.log(len(masks)))
        assert_is_least_squares(fit, X, y)


@pytest.mark.parametrize("search", ["greedy", "forward"])
def test_more_columns_than_rows_finds_the_signal_and_still_covers(search):
    rng, coverages = np.random.default_rng(0), []
    for _ in range(15):
        X = rng.normal(size=(1100, 400))
        y = 2 * X[:, :6].sum(1) + rng.normal(size=1100)
        fit = gcv_select(X[:100], y[:100], search=search)
        assert fit.support[:6].all()
        assert fit.support.sum() <= 10
        lower, upper = fit.predict_interval(X[100:])
        coverages.append(np.mean((lower <= y[100:]) & (y[100:] <= upper)))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.03)
    assert_is_least_squares(fit, X[:100], y[:100])
    assert gcv_select(X[:100], y[:100], search=search, max_parameters=64).path[-1].parameters == 64


def test_a_model_half_the_size_of_the_sample_covers():
    """An interval from the residual variance alone would cover 75%."""
    rng, coverages = np.random.default_rng(0), []
    for _ in range(40):
        X = rng.normal(size=(700, 100))
        y = X.sum(1) + rng.normal(size=700)
        fit = gcv_select(X[:200], y[:200], criterion="bic", candidates=[range(100)])
        lower, upper = fit.predict_interval(X[200:], confidence_level=0.9)
        coverages.append(np.mean((lower <= y[200:]) & (y[200:] <= upper)))
    assert np.mean(coverages) == pytest.approx(0.9, abs=0.02)


def test_diagnostics_solve_the_published_bounds():
    X, y, _ = problem(0, rows=20_000)
    bounds = gcv_select(X, y).diagnostics
    for epsilon, multiple, c in [
        (bounds.coverage_error - 20_000**-0.5, 11, 2),
        (bounds.log_risk_error, 6, 8),
        (bounds.log_regret, 6, 16),
    ]:
        exponent = (20_000 - 15) / c * epsilon**2 / (epsilon + c)
        assert multiple * 2**14 * np.exp(-exponent) == pytest.approx(0.05)
    assert not bounds.vacuous
    assert "vacuous" not in str(bounds)
    short = gcv_select(X[:40], y[:40], max_parameters=3)
    assert short.diagnostics.log_models == pytest.approx(np.log(1 + 14 + 91))
    assert short.diagnostics.vacuous
    assert "vacuous" in repr(short)
