"""Finding the rows of a log whose time cannot be right, such as a run dated 1970 or 2099.

Sorted by such a time, a row would give away its label early, or be answered from later ones.
"""

from streamconf.times import DAY
from streamconf_connectors.eras import LEAST_GAP_DAYS, eras_of
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.log_columns import LogColumns

_MOST_STEPS_BACK = 0.01  # in a log that counts as written in order of time


def is_out_of_line(database: Database, log: LogColumns, field: str) -> str:
    """SQL: whether a time of `rows` is wrong.

    A gap alone means nothing, as series may be of different ages. An era is wrong if it lies where
    wrong times do, or breaks into a key's ordered rows.
    """
    day = f"floor({field} / {DAY})::BIGINT"
    (span,) = one_row(database, f"SELECT (max({field}) - min({field})) / {DAY} FROM rows")
    if not span or span < LEAST_GAP_DAYS:
        return "false"
    query = f"SELECT {day}, count(*) FROM rows WHERE {field} IS NOT NULL GROUP BY 1 ORDER BY 1"
    days, counts = database.execute(query).fetchnumpy().values()
    eras = eras_of(days, counts)
    *tests, is_main = (f"{day} BETWEEN {era.first_day} AND {era.last_day}" for era in eras)
    wrong = [
        is_in
        for era, is_in in zip(eras, tests, strict=False)
        if not era.is_plausible or _breaks_in(database, log, field, is_in, is_main)
    ]
    return f"({' OR '.join(wrong) or 'false'})"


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
