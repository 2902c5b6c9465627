"""Estimators that follow scikit-learn's conventions."""

from streamconf.sklearn.path import PathCVC
from streamconf.sklearn.search import CVCSearch
from streamconf.sklearn.split import SplitConformalRegressor

__all__ = ["CVCSearch", "PathCVC", "SplitConformalRegressor"]
