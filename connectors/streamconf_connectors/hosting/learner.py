"""river regressors. They have no data-only form, so they are kept as signed pickles."""

import pickle
from typing import Any

from streamconf.errors import InputError
from streamconf.extras import needs_extra
from streamconf_connectors.hosting.signing import load_signed, sign

_PROTOCOL = 5


class Learner:
    def __init__(self, regressor: Any) -> None:
        self.regressor = regressor


def dump_learner(regressor: object) -> bytes:
    """The file of a river regressor, new or trained, signed with STREAMCONF_SIGNING_KEY."""
    _require_regressor(regressor)
    try:
        pickled = pickle.dumps(regressor, _PROTOCOL)
    except Exception as error:  # pickling runs the classes' own code
        raise InputError(f"the learner cannot be pickled: {error}") from None
    return sign(pickled)


def load_learner(data: bytes) -> Learner:
    with needs_extra("river"):
        import river  # noqa: F401
    regressor = load_signed(data)
    _require_regressor(regressor)
    return Learner(regressor)


def _require_regressor(model: object) -> None:
    with needs_extra("river"):
        from river import base, compose
    while isinstance(model, compose.Pipeline) and model.steps:
        *_, model = model.steps.values()
    if not isinstance(model, base.Regressor):
        raise InputError(
            "a learner must be a river regressor, or a pipeline that ends in one, "
            f"not {type(model).__name__}"
        )
