import numpy as np
import pytest
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import check_estimator

from streamconf.errors import InputError, SettingsError
from streamconf.sklearn import CVCSearch, PathCVC

PATHS = ["lasso", "lasso_ls", "stepwise", "ridge"]


def data(rows=120, columns=8, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) + 3
    return X, 5 + X[:, :3] @ [2, -1, 1] + noise * rng.normal(size=rows)


def least_squares(X, y, columns):
    coef = np.zeros(X.shape[1])
    if len(columns):
        coef[columns] = LinearRegression().fit(X[:, columns], y).coef_
    return coef


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("path", PATHS)
def test_follows_scikit_learn_conventions(path):
    results = check_estimator(PathCVC(path, penalties=10, draws=100))
    assert sum(result["status"] == "passed" for result in results) > 40


def test_lasso_agrees_with_a_search_over_scaled_pipelines():
    X, y = data()
    fast = PathCVC(penalties=[1, 0.3, 0.1, 0.03], refit="best").fit(X, y)
    pipeline = make_pipeline(StandardScaler(), Lasso(tol=1e-10))
    slow = CVCSearch(pipeline, {"lasso__alpha": fast.grid_}).fit(X, y)
    assert fast.result_.mean_losses == pytest.approx(slow.result_.mean_losses, rel=1e-3)
    assert fast.result_.pvalues == pytest.approx(slow.result_.pvalues, abs=0.02)
    assert fast.predict(X) == pytest.approx(slow.predict(X), abs=0.01)
    assert fast.held_out_predictions_ == pytest.approx(slow.held_out_predictions_, abs=0.01)


def test_lasso_reaches_the_noise_floor_of_nearly_exact_data():
    X, y = data(2_000, noise=1e-3)
    fit = PathCVC(penalties=np.geomspace(1, 1e-6, 30)).fit(X, y)
    assert fit.result_.mean_losses.min() == pytest.approx(1e-6, rel=0.15)


def test_lasso_ls_is_least_squares_on_the_lassos_columns():
    X, y = data()
    lasso, refitted = (PathCVC(path).fit(X, y) for path in ("lasso", "lasso_ls"))
    assert len(set(lasso.complexities_)) > 4
    supports = (lasso.coef_path_ != 0) | (np.count_nonzero(lasso.fold_coefs_, axis=0) >= 3)
    for support, coef in zip(supports, refitted.coef_path_, strict=True):
        assert coef == pytest.approx(least_squares(X, y, np.flatnonzero(support)))


@pytest.mark.parametrize(("rows", "columns"), [(120, 8), (20, 30)])
def test_stepwise_agrees_with_trying_every_column(rows, columns):
    X, y = data(rows, columns)
    chosen = []
    for coef in PathCVC("stepwise", max_steps=6).fit(X, y).coef_path_:
        assert coef == pytest.approx(least_squares(X, y, chosen))
        trials = [[*chosen, j] for j in range(columns) if j not in chosen]
        chosen = min(trials, key=lambda tried: np.var(y - X @ least_squares(X, y, tried)))


@pytest.mark.parametrize(("rows", "columns"), [(120, 8), (20, 30)])
def test_ridge_and_its_gcv_agree_with_the_hat_matrix(rows, columns):
    X, y = data(rows, columns)
    fit = PathCVC("ridge", penalties=[10, 1, 0.3, 0.1], refit="gcv").fit(X, y)
    scores = []
    for penalty, freedom in zip(fit.grid_, fit.complexities_, strict=True):
        hat = Ridge(rows * penalty).fit(scale(X), np.eye(rows)).predict(scale(X))
        assert freedom + 1 == pytest.approx(hat.trace())
        scores.append(np.mean((y - hat @ y) ** 2) / (1 - hat.trace() / rows) ** 2)
    assert fit.gcv_ == pytest.approx(scores)
    best = Ridge(rows * fit.grid_[np.argmin(scores)]).fit(scale(X), y)
    assert fit.predict(X) == pytest.approx(best.predict(scale(X)))


