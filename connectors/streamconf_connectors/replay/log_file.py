"""A log with the means to load its tables, and the log in files of `replay` and `calibrate`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from streamconf.errors import InputError, SettingsError
from streamconf.monitor import MonitorSettings
from streamconf_connectors.files.database import Database
from streamconf_connectors.files.numbers import DECIMAL_MARKS
from streamconf_connectors.files.reader import read_table
from streamconf_connectors.files.table import Table
from streamconf_connectors.log_columns import LogColumns, as_flag


@dataclass(frozen=True, kw_only=True)
class Log(LogColumns, ABC):
    """`time_format` and `decimal` settle how its text is read."""

    time_format: str | None = None
    decimal: str | None = None

    def require_readable(self, settings: MonitorSettings) -> None:
        self.require_valid(settings, as_flag)
        if self.time_format and not self.time:
            raise SettingsError("--time-format needs --time")
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise SettingsError(f"--decimal must be . or , and not {self.decimal!r}")

    @abstractmethod
    def load(
        self, database: Database, wanted: Sequence[str], scratch: Path, is_actuals: bool
    ) -> Table:
        """The table of predictions, or that of actuals."""


@dataclass(frozen=True, kw_only=True)
class LogFile(Log):
    file: Path
    actuals: Path | None = None
    encoding: str | None = None
    keep_columns: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "has_actuals", self.actuals is not None)

    @property
    def files(self) -> list[Path]:
        return [self.file, *([self.actuals] if self.actuals else [])]

    def require_readable(self, settings: MonitorSettings) -> None:
        super().require_readable(settings)
        for file in self.files:
            if not file.exists() or file.is_dir():
                raise InputError(f"there is no file {file}")

    def load(
        self, database: Database, wanted: Sequence[str], scratch: Path, is_actuals: bool
    ) -> Table:
        others = self.keep_columns and not is_actuals
        file, with_strings = self.files[is_actuals], bool(self.features) and not is_actuals
        return read_table(database, file, wanted, scratch, self.encoding, others, with_strings)
