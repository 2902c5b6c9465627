"""Finding the columns that the user named."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple, TextIO

from streamconf.errors import InputError

SEPARATORS = ",;\t|"
MAX_HEADER_LINE = 50
MAX_LINE_BYTES = 2_000_000
_MOST_NAMES_SHOWN = 60


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]
    below: str = ""
    """What has been read past it."""


def read_header(text: TextIO, wanted: Sequence[str]) -> Header:
    """The line that names most of the wanted columns, so that titles are passed over.

    Of those that name all, it is the one with the most words: a title may well name a few columns.
    DuckDB's own guess is thrown by one ragged row, and can take rows for comments and drop them.
    """
    lines = [text.readline(MAX_LINE_BYTES) for _ in range(MAX_HEADER_LINE)]
    sought = set(map(_loosely, wanted))

    def lacking(header: Header) -> int:
        return len(sought.difference(map(_loosely, header.names)))

    def rank(header: Header) -> tuple[int, int]:
        count = lacking(header)
        return -count, len(header.names) if count else _words(header.names)

    headers = (
        Header(number, separator, _split(line, separator))
        for number, line in enumerate(lines, 1)
        if line.strip()
        for separator in SEPARATORS
    )
    best = max(headers, key=rank, default=None)
    if best is None:
        raise InputError("the file is empty")
    if lacking(best) and "\0" in "".join(best.names):
        raise InputError("the file is not UTF-8 text: save it as CSV, or give --encoding utf-16")
    return best._replace(below="".join(lines[best.line :]))


def _words(names: Sequence[str]) -> int:
    return sum(any(map(str.isalpha, name)) for name in names)


def find_column(name: str, names: Sequence[str]) -> int:
    """The position of a column. Case, spaces, `_` and `-` count only to tell two apart."""
    exact = [index for index, each in enumerate(names) if each == name]
    loose = [index for index, each in enumerate(names) if _loosely(each) == _loosely(name)]
    matches = exact or loose
    if len(matches) == 1:
        return matches[0]
    problem = f"{len(matches)} columns are" if matches else "no column is"
    shown = ", ".join(f"{each!r:.80}" for each in names[:_MOST_NAMES_SHOWN])
    more = ", ..." if len(names) > _MOST_NAMES_SHOWN else ""
    raise InputError(f"{problem} named {name!r}. The file has: {shown or 'none'}{more}")


def _split(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return []


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFC", name)).casefold()