def test_folds_of_many_rows_agree_with_plain_refits():
    X, y = data(45_000)
    X[:, 0] += np.arange(len(X)) / 1_000  # the folds' means differ
    fit = PathCVC("lasso_ls", penalties=[1e-9], cv=KFold(3)).fit(X, y)
    expected = cross_val_predict(LinearRegression(), X, y, cv=KFold(3))
    np.testing.assert_allclose(fit.held_out_predictions_, expected, atol=1e-8)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("seed", range(3))
def test_units_and_constant_columns_change_nothing(path, seed):
    X, y = data(seed=seed)
    units = 10.0 ** np.random.default_rng(seed).integers(-12, 12, X.shape[1])
    constants = np.tile([[0, 0.1, 0.3], [0, 0.1, 0.1 + 0.2]], (len(X) // 2, 1))
    moved = np.column_stack(((X + 1e6) * units, constants))
    plain, other = PathCVC(path).fit(X, y), PathCVC(path).fit(moved, y * 1e-9)
    assert other.predict(moved) * 1e9 == pytest.approx(plain.predict(X), abs=1e-5)
    assert other.coef_[:-3] * units * 1e9 == pytest.approx(plain.coef_, abs=1e-5)
    assert not other.coef_[-3:].any()


@pytest.mark.parametrize("path", PATHS)
def test_collinear_and_rare_columns_keep_every_candidate_sound(path):
    X, y = data(400)
    dummies = np.eye(3)[np.arange(len(X)) % 3]
    X = np.column_stack((X, X[:, 0], X[:, 1] - X[:, 2], dummies, np.arange(len(X)) == 7))
    fit = PathCVC(path).fit(X, y)
    assert np.abs(fit.fold_coefs_).max() < 5
    assert fit.result_.mean_losses[[fit.best_index_, -1]] == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("path", PATHS)
def test_with_nothing_to_learn_it_predicts_the_mean(path):
    X, y = data()
    assert PathCVC(path).fit(X, np.full(len(X), 0.1)).predict(X) == pytest.approx(0.1)
    assert PathCVC(path).fit(np.ones_like(X), y).predict(X) == pytest.approx(y.mean())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"path": "lars"}, "path must be one of"),
        ({"refit": "gcv"}, "refit must be one of"),
        ({"penalties": [1, 0]}, "numbers above 0"),
        ({"penalties": []}, "candidates"),
        ({"alpha": 0.95}, "alpha"),
        ({"cv": 1}, "cv"),
        ({"loss": "r2"}, "loss must be one of"),
        ({"loss": lambda y, predicted: np.mean(y - predicted)}, "each row"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(SettingsError, match=message):
        PathCVC(**settings).fit(*data())


def test_bad_data_is_named():
    X, y = data()
    for arguments, message in [
        ((X[:9], y[:9]), "too few rows"),
        ((X, ["late"] * len(X)), "target must be .* 'late'"),
        ((X, y[1:]), "differ in length"),
        ((X * np.nan, y), "NaN"),
        ((X * [1, 1e200, 1, 1, 1, 1, 1, 1], y), "column 1 .* too large"),
        ((np.zeros((len(y), 5_001)), y), "5,000 columns"),
        ((X, y, y[1:]), "time needs one value"),
        ((X, y, y * 0), "time is the same"),
        ((X, y, y * np.nan), "time is missing"),
        ((X, y, ["soon"] * len(X)), "ISO 8601"),
    ]:
        with pytest.raises(InputError, match=message):
            PathCVC().fit(*arguments)
    with pytest.raises(InputError, match="rows times candidates"):
        PathCVC(penalties=2_000).fit(*data(130_000, 3))


def test_lasso_least_squares_refits_the_column_that_its_folds_were_judged_on():
    for seed in range(40):
        X = np.random.default_rng(seed).normal(size=(400, 4))
        fit = PathCVC("lasso_ls", penalties=10).fit(X[:, :3], 3 * X[:, 0] + X[:, 3], np.arange(400))
        assert fit.coef_[0] == pytest.approx(3, abs=0.3)
