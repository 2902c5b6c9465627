import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

from streamconf import InputError, SettingsError
from streamconf.inference.ranks import bounds_around, conformal_rank
from streamconf.sklearn import InSampleConformal, SplitConformalRegressor

FIRST_COLUMN = SimpleNamespace(predict=lambda X: np.asarray(X)[:, 0])


def sample(rows, seed=0, columns=2):
    """The noise grows with the second column."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 4, size=(rows, columns))
    return X, X[:, 0] + (0.1 + X[:, 1]) * rng.normal(size=rows)


def covers(bounds, y):
    return (bounds[0] <= y) & (y <= bounds[1])


def test_ranks_are_exact():
    for percent in range(1, 100):
        for level in (percent / 100, 1 - (100 - percent) / 100):
            expected = [-(-(count + 1) * percent // 100) for count in range(0, 200, 3)]
            assert [conformal_rank(count, level) for count in range(0, 200, 3)] == expected


def test_rounding_never_shuts_out_a_tied_score():
    predictions, actuals, scales = np.random.default_rng(0).lognormal(size=(3, 10_000))
    radii = np.abs(actuals - predictions) / scales * scales
    assert not covers((predictions - radii, predictions + radii), actuals).all()
    assert covers(bounds_around(predictions, radii), actuals).all()


@pytest.mark.parametrize(
    "estimator",
    [
        SplitConformalRegressor(Ridge()),
        SplitConformalRegressor(DecisionTreeRegressor(), scale_estimator=DummyRegressor()),
        InSampleConformal(Ridge()),
    ],
    ids=["plain", "weighted", "in sample"],
)
def test_scikit_learn_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.parametrize(("rows", "columns"), [(148, 3), (148, 200)])
def test_bounds_agree_with_doing_it_by_hand(rows, columns):
    X, y = sample(rows, columns=columns)
    X[:, 2] = X[:, 0]  # singular
    fit = SplitConformalRegressor(LinearRegression(), 0.68, shuffle=False).fit(X, y)
    model = LinearRegression().fit(X[:74], y[:74])
    radius = sorted(abs(y[74:] - model.predict(X[74:])))[50]
    expected = model.predict(X + 1) + np.array([[-radius], [radius]])
    np.testing.assert_allclose(fit.predict_interval(X + 1), expected)


def test_coverage_is_the_rank_over_the_count_even_for_a_model_that_overfits():
    """14 scores at 80% give 12/15. The ranks beside it give 0.73 and 0.87."""
    shares = []
    for seed in range(250):
        X, y = sample(128, seed)
        fit = SplitConformalRegressor(DecisionTreeRegressor(), 0.8, seed=seed).fit(X[:28], y[:28])
        shares.append(covers(fit.predict_interval(X[28:]), y[28:]).mean())
    assert np.mean(shares) == pytest.approx(0.8, abs=0.025)


@pytest.mark.parametrize("kind", ["linear", "interpolating", "prefit"])
def test_local_weights_even_out_the_coverage(kind):
    (X, y), (new, actuals) = sample(4_000), sample(8_000, 1)
    model = {"linear": Ridge(), "interpolating": KNeighborsRegressor(20, weights="distance")}
    plain = SplitConformalRegressor(model.get(kind, FIRST_COLUMN), prefit=kind == "prefit")
    unweighted = covers(plain.fit(X, y).predict_interval(new), actuals)
    weighted = plain.set_params(scale_estimator=Ridge()).fit(X, y).predict_interval(new)
    is_noisy = new[:, 1] > 3
    assert unweighted[is_noisy].mean() < 0.8
    for rows in (is_noisy, new[:, 1] < 1):
        assert covers(weighted, actuals)[rows].mean() == pytest.approx(0.9, abs=0.035)


@pytest.mark.parametrize("prefit", [False, True])
def test_a_model_that_writes_to_its_input_does_not_mislead_the_scale(prefit):
    bounds = []
    for copy in (True, False):
        model = make_pipeline(StandardScaler(copy=copy), Ridge(copy_X=copy)).fit(*sample(50, 1))
        fit = SplitConformalRegressor(model, prefit=prefit, scale_estimator=Ridge())
        bounds.append(fit.fit(*sample(200)).predict_interval([[2, 0.5], [2, 3.5]]))
    np.testing.assert_allclose(*bounds)


def test_a_scale_that_turns_negative_or_has_no_error_to_learn_is_safe():
    X, y = sample(200)
    fit = SplitConformalRegressor(FIRST_COLUMN, prefit=True, scale_estimator=Ridge())
    lower, upper = fit.fit(X, y).predict_interval([[0, -100]])
    assert 0.1 < upper[0] - lower[0] < 2
    np.testing.assert_array_equal(fit.fit(X, X[:, 0]).predict_interval([[3, 1]]), [[3], [3]])


def test_a_prefit_model_is_left_alone_and_every_row_calibrates():
    model, (X, y) = Ridge().fit(*sample(50, 1)), sample(19)
    radius = sorted(abs(y - model.predict(X)))[17]
    frozen = clone(SplitConformalRegressor(FrozenEstimator(model)))
    for fit in (SplitConformalRegressor(model, prefit=True), frozen):
        assert fit.fit(X, y).predict_interval(X)[1] == pytest.approx(model.predict(X) + radius)


def test_too_few_rows_give_unbounded_intervals():
    X, y = sample(9)
    fit = SplitConformalRegressor(FIRST_COLUMN, prefit=True)
    assert np.isfinite(fit.fit(X, y).predict_interval(X)).all()
    assert np.ravel(fit.predict_interval(X[:1], 0.91)).tolist() == [-np.inf, np.inf]
    assert np.isinf(fit.fit(X[:8], y[:8]).predict_interval(X)).all()


@pytest.mark.parametrize("scale_estimator", [None, Ridge()])
def test_a_calibrator_carries_on_from_the_same_intervals(scale_estimator):
    (X, y), (new, actuals) = sample(1_400), sample(2, 1)
    fit = SplitConformalRegressor(Ridge(), 0.8, scale_estimator=scale_estimator).fit(X, y)
    calibrator, scales = fit.to_calibrator(), fit.predict_scale(new)
    interval = calibrator.predict_interval(fit.predict(new)[0], scales[0])
    assert [interval.lower, interval.upper] == pytest.approx(
        np.ravel(fit.predict_interval(new[:1]))
    )
    calibrator.update(interval, actuals[0])
    assert np.isfinite(fit.to_calibrator("adaptive").predict_interval(1.0).upper)
    recent = fit.to_calibrator(window=4).predict_interval(0.0)
    assert recent.upper == pytest.approx(fit.scores_[-4:].max())


def test_a_pipeline_gets_the_frame_with_its_text_and_gaps():
    X, y = sample(400)
    frame = pd.DataFrame({"x": X[:, 0], "city": np.where(X[:, 1] > 2, "Bern", "Oslo")})
    frame.loc[::9, "x"], frame.index = np.nan, frame.index[::-1]
    y = pd.Series(y + 50 * (X[:, 1] > 2), frame.index)
    columns = make_column_transformer((SimpleImputer(), ["x"]), (OneHotEncoder(), ["city"]))
    fit = SplitConformalRegressor(make_pipeline(columns, Ridge())).fit(frame, y)
    bounds = pickle.loads(pickle.dumps(fit)).predict_interval(frame)
    assert fit.feature_names_in_.tolist() == ["x", "city"]
    assert covers(bounds, y).mean() > 0.85
    assert np.ptp(bounds, axis=0).max() < 12


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"confidence_level": 90}, "0.9 means 90%"),
        ({"confidence_level": "0.9"}, "must be a number"),
        ({"calibration_size": 40}, "calibration_size must be from 1 to 39"),
        ({"calibration_size": 1.0}, "calibration_size must be between"),
        ({"seed": None}, "seed"),
        ({"prefit": True}, "FrozenEstimator"),
        ({"estimator": Ridge}, "estimator must be an object"),
        ({"scale_estimator": "local"}, "scale_estimator must be an object"),
        ({"estimator": KernelRidge(kernel="precomputed")}, "precomputed kernel"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(SettingsError, match=message):
        SplitConformalRegressor(**{"estimator": Ridge()} | settings).fit(*sample(40))


def test_bad_data_is_named_and_leaves_the_fit_as_it_was():
    X, y = sample(40)
    fit = SplitConformalRegressor(Ridge()).fit(X, y)
    before, gaps = fit.predict_interval(X), np.where(X > 3, np.nan, X)
    for data, message in [
        ((gaps, y), "Ridge failed on 20 rows: Input X contains NaN"),
        ((X, gaps[:, 0]), "one finite number a row"),
        ((X, y[1:]), "differ in length"),
        ((X[:1], y[:1]), "needs 2 rows"),
    ]:
        with pytest.raises(InputError, match=message):
            fit.fit(*data)
    np.testing.assert_array_equal(fit.predict_interval(X), before)
    with pytest.raises(InputError, match="predicted NaN"):
        SplitConformalRegressor(FIRST_COLUMN, prefit=True).fit(gaps, y)
