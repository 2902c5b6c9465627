"""Gathering settings: flags win over the environment, and that over the TOML file."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from streamconf.errors import SettingsError
from streamconf.monitor.settings import MonitorSettings
from streamconf.settings import PAIRED_SETTINGS, load_settings, read_pairs, require_known
from streamconf_connectors.hosting.model_files import read_model_file
from streamconf_connectors.kafka.settings import SECRETS, KafkaSettings
from streamconf_connectors.service.settings import FieldSettings, ServiceSettings

PREFIX = "STREAMCONF_"
_SET_BY_WORKER = ("partition", "partitions")
_LISTS = ("confidence_level", "key_field")


@dataclass(frozen=True)
class Config:
    service: ServiceSettings
    kafka: KafkaSettings
    fields: FieldSettings
    monitor: MonitorSettings

    @cached_property
    def model_files(self) -> dict[str, bytes]:
        """Read once, so that every task hosts the same."""
        return {name: read_model_file(Path(path)) for name, path in self.service.models.items()}


def load_config(flags: Mapping[str, Any], file: Path | None) -> Config:
    groups = get_type_hints(Config)
    fields = [field for group in groups.values() for field in msgspec.structs.fields(group)]
    known = [field.name for field in fields if field.name not in _SET_BY_WORKER]
    known += [f"{secret}_file" for secret in SECRETS]
    values = {**_from_file(file), **_from_environment(known), **flags}
    require_known(values, known)
    for secret in SECRETS:
        if path := values.pop(f"{secret}_file", None):
            values[secret] = Path(str(path)).read_text().rstrip("\r\n")
    for name in _LISTS:
        if isinstance(values.get(name), str):
            values[name] = [item.strip() for item in values[name].split(",")]
    for name in PAIRED_SETTINGS:
        if isinstance(values.get(name), str):
            values[name] = read_pairs(name, values[name].split(","))
    if isinstance(servers := values.get("bootstrap_servers"), list):
        values["bootstrap_servers"] = ",".join(map(str, servers))
    for name in (field.name for field in fields if field.required and field.name not in values):
        flag, variable = name.replace("_", "-"), PREFIX + name.upper()
        raise SettingsError(f"{name} is needed: give --{flag}, set {variable}, or use --config")
    return Config(**{name: _load_group(group, values) for name, group in groups.items()})


def _load_group(group: type[msgspec.Struct], values: Mapping[str, Any]) -> Any:
    own = {name: value for name, value in values.items() if name in group.__struct_fields__}
    return load_settings(group, own)


def _from_file(file: Path | None) -> dict[str, Any]:
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file else {}
    except ValueError as error:
        raise SettingsError(f"{file} is not TOML: {error}") from None
    return {name.replace("-", "_"): value for name, value in values.items()}


def _from_environment(known: list[str]) -> dict[str, str]:
    # Other names with the prefix are no mistake: Kubernetes adds some for each Service.
    return {name: value for name in known if (value := os.environ.get(PREFIX + name.upper()))}
