"""From a file's cells to the tables `rows`, of typed fields, and `rejected`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamconf.errors import InputError
from streamconf.monitor import MAX_ID_LENGTH, MAX_KEY_LENGTH, Status
from streamconf.times import BAD_TIME
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.files.numbers import number_columns
from streamconf_connectors.files.reader import read_table
from streamconf_connectors.files.table import Table
from streamconf_connectors.files.times import time_columns
from streamconf_connectors.log_columns import LogColumns
from streamconf_connectors.replay.log_file import LogFile

CHUNK_ROWS = 122_880  # one of DuckDB's row groups

Fields: TypeAlias = dict[str, NDArray[Any]]


def read_rows(database: Database, log: LogFile, scratch: Path) -> Table:
    numbers = log.number_fields | {"actual": log.actual}
    times = {name: each for name in ("time", "label_time") if (each := getattr(log, name))}
    texts = ({"id": log.id} if log.id else {}) | log.key_fields
    wanted = [*texts.values(), *times.values(), *numbers.values()]
    table = read_table(database, log.file, wanted, scratch, log.encoding)
    as_number = number_columns(table, list(numbers.values()), log.decimal)
    as_time = time_columns(table, list(times.values()), log.time_format)
    fields = {"row": "rowid + 1", "id": "NULL::VARCHAR", "time": "NULL::BIGINT"}
    fields |= {name: table.text(column) for name, column in texts.items()}
    fields |= {name: as_time[column] for name, column in times.items()}
    fields |= {name: as_number[column] for name, column in numbers.items()}
    selected = ", ".join(f"{sql} AS {name}" for name, sql in fields.items())
    database.execute(f"CREATE TABLE rows AS SELECT {selected} FROM source")
    _require_readable_columns(table, numbers, times)
    return table


def reject_bad_rows(database: Database, log: LogColumns, numbers: Iterable[str]) -> None:
    """Ask the engine before the run, so that a bad row claims no id and brings no label."""
    database.execute("CREATE TABLE rejected (row BIGINT, is_label BOOLEAN, status UTINYINT)")
    selected = ["row", *(f"coalesce({name}, 'nan') AS {name}" for name in numbers)]
    selected += [f"coalesce(time, {BAD_TIME}) AS time"] if log.time else []
    # Text is slow to hand to Python, so the engine sees only that which is blank or long.
    size = " + ".join(f"2 * coalesce(strlen({name}), 0) + 1" for name in log.key_fields) or "0"
    is_doubtful = f"{size} > {MAX_KEY_LENGTH}"
    if log.id:
        is_doubtful += f" OR coalesce(strlen(id), 0) NOT BETWEEN 1 AND {MAX_ID_LENGTH}"
    texts = [*log.key_fields, *(["id"] if log.id else [])]
    for start in range(0, one_row(database, "SELECT count(*) FROM rows")[0], chunk_rows(log)):
        rows = part("rows", start, chunk_rows(log))
        for names, test in (([], f"NOT ({is_doubtful})"), (texts, is_doubtful)):
            query = f"SELECT {', '.join(selected + names)} FROM {rows} WHERE {test}"
            _check(database, log, database.execute(query).fetchnumpy())
    usable = "rows ANTI JOIN rejected USING (row)"
    if log.served:  # the engine would take a cell that is no number for a blank one
        database.execute(f"""
            INSERT INTO rejected SELECT row, false, {Status.BAD_SERVED.value} FROM {usable}
            WHERE isnan(served_lower) OR isnan(served_upper)
        """)
    if log.id:
        database.execute(f"""
            INSERT INTO rejected SELECT row, false, {Status.REPEATED_PREDICTION.value} FROM {usable}
            WHERE hash(id) IN (SELECT hash(id) FROM rows GROUP BY ALL HAVING count(*) > 1)
            QUALIFY row_number() OVER (PARTITION BY id ORDER BY time, row) > 1
        """)


def add_rejected(database: Database, fields: Fields, statuses: NDArray[np.uint8]) -> None:
    if len(bad := np.flatnonzero(statuses)):
        is_label = fields.get("is_label", np.zeros(len(statuses), bool))
        found = {"row": fields["row"][bad], "is_label": is_label[bad], "status": statuses[bad]}
        database.register("found", found).execute("INSERT INTO rejected FROM found")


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
