"""What a user can set about a worker, beside the engine's and the connection's settings."""

import math
import re

import msgspec

from streamconf.errors import SettingsError
from streamconf.monitor.settings import require_model_name
from streamconf.settings import duration_millis, require_choice, require_range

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
    prediction_field: str = "prediction"
    predictions_field: str = "predictions"
    features_field: str = "features"
    actual_field: str = "actual"
    scale_field: str = "scale"
    quantiles_field: str = "quantiles"
    label_id_field: str | None = None
    label_time_field: str | None = None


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
        if self.create_inputs is not None:
            require_range("create_inputs", self.create_inputs, 1, 1_000)
        if self.max_rate is not None:
            require_range("max_rate", self.max_rate, 1, 10**9)
        if self.metrics_port is not None:
            require_range("metrics_port", self.metrics_port, 1, 65_535)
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
