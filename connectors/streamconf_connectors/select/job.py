"""What to choose a model from, and how."""

from dataclasses import dataclass
from pathlib import Path

from streamconf.errors import InputError, SettingsError
from streamconf.settings import duration_millis, require_choice, require_level, require_range
from streamconf_connectors.files.numbers import DECIMAL_MARKS
from streamconf_connectors.service.config import Config

FEWEST_ROWS = 30
SEARCHES = {
    "gcv": ("greedy", "exact"),
    "cvc": ("stepwise", "lasso", "lasso_ls", "ridge"),
}
_FILE_FLAGS = ("target", "id", "key", "time", "time_format", "decimal", "encoding")


class TooFewRowsError(InputError):
    """Nothing is wrong with the settings, and a later run may have enough data."""


@dataclass(frozen=True, kw_only=True)
class SelectJob:
    """The command's options. Those from `target` to `categorical` name columns."""

    file: Path | None
    last: str | None
    out: Path
    method: str
    search: str | None
    target: str | None
    id: str | None
    key: tuple[str, ...]
    time: str | None
    features: tuple[str, ...]
    exclude: tuple[str, ...]
    categorical: tuple[str, ...]
    time_format: str | None
    decimal: str | None
    encoding: str | None
    alpha: float
    holdout: float
    max_rows: int
    max_categories: int
    seed: int
    importance: bool
    publish: bool
    config: Config | None
    """Set if Kafka is read or written."""

    def __post_init__(self) -> None:
        require_choice("--method", self.method, tuple(SEARCHES))
        require_choice(f"--search for {self.method}", self.search_name, SEARCHES[self.method])
        require_level("--alpha", self.alpha)
        require_range("--holdout", self.holdout, 0, 0.5)
        require_range("--max-rows", self.max_rows, FEWEST_ROWS, 50_000_000)
        require_range("--max-categories", self.max_categories, 2, 1_000)
        require_range("--seed", self.seed, 0, 2**32 - 1)
        if self.publish and not self.holdout:
            raise SettingsError("--publish needs a --holdout above 0, to calibrate on")
        if self.importance and not self.holdout:
            raise SettingsError("--importance needs a --holdout above 0, to measure on")
        if (self.file is None) == (self.last is None):
            raise SettingsError("give either a FILE, or --last (such as 24h) to read from Kafka")
        if self.file:
            self._check_file(self.file)
        else:
            self._check_topics()

    def _check_file(self, file: Path) -> None:
        if not self.target:
            raise SettingsError("give --target, the column to predict")
        if self.time_format and not self.time:
            raise SettingsError("--time-format needs --time")
        if self.decimal not in (None, *DECIMAL_MARKS):
            raise SettingsError(f"--decimal must be . or , and not {self.decimal!r}")
        if not file.exists() or file.is_dir():
            raise InputError(f"there is no file {file}")

    def _check_topics(self) -> None:
        if not self.last_millis:
            raise SettingsError("--last must be longer than 0")
        for flag in _FILE_FLAGS:
            if getattr(self, flag):
                raise SettingsError(
                    f"--{flag.replace('_', '-')} is for a file. The fields of Kafka records "
                    "are named by --actual-field, --id-field, --key-field and --time-field"
                )

    @property
    def last_millis(self) -> int:
        return duration_millis("--last", self.last or "0s")

    @property
    def search_name(self) -> str:
        return self.search or SEARCHES[self.method][0]

    @property
    def source_name(self) -> str:
        if self.file:
            return self.file.name
        assert self.config
        return f"the last {self.last} of {self.config.service.topic('predictions')}"

    @property
    def target_name(self) -> str:
        if self.target:
            return self.target
        assert self.config
        return self.config.fields.actual_field
