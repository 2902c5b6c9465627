import numpy as np
import pytest
from river import checks, datasets, evaluate, linear_model, metrics, preprocessing, tree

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
    assert len(model._waiting) == 5
