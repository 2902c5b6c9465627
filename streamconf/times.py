"""Time as the engine holds it: epoch milliseconds, or `NO_TIME`."""

from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from typing import Any, TypeAlias

from streamconf.errors import InputError

Time: TypeAlias = Any
"""ISO 8601 text, epoch milliseconds, a datetime or a date. Without a zone it is UTC."""

NO_TIME = -(2**62)
BAD_TIME = 2**62
"""In a column, a time that could not be read."""
HOUR, DAY = 3_600_000, 86_400_000
EARLIEST_SECONDS, LATEST_SECONDS = 10**9, 4_200_000_000
"""As epoch seconds, the years 2001 to 2102. As milliseconds, five weeks of 1970."""
_FEWEST_EPOCH_DIGITS = 9  # eight are a date
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
EARLIEST_TIME = (datetime.min.replace(tzinfo=UTC) - EPOCH) // _MILLISECOND
LATEST_TIME = (datetime.max.replace(tzinfo=UTC) - EPOCH) // _MILLISECOND


def epoch_millis(time: Time) -> int:
    """A `Time` as epoch milliseconds, or `InputError`."""
    if type(time) is int and EARLIEST_TIME <= time <= LATEST_TIME:
        return time
    try:
        moment = time
        if isinstance(time, str):
            is_number = time.isdigit() and len(time) >= _FEWEST_EPOCH_DIGITS
            moment = int(time) if is_number else datetime.fromisoformat(time)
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


@lru_cache(4_096)
def horizon_text(time: int, target_time: int) -> str | None:
    """An ISO 8601 duration: in months from a month's start or end to another's, if they are.

    >>> [horizon_text(0, target) for target in (59 * DAY, 7 * DAY, 36 * HOUR, 1_500, 0)]
    ['P2M', 'P7D', 'PT36H', 'PT1.5S', 'P0D']
    """
    if NO_TIME in (time, target_time):
        return None
    sign, span = "-" * (target_time < time), abs(target_time - time)
    # Midnight may be that of another zone, and an hour off across a change of clocks.
    is_in_days = span >= 27 * DAY and span % DAY in (0, HOUR, DAY - HOUR)
    for shift in (DAY // 2, 3 * DAY // 2) if is_in_days else ():
        start, end = as_datetime(time + shift), as_datetime(target_time + shift)
        if start and end and start.day == end.day == 1:
            return f"{sign}P{abs(12 * (end.year - start.year) + end.month - start.month)}M"
    for form, unit in (("P{}D", DAY), ("PT{}H", HOUR), ("PT{}M", 60_000), ("PT{}S", 1_000)):
        if span % unit == 0:
            return sign + form.format(span // unit)
    return f"{sign}PT{span / 1_000}S"


def arrival_position(time: Any, target_time: Any, is_label: Any) -> Any:
    """A number to sort the events of a log by, for integers or arrays of them.

    The actual for a moment is known at that moment, unless its time says later. A forecast that is
    made then may use it, but none for that moment or an earlier one. Other labels come last.
    """
    has_target, is_prediction = target_time != NO_TIME, 1 - is_label
    is_actual = has_target * is_label
    is_for_the_past = has_target * is_prediction * (target_time <= time)
    moves = is_for_the_past + is_actual * (target_time > time)
    moment = moves * target_time + (1 - moves) * time
    return 4 * moment + 2 + is_label - 2 * (is_actual + is_for_the_past)
