"""Estimators that follow scikit-learn's conventions."""

from streamconf.sklearn.path import PathCVC
from streamconf.sklearn.search import CVCSearch

__all__ = ["CVCSearch", "PathCVC"]
