"""Labelled rows in the database, as they came from a file or from Kafka."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import msgspec

from streamconf.errors import InputError, SettingsError
from streamconf.monitor import Input, Prediction, key_text
from streamconf.settings import require_known
from streamconf.times import epoch_millis
from streamconf_connectors.files.database import Database, file_literal, json_pointer, one_row
from streamconf_connectors.files.reader import MAX_COLUMNS, read_table
from streamconf_connectors.files.table import MOST_STRAYS, Column, Table
from streamconf_connectors.kafka.client import Cluster, Edge, Partition, connect, read_spans
from streamconf_connectors.select.job import SelectJob, TooFewRowsError
from streamconf_connectors.service.config import Config
from streamconf_connectors.service.decode import Unreadable, decode
from streamconf_connectors.service.fields import parsers

_FIELDS = """{id: 'VARCHAR', time: 'BIGINT', actual: 'DOUBLE', place: 'BIGINT[]', key: 'VARCHAR',
    features: 'JSON', moment: 'VARCHAR'}"""
_OWN_TYPES = {"actual": "DOUBLE", "id": "VARCHAR", "key": "VARCHAR", "time": "BIGINT"}
_NESTED = "('OBJECT', 'ARRAY')"
ROLES = ("predictions", "labels")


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
    roles = job.target, job.id, job.key, job.time
    return Source(table, *roles, job.time_format, job.decimal, skipped, malformed)


def read_topics(
    database: Database, job: SelectJob, scratch: Path, progress: Callable[[float], None]
) -> Source:
    """Features joined to their final labels. The database spills what memory cannot hold."""
    assert job.config
    since = round(time.time() * 1000) - job.last_millis
    skipped = copy_records(job.config, since, scratch, progress)
    predictions, labels = (_one_of_each(database, role, scratch / role) for role in ROLES)
    database.execute("""
        CREATE TABLE joined AS
        SELECT predictions.id, predictions.key, predictions.time, predictions.features,
            coalesce(by_id.actual, by_moment.actual, predictions.actual) AS actual
        FROM predictions LEFT JOIN labels AS by_id ON by_id.id = predictions.id
            LEFT JOIN labels AS by_moment ON by_moment.moment = predictions.moment
        WHERE coalesce(by_id.actual, by_moment.actual, predictions.actual) IS NOT NULL;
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


def _one_of_each(database: Database, role: str, file: Path) -> int:
    """The first prediction of an id, and the last label of an id or a moment."""
    place, subject = ("max(place)", "id, moment") if role == "labels" else ("min(place)", "id")
    lines = f"read_json({file_literal(file)}, format = 'newline_delimited', columns = {_FIELDS})"
    database.execute(f"""
        CREATE TABLE {role} AS FROM {lines} SEMI JOIN (
            SELECT {place} AS place FROM {lines} GROUP BY {subject}) USING (place)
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


def copy_records(
    config: Config, since: int, folder: Path, progress: Callable[[float], None]
) -> Counter[str]:
    """Write a JSON Lines file for each role, with no consumer group. Count unusable messages."""
    roles = {config.service.topic(role): role for role in ROLES}
    parse, encoder = parsers(config.fields), msgspec.json.Encoder()
    skipped: Counter[str] = Counter()
    for role in ROLES:
        (folder / role).touch()
    with closing(connect(config.kafka)) as cluster:
        spans = _spans(cluster, list(roles), since)
        patience = config.kafka.connect_millis / 1000
        for partition, messages in read_spans(cluster, spans, patience, progress):
            role, lines = roles[partition.topic], []
            records = decode(parse[role], messages)
            for offset, stamp, record in zip(*messages[:2], records, strict=True):
                if stamp < since or offset not in spans[partition]:
                    continue
                if isinstance(record, Unreadable):
                    skipped[f"unreadable {role} ({record.reason})"] += 1
                elif isinstance(record, Prediction) and record.features is None:
                    skipped[f"predictions without `{config.fields.features_field}`"] += 1
                else:
                    lines.append(_as_line(record) | {"place": [partition.partition, offset]})
            with (folder / role).open("ab") as file:
                file.write(encoder.encode_lines(lines))
    return skipped


def _as_line(record: Input) -> dict[str, object]:
    made, key, moment = epoch_millis(record.time), key_text(record.key), None
    id_ = None if record.id in (None, "") else str(record.id)
    if record.target_time is not None:
        moment = repr((key, epoch_millis(record.target_time)))
    line = {"id": id_, "time": made, "actual": record.actual}
    if not isinstance(record, Prediction):
        return line | {"moment": None if id_ else moment}
    id_ = id_ or f"{moment} at {made}"
    return line | {"id": id_, "moment": moment, "key": key, "features": record.features}


def _spans(cluster: Cluster, topics: list[str], since: int) -> dict[Partition, range]:
    """The ends are fixed first, so that the job finishes however fast records come."""
    existing = cluster.topics()
    for topic in topics:
        if topic not in existing:
            raise SettingsError(
                f"there is no topic {topic}: check --name, --predictions-topic and --labels-topic"
            )
    partitions = [Partition(name, n) for name in topics for n in range(existing[name].partitions)]
    ends = cluster.offsets(partitions, Edge.STABLE_END)
    starts = cluster.offsets_at(partitions, since)
    return {each: range(start, ends[each]) for each, start in starts.items()}
