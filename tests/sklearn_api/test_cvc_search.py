import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from scipy.signal import lfilter
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.exceptions import FitFailedWarning
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneOut,
    RepeatedKFold,
    ShuffleSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator

from streamconf import cvc
from streamconf.errors import InputError, SettingsError
from streamconf.sklearn import CVCSearch, PathCVC

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 4))
Y = X @ [2, 1, 0, 0] + RNG.normal(size=60)
GRID = {"alpha": [0.01, 1, 5, 1_000]}


class Column(RegressorMixin, BaseEstimator):
    """Predicts a column as it stands, so that the candidates' true risks are known."""

    def __init__(self, index=0):
        self.index = index

    def fit(self, X, y):
        return self

    def predict(self, X):
        return X[:, self.index]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_follows_scikit_learn_conventions():
    results = check_estimator(CVCSearch(Ridge(), {"alpha": [0.1, 1]}, cv=2, draws=100))
    assert sum(result["status"] == "passed" for result in results) > 40


@pytest.mark.parametrize(
    "cv", [KFold(5), LeaveOneOut(), RepeatedKFold(n_repeats=2, random_state=0)]
)
def test_losses_and_winner_are_those_of_a_grid_search(cv):
    ours = CVCSearch(Ridge(), GRID, cv=cv, loss="absolute_error").fit(X, Y)
    peer = GridSearchCV(Ridge(), GRID, cv=cv, scoring="neg_mean_absolute_error").fit(X, Y)
    assert ours.result_.mean_losses == pytest.approx(-peer.cv_results_["mean_test_score"])
    assert ours.result_.rows == len(X)
    assert ours.best_params_ == peer.best_params_
    assert ours.predict(X) == pytest.approx(peer.predict(X))


def test_the_set_is_cvc_of_the_held_out_losses_and_its_simplest_is_refitted():
    cv, folds = KFold(5, shuffle=True, random_state=1), np.empty(len(X))
    for fold, (_, test) in enumerate(cv.split(X)):
        folds[test] = fold
    held_out = np.array([cross_val_predict(Ridge(a), X, Y, cv=cv) for a in GRID["alpha"]]).T
    search = CVCSearch(Ridge(), GRID, cv=cv, complexity=lambda model: -model.alpha).fit(X, Y)
    expected = cvc((held_out - Y[:, None]) ** 2, folds=folds, draws=search.draws)
    assert search.result_.pvalues == pytest.approx(expected.pvalues)
    assert search.candidates_[search.best_index_] == "alpha=5"
    assert search.held_out_predictions_ == pytest.approx(held_out[:, 2])
    assert search.predict(X) == pytest.approx(Ridge(5).fit(X, Y).predict(X))
    assert search.set_params(refit="best").fit(X, Y).best_index_ == expected.winner != 2


def test_jobs_and_a_custom_loss_give_the_same_result():
    plain = CVCSearch(Ridge(), GRID).fit(X, Y)
    with parallel_config("threading"):
        other = CVCSearch(Ridge(), GRID, n_jobs=2, loss=lambda y, p: (y - p) ** 2).fit(X, Y)
    assert other.result_.pvalues.tolist() == plain.result_.pvalues.tolist()


def test_rows_never_held_out_have_no_prediction():
    cv = ShuffleSplit(2, test_size=0.4, random_state=0)
    search = CVCSearch(Ridge(), GRID, cv=cv).fit(X, Y)
    tested = np.union1d(*(test for _, test in cv.split(X)))
    assert np.flatnonzero(~np.isnan(search.held_out_predictions_)).tolist() == tested.tolist()
    assert search.result_.rows == len(tested)


def test_pipelines_on_a_frame_with_text():
    frame = pd.DataFrame({"shop": np.where(X[:, 0] > 0, "north", "south")}, index=range(60, 0, -1))
    steps = [("code", make_column_transformer((OneHotEncoder(), ["shop"]))), ("fit", Ridge())]
    search = CVCSearch(Pipeline(steps), {"fit": [DummyRegressor(), Ridge(), Ridge()]}).fit(frame, Y)
    assert search.candidates_ == ["fit=DummyRegressor()", "fit=Ridge() #1", "fit=Ridge() #2"]
    assert search.result_.members.tolist() == [1, 2]


