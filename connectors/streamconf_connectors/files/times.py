"""Columns as times, in epoch milliseconds. A time without a zone is UTC."""

from collections.abc import Sequence

import duckdb

from streamconf.errors import InputError, SettingsError
from streamconf.times import EARLIEST_TIME, LATEST_TIME
from streamconf_connectors.files.database import first_line, literal, one_row
from streamconf_connectors.files.table import Column, Table

_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
_ZONED = ("%Y-%m-%d %H:%M:%S %z", "%Y-%m-%d %H:%M:%S.%f %z", "%a, %d %b %Y %H:%M:%S %z")
_PLAIN_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d-%b-%Y", "%d %b %Y", "%d %B %Y")
_WORDED_DATES = ("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y")
_EPOCH_UNITS = {
    "s": "* 1000",
    "ms": "",
    "us": "/ 1000",
    "ns": "/ 1000000",
    "excel": "* 86400000 - 25569 * 86400000::BIGINT",  # days, of which 25569 is 1970-01-01
}
_COMPACT = {
    "%Y": (1950, 2100),
    "%Y%m": (195001, 210012),
    "%y%m%d": (100101, 991231),
    "%Y%m%d": (19e6, 2101e4),
    "%Y%m%d%H": (19e8, 2101e6),
    "%Y%m%d%H%M": (19e10, 2101e8),
    "%Y%m%d%H%M%S": (19e12, 2101e10),
}
_OTHER_NUMBERS = {
    **{
        pattern: f"CASE WHEN number BETWEEN {least} AND {most} "
        f"THEN try_strptime(trim(cell), '{pattern}') IS NOT NULL END"
        for pattern, (least, most) in _COMPACT.items()
    },
    "excel": "number BETWEEN 25569 AND 73051",
    "s": "number BETWEEN 3e8 AND 5e9",
    "us": "number BETWEEN 3e14 AND 5e15",
    "ns": "number BETWEEN 3e17 AND 5e18",
}


def time_columns(table: Table, names: Sequence[str], time_format: str | None) -> dict[str, str]:
    """SQL for each column as a BIGINT, which is NULL where it holds no time."""
    columns = {name: table.columns[name] for name in names}
    texts = [column for column in columns.values() if not _is_typed(column)]
    if time_format:
        _check_format(table, time_format)
    dates = _find_dates(table, texts) if texts and not time_format else ()
    return {
        name: _in_range(_millis(column, time_format, dates)) for name, column in columns.items()
    }


def _is_typed(column: Column) -> bool:
    return column.type.startswith(("TIMESTAMP", "DATE"))


def _millis(column: Column, time_format: str | None, dates: tuple[str, ...]) -> str:
    if _is_typed(column):
        return f"try(epoch_ms({column.sql}))"
    if time_format in _EPOCH_UNITS:
        return _epoch(column.text, time_format)
    if time_format:
        return f"try(epoch_ms(try_strptime(trim({column.text}), {literal(time_format)})))"
    spelled = _spelled(column.text, dates, _ZONED)
    return f"coalesce({_iso(column.text)}, {_epoch(column.text, 'ms')}, {spelled})"


def _in_range(millis: str) -> str:
    clamped = f"least(greatest({millis}, {EARLIEST_TIME - 1}), {LATEST_TIME + 1})"
    # least and greatest pass over NULL, which so becomes the first of the two marks.
    return f"nullif(nullif({clamped}, {EARLIEST_TIME - 1}), {LATEST_TIME + 1})"


def _epoch(text: str, unit: str) -> str:
    return f"TRY_CAST(TRY_CAST({text} AS DOUBLE) {_EPOCH_UNITS[unit]} AS BIGINT)"


def _iso(text: str) -> str:
    # Left alone, the cast would read 03/04/20 as a day in the year 3.
    return rf"""CASE WHEN regexp_matches({text}, '^ *\d{{4}}[-/]')
        THEN try(epoch_ms(TRY_CAST({text} AS TIMESTAMPTZ))) END"""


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


def _find_dates(table: Table, columns: Sequence[Column]) -> tuple[str, ...]:
    """The patterns that the columns' dates follow. Refuses what would be misread."""
    cells = " UNION ALL ".join(f"SELECT {column.text} AS cell FROM source" for column in columns)
    # Set aside once, so that a file of plain ISO times pays for none of the tests.
    table.database.execute(f"""
        CREATE OR REPLACE TEMP TABLE odd_times AS SELECT cell, TRY_CAST(cell AS DOUBLE) AS number
        FROM ({cells}) WHERE cell NOT LIKE '____-__-__%' OR cell LIKE '%T' OR cell LIKE '%T '
    """)
    _refuse_other_numbers(table)
    table.database.execute(
        f"DELETE FROM odd_times WHERE number IS NOT NULL OR {Column('', 'cell').is_missing}"
    )
    dates: tuple[str, ...] = _PLAIN_DATES + _WORDED_DATES
    if one_row(table.database, "SELECT count(*) FROM odd_times") != (0,):
        _refuse_zone_abbreviations(table)
        # What the file uses goes first, since each pattern that fails takes time.
        dates = _find_order(table, "/") + _find_order(table, "-") + _find_order(table, ".") + dates
        _refuse_many_unreadable(table, dates)
    table.database.execute("DROP TABLE odd_times")
    return dates


