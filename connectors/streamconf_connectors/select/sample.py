"""The usable rows as arrays, in an order that does not depend on how they were stored."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamconf.arrays import Floats
from streamconf.errors import InputError
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.files.numbers import number_columns
from streamconf_connectors.files.table import MOST_STRAYS
from streamconf_connectors.files.times import time_columns
from streamconf_connectors.select.columns import NOT_A_NUMBER, Plan, plan_columns
from streamconf_connectors.select.job import FEWEST_ROWS, SelectJob, TooFewRowsError
from streamconf_connectors.select.source import Source

MAX_CELLS = 100_000_000
_MOST_LABELS = 10_000


class Categories(NamedTuple):
    labels: list[str]
    codes: NDArray[np.int32]
    """Places in `labels`, or one past its end for a value that is missing or very rare."""


@dataclass(frozen=True)
class Sample:
    """Oldest first if there are times, and otherwise shuffled."""

    actuals: Floats
    numbers: dict[str, Floats]
    """NaN where missing."""
    categories: dict[str, Categories]
    times: NDArray[np.int64] | None
    keys: list[NDArray[Any]]
    """Each field of the key. Loaded only for publishing."""
    left_out: dict[str, str]
    skipped: dict[str, int]


def load_sample(source: Source, job: SelectJob) -> Sample:
    database, plan = source.table.database, plan_columns(source, job)
    numbers = {name: f"n{index}" for index, name in enumerate(plan.numbers)}
    texts = {name: f"t{index}" for index, name in enumerate(plan.categories)}
    keys = [f"k{index}" for index in range(len(source.key))] if job.publish else []
    _create_rows(source, plan, {**numbers, **texts}, keys)
    skipped = source.skipped | _delete_unusable(source, numbers)
    database.execute("DROP TABLE source")  # its memory is needed for the arrays
    (usable,) = one_row(database, "SELECT count(*) FROM rows")
    skipped["beyond --max-rows"] = max(usable - job.max_rows, 0)
    skipped = {cause: count for cause, count in skipped.items() if count}
    if usable < FEWEST_ROWS:
        causes = "".join(f"; {count:,} {cause}" for cause, count in skipped.items())
        raise TooFewRowsError(
            f"too few rows: {FEWEST_ROWS} are needed, and {job.source_name} has {usable} "
            f"that can be used{causes}"
        )
    count = min(usable, job.max_rows)
    require_size(count, len(numbers) + len(texts))

    labels = {field: _create_labels(database, field) for field in texts.values()}
    codes = [
        f"coalesce(enum_code(TRY_CAST({field} AS {field}_label)), {len(found)})::INT AS {field}"
        for field, found in labels.items()
    ]
    content = f"hash({', '.join(['actual', *numbers.values(), *texts.values()])})"
    latest = f"time DESC, {content}" if source.time else "row DESC"
    rows = f"(FROM rows ORDER BY {latest} LIMIT {count})" if count < usable else "rows"
    fields = ["time", "actual", f"{content} AS content", *numbers.values(), *codes, *keys]
    found = database.execute(f"SELECT {', '.join(fields)} FROM {rows}").fetchnumpy()
    order = _order(np.asarray(found["content"]), np.asarray(found["time"]), job.seed)

    def column(field: str, blank: Any = None) -> NDArray[Any]:
        values = found.pop(field)
        if np.ma.is_masked(values):
            values = np.where(np.ma.getmaskarray(values), blank, np.ma.getdata(values))
        return np.asarray(values).take(order)

    return Sample(
        column("actual", np.nan),
        {name: _without_extremes(column(field, np.nan)) for name, field in numbers.items()},
        {name: Categories(labels[field], column(field, 0)) for name, field in texts.items()},
        column("time", 0) if source.time else None,
        [column(field) for field in keys],
        plan.left_out,
        skipped,
    )


def require_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{rows:,} rows of {columns:,} columns are over the limit of {MAX_CELLS:,} values: "
            f"give --max-rows {MAX_CELLS // columns}, or fewer features or --max-categories"
        )


def _create_rows(source: Source, plan: Plan, fields: dict[str, str], keys: list[str]) -> None:
    """A number is NULL where it is missing, and NaN where it cannot be read."""
    table = source.table
    numbers = number_columns(table, [source.target, *plan.numbers], source.decimal)
    for name, sql in numbers.items():
        column = table.columns[name]
        if column.type == "VARCHAR":
            numbers[name] = f"if({column.sql} IN {NOT_A_NUMBER}, NULL, {sql})"
        elif column.type in ("DOUBLE", "FLOAT"):
            numbers[name] = f"nullif({sql}, 'nan')"
    times = time_columns(table, [source.time], source.time_format) if source.time else {}
    values = {
        "row": "rowid",
        "id": table.text(source.id) if source.id else "NULL::VARCHAR",
        "time": times[source.time] if source.time else "0::BIGINT",
        "actual": numbers[source.target],
        **{field: (numbers | plan.categories)[name] for name, field in fields.items()},
        **{field: table.text(name) for field, name in zip(keys, source.key, strict=False)},
    }
    cells = ", ".join(f"{sql} AS {field}" for field, sql in values.items())
    table.database.execute(f"CREATE TABLE rows AS SELECT {cells} FROM source")


def _delete_unusable(source: Source, numbers: dict[str, str]) -> dict[str, int]:
    database = source.table.database
    tests = {source.target: (f"NOT abs(actual) <= {MAX_MAGNITUDE}", "number")}
    tests |= {name: (f"isnan({field})", "number") for name, field in numbers.items()}
    if source.time:
        tests[source.time] = ("time IS NULL", "time (see --time-format)")
    counts = ", ".join(f"count(*) FILTER ({test})" for test, _ in tests.values())
    total, *found = one_row(database, f"SELECT count(*), {counts} FROM rows")
    skipped = {}
    for (name, (test, kind)), count in zip(tests.items(), found, strict=True):
        if count:
            (cell,) = one_row(
                database,
                f"SELECT {source.table.columns[name].text} FROM source "
                f"WHERE rowid = (SELECT min(row) FROM rows WHERE {test})",
            )
            skipped[f"where column {name!r} holds no {kind}, such as {cell or ''!r:.60}"] = count
    unreadable = _delete(database, " OR ".join(test for test, _ in tests.values()))
    if unreadable + source.malformed > max(MOST_STRAYS * (total + source.malformed), 1):
        causes = skipped | (source.skipped if source.malformed else {})
        cause = max(causes, key=causes.__getitem__)
        raise InputError(f"too many rows cannot be read: {causes[cause]:,} {cause}")
    skipped[f"without a value of {source.target!r}"] = _delete(database, "actual IS NULL")
    if source.id:
        skipped["with the id of an earlier row"] = _delete(
            database,
            """row IN (SELECT row FROM rows WHERE id IS NOT NULL AND hash(id) IN (
                    SELECT hash(id) FROM rows GROUP BY ALL HAVING count(*) > 1)
                QUALIFY row_number() OVER (PARTITION BY id ORDER BY time, row) > 1)""",
        )
    return skipped


def _delete(database: Database, test: str) -> int:
    return int(one_row(database, f"DELETE FROM rows WHERE {test}")[0])


def _create_labels(database: Database, field: str) -> list[str]:
    """The commonest values, also as a type. It has a spare last one, since none can be empty."""
    commonest = f"""SELECT {field} AS label FROM rows WHERE {field} <> ''
        GROUP BY ALL ORDER BY count(*) DESC, label LIMIT {_MOST_LABELS}"""
    database.execute(f"""CREATE TYPE {field}_label AS ENUM (
        FROM (FROM ({commonest}) UNION ALL SELECT '') ORDER BY label = '', label)""")
    return list(one_row(database, f"SELECT enum_range(NULL::{field}_label)")[0][:-1])


def _order(content: NDArray[np.uint64], times: NDArray[np.int64], seed: int) -> NDArray[np.intp]:
    """Rows of one time are shuffled, or equal ones would lie together and fall on one side."""
    order = np.lexsort((content, times))
    return order[np.lexsort((np.random.default_rng(seed).random(len(order)), times[order]))]


def _without_extremes(values: Floats) -> Floats:
    """A hosted model takes them for missing too."""
    values[np.abs(values) > MAX_MAGNITUDE] = np.nan
    return values
