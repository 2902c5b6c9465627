"""Which columns are features, and the usable rows as arrays, however they were ordered."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamconf.arrays import Floats
from streamconf.errors import InputError, SettingsError
from streamconf.monitor import MAX_MAGNITUDE
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.files.numbers import number_columns
from streamconf_connectors.files.table import MOST_STRAYS, Column, Table
from streamconf_connectors.files.times import time_columns
from streamconf_connectors.select.job import FEWEST_ROWS, SelectJob, TooFewRowsError
from streamconf_connectors.select.source import Source

_PREVIEW_ROWS = 2_000  # rows by which a column's kind is judged
_WIDE = 200  # columns, past which fewer rows have to do
_TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "epoch", "at"}
_ID_WORDS = {"id", "uuid", "guid"}
_ROW_NAMES = re.compile(r"unnamed: \d+|__index_level_\d+__|index|row|rownames", re.IGNORECASE)
_NUMBER = re.compile(
    r"[(+\u2212-]?[\d.,'\u2019\s]*\d[.,]?([eE][+-]?\d+)?[)-]?|[+-]?inf(inity)?", re.I
)
_TIME = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/.])\d\d?\2(\d{4}|\d\d)"
    r"|(\w{3}, )?\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}|[A-Za-z]{3,9} \d\d?,? \d{4})([ T].*)?"
    r"|\d\d?:\d\d(:.*| [AP]M)?"
)
_STAMP = re.compile(r"(\d{10,}|(19|20)\d{6})([.,]\d*)?")  # seconds since 1970 or finer, or 20200403
_NESTED = re.compile(r"\[.*\]|\{.*\}", re.DOTALL)
NOT_A_NUMBER = "('nan', 'NaN', 'NAN', '-nan')"
MAX_CELLS = 100_000_000
_MOST_LABELS = 10_000


@dataclass
class Features:
    numbers: list[str] = field(default_factory=list)
    categories: dict[str, str] = field(default_factory=dict)
    """SQL for each one's text, spelled as a hosted model will see it."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each."""


def choose_features(source: Source, job: SelectJob) -> Features:
    table, features = source.table, Features()

    def places(*names: str | None) -> set[str]:
        return {table.columns[name].sql for name in names if name in table.columns}

    for name in job.exclude:
        # Only from Kafka, where a feature may be absent for a while. But a slip would let it in.
        if name not in table.columns:
            features.left_out[name] = "is in no record: check its spelling in --exclude"
    asked, categorical = places(*job.features), places(*job.categorical)
    _refuse_conflicts(source, job, asked | categorical)
    unused = places(source.target, source.id, source.time, *job.exclude)
    unused |= places(*source.key) - asked - categorical
    # In a file that puts quotes around everything, they mean nothing.
    strings = frozenset() if places(source.target) <= table.strings else table.strings
    # A column has the name that the user gave it, if any.
    names = {column.sql: name for name, column in table.columns.items()}
    _create_preview(table)
    for name in sorted(names.values()):
        column = table.columns[name]
        if column.sql in unused or (asked and column.sql not in asked | categorical):
            continue
        values = _preview_values(table, column)
        is_string = column.sql in strings
        is_text = is_string or column.sql in categorical
        is_number = not is_text and _is_number(name, values, job.max_categories)
        is_named = column.sql in asked | categorical
        if reason := _why_left_out(name, values, is_number, is_named):
            features.left_out[name] = reason
        elif is_number and (is_named or _last_word(name) not in _ID_WORDS):
            features.numbers.append(name)
        else:
            features.categories[name] = _category(table, name, values, is_string)
    return features


def _refuse_conflicts(source: Source, job: SelectJob, features: set[str]) -> None:
    roles = [("the target", source.target), ("--id", source.id), ("--time", source.time)]
    for role, name in (*roles, *(("--exclude", name) for name in job.exclude)):
        if name in source.table.columns and source.table.columns[name].sql in features:
            raise SettingsError(f"{name!r} cannot be both {role} and a feature")


def _create_preview(table: Table) -> None:
    """Rows from all over the table, with their counts: the same ones in any order."""
    cells = ", ".join(sorted({column.sql for column in table.columns.values()}))
    rows = _PREVIEW_ROWS if len(table.columns) <= _WIDE else _PREVIEW_ROWS // 8
    table.database.execute(f"""
        CREATE TABLE preview AS SELECT {cells}, times FROM source JOIN (
            SELECT min(rowid) AS row, count(*) AS times FROM source
            GROUP BY hash({cells}) ORDER BY hash({cells}) LIMIT {rows}) ON source.rowid = row
    """)


