"""The columns of a file, loaded into DuckDB as they were written."""

from dataclasses import dataclass
from typing import Any

from streamconf_connectors.files.database import Database, literal, one_row

MOST_STRAYS = 0.05  # the share of a column, or of the rows, that may be unreadable
FEW_ROWS = 5
_MISSING_WORDS = ("", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n")


@dataclass(frozen=True)
class Column:
    name: str
    sql: str
    """Its name in the table `source`. Users' own names stay out of queries."""
    type: str = "VARCHAR"

    @property
    def text(self) -> str:
        return f"CAST({self.sql} AS VARCHAR)"

    @property
    def is_bare(self) -> str:
        """SQL: whether it is ASCII without padding. Asking costs much less than tidying."""
        text = self.text
        is_padded = f"starts_with({text}, ' ') OR ends_with({text}, ' ')"
        return f"(strlen({text}) = length({text}) AND NOT ({is_padded}))"

    @property
    def is_missing(self) -> str:
        words = ", ".join(map(literal, _MISSING_WORDS))
        trimmed = f"if({self.is_bare}, {self.text}, trim({self.text}))"
        return f"coalesce(lower({trimmed}) IN ({words}), true)"


@dataclass(frozen=True)
class Table:
    """Two tables in the database, and the means to write SQL over them.

    `source` has the wanted columns of each row that is not empty, in file order (`rowid`).
    `malformed (line, detail, original)` has the lines that could not be cut into columns.
    """

    database: Database
    columns: dict[str, Column]
    """By the name that was asked for."""
    separator: str | None = None
    """Set for CSV only."""
    strings: frozenset[str] = frozenset()
    """The columns that the source itself marks as text, by `sql`. JSON gives them on request."""

    def text(self, name: str) -> str:
        """SQL for a column as text. In CSV, padding and the form of accents mean nothing."""
        column = self.columns[name]
        tidy = f"if({column.is_bare}, {column.sql}, nfc_normalize(trim({column.sql})))"
        return f"nullif({tidy}, '')" if self.separator else column.text

    def original(self) -> str:
        """SQL for a row's cells as a JSON object."""
        cells = {literal(column.name): column.text for column in self.columns.values()}
        return f"json_object({', '.join(f'{name}, {cell}' for name, cell in cells.items())})"

    def is_many(self, rows: int) -> bool:
        """Whether so many bad rows are the way the file was saved, and no strays."""
        return rows > FEW_ROWS and rows > MOST_STRAYS * self.aggregate("count(*)")[0]

    def aggregate(self, *expressions: str) -> tuple[Any, ...]:
        return one_row(self.database, f"SELECT {', '.join(expressions)} FROM source")
