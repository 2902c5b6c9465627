"""From a log's cells to the tables `rows` and `actual_rows`, of typed fields, and `rejected`."""

from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamconf.errors import InputError
from streamconf.monitor import MAX_ID_LENGTH, MAX_KEY_LENGTH, MAX_MAGNITUDE, Status
from streamconf.times import BAD_TIME
from streamconf_connectors.files.database import Database, literal, one_row
from streamconf_connectors.files.numbers import number_columns
from streamconf_connectors.files.table import Table
from streamconf_connectors.files.times import time_columns
from streamconf_connectors.log_columns import LogColumns, as_flag
from streamconf_connectors.replay.features import category_columns
from streamconf_connectors.replay.log_file import Log
from streamconf_connectors.replay.wrong_times import is_out_of_line

ACCEPTED = "(FROM rows ANTI JOIN (FROM rejected WHERE NOT is_label) USING (row))"
MOST_STEPS = 10**8
"""Times that are all below this count steps, such as a series' 1, 2, 3, and not milliseconds."""
WRONG_TIME = "the time is years away from the rest of the log: check its clock and its unit"
CHUNK_ROWS = 122_880  # one of DuckDB's row groups

Fields: TypeAlias = dict[str, NDArray[Any]]


class Sources(NamedTuple):
    """The cells of the actuals are in `actual_source` and `actual_malformed`."""

    table: Table
    actuals: Table | None
    counts_steps: bool


