"""Which columns become features, and which of those are categories."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from streamconf.errors import InputError, SettingsError
from streamconf_connectors.files.table import MOST_STRAYS, Column, Table
from streamconf_connectors.select.job import SelectJob
from streamconf_connectors.select.source import Source

_GLANCE = 2_000  # rows by which a column's kind is judged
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


@dataclass
class Plan:
    numbers: list[str] = field(default_factory=list)
    categories: dict[str, str] = field(default_factory=dict)
    """SQL for each one's text, spelled as a hosted model will see it."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each."""


def plan_columns(source: Source, job: SelectJob) -> Plan:
    table, plan = source.table, Plan()

    def places(*names: str | None) -> set[str]:
        return {table.columns[name].sql for name in names if name in table.columns}

    for name in job.exclude:
        # Only from Kafka, where a feature may be absent for a while. But a slip would let it in.
        if name not in table.columns:
            plan.left_out[name] = "is in no record: check its spelling in --exclude"
    asked, categorical = places(*job.features), places(*job.categorical)
    _refuse_conflicts(source, job, asked | categorical)
    unused = places(source.target, source.id, source.time, *job.exclude)
    unused |= places(*source.key) - asked - categorical
    # In a file that puts quotes around everything, they mean nothing.
    strings = frozenset() if places(source.target) <= table.strings else table.strings
    # A column has the name that the user gave it, if any.
    names = {column.sql: name for name, column in table.columns.items()}
    _glance_at_rows(table)
    for name in sorted(names.values()):
        column = table.columns[name]
        if column.sql in unused or (asked and column.sql not in asked | categorical):
            continue
        values = _glance(table, column)
        is_string = column.sql in strings
        is_text = is_string or column.sql in categorical
        is_number = not is_text and _is_number(name, values, job.max_categories)
        is_named = column.sql in asked | categorical
        if reason := _objection(name, values, is_number, is_named):
            plan.left_out[name] = reason
        elif is_number and (is_named or not _is_id(name)):
            plan.numbers.append(name)
        else:
            plan.categories[name] = _category(table, name, values, is_string)
    return plan


def _refuse_conflicts(source: Source, job: SelectJob, features: set[str]) -> None:
    roles = [("the target", source.target), ("--id", source.id), ("--time", source.time)]
    for role, name in (*roles, *(("--exclude", name) for name in job.exclude)):
        if name in source.table.columns and source.table.columns[name].sql in features:
            raise SettingsError(f"{name!r} cannot be both {role} and a feature")


def _glance_at_rows(table: Table) -> None:
    """Rows from all over the table, with their counts: the same ones in any order."""
    cells = ", ".join(sorted({column.sql for column in table.columns.values()}))
    rows = _GLANCE if len(table.columns) <= _WIDE else _GLANCE // 8
    table.database.execute(f"""
        CREATE TABLE glance AS SELECT {cells}, times FROM source JOIN (
            SELECT min(rowid) AS row, count(*) AS times FROM source
            GROUP BY hash({cells}) ORDER BY hash({cells}) LIMIT {rows}) ON source.rowid = row
    """)


def _glance(table: Table, column: Column) -> Counter[str]:
    """A column that is nearly empty is searched whole."""
    for rows in ("glance", f"(SELECT {column.sql}, 1 AS times FROM source)"):
        found = table.database.execute(f"""
            SELECT trim({column.text}) AS cell, sum(times) FROM {rows} WHERE NOT {_is_blank(column)}
            GROUP BY cell ORDER BY hash(cell) LIMIT {_GLANCE}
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


def _objection(name: str, values: Counter[str], is_number: bool, is_named: bool) -> str | None:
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
    if _is_id(name) or (_ROW_NAMES.fullmatch(name) and all(map(str.isdecimal, values))):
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


def _is_id(name: str) -> bool:
    return _last_word(name) in _ID_WORDS


def _last_word(name: str) -> str:
    return re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", name)[-1].lower()


def _share(values: Counter[str], test: Callable[[str], object]) -> float:
    return sum(count for value, count in values.items() if test(value)) / max(values.total(), 1)
