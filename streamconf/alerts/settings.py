"""What a user can set about coverage alerts."""

from streamconf.errors import SettingsError
from streamconf.settings import require_range

DEFAULT_FALSE_ALARM_RATE = 1e-6


def require_alarm_settings(level: float, tolerance: float | None, false_alarm_rate: float) -> None:
    require_range("false_alarm_rate", false_alarm_rate, 1e-15, 1e-3)
    least = 0.01 * min(level, 1 - level)
    if tolerance is not None and not least <= tolerance <= 0.9 * level:
        raise SettingsError(
            f"tolerance must be from {least:g} to {0.9 * level:g} at this confidence level "
            f"(0.04 means 4 points of coverage), not {tolerance}"
        )