def _preview_values(table: Table, column: Column) -> Counter[str]:
    """A column that is nearly empty is searched whole."""
    for rows in ("preview", f"(SELECT {column.sql}, 1 AS times FROM source)"):
        found = table.database.execute(f"""
            SELECT trim({column.text}) AS cell, sum(times) FROM {rows} WHERE NOT {_is_blank(column)}
            GROUP BY cell ORDER BY hash(cell) LIMIT {_PREVIEW_ROWS}
        """).fetchall()
        if found:
            break
    return Counter(dict(found))


def _is_blank(column: Column) -> str:
    return f"({column.is_missing} OR {column.text} IN {NOT_A_NUMBER})"


def _is_number(name: str, values: Counter[str], max_categories: int) -> bool:
    are_digits = all(map(str.isdecimal, values))
    if are_digits and any(value != "0" and value.startswith("0") for value in values):
        return False  # codes, such as 007
    strays = {each for each in values if not _NUMBER.fullmatch(each) or _TIME.fullmatch(each)}
    share = _share(values, strays.__contains__)
    if MOST_STRAYS < share < 0.5 and len(values) > max_categories:
        raise InputError(
            f"column {name!r} mixes numbers with text such as {min(strays)!r:.60}: "
            "make that blank, or give the column to --categorical or --exclude"
        )
    return share <= MOST_STRAYS


def _why_left_out(name: str, values: Counter[str], is_number: bool, is_named: bool) -> str | None:
    """Why a column should be no feature. The user's word overrules all that is only a guess."""
    if not is_number and _share(values, _NESTED.fullmatch) > 0.5:
        return "holds lists or objects"
    if is_named:
        return None
    is_stamp = _last_word(name) in _TIME_WORDS and _share(values, _STAMP.fullmatch) > 0.5
    if is_stamp or (not is_number and _share(values, _TIME.fullmatch) > 0.5):
        return "holds times"
    if _share(values, lambda value: values[value] == 1) <= 0.5:
        return None
    is_row_number = _ROW_NAMES.fullmatch(name) and all(map(str.isdecimal, values))
    if is_row_number or _last_word(name) in _ID_WORDS:
        return "holds ids"
    return None if is_number else f"holds text that seldom repeats, such as {min(values)!r:.40}"


def _category(table: Table, name: str, values: Counter[str], is_string: bool) -> str:
    column, text = table.columns[name], table.text(name)
    if not is_string and {value.lower() for value in values} <= {"true", "false"}:
        text = f"lower({text})"
    elif column.type.startswith("DECIMAL"):  # padded with zeros, as no record's number is
        text = rf"regexp_replace({text}, '[.]0+$|([.]\d*[1-9])0+$', '\1')"
    elif not is_string and any(value.endswith(".0") for value in values):
        text = rf"regexp_replace({text}, '^(-?\d+)[.]0$', '\1')"
    return f"if({_is_blank(column)}, NULL, {text})"


def _last_word(name: str) -> str:
    return re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name)[-1].lower()


def _share(values: Counter[str], test: Callable[[str], object]) -> float:
    return sum(count for value, count in values.items() if test(value)) / max(values.total(), 1)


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
    database, features = source.table.database, choose_features(source, job)
    numbers = {name: f"n{index}" for index, name in enumerate(features.numbers)}
    texts = {name: f"t{index}" for index, name in enumerate(features.categories)}
    keys = [f"k{index}" for index in range(len(source.key))] if job.publish else []
    _create_rows(source, features, {**numbers, **texts}, keys)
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
        features.left_out,
        skipped,
    )


def require_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"{rows:,} rows of {columns:,} columns are over the limit of {MAX_CELLS:,} values: "
            f"give --max-rows {MAX_CELLS // columns}, or fewer features or --max-categories"
        )


def _create_rows(
    source: Source, features: Features, fields: dict[str, str], keys: list[str]
) -> None:
    """A number is NULL where it is missing, and NaN where it cannot be read."""
    table = source.table
    numbers = number_columns(table, [source.target, *features.numbers], source.decimal)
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
        **{field: (numbers | features.categories)[name] for name, field in fields.items()},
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
