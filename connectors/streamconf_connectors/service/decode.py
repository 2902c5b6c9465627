"""From a message's bytes to a record, or to the reason why it is none."""

import re
from itertools import chain
from typing import Any, ClassVar

import msgspec

from streamconf.errors import InputError
from streamconf.monitor import Label, Prediction, Status
from streamconf.times import Time, as_datetime
from streamconf_connectors.kafka.client import Messages
from streamconf_connectors.service.fields import Parser
from streamconf_connectors.service.times import PLAIN_MILLIS, time_reader

MAX_RECORD_BYTES = 256 * 1024
MAX_NESTING = 32
UNREADABLE_REASONS = ("too_large", "malformed", "bad_field")
_LIKE_SECONDS = range(10**9, 42 * 10**8 + 1)  # which the engine would read as such
_read_timestamp = time_reader("auto")
_NOT_FINITE = re.compile(rb"[:,\[]\s*(NaN|-?Infinity)\s*[,\]}]")


class Unreadable(msgspec.Struct, frozen=True):
    reason: str
    detail: str
    time: ClassVar[None] = None
    target_time: ClassVar[None] = None


def decode(parser: Parser, messages: Messages) -> list[Any]:
    """For each message, `Unreadable` or a record with its times in epoch milliseconds.

    Only a time early in 1970 is left as a datetime, so that its unit is in no doubt.
    """
    records: list[Any] = []
    parse, is_label, has_events = parser.parse, parser.kind is Label, parser.has_events
    least, most = PLAIN_MILLIS.start, PLAIN_MILLIS.stop if parser.takes_millis else 0
    for value, timestamp in zip(messages.values, messages.timestamps, strict=True):
        try:
            if value and len(value) > MAX_RECORD_BYTES:
                detail = f"it has {len(value):,} bytes, and the limit is {MAX_RECORD_BYTES:,}"
                records.append(Unreadable("too_large", detail))
                continue
            record = parse(value or b"")
            time = record.time
            if has_events:
                if is_label:
                    if record.actual is msgspec.UNSET:
                        raise parser.missing("actual")
                elif record.features or record.served:
                    _require_shallow(record, value or b"")
                if record.target_time is not None:
                    record.target_time = _for_engine(parser.read_time(record.target_time))
                elif record.id is None:
                    raise parser.missing("id", "target_time")
            if time is None:
                if is_label and record.target_time is not None:
                    record.time = record.target_time
                elif least <= timestamp < most:
                    record.time = timestamp
                else:
                    record.time = _for_engine(_read_timestamp(timestamp))
            elif not (type(time) is int and least <= time < most):
                record.time = _for_engine(parser.read_time(time))
            records.append(record)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            records.append(_explain(error, value or b""))
    return records


def _for_engine(millis: int) -> Time:
    return as_datetime(millis) if millis in _LIKE_SECONDS else millis


def _require_shallow(record: Prediction, value: bytes) -> None:
    """What barely decodes here might not encode, or decode again, inside the journal."""
    if value.count(b"[") + value.count(b"{") <= MAX_NESTING:
        return
    level: list[Any] = [record.features or (), record.served or ()]
    for _ in range(MAX_NESTING):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for each in chain.from_iterable(members) if isinstance(each, dict | list)]
    if level:
        raise msgspec.ValidationError(f"`features` or `served` nest more than {MAX_NESTING} deep")


def _explain(error: Exception, value: bytes) -> Unreadable:
    detail = str(error)[:300]
    if isinstance(error, InputError):
        return Unreadable(Status.BAD_TIME.reason, detail)
    if not isinstance(error, msgspec.ValidationError):
        if _NOT_FINITE.search(value):
            return Unreadable(Status.BAD_NUMBER.reason, "NaN and Infinity are not JSON numbers")
        return Unreadable("malformed", detail if value else "the message is empty")
    if "out of range" in detail:
        return Unreadable(Status.BAD_NUMBER.reason, detail)
    return Unreadable(Status.MISSING_FIELD.reason if "missing" in detail else "bad_field", detail)
