"""Parsers of messages that keep their values where the user says."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import msgspec

from streamconf.monitor import Input, Label, Prediction
from streamconf.times import Time
from streamconf_connectors.service.config import FieldSettings
from streamconf_connectors.service.shard import Control
from streamconf_connectors.service.times import time_reader

_FORECAST_FIELDS = ("prediction", "predictions", "features")

Paths: TypeAlias = Mapping[str, tuple[str, ...]]
"""Where each field of a record comes from. A key can have several sources."""


class Parser(NamedTuple):
    """How one topic's messages are read."""

    kind: type
    parse: Callable[[bytes], Any]
    paths: Paths
    read_time: Callable[[Time], int]
    takes_millis: bool

    @property
    def has_events(self) -> bool:
        return self.kind is not Control

    def missing(self, *names: str) -> msgspec.ValidationError:
        """For a record that has none of these fields."""
        own = " or ".join(f"`{', '.join(self.paths[name])}`" for name in names)
        return msgspec.ValidationError(f"Object missing required field {own}")


def parsers(fields: FieldSettings) -> dict[str, Parser]:
    """By the topic's role."""
    names = [name for name in Prediction.__struct_fields__ if name != "key"]
    paths = {name: (getattr(fields, f"{name}_field"),) for name in names}
    label_paths = {
        "id": (fields.label_id_field or fields.id_field,),
        "time": (fields.label_time_field or fields.time_field,),
        "actual": (fields.actual_field,),
        "key": fields.label_key_field or fields.key_field,
        "target_time": (fields.label_target_time_field or fields.target_time_field,),
    }
    return {
        "predictions": _parser(Prediction, paths | {"key": fields.key_field}, fields.time_unit),
        "labels": _parser(Label, label_paths, fields.label_time_unit or fields.time_unit),
        "control": _parser(Control, {}, "ms"),
    }


def _parser(kind: type[Any], paths: Paths, unit: str) -> Parser:
    parse = _picking_parser(kind, paths)
    if all(sources == (name,) for name, sources in paths.items()):
        direct = msgspec.json.Decoder(kind).decode
        parse = partial(_parse_label, direct, parse) if kind is Label else direct
    return Parser(kind, parse, paths, time_reader(unit), unit in ("auto", "ms"))


def _parse_label(
    direct: Callable[[bytes], Any], picking: Callable[[bytes], Any], value: bytes
) -> Any:
    try:
        return direct(value)
    except msgspec.ValidationError:  # perhaps only over a key, which a label with an id can spare
        return picking(value)


def _picking_parser(kind: type[Input], paths: Paths) -> Callable[[bytes], Input]:
    parse_object = msgspec.json.Decoder(dict).decode
    plain = {name: each[0] for name, each in paths.items() if len(each) == 1 and "." not in each[0]}
    pickers = [(name, _picker(each)) for name, each in paths.items() if each and name not in plain]

    def parse(value: bytes) -> Input:
        found = parse_object(value)
        values = {}
        for name, path in plain.items():
            if path in found and (each := found[path]) is not None:
                values[name] = each
        for name, pick in pickers:
            if (each := pick(found)) is not None:
                values[name] = each
        if kind is Label and "id" in values:
            values.pop("key", None)
        try:
            if kind is Prediction and values.keys().isdisjoint(_FORECAST_FIELDS):
                raise msgspec.ValidationError("Object missing required field `prediction`")
            return msgspec.convert(values, kind)
        except msgspec.ValidationError as error:
            # Name the field as the user does.
            named = re.sub(r"`(\$\.)?(\w+)`$", partial(_own_name, paths), str(error))
            raise msgspec.ValidationError(named) from None

    return parse


def _picker(sources: tuple[str, ...]) -> Callable[[dict[str, Any]], Any]:
    return partial(_pick_all, sources) if len(sources) > 1 else partial(_pick, sources[0])


def _pick_all(paths: tuple[str, ...], found: dict[str, Any]) -> list[Any] | None:
    picked = [_pick(path, found) for path in paths]
    return None if picked.count(None) == len(picked) else picked


def _pick(path: str, found: dict[str, Any]) -> Any:
    if path in found:
        return found[path]
    outer, _, inner = path.partition(".")
    return _pick(inner, found[outer]) if inner and isinstance(found.get(outer), dict) else None


def _own_name(paths: Paths, match: re.Match[str]) -> str:
    return f"`{', '.join(paths[match[2]])}`" if match[2] in paths else match[0]
