import io

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse, stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

from streamconf import InputError, SettingsError
from streamconf.inference.importance import mean_interval, median_interval, summarise
from streamconf.inference.ranks import split_in_halves
from streamconf.sklearn import loco


def sample(rows=200, columns=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, 3 * X[:, 0] + 2 * X[:, 1] + rng.normal(size=rows)


def refits(X, y, seed, at=None):
    """Each half's rows, and the other's predictions with all columns and without each."""
    halves = split_in_halves(np.arange(len(y)), seed)
    columns = np.arange(X.shape[1])
    for rows, train in (halves, halves[::-1]):
        new = X[rows] if at is None else at
        subsets = [columns, *(np.delete(columns, column) for column in columns)]
        full, *reduced = (Ridge().fit(X[train][:, s], y[train]).predict(new[:, s]) for s in subsets)
        yield rows, full, np.transpose(reduced)


@pytest.mark.parametrize("columns", [3, 25])
def test_intervals_agree_with_a_grid_of_labels(columns):
    X, y = sample(40, columns)
    importance = loco(Ridge(), X, y, 0.8, seed=3)
    for rows, full, reduced in refits(X, y, 3):
        for place, row in enumerate(rows):
            radius = sorted(np.delete(abs(y[rows] - full), place))[15]
            labels = np.append(full[place] + np.linspace(-radius, radius, 101), y[row])[:, None]
            *grid, own = abs(labels - reduced[place]) - abs(labels - full[place])
            assert importance.lower[row] == pytest.approx(np.min(grid, axis=0), abs=1e-9)
            assert importance.upper[row] == pytest.approx(np.max(grid, axis=0), abs=1e-9)
            assert importance.observed[row] == pytest.approx(own, abs=1e-9)


def test_fresh_excess_errors_are_covered_for_all_features_together():
    shares = []
    for seed in range(25):
        X, y = sample(100, seed=seed)
        fresh = X @ [3, 2, 0] + np.random.default_rng([seed, 1]).normal(size=100)
        importance = loco(Ridge(), X, y, 0.8, seed)
        for rows, full, reduced in refits(X, y, seed):
            excess = abs(fresh[rows, None] - reduced) - abs(fresh[rows] - full)[:, None]
            gaps = np.maximum(importance.lower[rows] - excess, excess - importance.upper[rows])
            shares.append((gaps < 1e-9).all(axis=1).mean())
    # Above the level, since a label outside its interval can give an excess inside.
    # The trivial bounds, plus and minus the gap between the predictions, would give 1.
    assert 0.8 <= np.mean(shares) < 0.95


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_the_summary_covers_what_the_fits_do_on_new_rows(statistic):
    (new, labels), held = sample(20_000, seed=1_000), []
    for seed in range(30):
        X, y = sample(seed=seed)
        truths = [
            getattr(np, statistic)(abs(labels[:, None] - reduced) - abs(labels - full)[:, None], 0)
            for _, full, reduced in refits(X, y, seed, new)
        ]
        importance = loco(Ridge(), X, y, seed=seed, statistic=statistic)
        pairs = zip(importance.summary, np.mean(truths, axis=0), strict=True)
        held.append(all(each.lower <= truth <= each.upper for each, truth in pairs))
        assert importance.important[:2] == [0, 1]
    assert np.mean(held) >= 0.9


def test_the_summary_holds_jointly_even_if_the_halves_are_copies():
    rng, halves, held = np.random.default_rng(0), tuple(np.arange(100).reshape(2, 50)), []
    for _ in range(400):
        values = np.tile(rng.normal(size=(50, 10)), (2, 1))
        summary = summarise(range(10), values, halves, np.arange(100), "mean", 0.8)
        held.append(all(each.lower <= 0 <= each.upper for each in summary))
    assert np.mean(held) == pytest.approx(0.99**10, abs=0.04)


def test_the_intervals_of_one_part_agree_with_scipy():
    values = np.random.default_rng(0).exponential(size=(37, 1))
    mean = stats.ttest_1samp(values[:, 0], 0).confidence_interval(0.93)
    assert mean_interval(values, 0.07, np.arange(37))[1:, 0] == pytest.approx(tuple(mean))
    copies = np.repeat(np.arange(37), 5)
    assert mean_interval(values[copies], 0.07, copies)[1:, 0] == pytest.approx(tuple(mean))
    median = stats.quantile_test(values[:, 0]).confidence_interval(0.93)
    assert median_interval(values, 0.07)[1:, 0] == pytest.approx(tuple(median))


def test_row_groups_stop_a_model_from_looking_up_repeated_rows():
    rng, copies = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    X, y = rng.normal(size=(60, 1))[copies], rng.normal(size=60)[copies]
    trees = ExtraTreesRegressor(3)
    assert loco(trees, X, y).important == [0]
    grouped = loco(trees, X, y, row_groups=copies)
    assert grouped.important == []
    assert "groups of rows are independent" in grouped.assumptions


def test_copies_of_a_column_matter_only_as_a_group():
    X, y = sample()
    frame = pd.DataFrame(X[:, [0, 0, 1, 2]], columns=["a", "copy", "b", "noise"])
    alone = loco(LinearRegression(), frame, y)
    assert alone.important == ["b"]
    assert alone.summary[0] == ("a", 0, 0, 0, False)
    by_label = loco(Ridge(), frame, y, groups=["pair", "pair", "b", "noise"])
    by_name = loco(Ridge(), frame, y, groups={"pair": ["a", 1], "b": "b", "all": frame.columns})
    assert (by_label.important, by_name.important) == (["pair", "b"], ["pair", "b", "all"])
    np.testing.assert_array_equal(by_label.lower[:, :2], by_name.lower[:, :2])


def test_parallel_refits_of_a_random_model_give_the_same_result():
    X, y = sample(60)
    one, two = (loco(ExtraTreesRegressor(3), X, y, n_jobs=jobs) for jobs in (1, 2))
    np.testing.assert_array_equal(one.lower, two.lower)
    assert not np.array_equal(one.lower, loco(ExtraTreesRegressor(3), X, y, seed=1).lower)


@pytest.mark.parametrize("removal", ["drop", "constant"])
@pytest.mark.parametrize("form", [np.ndarray.tolist, np.copy, pd.DataFrame, sparse.coo_array])
def test_every_form_of_data_and_removal_gives_the_same_for_a_linear_model(form, removal):
    X, y = sample(60)
    found = loco(Ridge(tol=1e-10), form(X), y, removal=removal)
    np.testing.assert_allclose(found.upper, loco(Ridge(), X, y).upper, atol=1e-6)


def test_pipelines_that_pick_columns_by_name_or_place():
    X, y = sample(400)
    city = pd.Categorical(np.where(X[:, 1] > 0, "Bern", "Oslo"))
    frame = pd.DataFrame({"noise": X[:, 2], "x": X[:, 0], "city": city}, np.arange(400)[::-1])
    frame.iloc[:9, 1] = np.nan
    before, numbers = frame.copy(), make_pipeline(SimpleImputer(), StandardScaler())
    columns = make_column_transformer((numbers, ["x"]), (OneHotEncoder(), ["city"]))
    assert loco(make_pipeline(columns, Ridge()), frame, y).important == ["x", "city"]
    pd.testing.assert_frame_equal(frame, before)
    second = make_pipeline(make_column_transformer(("passthrough", [1])), Ridge())
    assert loco(second, X[:, [2, 0, 1]], y).important == [1]


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_too_few_rows_leave_the_summary_unbounded_and_rows_at_their_limits(statistic):
    X, y = sample(8)
    importance = loco(Ridge(), X, y, statistic=statistic)
    assert {each[2:] for each in importance.summary} == {(-np.inf, np.inf, False)}
    for rows, full, reduced in refits(X, y, 0):
        assert importance.upper[rows] == pytest.approx(abs(reduced - full[:, None]))
        assert importance.lower[rows] == pytest.approx(-importance.upper[rows])
    assert np.isfinite(importance.plot(Figure().subplots()).get_xlim()).all()


def test_plots_show_the_intervals_and_keep_names_as_text():
    X, y = sample()
    importance = loco(Ridge(), X[:, ::-1], y, groups=["noise", r"$\cost$", "price"])
    summary, rows = Figure().subplots(2)
    importance.plot(summary, most=2)
    assert [label.get_text() for label in summary.get_yticklabels()] == ["price", r"$\cost$"]
    assert tuple(summary.collections[0].get_segments()[0][:, 0]) == importance.summary[2][2:4]
    importance.plot_rows(r"$\cost$", X[:, 1], rows)
    drawn = np.array(rows.collections[0].get_segments())[:, 1]
    np.testing.assert_array_equal(drawn.T, [X[:, 1], importance.upper[:, 1]])
    rows.figure.savefig(io.BytesIO())
    with pytest.raises(SettingsError, match="no feature 'cost'"):
        importance.plot_rows("cost")
    with pytest.raises(InputError, match="each of 200 rows"):
        importance.plot_rows("price", X)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"groups": [0, 1]}, "each of 3 columns"),
        ({"groups": [[0], [1], [2]]}, "one label"),
        ({"groups": "abc"}, "a label for each column"),
        ({"groups": {"a", "b", "c"}}, "a label for each column"),
        ({"groups": {}}, "empty"),
        ({"groups": {"a": []}}, "no columns"),
        ({"groups": {"a": [3]}}, "names 3, which is not a column"),
        ({"groups": {"a": [True, False, True]}}, "mask"),
        ({"statistic": "mode"}, "mean, median"),
        ({"statistic": "median", "row_groups": range(200)}, "independent rows"),
        ({"removal": "shuffle"}, "removal"),
        ({"confidence_level": 1}, "between 0 and 1"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(SettingsError, match=message):
        loco(Ridge(), *sample(), **settings)


def test_bad_data_is_named():
    X, y = sample()
    third = make_pipeline(FunctionTransformer(lambda X: X[:, [2]]), Ridge())
    for arguments, message in [
        ((Ridge(), np.where(X > 2, np.nan, X), y), "contains NaN"),
        ((Ridge(), X[:, 0], y), "rows and columns"),
        ((Ridge(), [[1, 2], [3]], [1, 2]), "differ in length"),
        ((Ridge(), sparse.csr_array((200, 200_000)), y), "over 20,000,000"),
        ((third, X, y), 'without 0: .*removal="constant"'),
    ]:
        with pytest.raises(InputError, match=message):
            loco(*arguments)
