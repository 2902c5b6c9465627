"""Finding the rows of a log whose time cannot be right, such as a run dated 1970 or 2099.

Sorted by such a time, a row would give away its label early, or be answered from later ones.
"""

from datetime import date

import numpy as np

from streamconf.times import DAY
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.log_columns import LogColumns

_LEAST_GAP_DAYS, _LEAST_GAP_STEPS = 5 * 365, 20
_MOST_STEPS_BACK = 0.01  # in a log that counts as written in order of time
# Where zeros, epoch seconds and the usual stand-ins for "unknown" and "never" land.
_DOUBTFUL_DATES = (
    (date.min, date(1900, 1, 2)),
    (date(1969, 12, 31), date(1970, 12, 31)),
    (date(2090, 1, 1), date.max),
)


def is_out_of_line(database: Database, log: LogColumns, field: str) -> str:
    """SQL: whether a time of `rows` is wrong.

    Gaps of years cut the times into eras. A gap alone means nothing, as series may be of different
    ages. An era is wrong if it lies where wrong times do, or breaks into a key's ordered rows.
    """
    day = f"floor({field} / {DAY})::BIGINT"
    (span,) = one_row(database, f"SELECT (max({field}) - min({field})) / {DAY} FROM rows")
    if not span or span < _LEAST_GAP_DAYS:
        return "false"
    query = f"SELECT {day}, count(*) FROM rows WHERE {field} IS NOT NULL GROUP BY 1 ORDER BY 1"
    days, counts = database.execute(query).fetchnumpy().values()
    steps = np.diff(days)
    usual = np.median(np.append(np.sort(steps)[:-1], 1))
    starts = np.flatnonzero(steps > max(_LEAST_GAP_DAYS, _LEAST_GAP_STEPS * usual)) + 1
    eras = [
        (not _is_doubtful(each[0], each[-1]), rows.sum(), f"{day} BETWEEN {each[0]} AND {each[-1]}")
        for each, rows in zip(np.split(days, starts), np.split(counts, starts), strict=True)
    ]
    *others, (_, _, is_main) = sorted(eras)
    wrong = [
        is_in
        for is_plausible, _, is_in in others
        if not is_plausible or _breaks_in(database, log, field, is_in, is_main)
    ]
    return f"({' OR '.join(wrong) or 'false'})"


def _is_doubtful(first_day: int, last_day: int) -> bool:
    epoch = date(1970, 1, 1)
    return any(
        (start - epoch).days <= first_day and last_day <= (end - epoch).days
        for start, end in _DOUBTFUL_DATES
    )


def _breaks_in(database: Database, log: LogColumns, field: str, is_in: str, is_main: str) -> bool:
    key = ", ".join(log.key_fields) or "row > 0"
    is_amid, steps_back = one_row(
        database,
        f"""SELECT
        (SELECT bool_or(is_amid) FROM (
            SELECT min(row) FILTER ({is_main}) < max(row) FILTER ({is_in})
                AND min(row) FILTER ({is_in}) < max(row) FILTER ({is_main}) AS is_amid
            FROM rows GROUP BY {key})),
        (SELECT avg(is_back::INTEGER) FROM (
            SELECT {field} < lag({field}) OVER (PARTITION BY {key} ORDER BY row) AS is_back
            FROM rows WHERE {is_main}))""",
    )
    return bool(is_amid) and (steps_back or 0) <= _MOST_STEPS_BACK
