"""Gaps of years cut a log's times into eras. Some lie where only wrong times land."""

from datetime import date
from typing import NamedTuple

import numpy as np

from streamconf.arrays import Rows

LEAST_GAP_DAYS = 5 * 365
_LEAST_GAP_STEPS = 20
# Where zeros, epoch seconds and the usual stand-ins for "unknown" and "never" land.
_DOUBTFUL_DATES = (
    (date.min, date(1900, 1, 2)),
    (date(1969, 12, 31), date(1970, 12, 31)),
    (date(2090, 1, 1), date.max),
)


class Era(NamedTuple):
    is_plausible: bool
    rows: int
    first_day: int  # since the epoch
    last_day: int


def eras_of(days: Rows, counts: Rows) -> list[Era]:
    """From the distinct days in order, and their numbers of rows. The log's own era comes last."""
    steps = np.diff(days)
    usual = np.median(np.append(np.sort(steps)[:-1], 1))
    starts = np.flatnonzero(steps > max(LEAST_GAP_DAYS, _LEAST_GAP_STEPS * usual)) + 1
    return sorted(
        Era(not _is_doubtful(each[0], each[-1]), int(rows.sum()), int(each[0]), int(each[-1]))
        for each, rows in zip(np.split(days, starts), np.split(counts, starts), strict=True)
    )


def _is_doubtful(first_day: int, last_day: int) -> bool:
    epoch = date(1970, 1, 1)
    return any(
        (start - epoch).days <= first_day and last_day <= (end - epoch).days
        for start, end in _DOUBTFUL_DATES
    )
