"""What to replay, and how."""

from dataclasses import dataclass, field
from pathlib import Path

from streamconf.errors import InputError, SettingsError
from streamconf.monitor.settings import MonitorSettings
from streamconf.settings import duration_millis
from streamconf_connectors.files.numbers import DECIMAL_MARKS


@dataclass(frozen=True, kw_only=True)
class ReplayJob:
    """The command's options. Those from `predictions` to `quantiles` name columns."""

    file: Path
    out: Path
    predictions: tuple[str, ...]
    actual: str
    id: str | None = None
    keys: tuple[str, ...] = ()
    time: str | None = None
    label_time: str | None = None
    scale: str | None = None
    quantiles: tuple[str, str] | None = None
    delay: str | None = None
    time_format: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    verbatim: bool = False
    settings: MonitorSettings = field(default_factory=MonitorSettings)

    def __post_init__(self) -> None:
        if len(self.predictions) != 1:
            raise SettingsError("give one --prediction: comparing models is not supported yet")
        if self.label_time and self.delay:
            raise SettingsError("give --label-time or --delay, not both")
        for flag in ("label_time", "delay", "time_format"):
            if getattr(self, flag) and not self.time:
                raise SettingsError(f"--{flag.replace('_', '-')} needs --time")
        if self.delay_millis > self.settings.max_wait_millis:
            raise SettingsError(
                f"--delay {self.delay} is longer than --max-wait {self.settings.max_wait}, "
                "so every prediction would expire before its label"
            )
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise SettingsError(f"--decimal must be . or , and not {self.decimal!r}")
        if not self.file.exists() or self.file.is_dir():
            raise InputError(f"there is no file {self.file}")

    @property
    def model(self) -> str:
        return self.predictions[0]

    @property
    def delay_millis(self) -> int:
        return 0 if self.delay is None else duration_millis("--delay", self.delay)

    @property
    def forecast_columns(self) -> dict[str, str]:
        """The column for each field of the engine's forecast that the file supplies."""
        low, high = self.quantiles or (None, None)
        columns = {"prediction": self.model, "low": low, "high": high, "scale": self.scale}
        return {name: column for name, column in columns.items() if column is not None}

    @property
    def number_columns(self) -> list[str]:
        return [*self.forecast_columns.values(), self.actual]

    @property
    def time_columns(self) -> list[str]:
        return [column for column in (self.time, self.label_time) if column]

    @property
    def columns(self) -> list[str]:
        ids = [self.id] if self.id else []
        return [*ids, *self.keys, *self.time_columns, *self.number_columns]
