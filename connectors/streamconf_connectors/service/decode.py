"""From a message's bytes to a record, or to the reason why it is none."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import msgspec

from streamconf.errors import InputError
from streamconf.monitor.batch import Status
from streamconf.monitor.records import Input, Label, Prediction
from streamconf.times import epoch_millis
from streamconf_connectors.kafka.client import Messages
from streamconf_connectors.service.control import Control
from streamconf_connectors.service.settings import FieldSettings

MAX_RECORD_BYTES = 256 * 1024
MAX_NESTING = 32
UNREADABLE_REASONS = ("too_large", "malformed", "bad_field")
_FORECAST_FIELDS = ("prediction", "predictions", "features")
_NOT_FINITE = re.compile(rb"[:,\[]\s*(NaN|-?Infinity)\s*[,\]}]")

Parser: TypeAlias = Callable[[bytes], Any]


class Unreadable(msgspec.Struct, frozen=True):
    reason: str
    detail: str


def parsers(fields: FieldSettings) -> dict[str, Parser]:
    """By the topic's role."""
    return {
        "predictions": _prediction_parser(fields),
        "labels": _label_parser(fields),
        "control": msgspec.json.Decoder(Control).decode,
    }


def _prediction_parser(fields: FieldSettings) -> Parser:
    names = ("id", "time", "prediction", "predictions", "features", "actual", "scale", "quantiles")
    paths = {name: (getattr(fields, f"{name}_field"),) for name in names}
    return _parser(Prediction, paths | {"key": fields.key_field})


def _label_parser(fields: FieldSettings) -> Parser:
    paths = {
        "id": (fields.label_id_field or fields.id_field,),
        "time": (fields.label_time_field or fields.time_field,),
        "actual": (fields.actual_field,),
    }
    return _parser(Label, paths)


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
            if type(record) is Prediction and record.features:
                _require_shallow(record.features, value or b"")
            record.time = timestamp if record.time is None else epoch_millis(record.time)
            records.append(record)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            records.append(_explain(error, value or b""))
    return records


def _require_shallow(features: dict[str, Any], value: bytes) -> None:
    """What barely decodes here might not encode, or decode again, inside the journal."""
    if value.count(b"[") + value.count(b"{") <= MAX_NESTING:
        return
    level: list[Any] = [features]
    for _ in range(MAX_NESTING):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        level = [each for each in chain.from_iterable(members) if isinstance(each, dict | list)]
    if level:
        raise msgspec.ValidationError(f"`features` are nested more than {MAX_NESTING} deep")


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


def _parser(kind: type[Input], paths: Mapping[str, tuple[str, ...]]) -> Parser:
    if all(sources == (name,) for name, sources in paths.items()):
        return msgspec.json.Decoder(kind).decode
    return partial(_parse_mapped, kind, paths, msgspec.json.Decoder(dict).decode)


def _parse_mapped(
    kind: type[Input],
    paths: Mapping[str, tuple[str, ...]],
    parse_object: Callable[[bytes], dict[str, Any]],
    value: bytes,
) -> Input:
    found, values = parse_object(value), {}
    for name, sources in paths.items():
        picked = [_pick(found, source) for source in sources]
        if any(each is not None for each in picked):
            values[name] = picked if len(picked) > 1 else picked[0]
    try:
        if kind is Prediction and values.keys().isdisjoint(_FORECAST_FIELDS):
            raise msgspec.ValidationError("Object missing required field `prediction`")
        return msgspec.convert(values, kind)
    except msgspec.ValidationError as error:
        # Name the field as the user does.
        named = re.sub(r"`(\$\.)?(\w+)`$", partial(_own_name, paths), str(error))
        raise msgspec.ValidationError(named) from None


def _own_name(paths: Mapping[str, tuple[str, ...]], match: re.Match[str]) -> str:
    return f"`{', '.join(paths[match[2]])}`" if match[2] in paths else match[0]


def _pick(found: Any, path: str) -> Any:
    if path in found:
        return found[path]
    outer, _, inner = path.partition(".")
    return _pick(found[outer], inner) if inner and isinstance(found.get(outer), dict) else None
