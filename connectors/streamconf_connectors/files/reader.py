"""Loading CSV, JSON Lines and Parquet files."""

import codecs
import gzip
import shutil
import zlib
from collections.abc import Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import TextIO

import duckdb

from streamconf.errors import InputError, SettingsError
from streamconf_connectors.files.database import (
    Database,
    file_literal,
    first_line,
    identifier,
    json_pointer,
    literal,
    one_row,
)
from streamconf_connectors.files.header import MAX_LINE_BYTES, find_column, read_header
from streamconf_connectors.files.table import Column, Table

MAX_COLUMNS = 2_500
_PARQUET_SUFFIXES = {".parquet", ".pq"}
_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_MAX_ORIGINAL_LENGTH = 10_000


def read_table(
    database: Database,
    path: Path,
    wanted: Sequence[str],
    scratch: Path,
    encoding: str | None,
    others: bool = False,
    with_strings: bool = False,
) -> Table:
    """Load the wanted columns of a file, whose suffix gives its format. The default is CSV.

    With `others`, every other column that has a name comes too. With that or `with_strings`,
    a table of JSON has its `strings`, which take another pass.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    copy = scratch / "input"
    database.execute("CREATE TABLE malformed (line BIGINT, detail VARCHAR, original VARCHAR)")
    try:
        if suffix in _PARQUET_SUFFIXES:
            return _read_parquet(database, path, wanted, others)
        with _open_text(path, encoding) as text:
            read_json = partial(_read_json_lines, with_strings=others or with_strings)
            read = read_json if suffix in _JSON_SUFFIXES else _read_csv
            return _require_decoded(read(database, text, wanted, others, copy))
    except (duckdb.Error, EOFError, UnicodeError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from None
    finally:
        copy.unlink(missing_ok=True)


def _require_decoded(table: Table) -> Table:
    """A wrong encoding would drop just the rows of the keys that have an accent."""
    count, line = one_row(
        table.database, "SELECT count(*), min(line) FROM malformed WHERE detail LIKE '%--encoding'"
    )
    if table.is_many(count):
        raise InputError(
            f"{count:,} lines are not valid text, the first being line {line}: "
            "give the file's --encoding, such as cp1252"
        )
    return table


def _read_parquet(database: Database, path: Path, wanted: Sequence[str], others: bool) -> Table:
    scan = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    names, types, *_ = zip(*database.execute(f"DESCRIBE FROM {scan}").fetchall(), strict=True)
    columns = _columns(wanted, others, names, types)
    cells = {f"{identifier(each.name)} AS {each.sql}" for each in columns.values()}
    database.execute(f"CREATE TABLE source AS SELECT {', '.join(cells)} FROM {scan}")
    strings = (each.sql for each in columns.values() if each.type.startswith(("VARCHAR", "ENUM")))
    return Table(database, columns, strings=frozenset(strings))


def _read_csv(
    database: Database, text: TextIO, wanted: Sequence[str], others: bool, copy: Path
) -> Table:
    header = read_header(text, wanted)
    columns = _columns(wanted, others, header.names)
    fields = [f"c{index}" for index in range(len(header.names))]
    has_content = " OR ".join(f"ltrim({field}) <> ''" for field in fields)
    scan = _scan(text, copy, fields, header.separator, quote='"', start=header.below)
    database.execute(f"""
        CREATE TABLE source AS SELECT {", ".join({each.sql for each in columns.values()})}
        FROM {scan}
        WHERE {has_content}
    """)
    _collect_malformed(database, header.line, header.separator)
    return Table(database, columns, header.separator)


def _read_json_lines(
    database: Database,
    text: TextIO,
    wanted: Sequence[str],
    others: bool,
    copy: Path,
    with_strings: bool,
) -> Table:
    # DuckDB's JSON reader can skip a bad line, but cannot say which it was or what it held.
    database.execute(f"""
        CREATE TABLE lines AS SELECT *, CASE WHEN json_valid(text) THEN
            CASE WHEN starts_with(ltrim(text, ' \t'), '{{') THEN json_keys(text) END END AS names
        FROM {_scan(text, copy, ["text"], separator="", quote="")}
    """)
    _collect_malformed(database, 0, "")
    _collect_non_objects(database)
    found = database.execute("SELECT DISTINCT unnest(names) FROM lines ORDER BY 1").fetchall()
    if not found:
        raise InputError("the file is not JSON Lines: no line holds one whole JSON object")
    columns = _columns(wanted, others, [name for (name,) in found])
    names = {column.sql: column.name for column in columns.values()}
    pointers = ", ".join(map(json_pointer, names.values()))
    strings = _json_strings(database, list(names), pointers) if with_strings else frozenset()
    database.execute(f"""
        CREATE TABLE source AS
        SELECT {", ".join(f"cells[{index}] AS {sql}" for index, sql in enumerate(names, 1))}
        FROM (SELECT json_extract_string(text, [{pointers}]) AS cells
              FROM lines WHERE names IS NOT NULL);
        DROP TABLE lines
    """)
    return Table(database, columns, strings=strings)


def _json_strings(database: Database, fields: Sequence[str], pointers: str) -> frozenset[str]:
    """The fields that have more strings than numbers."""
    leads = (
        f"count_if(types[{index}] = 'VARCHAR') > count_if(types[{index}] SIMILAR TO '.*INT|DOUBLE')"
        for index in range(1, len(fields) + 1)
    )
    types = f"SELECT json_type(text, [{pointers}]) AS types FROM lines WHERE names IS NOT NULL"
    return frozenset(
        compress(fields, one_row(database, f"SELECT {', '.join(leads)} FROM ({types})"))
    )


def _columns(
    wanted: Sequence[str], others: bool, names: Sequence[str], types: Sequence[str] = ()
) -> dict[str, Column]:
    positions = {name: find_column(name, names) for name in wanted}
    if others:
        if len(names) > MAX_COLUMNS:
            raise InputError(f"the file has {len(names):,} columns; the limit is {MAX_COLUMNS:,}")
        taken, plain = set(positions.values()), [name.strip() for name in names]
        rest = (name for index, name in enumerate(plain) if name and index not in taken)
        positions |= {name: find_column(name, plain) for name in rest}
    return {
        name: Column(names[index], f"c{index}", types[index] if types else "VARCHAR")
        for name, index in positions.items()
    }


def _open_text(path: Path, encoding: str | None) -> TextIO:
    """Bytes that do not decode are passed on, so that only their rows are rejected."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        if codecs.lookup(encoding or "utf-8").name == "utf-8":
            encoding = "utf-8-sig"
        return opener(path, "rt", encoding=encoding, errors="surrogateescape")
    except LookupError:
        raise SettingsError(f"--encoding {encoding!r} is not a known text encoding") from None


