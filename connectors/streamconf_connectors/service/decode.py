"""From a message's bytes to a record, or to the reason why it is none."""

import re
from itertools import chain
from typing import Any

import msgspec

from streamconf.errors import InputError
from streamconf.monitor import Prediction, Status
from streamconf.times import epoch_millis
from streamconf_connectors.kafka.client import Messages
from streamconf_connectors.service.fields import Parser

MAX_RECORD_BYTES = 256 * 1024
MAX_NESTING = 32
UNREADABLE_REASONS = ("too_large", "malformed", "bad_field")
_NOT_FINITE = re.compile(rb"[:,\[]\s*(NaN|-?Infinity)\s*[,\]}]")


class Unreadable(msgspec.Struct, frozen=True):
    reason: str
    detail: str


def decode(parse: Parser, messages: Messages) -> list[Any]:
    """For each message, `Unreadable` or a record with its time in epoch milliseconds."""
    records: list[Any] = []
    for value, timestamp in zip(messages.values, messages.timestamps, strict=True):
        try:
            if value and len(value) > MAX_RECORD_BYTES:
                detail = f"it has {len(value):,} bytes, and the limit is {MAX_RECORD_BYTES:,}"
                records.append(Unreadable("too_large", detail))
                continue
            record = parse(value or b"")
            if type(record) is Prediction and (record.features or record.served):
                _require_shallow(record, value or b"")
            record.time = timestamp if record.time is None else epoch_millis(record.time)
            records.append(record)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            records.append(_explain(error, value or b""))
    return records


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
