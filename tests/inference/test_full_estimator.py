import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from streamconf.errors import InputError, SettingsError
from streamconf.sklearn import FullConformalRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(30, 3))
Y = X @ [2, 1, 0] + RNG.normal(size=30)
NEW = RNG.normal(size=(2, 3))
UNBOUNDED = [[-np.inf, -np.inf], [np.inf, np.inf]]


def fitted(estimator, X=X, y=Y, **settings):
    return FullConformalRegressor(estimator, **{"grid_size": 8} | settings).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "estimator", [Ridge(), Lasso(0.01), KernelRidge(), DecisionTreeRegressor()], ids=str
)
def test_follows_scikit_learn_conventions(estimator):
    results = check_estimator(FullConformalRegressor(estimator))
    assert sum(result["status"] == "passed" for result in results) > 40


def test_a_frame_with_text_and_gaps_goes_through_a_pipeline():
    frame = pd.DataFrame({"size": X[:, 0], "town": list("abc") * 10}, index=range(100, 130))
    frame.iloc[3, 0] = np.nan
    steps = make_column_transformer((SimpleImputer(), ["size"]), (OneHotEncoder(), ["town"]))
    exact = fitted(make_pipeline(steps, Ridge()), frame, pd.Series(Y))
    search = fitted(make_pipeline(steps, Ridge()), frame, method="search")
    new = pd.DataFrame({"size": [np.nan], "town": ["b"]})
    assert (exact.method_, search.method_) == ("exact", "search")
    np.testing.assert_allclose(exact.predict_interval(new), search.predict_interval(new), atol=1e-5)
    with pytest.raises(InputError, match="same order"):
        exact.predict_interval(new[["town", "size"]])


@pytest.mark.parametrize("town", ["b", "unseen"])
def test_a_category_column_stays_one_whatever_the_new_rows_list(town):
    frame = pd.DataFrame({"town": pd.Categorical(list("abc") * 10)})
    new = pd.DataFrame({"town": pd.Categorical([town])})
    by_type, by_name = (
        fitted(
            make_pipeline(
                make_column_transformer((OneHotEncoder(sparse_output=False), columns)), Ridge()
            ),
            frame,
        )
        for columns in (make_column_selector(dtype_include="category"), ["town"])
    )
    np.testing.assert_allclose(by_type.predict_interval(new), by_name.predict_interval(new))


def test_frames_lists_and_sparse_matrices_give_the_same_intervals():
    expected = fitted(Ridge()).predict_interval(NEW)
    for make in (
        lambda X: pd.DataFrame(X, columns=list("abc")),
        np.ndarray.tolist,
        sparse.coo_array,
    ):
        model = fitted(Ridge(tol=1e-10), make(X))
        np.testing.assert_allclose(model.predict_interval(make(NEW)), expected, atol=1e-5)


def test_a_custom_score_can_make_a_one_sided_set():
    def excess(model, X, y):
        return y - model.predict(X)

    model = fitted(Ridge(), conformity_score=excess)
    (lower,), (upper,) = model.predict_interval(NEW[:1])
    assert (model.method_, lower) == ("search", -np.inf)
    for label, rank in ((upper - 1e-4, 28), (upper + 1e-4, 29)):
        rows, labels = np.vstack((X, NEW[0])), np.append(Y, label)
        scores = excess(Ridge().fit(rows, labels), rows, labels)
        assert (scores <= scores[-1]).sum() == rank


def test_the_search_finds_a_gap_and_reports_an_empty_set():
    y = np.linspace(4, 6, 30) * np.tile([-1, 1], 15)
    model = fitted(Ridge(), y=y, conformity_score=lambda _, X, y: abs(abs(y) - 5), grid_size=100)
    np.testing.assert_allclose(model.predict_set(NEW[:1])[0], [[-6, -4], [4, 6]], atol=0.1)
    model = fitted(Ridge(), conformity_score=lambda _, X, y: X[:, 0])
    assert model.predict_set([[9, 0, 0]])[0].shape == (0, 2)
    assert np.isnan(model.predict_interval([[9, 0, 0]])).all()


def test_results_repeat_after_pickling_in_parallel_and_when_the_input_changes():
    for estimator in (Lasso(0.1), ExtraTreeRegressor(min_samples_leaf=8)):
        rows, y = X.copy(), Y.copy()
        model = fitted(estimator, rows, y)
        expected = model.predict_pvalues(NEW, [[0, 1, 2]] * 2)
        rows[:], y[:] = 0, 0
        model = pickle.loads(pickle.dumps(model)).set_params(n_jobs=1)
        assert model.predict_pvalues(NEW, [[0, 1, 2]] * 2).tolist() == expected.tolist()


