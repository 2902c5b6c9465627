"""Journals of format version 1, which do not say what was served.

The intervals topic does. It was written in the same transactions, just before each entry.
Version 1 also knew no corrections: it rejected every label after an id's first.
"""

import logging
import math
from collections.abc import Generator, Iterator
from datetime import datetime
from typing import TypeAlias

import msgspec
import numpy as np
from xxhash import xxh3_128_digest

from streamconf import snapshots
from streamconf.monitor import Basis, Input, Prediction, Results, Served
from streamconf.times import epoch_millis
from streamconf_connectors.kafka.client import (
    TRANSACTION_MILLIS,
    Cluster,
    Partition,
    RefusedError,
    read_to_end,
)
from streamconf_connectors.service.shard import Inputs, Issued, Shard

log = logging.getLogger(__name__)
_USUAL_MILLIS = 10_000  # the most that usually lies between the timestamps of one transaction
_MAX_WAIT = "90d"  # its default
_EARLY_LABELS = 2  # the number of their queue in a snapshot

_Identity: TypeAlias = tuple[str, object]
"""A prediction's id and time. An id alone can be used again once it is forgotten."""


class _Band(msgspec.Struct):
    lower: float | None
    upper: float | None
    basis: str


class _Interval(_Band):
    id: str | int
    time: datetime
    model: str
    bands: list[_Band] = []


_decode = msgspec.json.Decoder(_Interval).decode


