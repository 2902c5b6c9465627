"""What goes into a `Monitor` and what comes out. Each encodes to its public JSON form."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias

import msgspec

from streamconf.errors import InputError

Id: TypeAlias = str | int
KeyPart: TypeAlias = str | int | float | bool
Key: TypeAlias = KeyPart | tuple[KeyPart | None, ...] | None
Time: TypeAlias = Any
"""ISO 8601 text, epoch milliseconds or a datetime. Without a zone it is UTC."""

KEY_SEPARATOR = "|"
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
EARLIEST_TIME = (datetime.min.replace(tzinfo=UTC) - EPOCH) // _MILLISECOND
LATEST_TIME = (datetime.max.replace(tzinfo=UTC) - EPOCH) // _MILLISECOND


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    id: Id
    prediction: float
    key: Key = None
    time: Time = None
    actual: float | None = None
    scale: float | None = None
    quantiles: tuple[float, float] | None = None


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


Input: TypeAlias = Prediction | Label
Output: TypeAlias = IntervalRecord | Rejection


def epoch_millis(time: Time) -> int:
    """A `Time` as epoch milliseconds, or `InputError`."""
    try:
        moment = datetime.fromisoformat(time) if isinstance(time, str) else time
        if isinstance(moment, datetime):
            aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            moment = (aware - EPOCH) // _MILLISECOND
        if EARLIEST_TIME <= moment <= LATEST_TIME and not isinstance(moment, bool):
            return int(moment)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"time must be ISO 8601 or epoch milliseconds, in the years 1 to 9999, not {time!r:.60}"
    )


def key_text(key: Key) -> str | None:
    """The one spelling of a key. Its fields are joined by `|`, which is escaped inside them."""
    if key is None or isinstance(key, str):
        return key
    return _join_fields(key) if isinstance(key, tuple | list) else str(key)


def _join_fields(fields: Iterable[KeyPart | None]) -> str:
    texts = ["" if field is None else str(field) for field in fields]
    if len(texts) == 1:
        return texts[0]
    return KEY_SEPARATOR.join(
        text.replace("\\", "\\\\").replace(KEY_SEPARATOR, "\\" + KEY_SEPARATOR) for text in texts
    )
