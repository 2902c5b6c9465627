"""Telling Prometheus that a job has succeeded. Its rules notice when that stops."""

import time
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Gauge, push_to_gateway, write_to_textfile

from streamconf.errors import SettingsError, StreamconfError


class MetricsError(StreamconfError):
    """The job's work is done, but that could not be recorded."""


@dataclass(frozen=True)
class MetricsTarget:
    file: Path | None
    gateway: str | None

    def __post_init__(self) -> None:
        if self.file and (self.file.is_dir() or not self.file.parent.is_dir()):
            raise SettingsError(
                f"--metrics-file must be a file in a folder that exists: {self.file}"
            )
        if self.file and self.file.suffix != ".prom":
            raise SettingsError("--metrics-file must end in .prom, or node_exporter ignores it")
        if self.gateway and not _is_plain_url(self.gateway):
            raise SettingsError("--pushgateway must be like http://HOST:9091, without a password")

    def record_success(self, name: str, rows: int, set_size: int) -> None:
        registry = CollectorRegistry()
        for metric, meaning, value in (
            ("last_success_timestamp_seconds", "When the job last succeeded.", time.time()),
            ("rows", "The rows that it used.", rows),
            ("set_size", "The models in its set.", set_size),
        ):
            gauge = Gauge(f"streamconf_select_{metric}", meaning, ["name"], registry=registry)
            gauge.labels(name).set(value)
        try:
            if self.file:
                write_to_textfile(str(self.file), registry)
            if self.gateway:
                push_to_gateway(self.gateway, "streamconf-select", registry, {"name": name}, 10)
        except (OSError, HTTPException) as error:
            raise MetricsError(
                f"the job is done, but its metrics were not saved: {error}"
            ) from None


def _is_plain_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        is_web = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return is_web and "@" not in url.netloc
