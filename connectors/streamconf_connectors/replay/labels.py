"""From a log's cells to the tables `rows` and `labels`, each in order of arrival.

The positions are those of `streamconf.times.arrival_position`, in SQL so that a sort can spill.
"""

from pathlib import Path
from typing import NamedTuple

from streamconf.errors import InputError
from streamconf.monitor import MAX_MAGNITUDE, Status
from streamconf.times import DAY
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.log_columns import LogColumns
from streamconf_connectors.replay.log_file import Log
from streamconf_connectors.replay.matching import match_actuals, refuse_repeated_forecasts, same
from streamconf_connectors.replay.rows import (
    ACCEPTED,
    Sources,
    position_field,
    read_rows,
    reject_bad_rows,
    time_text,
)

_FEW_LABELS = 5
_TEN_YEARS = 3_653 * DAY


class Arranged(NamedTuple):
    sources: Sources
    unasked_actuals: int
    """Those that no prediction is about."""
    early_labels: int
    distant_labels: int


def arrange_log(database: Database, log: Log, scratch: Path) -> Arranged:
    """In the end, `rows` has those not rejected, each with its final `actual`.

    A label's `row` is the first that it answers, and its `source_row` is where it was read.
    """
    sources = read_rows(database, log, scratch)
    reject_bad_rows(database, log)
    unasked = 0
    if is_by_moment(log):
        refuse_repeated_forecasts(database, log, sources)
    _gather_actuals(database, log)
    if is_joined(log):
        unasked = match_actuals(database, log, sources)
    else:
        database.execute("CREATE VIEW matched AS SELECT *, 1 AS predictions FROM actuals")
    early = _count_early_labels(database, log, sources)
    _sort_rows(database, log)
    _sort_labels(database, log)
    is_distant = f"position // 4 > (SELECT max(time) FROM rows) + {_TEN_YEARS}"
    (distant,) = one_row(database, f"SELECT count(*) FROM labels WHERE {is_distant}")
    return Arranged(sources, unasked, early, distant)


def is_by_moment(log: LogColumns) -> bool:
    """Whether an actual is for a key and a target time. A row with an id has its own."""
    return bool(log.target_time) and (log.has_actuals or not log.id)


def is_joined(log: LogColumns) -> bool:
    return log.has_actuals or is_by_moment(log)


def prediction_position(log: LogColumns) -> str:
    position = f"(4 * {position_field(log)} + 2)"
    return f"if(target_time <= time, 4 * target_time, {position})" if log.target_time else position


def _gather_actuals(database: Database, log: LogColumns) -> None:
    """Make `actuals`, of those that can be used, and reject the rest."""
    given = "actual_rows" if log.has_actuals else ACCEPTED
    times = [name for name in ("target_time", "label_time") if getattr(log, name)]
    lacks_time = " OR ".join(f"{name} IS NULL" for name in times) or "false"
    is_bad = f"({lacks_time} OR NOT abs(actual) <= {MAX_MAGNITUDE})"
    database.execute(f"""
        INSERT INTO rejected (row, is_label, status)
        SELECT row, true, if({lacks_time}, {Status.BAD_TIME.value}, {Status.BAD_NUMBER.value})
        FROM {given} WHERE actual IS NOT NULL AND {is_bad}
    """)
    selected = ["row AS source_row", "actual", *log.join_fields]
    selected += ["label_time" if log.label_time else "NULL::BIGINT AS label_time"]
    if not is_joined(log):
        selected += ["row", f"{position_field(log)} AS predicted"]
    if one_row(database, "SELECT count(*) FROM rejected") == (0,):
        given = given.replace(ACCEPTED, "rows")  # a join would lose their order
    database.execute(f"""
        CREATE {"TABLE" if log.has_actuals else "VIEW"} actuals AS
        SELECT {", ".join(selected)} FROM {given} WHERE actual IS NOT NULL AND NOT {is_bad}
    """)


def _is_early(log: LogColumns) -> str:
    return f"label_time < {'least(predicted, target_time)' if log.target_time else 'predicted'}"


def _count_early_labels(database: Database, log: LogColumns, sources: Sources) -> int:
    if not log.label_time:
        return 0
    known, made = (time_text(name, sources.counts_steps) for name in ("label_time", "predicted"))
    counts = f"SELECT count(*) FILTER ({_is_early(log)}), count(*) FROM matched"
    early, count = one_row(database, counts)
    if early > max(count / 2, _FEW_LABELS):
        row, label_time, time = one_row(
            database,
            f"""SELECT source_row, {known}, {made} FROM matched WHERE {_is_early(log)}
            ORDER BY source_row LIMIT 1""",
        )
        raise InputError(
            f"{early:,} of {count:,} labels are dated before their prediction, such as that of row "
            f"{row:,}, dated {label_time} for a prediction of {time}: check --label-time, and "
            "its time zone and unit"
        )
    return int(early)


def _sort_rows(database: Database, log: LogColumns) -> None:
    position, rows = prediction_position(log), f"FROM {ACCEPTED}"
    if is_joined(log):
        final = "SELECT row, arg_max(actual, coalesce(label_time, 0)) AS actual FROM matched"
        rows = f"""
            SELECT accepted.*{"" if log.has_actuals else " EXCLUDE (actual)"}, answers.actual,
                answers.row AS subject
            FROM {ACCEPTED} AS accepted
            JOIN (FROM subjects LEFT JOIN ({final} GROUP BY row) USING (row)) AS answers
            ON {same(log.join_fields, "accepted", "answers")}"""
    steps_back = f"SELECT {position} < lag({position}) OVER () AS is_back FROM rows"
    is_unsorted = f"SELECT EXISTS (FROM rejected) OR EXISTS (FROM ({steps_back}) WHERE is_back)"
    if is_joined(log) or one_row(database, is_unsorted)[0]:
        database.execute(f"CREATE OR REPLACE TABLE rows AS FROM ({rows}) ORDER BY {position}, row")


def _sort_labels(database: Database, log: LogColumns) -> None:
    known = f"{'target_time' if log.target_time else 'predicted'} + {log.delay_millis}"
    if log.label_time:
        # Nothing says when such a label really came, so no prediction may learn from it.
        known = f"if({_is_early(log)}, (SELECT max(time) + 1 FROM rows), label_time)"
    elif not log.time:
        known = "row"
    position = (
        f"4 * greatest({known}, target_time) + 1" if log.target_time else f"4 * ({known}) + 3"
    )
    labels = f"SELECT *, {position} AS position FROM matched"
    if is_joined(log) and log.label_time:
        # Each must be the latest on arrival, and change the value.
        labels = f"""
            FROM (FROM ({labels}) QUALIFY position < coalesce(min(position) OVER (
                PARTITION BY row ORDER BY label_time DESC
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), position + 1))
            QUALIFY actual IS DISTINCT FROM lag(actual) OVER (PARTITION BY row ORDER BY position)"""
    fields = ["position", "row", "source_row", "actual", "predictions"]
    fields += ["target_time"] if log.target_time else []
    fields += list(log.key_fields) if is_by_moment(log) else []
    is_sorted = not (is_joined(log) or log.label_time or log.target_time)
    is_sorted = is_sorted and one_row(database, "SELECT count(*) FROM rejected") == (0,)
    database.execute(f"""
        CREATE TABLE labels AS SELECT {", ".join(fields)} FROM ({labels})
        {"" if is_sorted else "ORDER BY position, source_row"}
    """)
