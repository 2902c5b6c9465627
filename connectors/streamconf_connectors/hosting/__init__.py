"""Candidate models that the service runs by itself, on the `features` of each prediction."""

from streamconf_connectors.hosting.host import Host
from streamconf_connectors.hosting.learner import dump_learner
from streamconf_connectors.hosting.linear import dump_linear
from streamconf_connectors.hosting.model_files import load_model, read_model_file

__all__ = ["Host", "dump_learner", "dump_linear", "load_model", "read_model_file"]
