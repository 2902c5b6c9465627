"""Which columns to read, and under what settings."""

from dataclasses import dataclass

from streamconf.errors import SettingsError
from streamconf.monitor.settings import MAX_MODELS, MonitorSettings, require_model_name
from streamconf.settings import duration_millis, require_range

MAX_SHARDS = 10_000


@dataclass(frozen=True, kw_only=True)
class SparkJob:
    """The arguments of `monitor`. Those from `id` to `quantiles` name columns."""

    id: str
    time: str
    predictions: tuple[str, ...]
    actual: str
    keys: tuple[str, ...]
    order: str
    label_time: str | None
    scale: str | None
    quantiles: tuple[str, ...]
    delay: str | None
    shards: int
    settings: MonitorSettings

    def __post_init__(self) -> None:
        self._require_models()
        if len(self.quantiles) not in (0, 2):
            raise SettingsError("quantiles takes two columns: the low and the high")
        if self.label_time and self.delay:
            raise SettingsError("give label_time or delay, not both")
        if self.delay_millis > self.settings.max_wait_millis:
            raise SettingsError(
                f"delay {self.delay} is longer than max_wait {self.settings.max_wait}, "
                "so every prediction would expire before its label"
            )
        require_range("shards", self.shards, 1, MAX_SHARDS)
        if self.shards > 1 and not self.keys:
            raise SettingsError("shards needs a key to divide the rows by")
        if self.settings.partitions > 1:
            raise SettingsError("partitions is a setting of the Kafka service: use shards")

    def _require_models(self) -> None:
        require_range("the number of prediction columns", len(self.predictions), 1, MAX_MODELS)
        for name in self.predictions:
            require_model_name(name)
            if self.predictions.count(name) > 1:
                raise SettingsError(f"prediction names {name!r} twice")
        for named in (*self.settings.complexity, self.settings.pin):
            if named is not None and named not in self.predictions:
                known = ", ".join(map(repr, self.predictions))
                raise SettingsError(f"pin or complexity names {named!r}, which is none of {known}")

    @property
    def delay_millis(self) -> int:
        return 0 if self.delay is None else duration_millis("delay", self.delay)

    @property
    def prediction_columns(self) -> dict[str, str]:
        """Each model's column, by its name among the events."""
        return {f"prediction_{index}": name for index, name in enumerate(self.predictions)}

    @property
    def uncertainty_columns(self) -> dict[str, str]:
        """The column for each other field of the engine's forecast. All models share them."""
        columns = dict(zip(("low", "high"), self.quantiles, strict=False))
        return columns | ({"scale": self.scale} if self.scale else {})
