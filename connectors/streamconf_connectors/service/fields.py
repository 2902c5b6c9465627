"""Parsers of messages that keep their values where the user says."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from operator import methodcaller
from typing import Any, TypeAlias

import msgspec

from streamconf.monitor import Input, Label, Prediction
from streamconf_connectors.service.config import FieldSettings
from streamconf_connectors.service.shard import Control

_FORECAST_FIELDS = ("prediction", "predictions", "features")

Parser: TypeAlias = Callable[[bytes], Any]
Paths: TypeAlias = Mapping[str, tuple[str, ...]]
"""Where each field of a record comes from. A key can have several sources."""


def parsers(fields: FieldSettings) -> dict[str, Parser]:
    """By the topic's role."""
    names = [name for name in Prediction.__struct_fields__ if name != "key"]
    paths = {name: (getattr(fields, f"{name}_field"),) for name in names}
    label_paths = {
        "id": (fields.label_id_field or fields.id_field,),
        "time": (fields.label_time_field or fields.time_field,),
        "actual": (fields.actual_field,),
    }
    return {
        "predictions": _parser(Prediction, paths | {"key": fields.key_field}),
        "labels": _parser(Label, label_paths),
        "control": msgspec.json.Decoder(Control).decode,
    }


def _parser(kind: type[Input], paths: Paths) -> Parser:
    if all(sources == (name,) for name, sources in paths.items()):
        return msgspec.json.Decoder(kind).decode
    parse_object = msgspec.json.Decoder(dict).decode
    pickers = [(name, _picker(sources)) for name, sources in paths.items() if sources]

    def parse(value: bytes) -> Input:
        found = parse_object(value)
        values = {name: each for name, pick in pickers if (each := pick(found)) is not None}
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
    if len(sources) > 1:
        return partial(_pick_all, sources)
    [path] = sources
    return partial(_pick, path) if "." in path else methodcaller("get", path)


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
