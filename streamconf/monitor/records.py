"""What goes into a `Monitor` and what comes out. Each encodes to its public JSON form."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any, TypeAlias

import msgspec

from streamconf.times import Time

Id: TypeAlias = str | int
KeyPart: TypeAlias = str | int | float | bool
Key: TypeAlias = KeyPart | tuple[KeyPart | None, ...] | None

KEY_SEPARATOR = "|"


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    """Gives one `prediction`, or the `predictions` of several models by name, or both.

    `scale` and `quantiles` hold for all of its models, unless they too are given by name.
    """

    id: Id
    prediction: float | None = None
    key: Key = None
    time: Time = None
    actual: float | None = None
    scale: float | dict[str, float] | None = None
    quantiles: tuple[float, float] | dict[str, tuple[float, float]] | None = None
    predictions: dict[str, float | None] | None = None
    features: dict[str, Any] | None = None
    """For models that the service hosts. A `Monitor` ignores them."""


class Label(msgspec.Struct, omit_defaults=True, gc=False):
    id: Id
    actual: float
    time: Time = None


class Band(msgspec.Struct, frozen=True, gc=False):
    confidence_level: float
    lower: float
    upper: float
    basis: str


class IntervalRecord(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The answer to a prediction, at the first level. An infinite bound is null in JSON."""

    id: Id
    key: str | None
    time: datetime | None
    model: str
    prediction: float
    lower: float
    upper: float
    confidence_level: float
    basis: str
    bands: tuple[Band, ...] = ()
    """Every level, if there are several."""


class Rejection(msgspec.Struct, frozen=True):
    reason: str
    detail: str
    record: Prediction | Label


class Alert(msgspec.Struct, frozen=True, omit_defaults=True):
    """An alert starting or ending, with the evidence for that change."""

    alert: str
    state: str
    key: str | None
    time: datetime | None
    since: datetime | None
    """When the change is estimated to have begun."""
    count: int
    """Labels since then. For `labels_stopped` firing, predictions."""
    observed_coverage: float | None = None
    target_coverage: float | None = None
    side: str | None = None
    error_ratio: float | None = None
    unmatched_share: float | None = None
    partition: int | None = None
    is_evicted: bool = False


class ModelSet(msgspec.Struct):
    """The models that may be best now, and the one that is served."""

    time: datetime | None
    key: str | None
    members: tuple[str, ...]
    """The simplest first, and among equals the least loss."""
    added: tuple[str, ...]
    removed: tuple[str, ...]
    champion: str
    previous_champion: str | None
    """Set if the champion has just changed."""
    pvalues: dict[str, float]
    mean_losses: dict[str, float]


class Evidence(msgspec.Struct, omit_defaults=True):
    """What one partition tells the first, which judges the whole stream."""

    signals: bytes = b""
    models: tuple[str, ...] = ()
    losses: bytes = b""


Input: TypeAlias = Prediction | Label
Notice: TypeAlias = Alert | ModelSet
Output: TypeAlias = IntervalRecord | Rejection | Notice | Evidence


def key_text(key: Key) -> str | None:
    """The one spelling of a key. Its fields are joined by `|`, which is escaped inside them."""
    if key is None or isinstance(key, str):
        return key
    return _join_fields(key) if isinstance(key, (tuple, list)) else str(key)


def _join_fields(fields: Iterable[KeyPart | None]) -> str:
    texts = ["" if field is None else str(field) for field in fields]
    plain = KEY_SEPARATOR.join(texts)
    if len(texts) == 1 or ("\\" not in plain and plain.count(KEY_SEPARATOR) < len(texts)):
        return plain
    return KEY_SEPARATOR.join(
        text.replace("\\", "\\\\").replace(KEY_SEPARATOR, "\\" + KEY_SEPARATOR) for text in texts
    )
