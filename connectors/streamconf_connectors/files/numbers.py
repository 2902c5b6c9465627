"""Columns as numbers, whichever decimal mark the file uses."""

import re
from collections.abc import Sequence

from streamconf.errors import InputError
from streamconf_connectors.files.database import literal, one_row
from streamconf_connectors.files.table import FEW_ROWS, MOST_STRAYS, Column, Table

DECIMAL_MARKS = (".", ",")
_NUMERIC_TYPE = re.compile(r"DOUBLE|FLOAT|INTEGER|UINTEGER|[A-Z]+INT|DECIMAL\(.*\)")
_OTHER_MARK = {".": ",", ",": "."}
_FANCY = "\u2212\u00a0\u202f\u2019'\uff0d\uff0e\uff0c" + "".join(map(chr, range(0xFF10, 0xFF1A)))
_PLAIN = "-    -.,0123456789"


def number_columns(table: Table, names: Sequence[str], decimal: str | None) -> dict[str, str]:
    """SQL for each column as a DOUBLE: NULL where it is missing, NaN where it is no number."""
    columns = {name: table.columns[name] for name in names}
    marks = dict.fromkeys(names, decimal) if decimal else _find_marks(table, columns)
    return {name: _number(column, marks[name]) for name, column in columns.items()}


def holds_numbers(table: Table, name: str) -> bool:
    """By the column's type. Where there is none, by all its values but blanks and a few strays."""
    column = table.columns[name]
    if column.sql in table.strings:
        return False
    if column.type != "VARCHAR":
        return bool(_NUMERIC_TYPE.fullmatch(column.type))
    spelled = " OR ".join(_is_spelled_with(column, mark) for mark in DECIMAL_MARKS)
    is_number = f"if(TRY_CAST({column.text} AS DOUBLE) IS NULL, {spelled}, true)"
    filled, numbers = one_row(
        table.database,
        f"""SELECT coalesce(sum(cells), 0), coalesce(sum(cells) FILTER ({is_number}), 0)
        FROM (SELECT {column.sql}, count(*) AS cells FROM source GROUP BY ALL)
        WHERE NOT {column.is_missing}""",
    )
    strays = filled - numbers
    return bool(strays < numbers and strays <= max(FEW_ROWS, MOST_STRAYS * filled))


def _number(column: Column, mark: str) -> str:
    if column.type in ("DOUBLE", "FLOAT", "BIGINT", "INTEGER", "SMALLINT", "TINYINT"):
        return f"CAST({column.sql} AS DOUBLE)"
    if column.type != "VARCHAR":
        mark = "."
    digits = f"regexp_replace({_tidy(column)}, '[ {_OTHER_MARK[mark]}]', '', 'g')"
    spelled = f"""CASE WHEN {column.is_missing} THEN NULL
        WHEN {_is_spelled_with(column, mark)} THEN CAST(replace({digits}, ',', '.') AS DOUBLE)
        ELSE 'nan'::DOUBLE END"""
    if mark == ".":
        return f"coalesce(TRY_CAST({column.text} AS DOUBLE), {spelled})"
    plain = f"CAST(replace({column.text}, ',', '.') AS DOUBLE)"
    return rf"if(regexp_full_match({column.text}, '-?\d+(,\d+)?'), {plain}, {spelled})"


def _find_marks(table: Table, columns: dict[str, Column]) -> dict[str, str]:
    """Each column's mark, by the values that can be read only one way; failing that, the file's."""
    texts = {name: column for name, column in columns.items() if column.type == "VARCHAR"}
    marks = dict.fromkeys(columns, ".")
    # Semicolons are the sign of a locale in which 1.234 may be over a thousand.
    suspect = "[.,]" if table.separator == ";" else ","
    checks = [f"bool_or(regexp_matches({each.sql}, '{suspect}'))" for each in texts.values()]
    if not checks or not any(table.aggregate(*checks)):
        return marks
    evidence = {name: _weigh(table, column, suspect) for name, column in texts.items()}
    file_lead = sum(lead for lead, _ in evidence.values())
    for name, (lead, doubtful) in evidence.items():
        if doubtful and not (lead or file_lead):
            raise InputError(
                f"{doubtful!r} in column {name!r} may have a decimal mark or a thousands mark: "
                "give --decimal . or --decimal ,"
            )
        marks[name] = "," if (lead or file_lead) > 0 else "."
    return marks


def _weigh(table: Table, column: Column, suspect: str) -> tuple[int, str | None]:
    """By how many values the comma leads the point, and a value that reads both ways."""
    point, comma = (_is_spelled_with(column, mark) for mark in DECIMAL_MARKS)
    lead, doubtful = table.aggregate(
        f"count(*) FILTER ({comma}) - count(*) FILTER ({point})",
        f"min({column.sql}) FILTER "
        f"(regexp_matches({column.sql}, '{suspect}') AND {point} AND {comma})",
    )
    return lead, doubtful


def _is_spelled_with(column: Column, mark: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([ {_OTHER_MARK[mark]}]\d{{3}})+)"
    pattern = rf"[+-]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d{{1,2}})?"
    return f"regexp_full_match({_tidy(column)}, '{pattern}')"


def _tidy(column: Column) -> str:
    """With ASCII digits, spaces for marks that only ever group thousands, and -5 for (5) or 5-."""
    plain = f"trim(translate({column.text}, {literal(_FANCY)}, {literal(_PLAIN)}))"
    signed = rf"regexp_replace({plain}, '^\((.+)\)$|^(.+)-$', '-\1\2')"
    return rf"if(regexp_full_match({column.text}, '-?[\d.,]+'), {column.text}, {signed})"
