"""How to reach a Kafka cluster."""

from pathlib import Path

import msgspec

from streamconf.errors import SettingsError
from streamconf.settings import duration_millis, require_choice

CLIENTS = ("auto", "kafka-python", "confluent")
PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512")
_FILES = ("ssl_ca_file", "ssl_certificate_file", "ssl_key_file")
SECRETS = ("sasl_password", "ssl_key_password")


class KafkaSettings(msgspec.Struct, frozen=True, kw_only=True):
    bootstrap_servers: str
    client: str = "auto"
    security_protocol: str = "PLAINTEXT"
    ssl_ca_file: str | None = None
    ssl_certificate_file: str | None = None
    ssl_key_file: str | None = None
    ssl_key_password: str | None = None
    sasl_mechanism: str = "PLAIN"
    sasl_username: str | None = None
    sasl_password: str | None = None
    connect_timeout: str = "10s"
    session_timeout: str = "10s"

    def __post_init__(self) -> None:
        require_choice("client", self.client, CLIENTS)
        require_choice("security_protocol", self.security_protocol, PROTOCOLS)
        require_choice("sasl_mechanism", self.sasl_mechanism, MECHANISMS)
        for server in self.servers:
            host, _, port = server.rpartition(":")
            if not host or "/" in host or not port.isdecimal() or int(port) > 65_535:
                raise SettingsError(f"bootstrap_servers must be HOST:PORT, not {server!r}")
        if self.uses_sasl and not (self.sasl_username and self.sasl_password):
            raise SettingsError(f"{self.security_protocol} needs sasl_username and sasl_password")
        if self.sasl_username and not self.uses_sasl:
            raise SettingsError("sasl_username needs security_protocol SASL_SSL or SASL_PLAINTEXT")
        for name in _FILES:
            path = getattr(self, name)
            if path and not self.security_protocol.endswith("SSL"):
                raise SettingsError(f"{name} needs security_protocol SSL or SASL_SSL")
            if path and not Path(path).is_file():
                raise SettingsError(f"{name}: there is no file {path}")
        if min(self.connect_millis, self.session_millis) < 1_000:
            raise SettingsError("connect_timeout and session_timeout must be at least 1s")

    def __repr__(self) -> str:
        return f"KafkaSettings({self.bootstrap_servers})"  # never the secrets

    @property
    def servers(self) -> list[str]:
        return [server.strip() for server in self.bootstrap_servers.split(",")]

    @property
    def uses_sasl(self) -> bool:
        return self.security_protocol.startswith("SASL")

    @property
    def connect_millis(self) -> int:
        return duration_millis("connect_timeout", self.connect_timeout)

    @property
    def session_millis(self) -> int:
        return duration_millis("session_timeout", self.session_timeout)