def test_a_precomputed_kernel_is_cut_both_ways():
    given = CVCSearch(KernelRidge(kernel="precomputed"), GRID).fit(X @ X.T, Y, time=X[:, 3])
    linear = CVCSearch(KernelRidge(), GRID).fit(X, Y, time=X[:, 3])
    assert given.result_.mean_losses == pytest.approx(linear.result_.mean_losses)
    assert given.predict(X @ X.T) == pytest.approx(linear.predict(X))


def test_a_candidate_that_fails_in_one_fold_is_passed_over():
    models = {"neighbours": KNeighborsRegressor(15), "mean": DummyRegressor()}
    with pytest.warns(FitFailedWarning, match="1 of 2 candidates failed. neighbours"):
        search = CVCSearch(models, complexity=[0, 1]).fit(X, Y, time=np.arange(60))
    assert search.result_.members.tolist() == [search.best_index_] == [1]
    assert "n_neighbors" in search.failures_["neighbours"]
    with pytest.raises(InputError, match=r"2 of 2 candidates failed.*-1"):
        CVCSearch(Ridge(), {"alpha": [-1, -2]}).fit(X, Y)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"param_grid": {"depth": [1]}}, "depth"),
        ({"param_grid": {"alpha": 1}}, "list"),
        ({"param_grid": {"alpha": range(10**6), "tol": range(10**6)}}, "2,000 candidates"),
        ({"param_grid": GRID, "complexity": [1, 2]}, "each of 4"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(SettingsError, match=message):
        CVCSearch(Ridge(), **settings).fit(X, Y)


@pytest.mark.parametrize("kind", [int, "datetime64[D]", str])
def test_each_row_is_predicted_from_strictly_earlier_ones(kind):
    days = np.random.default_rng(0).integers(0, 20, len(X))
    time = days.astype("datetime64[D]").astype(kind)
    latest_seen = DummyRegressor(strategy="quantile", quantile=1.0)
    predicted = CVCSearch(latest_seen).fit(X, days, time).held_out_predictions_
    tested = ~np.isnan(predicted)
    assert (predicted[tested] < days[tested]).all()
    assert days[~tested].max() < days[tested].min()
    assert len(set(predicted[tested])) == 5


@pytest.mark.parametrize("cv", [5, KFold(4)])
def test_with_times_the_order_of_the_rows_does_not_matter(cv):
    order = np.random.default_rng(0).permutation(len(X))
    for model in (PathCVC("stepwise", cv=cv), CVCSearch(Ridge(), GRID, cv=cv)):
        pvalues = model.fit(X, Y, np.arange(len(X))).result_.pvalues
        held_out = model.held_out_predictions_[order]
        assert model.fit(X[order], Y[order], order).result_.pvalues == pytest.approx(pvalues)
        assert model.held_out_predictions_ == pytest.approx(held_out, nan_ok=True)


@pytest.mark.parametrize("structure", ["time", "groups"])
def test_declared_dependence_keeps_equal_models_in_the_set(structure):
    rng, rows = np.random.default_rng(0), 1_000
    search = CVCSearch(Column(), {"index": range(3)}, cv=2, draws=300)
    labels = np.arange(rows) if structure == "time" else np.arange(rows) // 10
    aware, unaware = [], []
    for _ in range(50):
        noise = rng.normal(size=(rows, 3))
        errors = lfilter([1], [1, -0.9], noise, axis=0) if structure == "time" else noise[labels]
        y = np.zeros(rows)
        aware.append(len(search.fit(errors, y, **{structure: labels}).result_.members) / 3)
        unaware.append(len(search.fit(errors, y).result_.members) / 3)
    assert np.mean(aware) > 0.88
    assert np.mean(unaware) < 0.7


def test_groups_are_held_out_whole():
    groups = np.arange(len(X)) % 12
    memoriser = KNeighborsRegressor(1)
    search = CVCSearch(memoriser).fit(groups[:, None], groups, groups=groups)
    assert (search.held_out_predictions_ != groups).all()
    with pytest.warns(UserWarning, match="4 groups are too few"):
        CVCSearch(Ridge(), GRID, cv=GroupKFold(2)).fit(X, Y, groups=groups % 4)
