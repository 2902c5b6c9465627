"""What a user can set about a `Monitor`."""

from streamconf.alerts.settings import DEFAULT_FALSE_ALARM_RATE, require_alarm_settings
from streamconf.intervals.settings import IntervalSettings
from streamconf.settings import duration_millis, require_range

DEFAULT_MAX_WAIT = "90d"
DEFAULT_MAX_WAITING = 1_000_000
DEFAULT_MAX_KEYS = 100_000
MAX_KEY_LENGTH = 512
MAX_ID_LENGTH = 1_024


class MonitorSettings(IntervalSettings, frozen=True, kw_only=True):
    max_wait: str = DEFAULT_MAX_WAIT
    """How long, in event time, a prediction waits for its label, or a label for its prediction."""
    max_waiting: int = DEFAULT_MAX_WAITING
    """The cap on waiting predictions; also on early labels, and on finished ids remembered."""
    max_keys: int = DEFAULT_MAX_KEYS
    tolerance: float | None = None
    false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE
    label_deadline: str | None = None
    """How long predictions may go on with no label before an alert, whatever has been usual."""
    partition: int = 0
    partitions: int = 1
    """How many monitors share the stream. The first judges the whole, from the others' evidence."""

    def __post_init__(self) -> None:
        super().__post_init__()
        duration_millis("max_wait", self.max_wait)
        require_range("max_waiting", self.max_waiting, 1, 100_000_000)
        require_range("max_keys", self.max_keys, 1, 10_000_000)
        require_alarm_settings(self.levels[0], self.tolerance, self.false_alarm_rate)
        duration_millis("label_deadline", self.label_deadline or self.max_wait)
        require_range("partition", self.partition, 0, self.partitions - 1)

    @property
    def is_leader(self) -> bool:
        return self.partition == 0

    @property
    def label_deadline_millis(self) -> int:
        return duration_millis("label_deadline", self.label_deadline or self.max_wait)

    @property
    def max_wait_millis(self) -> int:
        return duration_millis("max_wait", self.max_wait)
