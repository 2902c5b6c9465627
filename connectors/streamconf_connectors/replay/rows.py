"""From a file's cells to the table `rows`: typed values, and each row's fault if it has one."""

from streamconf.errors import InputError
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.monitor.batch import Status
from streamconf.monitor.records import KEY_SEPARATOR
from streamconf.monitor.settings import MAX_ID_LENGTH, MAX_KEY_LENGTH
from streamconf_connectors.files.database import one_row
from streamconf_connectors.files.numbers import number_columns
from streamconf_connectors.files.table import Table
from streamconf_connectors.files.times import time_columns
from streamconf_connectors.replay.job import ReplayJob


def create_rows(table: Table, job: ReplayJob) -> None:
    numbers = number_columns(table, job.number_columns, job.decimal)
    times = time_columns(table, job.time_columns, job.time_format)
    values = {
        "row": "rowid + 1",
        "id": table.text(job.id) if job.id else "NULL::VARCHAR",
        "key": _key([table.text(name) for name in job.keys]),
        "time": times[job.time] if job.time else "NULL::BIGINT",
        "actual": numbers[job.actual],
        **{name: numbers[column] for name, column in job.forecast_columns.items()},
    }
    if job.label_time:
        values["label_time"] = times[job.label_time]
    # The faults get a statement of their own: in one query, each test would parse its cell anew.
    table.database.execute(f"""
        CREATE TABLE rows AS
        SELECT {", ".join(f"{sql} AS {name}" for name, sql in values.items())},
            0::UTINYINT AS fault FROM source;
        UPDATE rows SET fault = {_fault(job)} WHERE {_fault(job)} > 0
    """)
    _require_readable_columns(table, job)
    if job.id:
        _reject_repeated_ids(table)


def is_usable(number: str) -> str:
    """SQL that is NULL for a blank cell, and false for any other that the engine cannot use."""
    return f"abs({number}) <= {MAX_MAGNITUDE}"


def _key(fields: list[str]) -> str:
    """SQL for the spelling that `key_text` gives."""
    if len(fields) < 2:
        return fields[0] if fields else "NULL::VARCHAR"
    bar = KEY_SEPARATOR
    escaped = (rf"replace(replace({each}, '\', '\\'), '{bar}', '\{bar}')" for each in fields)
    return f" || '{bar}' || ".join(f"coalesce({each}, '')" for each in escaped)


def _fault(job: ReplayJob) -> str:
    """The engine's tests of a prediction, made early so that a bad row claims no id or label."""
    usable = [f"({' OR '.join(map(is_usable, job.prediction_columns))})"]
    usable += map(is_usable, job.uncertainty_columns)
    if job.scale:
        usable.append(f"scale >= {1 / MAX_MAGNITUDE}")
    tests = {
        Status.BAD_ID: f"length(id) BETWEEN 1 AND {MAX_ID_LENGTH}" if job.id else "true",
        Status.BAD_TIME: "time IS NOT NULL" if job.time else "true",
        Status.BAD_KEY: f"key IS NULL OR length(key) <= {MAX_KEY_LENGTH}",
        Status.BAD_NUMBER: " AND ".join(usable),
    }
    cases = (f"WHEN ({test}) IS NOT TRUE THEN {status.value}" for status, test in tests.items())
    return f"CASE {' '.join(cases)} ELSE 0 END"


def _reject_repeated_ids(table: Table) -> None:
    table.database.execute(f"""
        UPDATE rows SET fault = {Status.REPEATED_PREDICTION.value} WHERE row IN (
            SELECT row FROM rows WHERE fault = 0 AND hash(id) IN (
                SELECT hash(id) FROM rows GROUP BY ALL HAVING count(*) > 1)
            QUALIFY row_number() OVER (PARTITION BY id ORDER BY time, row) > 1)
    """)


def _require_readable_columns(table: Table, job: ReplayJob) -> None:
    """A column with nothing readable is the wrong column, or in a form that needs an option."""
    if table.aggregate("count(*)") == (0,):
        line, detail = one_row(
            table.database, "SELECT min(line), arg_min(detail, line) FROM malformed"
        )
        cause = f"can be read. Line {line}: {detail}" if line else "below its header"
        raise InputError(f"the file has no row {'that ' if line else ''}{cause}")
    fields = {**job.forecast_columns, "actual": job.actual}
    for name, column in {**fields, "time": job.time, "label_time": job.label_time}.items():
        if not column:
            continue
        readable = f"SELECT EXISTS (FROM rows WHERE isfinite({name}::DOUBLE))"
        if one_row(table.database, readable) == (True,):
            continue
        cells = table.columns[column]
        (example,) = table.aggregate(f"first({cells.text}) FILTER (NOT {cells.is_missing})")
        if example is not None:
            kind = "number" if name in fields else "time that can be read (see --time-format)"
            raise InputError(f"column {column!r} holds no {kind}: it starts with {example!r:.60}")
        if name != "actual":
            raise InputError(f"column {column!r} is empty")