def test_a_batch_agrees_with_single_rows_and_the_level_can_change():
    model, rows = fitted(Ridge()), np.random.default_rng(1).standard_t(3, (1_200, 3))
    batch = np.array(model.predict_interval(rows, 0.5))
    model.set_params(confidence_level=0.5)
    singles = [np.ravel(model.predict_interval(row[None])) for row in rows[::20]]
    np.testing.assert_allclose(batch.T[::20], singles)


@pytest.mark.parametrize("estimator", [Ridge(), Lasso(0.1), DecisionTreeRegressor()], ids=str)
@pytest.mark.parametrize("rows", [1, 8])
def test_too_few_rows_for_the_level_give_unbounded_intervals(estimator, rows):
    assert np.array_equal(fitted(estimator, X[:rows], Y[:rows]).predict_interval(NEW), UNBOUNDED)


def test_nine_rows_are_enough_for_ninety_percent():
    assert np.isfinite(fitted(Ridge(), X[:9], Y[:9]).predict_interval(NEW / 10)).all()


@pytest.mark.parametrize(
    ("estimator", "columns"), [(LinearRegression(), 50), (DecisionTreeRegressor(), 3)]
)
def test_interpolation_is_unbounded_and_says_why(estimator, columns):
    rows = np.random.default_rng(1).normal(size=(32, columns))
    with pytest.warns(UserWarning, match="interpolates"):
        assert np.array_equal(fitted(estimator, rows[:30]).predict_interval(rows[30:]), UNBOUNDED)


@pytest.mark.parametrize("estimator", [Ridge(), LinearRegression(), Lasso()], ids=str)
def test_a_constant_target_gives_a_point(estimator):
    bounds = fitted(estimator, y=np.full(30, 0.3)).predict_interval(NEW)
    np.testing.assert_allclose(bounds, 0.3)


@pytest.mark.parametrize(
    ("estimator", "settings", "message"),
    [
        (Ridge(), {"confidence_level": 90}, "between 0 and 1"),
        (Ridge(), {"method": "grid"}, "method must be"),
        (Ridge(), {"grid_size": 1}, "grid_size"),
        (Ridge(), {"conformity_score": "absolute"}, "must be a function"),
        (Ridge(positive=True), {"method": "exact"}, "positive=True"),
        (KernelRidge(kernel="precomputed"), {}, "precomputed"),
        (Ridge, {}, "must be an object"),
        (Ridge(), {"conformity_score": lambda *_: 1.0}, "one a row"),
    ],
)
def test_bad_settings_are_named(estimator, settings, message):
    with pytest.raises(SettingsError, match=message):
        fitted(estimator, **settings).predict_interval(NEW)


@pytest.mark.parametrize("method", ["exact", "search"])
@pytest.mark.parametrize("estimator", [Ridge(), make_pipeline(Lasso())], ids=["bare", "pipeline"])
def test_bad_data_is_named(estimator, method):
    with pytest.raises(NotFittedError):
        FullConformalRegressor(estimator).predict_interval(NEW)
    model = fitted(estimator, method=method)
    for call, message in [
        (lambda: model.fit(X * np.nan, Y), "NaN"),
        (lambda: model.fit(X, Y * np.nan), "NaN"),
        (lambda: model.predict_interval(NEW * np.nan), "NaN"),
        (lambda: model.predict_interval(NEW[:, :2]), "2 features"),
        (lambda: model.predict_interval(NEW[0]), "X cannot be used"),
        (lambda: model.predict_pvalues(NEW, [1]), "each of 2 rows"),
        (lambda: model.predict_pvalues(NEW, [1, np.nan]), "NaN"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_a_kernel_matrix_too_large_is_refused_before_fitting():
    with pytest.raises(InputError, match="up to 10,000 rows"):
        fitted(KernelRidge(), np.zeros((10_001, 1)), np.zeros(10_001))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_solvers_error_at_absurd_labels_does_not_unbound_the_set():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 200))
    y = 3 * X[:, 0] + rng.normal(size=60)
    model = fitted(Lasso(0.3), X, y, conformity_score=lambda fit, X, y: y - fit.predict(X))
    assert model.predict_interval(rng.normal(size=(1, 200)))[1] < 10
