"""Estimators that follow scikit-learn's conventions."""

from streamconf.sklearn.full import FullConformalRegressor
from streamconf.sklearn.in_sample import InSampleConformal
from streamconf.sklearn.loco import loco
from streamconf.sklearn.path import PathCVC
from streamconf.sklearn.search import CVCSearch
from streamconf.sklearn.split import SplitConformalRegressor

__all__ = [
    "CVCSearch",
    "FullConformalRegressor",
    "InSampleConformal",
    "PathCVC",
    "SplitConformalRegressor",
    "loco",
]
