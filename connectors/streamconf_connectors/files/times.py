"""Columns as times, in epoch milliseconds. A time without a zone is UTC."""

from collections.abc import Sequence

import duckdb

from streamconf.errors import InputError, SettingsError
from streamconf.times import EARLIEST_TIME, LATEST_TIME
from streamconf_connectors.files.database import first_line, literal, one_row
from streamconf_connectors.files.table import Column, Table

EPOCH_UNITS = {"s": "* 1000", "ms": "", "us": "/ 1000", "ns": "/ 1000000"}

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_ZONED = ("%Y-%m-%d %H:%M:%S %z", "%Y-%m-%d %H:%M:%S.%f %z", "%a, %d %b %Y %H:%M:%S %z")
_PLAIN_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d-%b-%Y", "%d %b %Y", "%d %B %Y")
_WORDED_DATES = ("%b %d, %Y", "%B %d, %Y")
_DAY_FIRST = ("%d/%m/%Y", "%d-%m-%Y")
_MONTH_FIRST = ("%m/%d/%Y", "%m-%d-%Y")


def time_columns(table: Table, names: Sequence[str], time_format: str | None) -> dict[str, str]:
    """SQL for each column as a BIGINT, which is NULL where it holds no time."""
    columns = {name: table.columns[name] for name in names}
    texts = [column for column in columns.values() if not _is_typed(column)]
    if time_format:
        _check_format(table, time_format)
    dates = _find_date_order(table, texts) if texts and not time_format else ()
    return {
        name: _in_range(_millis(column, time_format, dates)) for name, column in columns.items()
    }


def _is_typed(column: Column) -> bool:
    return column.type.startswith(("TIMESTAMP", "DATE"))


def _millis(column: Column, time_format: str | None, dates: tuple[str, ...]) -> str:
    if _is_typed(column):
        return f"try(epoch_ms({column.sql}))"
    if time_format in EPOCH_UNITS:
        return _epoch(column.text, time_format)
    if time_format:
        return f"try(epoch_ms(try_strptime(trim({column.text}), {literal(time_format)})))"
    spelled = _spelled(column.text, _PLAIN_DATES + _WORDED_DATES + dates, _ZONED)
    return f"coalesce({_iso(column.text)}, {_epoch(column.text, 'ms')}, {spelled})"


def _in_range(millis: str) -> str:
    clamped = f"least(greatest({millis}, {EARLIEST_TIME - 1}), {LATEST_TIME + 1})"
    # least and greatest pass over NULL, which so becomes the first of the two marks.
    return f"nullif(nullif({clamped}, {EARLIEST_TIME - 1}), {LATEST_TIME + 1})"


def _iso(text: str) -> str:
    # Left alone, the cast would read 03/04/20 as a day in the year 3.
    return rf"""CASE WHEN regexp_matches({text}, '^ *\d{{4}}[-/]')
        THEN try(epoch_ms(TRY_CAST({text} AS TIMESTAMPTZ))) END"""


def _epoch(text: str, unit: str) -> str:
    return f"TRY_CAST(TRY_CAST({text} AS DOUBLE) {EPOCH_UNITS[unit]} AS BIGINT)"


def _spelled(text: str, dates: tuple[str, ...], others: tuple[str, ...] = ()) -> str:
    formats = [date + clock for date in dates for clock in _CLOCKS]
    # %Y would take a year of two digits as it stands.
    readings = [
        f"epoch_ms(try_strptime(trim({text}), [{', '.join(map(literal, group))}]))"
        for group in (formats, others)
        if group
    ]
    return rf"""CASE WHEN regexp_matches({text}, '^[^:]*\d{{4}}')
        THEN coalesce({", ".join(readings)}) END"""


def _find_date_order(table: Table, columns: Sequence[Column]) -> tuple[str, ...]:
    """Whether days or months come first, by which reads more. Refuses what reads two ways."""
    cells = " UNION ALL ".join(f"SELECT {column.text} AS cell FROM source" for column in columns)
    days, months, either, numbers, seconds, compact, number = one_row(
        table.database,
        f"""SELECT count(by_day), count(by_month), min(cell) FILTER (by_day <> by_month),
            count(number), count(*) FILTER (number BETWEEN 3e8 AND 5e9),
            count(*) FILTER (CASE WHEN number BETWEEN 19000101 AND 21001231
                THEN try_strptime(cell, '%Y%m%d') IS NOT NULL END),
            min(cell) FILTER (number IS NOT NULL)
        FROM (SELECT cell, TRY_CAST(cell AS DOUBLE) AS number,
                CASE WHEN number IS NULL THEN {_spelled("cell", _DAY_FIRST)} END AS by_day,
                CASE WHEN number IS NULL THEN {_spelled("cell", _MONTH_FIRST)} END AS by_month
              FROM ({cells}) WHERE cell NOT LIKE '____-__-__%')""",
    )
    if max(seconds, compact) > 0.95 * numbers:
        other = "s" if seconds > compact else "%Y%m%d"
        raise InputError(
            f"the time {number!r} does not look like epoch milliseconds: "
            f"give --time-format {other}, or --time-format ms if it is"
        )
    if either and days == months:
        raise InputError(
            f"the time {either!r} may have the day or the month first: "
            "give --time-format, such as '%d/%m/%Y' or '%m/%d/%Y %H:%M'"
        )
    return _DAY_FIRST if days > months else _MONTH_FIRST


def _check_format(table: Table, time_format: str) -> None:
    if time_format in EPOCH_UNITS:
        return
    if "%" not in time_format:
        raise SettingsError(
            f"--time-format must be one of {', '.join(EPOCH_UNITS)}, or a pattern such as "
            f"'%d/%m/%Y %H:%M', not {time_format!r}"
        )
    try:
        one_row(table.database, f"SELECT try_strptime('', {literal(time_format)}) IS NULL")
    except duckdb.Error as error:
        raise SettingsError(f"--time-format: {first_line(error)}") from None
