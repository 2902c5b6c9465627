"""Copying the recent records of the input topics to disk, without a consumer group."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec

from streamconf.errors import SettingsError
from streamconf.monitor.records import Label, Prediction, key_text
from streamconf_connectors.kafka.client import (
    BrokerError,
    Cluster,
    Edge,
    Messages,
    Partition,
    connect,
)
from streamconf_connectors.service.config import Config
from streamconf_connectors.service.decode import Unreadable, decode
from streamconf_connectors.service.fields import parsers

ROLES = ("predictions", "labels")


def copy_records(
    config: Config, since: int, folder: Path, progress: Callable[[float], None]
) -> Counter[str]:
    """Write one file of JSON Lines for each role, and count the messages that are of no use."""
    roles = {config.service.topic(role): role for role in ROLES}
    parse, encoder = parsers(config.fields), msgspec.json.Encoder()
    skipped: Counter[str] = Counter()
    for role in ROLES:
        (folder / role).touch()
    with closing(connect(config.kafka)) as cluster:
        spans = _spans(cluster, list(roles), since)
        patience = config.kafka.connect_millis / 1000
        for partition, messages in _read(cluster, spans, patience, progress):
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
                    lines.append(_line(record, partition, offset))
            with (folder / role).open("ab") as file:
                file.write(encoder.encode_lines(lines))
    return skipped


def _line(record: Prediction | Label, partition: Partition, offset: int) -> dict[str, Any]:
    line = {"id": str(record.id), "time": record.time, "actual": record.actual}
    line["place"] = [partition.partition, offset]
    if isinstance(record, Prediction):
        line |= {"key": key_text(record.key), "features": record.features}
    return line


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
    return {each: span for each, start in starts.items() if (span := range(start, ends[each]))}


def _read(
    cluster: Cluster,
    spans: Mapping[Partition, range],
    patience: float,
    progress: Callable[[float], None],
) -> Iterator[tuple[Partition, Messages]]:
    if not spans:
        return
    left = {partition: len(span) for partition, span in spans.items()}
    total, deadline = sum(left.values()), time.monotonic() + patience
    with closing(cluster.reader({each: span.start for each, span in spans.items()})) as reader:
        while before := sum(left.values()):
            progress(1 - before / total)
            yield from reader.poll(0.2).items()
            # By position, since aborted records and commit markers take offsets too.
            for partition in [each for each, count in left.items() if count]:
                left[partition] = max(spans[partition].stop - reader.position(partition), 0)
                reader.set_paused(partition, not left[partition])
            if sum(left.values()) < before:
                deadline = time.monotonic() + patience
            elif time.monotonic() > deadline:
                raise BrokerError(f"Kafka sent nothing for {patience:g} s, with records to come")
