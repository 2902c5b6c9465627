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


def _first_header(lines: Sequence[str], wanted: Sequence[str]) -> Header:
    """The first line that names most of the wanted columns, so that titles are passed over.

    DuckDB's own guess is thrown by one ragged row, and can take rows for comments and drop them.
    """
    sought = set(map(_loosely, wanted))
    best, best_rank = None, (-1, 0)
    for number, line in enumerate(lines, 1):
        for separator in SEPARATORS if line.strip() else "":
            names = _split(line, separator)
            found = sought.intersection(map(_loosely, names))
            if found == sought:
                return Header(number, separator, names)
            if (len(found), len(names)) > best_rank:
                best, best_rank = Header(number, separator, names), (len(found), len(names))
    if best is None:
        raise InputError("the file is empty")
    if "\0" in "".join(best.names):
        raise InputError("the file is not UTF-8 text: save it as CSV, or give --encoding utf-16")
    return best


def read_header(text: TextIO, wanted: Sequence[str]) -> Header:
    """Of the lines that name all the wanted columns, that with the most words.

    A title may well have the names of a few columns in it.
    """
    lines = [text.readline(MAX_LINE_BYTES) for _ in range(MAX_HEADER_LINE)]
    best = _first_header(lines, wanted)
    sought = set(map(_loosely, wanted))
    for number, line in enumerate(lines, 1):
        for separator in SEPARATORS:
            names = _split(line, separator)
            if sought <= set(map(_loosely, names)) and _words(names) > _words(best.names):
                best = Header(number, separator, names)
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
