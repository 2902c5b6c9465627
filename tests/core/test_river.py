import numpy as np
import pytest
from river import (
    checks,
    datasets,
    dummy,
    evaluate,
    linear_model,
    metrics,
    preprocessing,
    stats,
    tree,
)

from streamconf import Calibrator
from streamconf.river import ConformalRegressor


def pipeline():
    return preprocessing.StandardScaler() | linear_model.LinearRegression(intercept_lr=0.1)


@pytest.mark.parametrize("regressor", [pipeline(), tree.HoeffdingTreeRegressor()], ids=str)
def test_passes_rivers_checks(regressor):
    checks.check_estimator(ConformalRegressor(regressor))


@pytest.mark.parametrize("by_id", [False, True])
def test_late_labels_are_scored_against_what_was_issued(by_id):
    rng = np.random.default_rng(0)
    rows = [({"x": x}, 3 * x + rng.normal()) for x in rng.normal(size=600).round(1).tolist()]
    model, issued = ConformalRegressor(pipeline()), []
    for index, (x, _) in enumerate(rows):
        model.predict_one(x, id=index if by_id else None)
        issued.append(model.predict_one(x, with_interval=True, id=index if by_id else None))
        if index >= 1:
            model.learn_one(*rows[index - 1], id=index - 1 if by_id else None)
    lower, upper = Calibrator().run([each.prediction for each in issued], [y for _, y in rows], 1)
    assert [(each.lower, each.upper) for each in issued] == list(zip(lower, upper, strict=True))


@pytest.mark.parametrize("calls", ["interval", "point and interval", "the same object twice"])
def test_rows_with_equal_features_each_wait_for_their_own_label(calls):
    walk, delay = np.random.default_rng(0).normal(size=300).cumsum().tolist(), 30
    model, issued = ConformalRegressor(dummy.StatisticRegressor(stats.EWMean(0.9))), []
    for index in range(len(walk)):
        x = {"shop": index % 3}
        if calls == "point and interval":
            model.predict_one(x.copy())
        elif calls == "the same object twice":
            model.predict_one(x, with_interval=True)
        issued.append(model.predict_one(x, with_interval=True))
        if index >= delay:
            model.learn_one({"shop": (index - delay) % 3}, walk[index - delay])
    _, upper = Calibrator().run([each.prediction for each in issued], walk, delay)
    assert [each.upper for each in issued] == upper.tolist()


def test_a_regressor_with_no_prediction_yet_still_learns():
    model = ConformalRegressor(dummy.StatisticRegressor(stats.Quantile()), 0.5, "split")
    assert model.predict_one({}, with_interval=True) is None
    model.learn_one({}, 4.0)
    model.learn_one({}, 6.0)
    assert model.calibrator.predict_interval(0).upper == 2


def test_rivers_own_delayed_evaluation_calibrates_on_issued_predictions():
    model = ConformalRegressor(pipeline(), 0.5, "split", window=1)
    rows = list(datasets.TrumpApproval().take(60))
    untrained = pipeline().predict_one(rows[-1][0])
    evaluate.progressive_val_score(rows, model, metrics.MAE(), delay=100)
    assert model.calibrator.predict_interval(0).upper == abs(rows[-1][1] - untrained)


def test_predictions_without_labels_are_capped():
    model = ConformalRegressor(pipeline(), max_waiting=5)
    for index in range(50):
        model.predict_one({"x": index})
    assert len(model._waiting) == len(model._calls) == 5
