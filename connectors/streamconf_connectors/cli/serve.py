"""The `serve` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamconf.monitor import MonitorSettings
from streamconf_connectors.cli.options import Command, Flags, with_flags, with_monitor_flags
from streamconf_connectors.kafka.settings import MECHANISMS, PROTOCOLS, KafkaSettings
from streamconf_connectors.service.config import (
    LOG_FORMATS,
    TOPIC_ROLES,
    FieldSettings,
    ServiceSettings,
    load_config,
)
from streamconf_connectors.service.times import TIME_UNITS

_SERVICE_FLAGS: Flags = {
    "name": (str, "The service's name, in default topic names and in metrics. Needed."),
    "group": (str, "The consumer group.  [default: streamconf-NAME]"),
    **{f"{role.replace('-', '_')}_topic": (str, f"[default: NAME.{role}]") for role in TOPIC_ROLES},
    "models": (list[str], "NAME=FILE: predict with this model from `features`. Repeatable."),
    "create_inputs": (int, "Create missing input topics, with this many partitions."),
    "commit_interval": (str, "The least time between two commits of a partition."),
    "max_rate": (int, "Cap on the records a second from each input partition, for a backlog."),
    "snapshot_after_bytes": (int, "The least journal that is replaced by a snapshot."),
    "accept_gaps": (bool, "Go on when unread records have been deleted."),
    "metrics_port": (int, "Serve /metrics, /healthz and /readyz on this port."),
    "metrics_host": (str, "The address to serve them on."),
    "metrics_keys": (int, "Cap on the keys with series of their own."),
    "log_format": (str, f"One of {', '.join(LOG_FORMATS)}."),
}
_KAFKA_FLAGS: Flags = {
    "bootstrap_servers": (str, "HOST:PORT, or several with commas. Needed."),
    "client": (str, "kafka-python or confluent. auto takes confluent if it is installed."),
    "security_protocol": (str, f"One of {', '.join(PROTOCOLS)}."),
    "ssl_ca_file": (str, "The authorities to trust.  [default: the system's]"),
    "ssl_certificate_file": (str, "This client's certificate."),
    "ssl_key_file": (str, "This client's private key."),
    "ssl_key_password_file": (str, "A file with its password; or set STREAMCONF_SSL_KEY_PASSWORD."),
    "sasl_mechanism": (str, f"One of {', '.join(MECHANISMS)}."),
    "sasl_username": (str, "The SASL user."),
    "sasl_password_file": (str, "A file with its password; or set STREAMCONF_SASL_PASSWORD."),
    "connect_timeout": (str, "How long to try to reach Kafka."),
    "session_timeout": (str, "How long a silent worker keeps its partitions."),
}
_FIELD_FLAGS: Flags = {
    "id_field": (str, "The field that joins a label to its prediction."),
    "key_field": (list[str], "Calibrate each value of this field apart. Repeatable."),
    "time_field": (str, "When it was predicted."),
    "target_time_field": (str, "The moment that it is about. With it, no id is needed."),
    "prediction_field": (str, "The model's prediction."),
    "predictions_field": (str, "The predictions of several models, by name."),
    "features_field": (str, "The object with the features, for --feature and hosted models."),
    "actual_field": (str, "The true value."),
    "scale_field": (str, "The model's own estimate of its error."),
    "quantiles_field": (str, "The model's own two quantiles."),
    "served_field": (str, "The bounds that the caller really gave out, to be scored."),
    "label_id_field": (str, "A label's id.  [default: --id-field]"),
    "label_time_field": (str, "When a label became known.  [default: --time-field]"),
    "label_key_field": (list[str], "The key of a label with no id.  [default: --key-field]"),
    "label_target_time_field": (
        str,
        "The moment that it is about.  [default: --target-time-field]",
    ),
    "time_unit": (str, f"Of times that are numbers: {', '.join(TIME_UNITS)}. auto goes by size."),
    "label_time_unit": (str, "The same for labels.  [default: --time-unit]"),
}
_FEATURE_FLAGS: Flags = {
    "features": (list[str], "A name in `features` that intervals learn from. Repeatable."),
}
_DESTINATION = ("name", "group", "create_inputs")

ConfigFile = Annotated[
    Path | None, typer.Option(envvar="STREAMCONF_CONFIG", help="A TOML file of settings.")
]


def with_destination_flags(command: Command) -> Command:
    """For commands that talk to a service. They take its other settings from file or variables."""
    named = with_flags(ServiceSettings, {name: _SERVICE_FLAGS[name] for name in _DESTINATION})
    return with_flags(KafkaSettings, _KAFKA_FLAGS)(named(command))


def with_input_flags(command: Command) -> Command:
    """For commands that read a service's input topics."""
    topics = {name: _SERVICE_FLAGS[name] for name in ("predictions_topic", "labels_topic")}
    return with_flags(FieldSettings, _FIELD_FLAGS)(with_flags(ServiceSettings, topics)(command))


@with_flags(FieldSettings, _FIELD_FLAGS)
@with_flags(MonitorSettings, _FEATURE_FLAGS)
@with_monitor_flags
@with_flags(KafkaSettings, _KAFKA_FLAGS)
@with_flags(ServiceSettings, _SERVICE_FLAGS)
def serve(*, config: ConfigFile = None, settings: dict[str, Any]) -> None:
    """Read predictions and labels from Kafka, and write intervals back, exactly once.

    Each flag is also a name in the TOML file (max_keys) and a variable (STREAMCONF_MAX_KEYS).
    """
    loaded = load_config(settings, config)
    from streamconf_connectors.service.process import run_worker

    run_worker(loaded)
