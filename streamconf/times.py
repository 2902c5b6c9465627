"""Time as the engine holds it: epoch milliseconds, or `NO_TIME`."""

from datetime import UTC, date, datetime, timedelta
from typing import Any, TypeAlias

from streamconf.errors import InputError

Time: TypeAlias = Any
"""ISO 8601 text, epoch milliseconds, a datetime or a date. Without a zone it is UTC."""

NO_TIME = -(2**62)
BAD_TIME = 2**62
"""In a column, a time that could not be read."""
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
EARLIEST_TIME = (datetime.min.replace(tzinfo=UTC) - EPOCH) // _MILLISECOND
LATEST_TIME = (datetime.max.replace(tzinfo=UTC) - EPOCH) // _MILLISECOND


def epoch_millis(time: Time) -> int:
    """A `Time` as epoch milliseconds, or `InputError`."""
    if type(time) is int and EARLIEST_TIME <= time <= LATEST_TIME:
        return time
    try:
        moment = datetime.fromisoformat(time) if isinstance(time, str) else time
        if not isinstance(moment, datetime):
            if isinstance(moment, date):
                moment = datetime(moment.year, moment.month, moment.day)
            elif type(moment).__name__ == "datetime64":  # NumPy is too slow to import for this
                moment = moment.astype("M8[ms]").astype("i8")
        if isinstance(moment, datetime):
            aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
            moment = (aware - EPOCH) // _MILLISECOND
        if EARLIEST_TIME <= moment <= LATEST_TIME and not isinstance(moment, bool):
            return int(moment)
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"time must be ISO 8601 or epoch milliseconds, in the years 1 to 9999, not {time!r:.60}"
    )


def as_datetime(millis: int) -> datetime | None:
    return EPOCH + millis * _MILLISECOND if EARLIEST_TIME <= millis <= LATEST_TIME else None
