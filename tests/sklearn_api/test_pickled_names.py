"""Users store fitted estimators and results as pickles, which name each class's module."""

import io
import pickle

import numpy as np
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Lasso, Ridge
from sklearn.pipeline import make_pipeline

from streamconf import gcv_select
from streamconf import sklearn as estimators

RELEASED = {
    "inference.full.homotopy": {"Homotopy"},
    "inference.full.lasso": {"LassoFit"},
    "inference.full.lasso_bounds": {"RowSpace"},
    "inference.full.smoother": {"KernelSmoother", "RidgeSmoother"},
    "inference.importance": {"FeatureSummary", "Importance"},
    "selection.gcv.diagnostics": {"Diagnostics"},
    "selection.gcv.result": {"GCVResult", "PathStep"},
    "selection.result": {"CVCResult"},
    "sklearn.full": {"FullConformalRegressor"},
    "sklearn.full_refits": {"Search"},
    "sklearn.full_routes": {"AfterSteps", "Direct"},
    "sklearn.in_sample": {"InSampleConformal"},
    "sklearn.path": {"PathCVC"},
    "sklearn.search": {"CVCSearch"},
    "sklearn.split": {"SplitConformalRegressor"},
    "sklearn.split_fit": {"ScaledFit"},
}


def test_pickled_classes_keep_their_released_modules():
    X = np.random.default_rng(0).normal(size=(40, 3))
    y = X[:, 0] + X[::-1, 1]
    exact = (Ridge(), Lasso(0.1), KernelRidge(), make_pipeline(Ridge()))
    unfitted = [
        *map(estimators.FullConformalRegressor, exact),
        estimators.SplitConformalRegressor(Ridge()),
        estimators.InSampleConformal(Ridge()),
        estimators.CVCSearch(Ridge()),
        estimators.PathCVC(),
    ]
    stored = [each.fit(X, y) for each in unfitted]
    stored += [gcv_select(X, y), estimators.loco(Ridge(), X, y)]
    named = {}

    class Reader(pickle.Unpickler):
        def find_class(self, module, name):
            if module.startswith("streamconf."):
                named.setdefault(module.removeprefix("streamconf."), set()).add(name)
            return super().find_class(module, name)

    Reader(io.BytesIO(pickle.dumps(stored))).load()
    assert named == RELEASED
