"""A worker's settings. Flags win over the environment, and that over the TOML file."""

import math
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_type_hints

import msgspec

from streamconf.errors import SettingsError
from streamconf.monitor import MonitorSettings, require_model_name
from streamconf.settings import (
    PAIRED_SETTINGS,
    duration_millis,
    load_settings,
    read_pairs,
    require_choice,
    require_known,
    require_range,
)
from streamconf_connectors.kafka.settings import SECRETS, KafkaSettings
from streamconf_connectors.service.times import TIME_UNITS

PREFIX = "STREAMCONF_"
_SET_BY_WORKER = ("partition", "partitions")
_LISTS = ("confidence_level", "key_field", "label_key_field", "features")
LOG_FORMATS = ("text", "json")
TOPIC_ROLES = (
    *("predictions", "labels"),
    *("intervals", "alerts", "model-sets", "rejected"),
    *("state", "control"),
)
_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


class FieldSettings(msgspec.Struct, frozen=True, kw_only=True):
    """Where users' records keep each value. A dot leads into a nested object."""

    id_field: str = "id"
    key_field: tuple[str, ...] = ("key",)
    time_field: str = "time"
    target_time_field: str = "target_time"
    prediction_field: str = "prediction"
    predictions_field: str = "predictions"
    features_field: str = "features"
    actual_field: str = "actual"
    scale_field: str = "scale"
    quantiles_field: str = "quantiles"
    served_field: str = "served"
    label_id_field: str | None = None
    label_time_field: str | None = None
    label_key_field: tuple[str, ...] = ()
    label_target_time_field: str | None = None
    time_unit: str = "auto"
    label_time_unit: str | None = None

    def __post_init__(self) -> None:
        require_choice("time_unit", self.time_unit, TIME_UNITS)
        require_choice("label_time_unit", self.label_time_unit or "auto", TIME_UNITS)
        if self.label_key_field and len(self.label_key_field) != len(self.key_field):
            raise SettingsError("label_key_field needs as many fields as key_field, in its order")


class ServiceSettings(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    group: str | None = None
    predictions_topic: str | None = None
    labels_topic: str | None = None
    intervals_topic: str | None = None
    alerts_topic: str | None = None
    model_sets_topic: str | None = None
    rejected_topic: str | None = None
    state_topic: str | None = None
    control_topic: str | None = None
    models: dict[str, str] = msgspec.field(default_factory=dict)
    """The file of each model to host, by name."""
    create_inputs: int | None = None
    commit_interval: str = "100ms"
    max_rate: int | None = None
    snapshot_after_bytes: int = 256 * 2**20
    accept_gaps: bool = False
    metrics_port: int | None = None
    metrics_host: str = "127.0.0.1"
    metrics_keys: int = 100
    log_format: str = "text"

    def __post_init__(self) -> None:
        topics = [self.topic(role) for role in TOPIC_ROLES]
        for name in (self.name, *topics):
            if not _TOPIC_NAME.fullmatch(name):
                raise SettingsError(
                    f"{name!r} cannot name a topic: use at most 249 letters, digits, '.', '_', '-'"
                )
            if topics.count(name) > 1:
                raise SettingsError(f"the topic {name} is set for two purposes")
        for name in self.models:
            require_model_name(name)
        if not 0.001 <= self.commit_seconds <= 10:
            raise SettingsError("commit_interval must be from 1ms to 10s")
        for name, most in (("create_inputs", 1_000), ("max_rate", 10**9), ("metrics_port", 65_535)):
            if getattr(self, name) is not None:
                require_range(name, getattr(self, name), 1, most)
        require_range("metrics_keys", self.metrics_keys, 0, 10_000)
        require_range("snapshot_after_bytes", self.snapshot_after_bytes, 1, 2**34)
        require_choice("log_format", self.log_format, LOG_FORMATS)

    def topic(self, role: str) -> str:
        return getattr(self, f"{role.replace('-', '_')}_topic") or f"{self.name}.{role}"

    @property
    def group_id(self) -> str:
        return self.group or f"streamconf-{self.name}"

    @property
    def commit_seconds(self) -> float:
        return duration_millis("commit_interval", self.commit_interval) / 1000

    @property
    def records_per_commit(self) -> int | None:
        return self.max_rate and math.ceil(self.max_rate * self.commit_seconds)


@dataclass(frozen=True)
class Config:
    service: ServiceSettings
    kafka: KafkaSettings
    fields: FieldSettings
    monitor: MonitorSettings

    def __post_init__(self) -> None:
        names = self.monitor.features or ()
        for name in names:
            if not name or names.count(name) > 1:
                raise SettingsError(
                    f"features has {name!r} twice" if name else "a feature needs a name"
                )
            if f"{self.fields.features_field}.{name}" == self.fields.actual_field:
                raise SettingsError(f"the feature {name!r} is the actual itself, which would leak")

    @cached_property
    def model_files(self) -> dict[str, bytes]:
        """Read once, so that every task hosts the same."""
        from streamconf_connectors.hosting import read_model_file  # loads NumPy

        return {name: read_model_file(Path(path)) for name, path in self.service.models.items()}


def load_config(flags: Mapping[str, Any], file: Path | None) -> Config:
    groups = get_type_hints(Config)
    fields = [field for group in groups.values() for field in msgspec.structs.fields(group)]
    known = [field.name for field in fields if field.name not in _SET_BY_WORKER]
    known += [f"{secret}_file" for secret in SECRETS]
    # Records carry features for hosted models too, so intervals learn only from named ones.
    values: dict[str, Any] = {"features": ()}
    values |= {**_from_file(file), **_from_environment(known), **flags}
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
