"""What to replay, and how."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from streamconf.errors import InputError, SettingsError
from streamconf.monitor.settings import MAX_MODELS, MonitorSettings, require_model_name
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
        self._require_models()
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

    def _require_models(self) -> None:
        if not 1 <= len(self.predictions) <= MAX_MODELS:
            raise SettingsError(f"give --prediction from 1 to {MAX_MODELS} times")
        for name in self.predictions:
            require_model_name(name)
            if self.predictions.count(name) > 1:
                raise SettingsError(f"--prediction {name!r} is given twice")
        named = [("--complexity", name) for name in self.settings.complexity]
        if self.settings.pin is not None:
            named.append(("--pin", self.settings.pin))
        for flag, name in named:
            if name not in self.predictions:
                known = ", ".join(map(repr, self.predictions))
                raise SettingsError(f"{flag} names {name!r}, which is no --prediction: {known}")

    @property
    def compares_models(self) -> bool:
        return len(self.predictions) > 1

    def for_served_model(self, choices: Sequence[str]) -> str:
        """SQL that picks, from an expression for each model, by the column `model`."""
        cases = (f"WHEN {index} THEN {sql}" for index, sql in enumerate(choices))
        return f"CASE model {' '.join(cases)} END" if self.compares_models else choices[0]

    @property
    def delay_millis(self) -> int:
        return 0 if self.delay is None else duration_millis("--delay", self.delay)

    @property
    def prediction_columns(self) -> dict[str, str]:
        """Each model's column, by its name in the database."""
        return {f"prediction_{index}": name for index, name in enumerate(self.predictions)}

    @property
    def uncertainty_columns(self) -> dict[str, str]:
        """The column for each other field of the engine's forecast. All models share them."""
        low, high = self.quantiles or (None, None)
        columns = {"low": low, "high": high, "scale": self.scale}
        return {name: column for name, column in columns.items() if column is not None}

    @property
    def forecast_columns(self) -> dict[str, str]:
        return self.prediction_columns | self.uncertainty_columns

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
