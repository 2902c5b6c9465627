"""A log in a file, as `replay` and `calibrate` take it."""

from dataclasses import dataclass
from pathlib import Path

from streamconf.errors import InputError, SettingsError
from streamconf.monitor import MonitorSettings
from streamconf_connectors.files.numbers import DECIMAL_MARKS
from streamconf_connectors.log_columns import LogColumns, as_flag


@dataclass(frozen=True, kw_only=True)
class LogFile(LogColumns):
    """The last three options settle how its cells are read."""

    file: Path
    time_format: str | None = None
    decimal: str | None = None
    encoding: str | None = None

    def require_readable(self, settings: MonitorSettings) -> None:
        self.require_valid(settings, as_flag)
        if self.time_format and not self.time:
            raise SettingsError("--time-format needs --time")
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise SettingsError(f"--decimal must be . or , and not {self.decimal!r}")
        if not self.file.exists() or self.file.is_dir():
            raise InputError(f"there is no file {self.file}")