def _refuse_other_numbers(table: Table) -> None:
    """Any number can be read as epoch milliseconds, so a wrong unit would go unnoticed."""
    counts = (f"count(*) FILTER ({test})" for test in _OTHER_NUMBERS.values())
    numbers, rounded, example, *found = one_row(
        table.database,
        rf"""SELECT count(*), count(*) FILTER (regexp_matches(cell, '^\d[.]\d{{1,5}}E[+]')),
            min(cell), {", ".join(counts)} FROM odd_times WHERE number IS NOT NULL""",
    )
    if rounded > numbers / 2:
        raise InputError(
            f"the time {example!r} has lost digits, as when a spreadsheet saves a long number: "
            "export it again in full, or give --time-format ms to take it as it is"
        )
    for other, count in zip(_OTHER_NUMBERS, found, strict=True):
        if count > 0.95 * numbers:
            raise InputError(
                f"the time {example!r} does not look like epoch milliseconds: "
                f"give --time-format {other}, or --time-format ms if it is"
            )


def _refuse_zone_abbreviations(table: Table) -> None:
    """DuckDB takes BST for Bangladesh's time, and moves PST by an hour in summer."""
    (example,) = one_row(
        table.database,
        r"""SELECT min(cell) FROM odd_times
        WHERE regexp_matches(cell, ':\d.* [A-Z]{2,3}T ?$') AND NOT contains(cell, 'GMT')""",
    )
    if example:
        raise InputError(
            f"the time {example!r:.60} abbreviates its zone, which can mean several: write an "
            "offset (+01:00) or a name (Europe/London), or take it as UTC by putting its "
            "letters in --time-format"
        )


def _find_order(table: Table, mark: str) -> tuple[str, ...]:
    """Whether days or months come first, by the dates that can be read only one way."""
    day_first, month_first = (f"%d{mark}%m{mark}%Y",), (f"%m{mark}%d{mark}%Y",)
    found, days, months, either = one_row(
        table.database,
        rf"""SELECT count(*), count(by_day) FILTER (by_month IS NULL),
            count(by_month) FILTER (by_day IS NULL), min(cell) FILTER (by_day <> by_month)
        FROM (SELECT cell, {_spelled("cell", day_first)} AS by_day,
                {_spelled("cell", month_first)} AS by_month
              FROM (SELECT DISTINCT cell FROM odd_times
                    WHERE regexp_matches(cell, '^\s*\d\d?[{mark}]\d')))""",
    )
    if not found:
        return ()
    day_is_usual = mark == "."
    if either and ((days and months) or not (days or months or day_is_usual)):
        mixed = ", and the file has both orders" if days else ""
        raise InputError(
            f"the time {either!r} may have the day or the month first{mixed}: "
            "give --time-format, such as '%d/%m/%Y' or '%m/%d/%Y %H:%M'"
        )
    return month_first if months > days else day_first


def _refuse_many_unreadable(table: Table, dates: tuple[str, ...]) -> None:
    count, example = one_row(
        table.database,
        f"""SELECT sum(times), min(cell)
        FROM (SELECT cell, count(*) AS times FROM odd_times GROUP BY cell)
        WHERE {_millis(Column("", "cell"), None, dates)} IS NULL""",
    )
    if table.is_many(count or 0):
        raise InputError(
            f"{count:,} times cannot be read, such as {example!r:.60}: write all in one way, "
            "and give its pattern to --time-format, such as '%d/%m/%y %H:%M'"
        )


def _check_format(table: Table, time_format: str) -> None:
    if time_format in _EPOCH_UNITS:
        return
    if "%" not in time_format:
        raise SettingsError(
            f"--time-format must be one of {', '.join(_EPOCH_UNITS)}, or a pattern such as "
            f"'%d/%m/%Y %H:%M', not {time_format!r}"
        )
    try:
        one_row(table.database, f"SELECT try_strptime('', {literal(time_format)}) IS NULL")
    except duckdb.Error as error:
        raise SettingsError(f"--time-format: {first_line(error)}") from None
