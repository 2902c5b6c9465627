"""A private DuckDB database that can outgrow memory, and the quoting of what goes into its SQL."""

import glob
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import duckdb

from streamconf.errors import InputError

Database: TypeAlias = duckdb.DuckDBPyConnection

MEMORY_LIMIT = "1GB"
MAX_THREADS = 4  # each needs its own share of the memory limit
_SLOW_COMPRESSION = "alp,alprd,dict_fsst,dictionary,fsst,rle,roaring,zstd"


@contextmanager
def open_database(scratch: Path) -> Iterator[Database]:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "memory_limit": MEMORY_LIMIT,
        "temp_directory": str(scratch / "spill"),
    }
    with closing(duckdb.connect(config=config)) as database:
        (threads,) = one_row(database, "SELECT current_setting('threads')")
        database.execute(f"SET threads = {min(threads, MAX_THREADS)}")
        database.execute("SET TimeZone = 'UTC'; SET Calendar = 'gregorian'")
        database.execute("SET enable_progress_bar = false; SET python_enable_replacements = false")
        try:
            yield database
        except (duckdb.OperationalError, duckdb.FatalException) as error:  # such as a full disk
            raise InputError(first_line(error)) from None


def keep_tables_on_disk(database: Database, scratch: Path) -> None:
    """A table in a file is written once. One that spills is written again after every scan."""
    database.execute(f"""
        SET fsync_mode = 'NONE';
        SET disabled_compression_methods = '{_SLOW_COMPRESSION}';
        PRAGMA disable_checkpoint_on_shutdown;
        ATTACH {literal(str(scratch / "tables"))} AS tables (RECOVERY_MODE no_wal_writes);
        USE tables
    """)


def one_row(database: Database, query: str) -> tuple[Any, ...]:
    [row] = database.execute(query).fetchall()
    return tuple(row)


def first_line(error: Exception) -> str:
    """DuckDB goes on to quote the SQL, which the user did not write."""
    return str(error).partition("\n")[0]


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def json_pointer(name: str) -> str:
    """SQL for the path to one field of a JSON object."""
    return literal("/" + name.replace("~", "~0").replace("/", "~1"))


def file_literal(path: Path) -> str:
    """A path that DuckDB's readers take as one local file, never as a pattern or a URL."""
    return literal(glob.escape(str(path.resolve())))