class IntervalRecovery:
    """Reads the intervals topic alongside the journal, from the time of its first entry."""

    def __init__(self, cluster: Cluster, partition: Partition) -> None:
        self._cluster, self._partition = cluster, partition
        self._messages: Generator[tuple[int, bytes], None, None] | None = None
        self._unclaimed: dict[_Identity, tuple[int, bytes]] = {}  # with timestamps, oldest first
        self._read_to = self._entries = self._computed = 0
        self._shard: Shard | None = None
        self._labelled: set[bytes] = set()  # the digests of ids

    def replay(self, shard: Shard, inputs: Inputs, timestamp: int, had_bad_control: bool) -> None:
        if shard is not self._shard:
            self._begin(shard)
        records, control = inputs.in_order(), inputs.control
        found = self._find(set(_identities(records).values()), timestamp)
        for part in self._parts(records):
            rows = _identities(part).items()
            intervals = {row: _decode(found[name]) for row, name in rows if name in found}
            issued = _as_issued(intervals, len(shard.monitor.settings.levels))
            repeats = self._repeats(part, shard)
            for results in shard.replay(Inputs.of(part, control), issued, had_bad_control, repeats):
                self._note_labelled(results)
                answered = (results.events.records[row] for row in results.answered.tolist())  # type: ignore[index]
                self._computed += sum(_identity(each) not in found for each in answered)
            control = []
        self._entries += 1

    def close(self) -> None:
        if self._messages:
            self._messages.close()
        facts = {"topic": self._partition.topic, "entries": self._entries}
        if self._computed:
            message = "served intervals are gone from their topic, and were computed anew"
            log.warning(message, extra=facts | {"intervals": self._computed})
        elif self._entries:
            log.info("read what a version 1 journal served", extra=facts)

    def _begin(self, shard: Shard) -> None:
        monitor, self._shard, self._labelled = shard.monitor, shard, set()
        if monitor.settings.max_wait is None:  # until the worker's own settings are adopted
            monitor.adopt(msgspec.structs.replace(monitor.settings, max_wait=_MAX_WAIT))
        if monitor.counts().early_labels:  # the only ones in a snapshot that could be corrected
            slots = snapshots.unpack("Monitor", monitor.snapshot())[1]["join.ids.slots"]
            early = slots["digest"][slots["queue"] == _EARLY_LABELS]
            self._labelled = set(early.view("V16").tolist())

    def _parts(self, records: list[Input]) -> Iterator[list[Input]]:
        """Cut so that the state at a part's start says whether each of its labels is a repeat."""
        start, in_doubt = 0, set[bytes]()
        for row, each in enumerate(records):
            digest = _digest(each)
            if digest in in_doubt and type(each) is not Prediction:
                yield records[start:row]
                start, in_doubt = row, set()
            if each.actual is not None or digest in self._labelled:
                in_doubt.add(digest)
        yield records[start:]

    def _repeats(self, records: list[Input], shard: Shard) -> list[int]:
        """The labels for ids that have one. A value beyond the limits was rejected for that."""
        least, most = shard.monitor.settings.minimum, shard.monitor.settings.maximum
        return [
            row
            for row, each in enumerate(records)
            if type(each) is not Prediction
            and isinstance(each.actual, float)
            and (least is None or each.actual >= least)
            and (most is None or each.actual <= most)
            and _digest(each) in self._labelled
        ]

    def _note_labelled(self, results: Results) -> None:
        events, paired = results.events, set(results.pairs["row"].tolist())
        is_label = events.is_label
        for row in np.flatnonzero(results.statuses == 0).tolist():
            if is_label[row] or row in paired:
                self._labelled.add(events.id_digest(row))
            else:  # the id may have been forgotten, and is in use again
                self._labelled.discard(events.id_digest(row))

    def _find(self, wanted: set[_Identity], timestamp: int) -> dict[_Identity, bytes]:
        if not wanted or self._messages:
            return self._read_on(wanted, timestamp)
        for margin in (_USUAL_MILLIS, TRANSACTION_MILLIS):
            if self._messages:
                self._messages.close()
            self._messages, self._read_to = self._read_from(timestamp - margin), 0
            if len(found := self._read_on(wanted, timestamp)) == len(wanted):
                break
        return found

    def _read_on(self, wanted: set[_Identity], timestamp: int) -> dict[_Identity, bytes]:
        unclaimed, oldest = self._unclaimed, timestamp - _USUAL_MILLIS
        found = {name: unclaimed.pop(name)[1] for name in wanted if name in unclaimed}
        # A rejected prediction has no interval, so the search ends with the transaction.
        while len(found) < len(wanted) and self._read_to <= timestamp + _USUAL_MILLIS:
            if not self._messages or not (message := next(self._messages, None)):
                break
            self._read_to, value = message
            try:
                interval = _decode(value)
            except msgspec.DecodeError:
                continue  # another producer's
            name = str(interval.id), epoch_millis(interval.time)
            if name in wanted:
                found[name] = value
            elif self._read_to >= oldest:
                unclaimed[name] = message
        # Other tasks may write to the same partition, and their intervals are never claimed.
        if unclaimed and next(iter(unclaimed.values()))[0] < timestamp - TRANSACTION_MILLIS:
            self._unclaimed = {name: each for name, each in unclaimed.items() if each[0] >= oldest}
        return found

    def _read_from(self, timestamp: int) -> Generator[tuple[int, bytes], None, None]:
        try:
            for start in self._cluster.offsets_at([self._partition], timestamp).values():
                for each in read_to_end(self._cluster, self._partition, start):
                    values = (value or b"" for value in each.values)
                    yield from zip(each.timestamps, values, strict=True)
        except RefusedError as error:
            log.warning(f"cannot read {self._partition}", extra={"error": str(error)})


def _digest(record: Input) -> bytes:
    return xxh3_128_digest(str(record.id).encode())


def _identity(prediction: Input) -> _Identity:
    return str(prediction.id), prediction.time


def _identities(records: list[Input]) -> dict[int, _Identity]:
    return {row: _identity(each) for row, each in enumerate(records) if type(each) is Prediction}


def _as_issued(intervals: dict[int, _Interval], levels: int) -> Issued:
    bands = [band for each in intervals.values() for band in each.bands or [each]]
    bases, shape = Basis.names(), (len(intervals), levels)
    lower = [-math.inf if band.lower is None else band.lower for band in bands]
    upper = [math.inf if band.upper is None else band.upper for band in bands]
    served = Served(
        [each.model for each in intervals.values()],
        np.reshape(lower, shape),
        np.reshape(upper, shape),
        np.array([bases.index(band.basis) for band in bands], np.uint8).reshape(shape),
    )
    return Issued.of([(np.array(list(intervals), int), served)])
