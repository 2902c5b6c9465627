"""Times that are written as plain numbers."""

from streamconf.errors import InputError
from streamconf_connectors.files.database import Database, one_row

EPOCH_UNITS = {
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


def epoch(text: str, unit: str) -> str:
    return f"TRY_CAST(TRY_CAST({text} AS DOUBLE) {EPOCH_UNITS[unit]} AS BIGINT)"


def refuse_other_numbers(database: Database, cells: str) -> None:
    """Any number can be read as epoch milliseconds, so a wrong unit would go unnoticed.

    `cells` is a table of each `cell` and its `number`.
    """
    counts = (f"count(*) FILTER ({test})" for test in _OTHER_NUMBERS.values())
    numbers, rounded, example, *found = one_row(
        database,
        rf"""SELECT count(*), count(*) FILTER (regexp_matches(cell, '^\d[.]\d{{1,5}}E[+]')),
            min(cell), {", ".join(counts)} FROM {cells} WHERE number IS NOT NULL""",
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