def _scan(
    text: TextIO, copy: Path, fields: Sequence[str], separator: str, quote: str, start: str = ""
) -> str:
    """SQL that reads `start` and the rest of `text`.

    It reads a plain copy: DuckDB takes mixed line ends only in a mode that hides surplus fields.
    """
    with copy.open("w", encoding="utf-8", errors="surrogateescape", newline="\n") as plain:
        plain.write(start)
        shutil.copyfileobj(text, plain)
    types = ", ".join(f"{field}: 'VARCHAR'" for field in fields)
    return f"""read_csv({file_literal(copy)}, columns = {{{types}}}, delim = {literal(separator)},
        quote = '{quote}', escape = '{quote}', header = false, auto_detect = false,
        hive_partitioning = false, store_rejects = true, max_line_size = {MAX_LINE_BYTES})"""


def _collect_malformed(database: Database, lines_above: int, separator: str) -> None:
    padding = literal(f" \n{separator}")
    database.execute(f"""
        INSERT INTO malformed
        SELECT line + {lines_above}, min(CASE error_type
            WHEN 'MISSING COLUMNS' THEN 'fewer fields than the header has'
            WHEN 'TOO MANY COLUMNS' THEN 'more fields than the header has'
            WHEN 'UNQUOTED VALUE' THEN 'a quote is out of place'
            WHEN 'INVALID ENCODING' THEN 'not valid text: see --encoding'
            ELSE lower(error_type::VARCHAR) END), trim(min(csv_line), chr(10))
        FROM reject_errors WHERE trim(csv_line, {padding}) <> '' GROUP BY line
    """)
    swallowing = "SELECT min(line) FROM malformed WHERE contains(original, chr(10))"
    [(line,)] = database.execute(f"{swallowing} AND contains(detail, 'quote')").fetchall()
    if line is not None:
        raise InputError(f"line {line} opens a quote that takes in the rows below it: close it")


def _collect_non_objects(database: Database) -> None:
    # Lines that are already malformed are not in `lines`, so they shift the numbers after them.
    database.execute(f"""
        INSERT INTO malformed
        SELECT place + 1 + coalesce(skipped, 0), 'not a JSON object on one line',
            left(text, {_MAX_ORIGINAL_LENGTH})
        FROM (SELECT rowid AS place, text FROM lines WHERE names IS NULL AND trim(text) <> '')
        ASOF LEFT JOIN (
            SELECT line - rank AS place, max(rank) AS skipped
            FROM (SELECT line, row_number() OVER (ORDER BY line) AS rank FROM malformed)
            GROUP BY ALL) USING (place)
    """)