def read_rows(database: Database, log: Log, scratch: Path) -> Sources:
    label = {"actual": log.actual} | ({"label_time": log.label_time} if log.label_time else {})
    actuals = None
    if log.has_actuals:
        try:
            actuals = _read_fields(database, log, scratch, log.join_fields | label, True)
        except InputError as error:
            raise InputError(f"in the actuals: {error}") from None
        for name in ("rows", "source", "malformed"):
            database.execute(f"ALTER TABLE {name} RENAME TO actual_{name}")
        # DuckDB would add the next file's bad lines to these.
        database.execute("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
    fields = {name: each for name in ("id", "time", "target_time") if (each := getattr(log, name))}
    fields |= log.key_fields | log.number_fields | ({} if actuals else label)
    table = _read_fields(database, log, scratch, fields, False)
    (counts_steps,) = one_row(database, f"SELECT max(abs(time)) < {MOST_STEPS} FROM rows")
    is_dated = log.time and table.columns[log.time].type.startswith(("TIMESTAMP", "DATE"))
    return Sources(table, actuals, bool(counts_steps) and not is_dated)


def time_text(millis: str, counts_steps: bool, has_millis: bool = False) -> str:
    if counts_steps:
        return f"CAST({millis} AS VARCHAR)"
    return f"strftime(epoch_ms({millis}), '%Y-%m-%dT%H:%M:%S{'.%g' if has_millis else ''}Z')"


def _read_fields(
    database: Database, log: Log, scratch: Path, columns: dict[str, str], is_actuals: bool
) -> Table:
    texts = {name: each for name, each in columns.items() if name in ("id", *log.key_fields)}
    times = {name: each for name, each in columns.items() if name.endswith("time")}
    numbers = {name: each for name, each in columns.items() if name not in texts | times}
    features = {} if is_actuals else log.feature_fields
    wanted = [*texts.values(), *times.values(), *numbers.values(), *features.values()]
    table = log.load(database, wanted, scratch, is_actuals)
    if features:
        log.require_usable_features(as_flag, lambda name: table.columns.get(name, name))
    as_category = category_columns(table, list(features.values()))
    numeric = [each for each in features.values() if each not in as_category]
    as_number = number_columns(table, [*numbers.values(), *numeric], log.decimal)
    as_time = time_columns(table, list(times.values()), log.time_format)
    if log.has_actuals and log.time_format and times:
        readable = table.aggregate(*(f"count({sql})" for sql in as_time.values()))
        if not any(readable):  # the format is that of the other table
            as_time = time_columns(table, list(times.values()), None)
    fields = {"row": "rowid + 1", "id": "NULL::VARCHAR", "time": "NULL::BIGINT"}
    fields |= {name: table.text(column) for name, column in texts.items()}
    fields |= {name: as_time[column] for name, column in times.items()}
    fields |= {name: as_number[column] for name, column in numbers.items()}
    fields |= {name: (as_number | as_category)[column] for name, column in features.items()}
    selected = ", ".join(f"{sql} AS {name}" for name, sql in fields.items())
    database.execute(f"CREATE TABLE rows AS SELECT {selected} FROM source")
    _require_readable_columns(table, numbers, times)
    return table


def reject_bad_rows(database: Database, log: LogColumns) -> None:
    """Ask the engine before the run, so that a bad row claims no id and brings no label."""
    database.execute(
        "CREATE TABLE rejected (row BIGINT, is_label BOOLEAN, status UTINYINT, cause VARCHAR)"
    )
    selected = ["row", *(f"coalesce({name}, 'nan') AS {name}" for name in log.number_fields)]
    selected += [f"coalesce(time, {BAD_TIME}) AS time"] if log.time else []
    is_plain = "false"
    if log.number_fields == log.model_fields:
        is_plain = f"abs(prediction_0) <= {MAX_MAGNITUDE} AND {position_field(log)} IS NOT NULL"
    # Text is slow to hand to Python, so the engine sees only that which is blank or long.
    size = " + ".join(f"2 * coalesce(strlen({name}), 0) + 1" for name in log.key_fields) or "0"
    is_doubtful = f"{size} > {MAX_KEY_LENGTH}"
    if log.id:
        is_doubtful += f" OR coalesce(strlen(id), 0) NOT BETWEEN 1 AND {MAX_ID_LENGTH}"
    texts = [*log.key_fields, *(["id"] if log.id else [])]
    has_odd_numbers = f"({is_plain}) IS NOT TRUE AND NOT ({is_doubtful})"
    span = f"SELECT min(rowid), max(rowid) FROM rows WHERE {has_odd_numbers} OR {is_doubtful}"
    first, last = one_row(database, span)
    for start in () if first is None else range(first, last + 1, chunk_rows(log)):
        rows = part("rows", start, chunk_rows(log))
        for names, test in (([], has_odd_numbers), (texts, is_doubtful)):
            query = f"SELECT {', '.join(selected + names)} FROM {rows} WHERE {test}"
            _check(database, log, database.execute(query).fetchnumpy())

    def reject(status: Status, condition: str, cause: str = "NULL") -> None:
        selected = f"SELECT row, false, {status.value}, {cause}"
        database.execute(f"INSERT INTO rejected {selected} FROM {ACCEPTED} WHERE {condition}")

    if log.time:
        is_wrong = is_out_of_line(database, log, "time")
        if log.target_time:
            reject(Status.BAD_TIME, "target_time IS NULL")
            # A target that is too late only keeps its label waiting.
            is_wrong += f" OR target_time < time AND {is_out_of_line(database, log, 'target_time')}"
        reject(Status.BAD_TIME, is_wrong, literal(WRONG_TIME))
    if log.served:  # the engine would take a cell that is no number for a blank one
        reject(Status.BAD_SERVED, "isnan(served_lower) OR isnan(served_upper)")
    if log.id:
        reject(
            Status.REPEATED_PREDICTION,
            """hash(id) IN (SELECT hash(id) FROM rows GROUP BY ALL HAVING count(*) > 1)
            QUALIFY row_number() OVER (PARTITION BY id ORDER BY time, row) > 1""",
        )


def add_rejected(database: Database, fields: Fields, statuses: NDArray[np.uint8]) -> None:
    if len(bad := np.flatnonzero(statuses)):
        is_label = fields.get("is_label", np.zeros(len(statuses), bool))
        rows = fields.get("source_row", fields["row"])
        found = {"row": rows[bad], "is_label": is_label[bad], "status": statuses[bad]}
        database.register("found", found).execute("INSERT INTO rejected BY NAME FROM found")


def chunk_rows(log: LogColumns) -> int:
    return -(-CHUNK_ROWS // len(log.prediction))  # an event takes memory for each model


def part(table: str, start: int, count: int) -> str:
    return f"(FROM {table} WHERE rowid >= {start} AND rowid < {start + count})"


def position_field(log: LogColumns) -> str:
    """What places a row in the log."""
    return "time" if log.time else "row"


def _check(database: Database, log: LogColumns, fields: dict[str, Any]) -> None:
    if len(fields["row"]):
        keys = zip(
            *(fields[name].tolist() for name in log.key_fields if name in fields), strict=True
        )
        ids = {"id": fields["id"].tolist(), "row": None} if "id" in fields else {}
        add_rejected(database, fields, log.events(fields | ids, list(keys)).statuses())


def _require_readable_columns(table: Table, numbers: dict[str, str], times: dict[str, str]) -> None:
    """A column with nothing readable is the wrong column, or in a form that needs an option."""
    if table.aggregate("count(*)") == (0,):
        line, detail = one_row(
            table.database, "SELECT min(line), arg_min(detail, line) FROM malformed"
        )
        cause = f"can be read. Line {line}: {detail}" if line else "below its header"
        raise InputError(f"the file has no row {'that ' if line else ''}{cause}")
    for name, column in (numbers | times).items():
        is_bound = name.startswith("served")  # which may be infinite, or never given
        test = "NOT isnan" if is_bound else "isfinite"
        if one_row(table.database, f"SELECT EXISTS (FROM rows WHERE {test}({name}::DOUBLE))")[0]:
            continue
        cells = table.columns[column]
        (example,) = table.aggregate(f"first({cells.text}) FILTER (NOT {cells.is_missing})")
        if example is not None:
            kind = "number" if name in numbers else "time that can be read (see --time-format)"
            raise InputError(f"column {column!r} holds no {kind}: it starts with {example!r:.60}")
        if name != "actual" and not is_bound:
            raise InputError(f"column {column!r} is empty")
