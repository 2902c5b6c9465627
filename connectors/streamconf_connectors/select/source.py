"""Labelled rows in the database, as they came from a file or from Kafka."""

from dataclasses import dataclass
from pathlib import Path

from streamconf.errors import InputError
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.files.reader import read_table
from streamconf_connectors.files.table import Table
from streamconf_connectors.select.job import SelectJob


@dataclass(frozen=True)
class Source:
    """The fields from `target` to `time` are names among the table's columns."""

    table: Table
    target: str
    id: str | None
    key: tuple[str, ...]
    time: str | None
    time_format: str | None
    decimal: str | None
    skipped: dict[str, int]
    """How many rows or messages are not in the table, by cause."""
    malformed: int = 0
    """How many of those count against the limit on unreadable rows."""


def read_file(database: Database, job: SelectJob, scratch: Path) -> Source:
    assert job.file
    assert job.target
    named = [job.target, job.id, *job.key, job.time, *job.exclude, *job.categorical, *job.features]
    wanted = [name for name in named if name is not None]
    table = read_table(database, job.file, wanted, scratch, job.encoding, others=True)
    malformed, line, detail = one_row(
        database, "SELECT count(*), min(line), arg_min(detail, line) FROM malformed"
    )
    if malformed and table.aggregate("count(*)") == (0,):
        raise InputError(f"the file has no row that can be read. Line {line}: {detail}")
    skipped = {f"malformed, first at line {line}: {detail}": malformed} if malformed else {}
    return Source(
        table,
        job.target,
        job.id,
        job.key,
        job.time,
        job.time_format,
        job.decimal,
        skipped,
        malformed,
    )
