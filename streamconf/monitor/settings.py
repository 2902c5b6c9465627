"""What a user can set about a `Monitor`."""

import msgspec

from streamconf.alerts.settings import DEFAULT_FALSE_ALARM_RATE, require_alarm_settings
from streamconf.errors import SettingsError
from streamconf.intervals.settings import DEFAULT_WINDOW as DEFAULT_WINDOW
from streamconf.intervals.settings import MAX_FEATURES as MAX_FEATURES
from streamconf.intervals.settings import MAX_MAGNITUDE as MAX_MAGNITUDE
from streamconf.intervals.settings import METHODS as METHODS
from streamconf.intervals.settings import SIDES as SIDES
from streamconf.intervals.settings import IntervalSettings
from streamconf.settings import duration_millis, require_choice, require_level, require_range

DEFAULT_MAX_WAITING = 1_000_000
DEFAULT_MAX_KEYS = 100_000
MAX_KEY_LENGTH = 512
MAX_ID_LENGTH = 1_024
MAX_MODELS = 100
MAX_MODEL_NAME = 200
_FOR_EVER = 2**61
LOSSES = ("squared", "absolute", "pinball", "interval_score")
_FREE = ("confidence_level", "integer")  # the levels are compared as a tuple
# What is learned under one value of these means nothing under another.
_LASTING = (
    *(name for name in IntervalSettings.__struct_fields__ if name not in _FREE),
    *("levels", "loss", "quantile", "model_window", "model_alpha", "per_key_models"),
)


class MonitorSettings(IntervalSettings, frozen=True, kw_only=True):
    """All the settings of a `Monitor`, checked.

    >>> MonitorSettings(confidence_level=(0.8, 0.95)).levels
    (0.8, 0.95)
    """

    max_wait: str | None = None
    """How long, in event time, a prediction waits for its label, or a label for its prediction."""
    max_waiting: int = DEFAULT_MAX_WAITING
    """Past this many predictions, a sample waits. It also caps early labels and finished ids."""
    max_keys: int = DEFAULT_MAX_KEYS
    features: tuple[str, ...] | None = None
    """Those of a record's features that intervals learn from. By default, all."""
    tolerance: float | None = None
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE
    label_deadline: str | None = None
    """How long predictions may go on with no label before an alert, whatever has been usual."""
    loss: str = "squared"
    quantile: float = 0.5
    """The one that the pinball loss is for."""
    model_window: int = 2_000
    model_alpha: float = 0.05
    complexity: dict[str, float] = msgspec.field(default_factory=dict)
    pin: str | None = None
    per_key_models: bool = False
    partition: int = 0
    partitions: int = 1
    """How many monitors share the stream. The first judges the whole, from the others' reports."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_range("max_waiting", self.max_waiting, 1, 100_000_000)
        require_range("max_keys", self.max_keys, 1, 10_000_000)
        require_range("the number of features", len(self.features or ()), 0, MAX_FEATURES)
        require_alarm_settings(self.levels[0], self.tolerance, self.false_alarm_rate)
        for name in ("max_wait", "label_deadline"):
            _millis(name, getattr(self, name))
        require_range("partition", self.partition, 0, self.partitions - 1)
        require_choice("loss", self.loss, LOSSES)
        require_level("quantile", self.quantile)
        require_range("model_window", self.model_window, 100, 1_000_000)
        require_range("model_alpha", self.model_alpha, 0.001, 0.5)
        for name, complexity in self.complexity.items():
            require_range(f"the complexity of {name}", complexity, 0, 1e18)

    def require_compatible(self, other: "MonitorSettings") -> None:
        for name in _LASTING:
            old, new = getattr(self, name), getattr(other, name)
            if old != new:
                name = "confidence_level" if name == "levels" else name
                raise SettingsError(f"the state was made with {name} {old}, and cannot take {new}")

    @property
    def is_leader(self) -> bool:
        return self.partition == 0

    @property
    def label_deadline_millis(self) -> int:
        return _millis("label_deadline", self.label_deadline or self.max_wait)

    @property
    def max_wait_millis(self) -> int:
        return _millis("max_wait", self.max_wait)


def _millis(name: str, duration: str | None) -> int:
    return _FOR_EVER if duration is None else duration_millis(name, duration)


def require_model_name(name: str) -> None:
    """Raise `SettingsError` unless this can name a model.

    >>> require_model_name("forest")
    """
    if not 1 <= len(name) <= MAX_MODEL_NAME:
        raise SettingsError(
            f"the model name {name[:40]!r} must have 1 to {MAX_MODEL_NAME} characters, "
            f"not {len(name):,}"
        )
