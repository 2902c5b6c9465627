"""Pickles that only a holder of the signing key can have made."""

import hashlib
import hmac
import os
import pickle

from streamconf.errors import InputError, SettingsError

KEY_VARIABLE = "STREAMCONF_SIGNING_KEY"
LEAST_KEY_BYTES = 32
MAGIC = b"streamconf-signed-pickle-1\n"
_BODY_START = len(MAGIC) + hashlib.sha256().digest_size


def signing_key() -> bytes:
    # A secret that was mounted from a file often ends in a newline.
    key = os.fsencode(os.environ.get(KEY_VARIABLE, "").strip())
    if len(key) < LEAST_KEY_BYTES:
        raise SettingsError(
            f"{KEY_VARIABLE} is {'too short' if key else 'not set'}: river learners are signed "
            f"with it, and it needs at least {LEAST_KEY_BYTES} bytes"
        )
    return key


def sign(pickled: bytes) -> bytes:
    return MAGIC + _signature(pickled) + pickled


def load_signed(data: bytes) -> object:
    pickled = data[_BODY_START:]
    if not hmac.compare_digest(data[:_BODY_START], MAGIC + _signature(pickled)):
        raise InputError(
            f"the signature does not match: it was made with another {KEY_VARIABLE}, "
            "or the data has changed since"
        )
    return unpickle(pickled)


def unpickle(trusted: bytes) -> object:
    try:
        return pickle.loads(trusted)
    except Exception as error:  # loading runs the classes' own code
        raise InputError(
            f"the pickle cannot be loaded ({type(error).__name__}: {error}). It needs the "
            "classes that it was made with, in the same versions"
        ) from None


def _signature(pickled: bytes) -> bytes:
    return hmac.digest(signing_key(), MAGIC + pickled, "sha256")
