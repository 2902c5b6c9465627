"""river regressors. They have no data-only form, so they are kept as signed pickles."""

import hashlib
import hmac
import os
import pickle
from typing import Any, NamedTuple

from streamconf.errors import InputError, SettingsError
from streamconf.extras import needs_extra

KEY_VARIABLE = "STREAMCONF_SIGNING_KEY"
LEAST_KEY_BYTES = 32
MAGIC = b"streamconf-signed-pickle-1\n"
_BODY_START = len(MAGIC) + hashlib.sha256().digest_size
_PROTOCOL = 5


class SignatureError(InputError, SettingsError):
    """Either the data or the signing key is wrong."""


class Learner(NamedTuple):
    regressor: Any


def dump_learner(regressor: object) -> bytes:
    """The file of a river regressor, new or trained, signed with STREAMCONF_SIGNING_KEY.

    >>> from river.linear_model import LinearRegression
    >>> load_learner(dump_learner(LinearRegression())).regressor.predict_one({"x": 1})
    0.0
    """
    _require_regressor(regressor)
    try:
        pickled = pickle.dumps(regressor, _PROTOCOL)
    except Exception as error:  # pickling runs the classes' own code
        raise InputError(f"the learner cannot be pickled: {error}") from None
    return _heading(pickled) + pickled


def load_learner(data: bytes) -> Learner:
    with needs_extra("river"):
        import river  # noqa: F401
    pickled = data[_BODY_START:]
    if not hmac.compare_digest(data[:_BODY_START], _heading(pickled)):
        raise SignatureError(
            f"the signature does not match: it was made with another {KEY_VARIABLE}, "
            "or the data has changed since"
        )
    regressor = unpickle(pickled)
    _require_regressor(regressor)
    return Learner(regressor)


def signing_key() -> bytes:
    # A secret that was mounted from a file often ends in a newline.
    key = os.fsencode(os.environ.get(KEY_VARIABLE, "").strip())
    if len(key) < LEAST_KEY_BYTES:
        raise SettingsError(
            f"{KEY_VARIABLE} is {'too short' if key else 'not set'}: river learners are signed "
            f"with it, and it needs at least {LEAST_KEY_BYTES} bytes"
        )
    return key


def unpickle(trusted: bytes) -> object:
    try:
        return pickle.loads(trusted)
    except Exception as error:  # loading runs the classes' own code
        raise InputError(
            f"the pickle cannot be loaded ({type(error).__name__}: {error}). It needs the "
            "classes that it was made with, in the same versions"
        ) from None


def _heading(pickled: bytes) -> bytes:
    return MAGIC + hmac.digest(signing_key(), MAGIC + pickled, "sha256")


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
