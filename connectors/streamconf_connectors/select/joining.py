"""Features joined to their labels by id. The database spills what memory cannot hold."""

import time
from collections.abc import Callable
from pathlib import Path

from streamconf.errors import InputError
from streamconf.settings import require_known
from streamconf_connectors.files.database import (
    Database,
    file_literal,
    json_pointer,
    one_row,
)
from streamconf_connectors.files.reader import MAX_COLUMNS
from streamconf_connectors.files.table import MOST_STRAYS, Column, Table
from streamconf_connectors.select.job import SelectJob, TooFewRowsError
from streamconf_connectors.select.source import Source
from streamconf_connectors.select.topics import ROLES, copy_records

_FIELDS = """{id: 'VARCHAR', time: 'BIGINT', actual: 'DOUBLE', place: 'BIGINT[]', key: 'VARCHAR',
    features: 'JSON'}"""
_OWN_TYPES = {"actual": "DOUBLE", "id": "VARCHAR", "key": "VARCHAR", "time": "BIGINT"}
_NESTED = "('OBJECT', 'ARRAY')"


def read_topics(
    database: Database, job: SelectJob, scratch: Path, progress: Callable[[float], None]
) -> Source:
    assert job.config
    since = round(time.time() * 1000) - job.last_millis
    skipped = copy_records(job.config, since, scratch, progress)
    predictions, labels = (_first_of_each_id(database, role, scratch / role) for role in ROLES)
    database.execute("""
        CREATE TABLE joined AS
        SELECT id, key, predictions.time, coalesce(predictions.actual, labels.actual) AS actual,
            features
        FROM predictions LEFT JOIN (SELECT id, actual FROM labels) AS labels USING (id)
        WHERE coalesce(predictions.actual, labels.actual) IS NOT NULL;
        DROP TABLE predictions; DROP TABLE labels
    """)
    (joined,) = one_row(database, "SELECT count(*) FROM joined")
    if not joined:
        causes = "".join(f"; {count:,} {cause}" for cause, count in skipped.items())
        hint = ". Are the --*-field settings those of the service?" if skipped else ""
        raise TooFewRowsError(
            f"too few rows: none in {job.source_name} has both features and a label "
            f"({predictions:,} with features; {labels:,} labels{causes}){hint}"
        )
    skipped["without a label"] = predictions - joined
    table = _spread_features(database, job)
    skipped["with a feature of another type than usual"] = joined - table.aggregate("count(*)")[0]
    target, id_, key, moment = map(_own, _OWN_TYPES)
    return Source(table, target, id_, (key,), moment, "ms", ".", dict(+skipped))


def _own(field: str) -> str:
    """A name that no feature is likely to share."""
    return f"the record's {field}"


def _first_of_each_id(database: Database, role: str, file: Path) -> int:
    lines = f"read_json({file_literal(file)}, format = 'newline_delimited', columns = {_FIELDS})"
    database.execute(f"""
        CREATE TABLE {role} AS FROM {lines} SEMI JOIN (
            SELECT min(place) AS place FROM {lines} GROUP BY id) USING (place)
    """)
    file.unlink()
    return int(one_row(database, f"SELECT count(*) FROM {role}")[0])


def _spread_features(database: Database, job: SelectJob) -> Table:
    """A column for each feature. Rows that a hosted model could not answer are left out."""
    counts = database.execute(f"""
        SELECT name, count_if(type SIMILAR TO '.*INT|DOUBLE'), count_if(type = 'VARCHAR'),
            count_if(type = 'BOOLEAN'), count_if(type IN {_NESTED})
        FROM (SELECT unnest(json_keys(features)) AS name,
                unnest(json_type(features, '$.*')) AS type FROM joined)
        GROUP BY name ORDER BY name LIMIT {MAX_COLUMNS + 1}
    """).fetchall()
    if len(counts) > MAX_COLUMNS:
        raise InputError(f"the records have over {MAX_COLUMNS:,} different features")
    names = [name for name, *_ in counts]
    require_known([*job.features, *job.categorical], names)
    columns = {_own(name): Column(name, name, kind) for name, kind in _OWN_TYPES.items()}
    cells, strings, tests = list(_OWN_TYPES), set(), ["true"]
    for index, (name, numbers, texts, flags, nested) in enumerate(counts, 1):
        columns[name] = Column(name, f"c{index}")
        kind, cell = f"json_type(features, {json_pointer(name)})", f"cells[{index}]"
        is_text = texts > MOST_STRAYS * numbers or (texts and name in job.categorical)
        if is_text:
            strings.add(f"c{index}")
            if numbers:
                cell = f"if({kind} = 'DOUBLE', regexp_replace({cell}, '[.]0$', ''), {cell})"
        cells.append(f"{cell} AS c{index}")
        is_used = name in (job.features or names) and name not in job.exclude
        if is_used and 0 < nested <= MOST_STRAYS * (numbers + texts + flags):
            tests.append(f"coalesce({kind} NOT IN {_NESTED}, true)")
        if is_used and texts and not is_text:
            tests.append(f"{kind} IS DISTINCT FROM 'VARCHAR'")
    pointers = ", ".join(map(json_pointer, names or [""]))
    database.execute(f"""
        CREATE TABLE source AS SELECT {", ".join(cells)}
        FROM (SELECT *, json_extract_string(features, [{pointers}]) AS cells
              FROM joined WHERE {" AND ".join(tests)});
        DROP TABLE joined
    """)
    return Table(database, columns, strings=frozenset(strings))
