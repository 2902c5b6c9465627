"""Loading CSV, JSON Lines and Parquet files."""

import gzip
import shutil
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

import duckdb

from streamconf.errors import InputError, SettingsError
from streamconf_connectors.files.database import (
    Database,
    file_literal,
    first_line,
    identifier,
    literal,
)
from streamconf_connectors.files.header import MAX_LINE_BYTES, find_column, read_header
from streamconf_connectors.files.table import Column, Table

_PARQUET_SUFFIXES = {".parquet", ".pq"}
_JSON_SUFFIXES = {".jsonl", ".ndjson", ".json"}
_MAX_ORIGINAL_LENGTH = 10_000


def read_table(
    database: Database, path: Path, wanted: Sequence[str], scratch: Path, encoding: str | None
) -> Table:
    """Load the wanted columns of a file, whose suffix gives its format. The default is CSV."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    copy = scratch / "input"
    database.execute("CREATE TABLE malformed (line BIGINT, detail VARCHAR, original VARCHAR)")
    try:
        if suffix in _PARQUET_SUFFIXES:
            return _read_parquet(database, path, wanted)
        with _open_text(path, encoding) as text:
            read = _read_json_lines if suffix in _JSON_SUFFIXES else _read_csv
            return read(database, text, wanted, copy)
    except (duckdb.Error, EOFError, UnicodeError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"cannot read {path}: {first_line(error)}") from None
    finally:
        copy.unlink(missing_ok=True)


def _read_parquet(database: Database, path: Path, wanted: Sequence[str]) -> Table:
    scan = f"read_parquet({file_literal(path)}, hive_partitioning = false)"
    names, types, *_ = zip(*database.execute(f"DESCRIBE FROM {scan}").fetchall(), strict=True)
    columns = _columns(wanted, names, types)
    cells = {f"{identifier(each.name)} AS {each.sql}" for each in columns.values()}
    database.execute(f"CREATE TABLE source AS SELECT {', '.join(cells)} FROM {scan}")
    return Table(database, columns)


def _read_csv(database: Database, text: TextIO, wanted: Sequence[str], copy: Path) -> Table:
    header = read_header(text, wanted)
    columns = _columns(wanted, header.names)
    fields = [f"c{index}" for index in range(len(header.names))]
    has_content = " OR ".join(f"ltrim({field}) <> ''" for field in fields)
    scan = _scan(text, copy, fields, header.separator, quote='"')
    database.execute(f"""
        CREATE TABLE source AS SELECT {", ".join({each.sql for each in columns.values()})}
        FROM {scan}
        WHERE {has_content}
    """)
    _collect_malformed(database, header.line, header.separator)
    return Table(database, columns, header.separator)


def _read_json_lines(database: Database, text: TextIO, wanted: Sequence[str], copy: Path) -> Table:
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
    columns = _columns(wanted, [name for (name,) in found])
    names = {column.sql: column.name for column in columns.values()}
    pointers = [
        literal("/" + name.replace("~", "~0").replace("/", "~1")) for name in names.values()
    ]
    database.execute(f"""
        CREATE TABLE source AS
        SELECT {", ".join(f"cells[{index}] AS {sql}" for index, sql in enumerate(names, 1))}
        FROM (SELECT json_extract_string(text, [{", ".join(pointers)}]) AS cells
              FROM lines WHERE names IS NOT NULL);
        DROP TABLE lines
    """)
    return Table(database, columns)


def _columns(
    wanted: Sequence[str], names: Sequence[str], types: Sequence[str] = ()
) -> dict[str, Column]:
    positions = {name: find_column(name, names) for name in wanted}
    return {
        name: Column(names[index], f"c{index}", types[index] if types else "VARCHAR")
        for name, index in positions.items()
    }


def _open_text(path: Path, encoding: str | None) -> TextIO:
    """Bytes that do not decode are passed on, so that only their rows are rejected."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        return opener(path, "rt", encoding=encoding or "utf-8-sig", errors="surrogateescape")
    except LookupError:
        raise SettingsError(f"--encoding {encoding!r} is not a known text encoding") from None


def _scan(text: TextIO, copy: Path, fields: Sequence[str], separator: str, quote: str) -> str:
    """SQL that reads the rest of `text`.

    It reads a plain copy: DuckDB takes mixed line ends only in a mode that hides surplus fields.
    """
    with copy.open("w", encoding="utf-8", errors="surrogateescape", newline="\n") as plain:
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
