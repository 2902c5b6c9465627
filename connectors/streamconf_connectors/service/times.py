"""A message's time, in whichever unit its producer counts."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date
from functools import partial

from streamconf.errors import InputError
from streamconf.times import Time, epoch_millis

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
TIME_UNITS = ("auto", *_PER_SECOND)
# In each unit, 1973 is about where its range begins, so no two plausible times look alike.
_LEAST = {"ns": 10**17, "us": 10**14, "ms": 10**10, "s": 10**8}
PLAIN_MILLIS = range(_LEAST["ms"], _LEAST["us"])
_NUMBER = re.compile(r"-?[0-9]{1,30}(\.[0-9]+)?")
_DATE_DIGITS = len("20240301")


def time_reader(unit: str) -> Callable[[Time], int]:
    """Gives epoch milliseconds, or raises `InputError`.

    >>> read = time_reader("auto")
    >>> read(1799081751.5), read("1799081751609"), read(1799081751609000000)
    (1799081751500, 1799081751609, 1799081751609)
    """
    return partial(_read, unit)


def _read(unit: str, time: Time) -> int:
    if type(time) is str and (found := _NUMBER.fullmatch(time)):
        if unit == "auto" and len(time) <= _DATE_DIGITS:
            return epoch_millis(time)
        time = float(time) if found[1] else int(time)
    if type(time) not in (int, float):
        return epoch_millis(time)
    per_second = _PER_SECOND[_unit_of(time) if unit == "auto" else unit]
    try:
        # Rounding to microseconds first undoes a float's error.
        return epoch_millis(round(time * 10**6) // (per_second * 1000))
    except (InputError, OverflowError):
        raise InputError(f"the time {time!r:.60} is out of range: see time_unit") from None


def _unit_of(number: float) -> str:
    for unit, least in _LEAST.items():
        if abs(number) >= least:
            return unit
    if 19_000_000 < number < 21_010_000:
        day = None
        with suppress(ValueError):
            day = date.fromisoformat(str(int(number)))
        if day:
            raise InputError(
                f'the time {number} looks like a date: write "{day}", or set time_unit if it is not'
            )
    return "ms"
