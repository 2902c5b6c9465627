"""Telling the kinds of model file apart by their content."""

import codecs
from pathlib import Path
from typing import TypeAlias

from streamconf.errors import InputError, SettingsError
from streamconf_connectors.hosting.estimator import DictEstimator, FrameEstimator, load_estimator
from streamconf_connectors.hosting.learner import MAGIC, Learner, load_learner
from streamconf_connectors.hosting.linear import LinearModel, load_linear

MAX_MODEL_BYTES = 256 * 2**20
_ZIP_MAGIC, _PICKLE_MAGIC = b"PK\x03\x04", b"\x80"

StaticModel: TypeAlias = LinearModel | FrameEstimator | DictEstimator
Model: TypeAlias = StaticModel | Learner


def load_model(data: bytes) -> Model:
    """Raises `InputError` for a bad file, and `SettingsError` for a missing key or extra.

    >>> file = b'{"format": "streamconf-linear", "version": 1, "intercept": 4}'
    >>> load_model(file).predict([{}])
    [4.0]
    """
    _require_size(len(data))
    try:
        if data.startswith(MAGIC):
            return load_learner(data)
        if data.startswith(_ZIP_MAGIC):
            return load_estimator(data)
    except ModuleNotFoundError as error:
        raise SettingsError(str(error)) from None
    if data.startswith(_PICKLE_MAGIC):
        raise InputError(
            "an unsigned pickle is never loaded: save a scikit-learn model with skops, "
            "or sign a river learner with `streamconf sign`"
        )
    text = data.removeprefix(codecs.BOM_UTF8).lstrip()
    if not text.startswith(b"{"):
        raise InputError("a model must be linear JSON, a skops file or a signed river learner")
    return load_linear(text)


def read_model_file(path: Path) -> bytes:
    """The file's bytes. One that is too large is refused unread.

    >>> _ = Path("model.json").write_text("{}")
    >>> read_model_file(Path("model.json"))
    b'{}'
    """
    _require_size(path.stat().st_size)
    return path.read_bytes()


def _require_size(size: int) -> None:
    if size > MAX_MODEL_BYTES:
        raise InputError(f"the model has {size:,} bytes, and the limit is {MAX_MODEL_BYTES:,}")
