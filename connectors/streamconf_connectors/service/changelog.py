"""One partition of the state topic: a snapshot, then a journal entry for each later commit.

An entry holds the commit's input records, which are far smaller than the state that they touch, and
the intervals that were issued. Both kinds are containers of `streamconf.snapshots`, cut into pieces
that any broker accepts. An incremental snapshot's pieces lie between the entries that follow it.
"""

import io
import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, groupby, islice, takewhile
from operator import itemgetter
from typing import Any, TypeAlias

import msgspec
import numpy as np

from streamconf import snapshots
from streamconf.errors import SnapshotError
from streamconf_connectors.kafka.client import Cluster, Edge, Partition, Writer, read_to_end
from streamconf_connectors.service.migrations import IntervalRecovery
from streamconf_connectors.service.shard import BAD_CONTROL, Inputs, Issued, Shard

PIECE_BYTES = 2**19
MAX_INCREMENTAL_BYTES = 256 * 2**20  # an incremental snapshot is a copy of the state, in memory
_INCREMENTAL_PACE = 2  # times the bytes of the entries beside it
_PIECES_IN_MEMORY = 64
# A message's key says what it holds.
_SNAPSHOT, _ENTRY, _MORE = b"checkpoint", b"entry", b"more"
_INCREMENTAL, _INCREMENTAL_MORE, _INCREMENTAL_END = b"draft", b"draft-more", b"draft-end"

Message: TypeAlias = tuple[bytes, bytes]


class Progress(msgspec.Struct):
    """Where a task stands, apart from its `Shard`."""

    group: str
    offsets: dict[str, int]  # by topic
    commits: int = 0
    unreadable: dict[str, int] = {}  # by reason
    wrong_times: dict[str, int] = {}  # that the merge has found, by topic


class _EntryFacts(msgspec.Struct):
    progress: Progress
    inputs: Inputs
    models: list[str] | None = None  # of its `Issued`, which version 1 did not keep


class Changelog:
    """Each write returns an offset if all before it can be deleted, once it is committed."""

    def __init__(self, cluster: Cluster, partition: Partition) -> None:
        self._cluster, self.partition = cluster, partition
        self._snapshot_bytes = self._journal_bytes = self.bytes_written = 0
        self._unsent: Iterator[Message] | None = None  # of an incremental snapshot
        self._unsent_start = 0  # an offset, at or before its first piece

    def restore(self, intervals: Partition) -> tuple[Progress, Shard] | None:
        """The committed state, if any. Earlier writers must have been fenced."""
        progress, shard, is_empty, timestamps = None, None, True, deque[int]()
        with closing(IntervalRecovery(self._cluster, intervals)) as recovery:
            for kind, raw in _containers(self._read(timestamps)):
                is_empty, stream = False, io.BufferedReader(raw)
                timestamp = timestamps.popleft() if kind == _ENTRY else 0
                if kind == _SNAPSHOT:
                    shard = None  # frees an older one before this one is loaded
                    progress, _ = snapshots.read("Checkpoint", stream, Progress)
                    shard = Shard.restore(stream)
                    self._snapshot_bytes, self._journal_bytes = raw.size, 0
                elif progress and shard:  # what comes before a snapshot awaits deletion
                    entry, arrays = snapshots.read("Entry", stream, _EntryFacts)
                    before, progress = progress, entry.progress
                    if progress.commits != before.commits + 1:
                        raise SnapshotError(f"commit {before.commits + 1} is missing")
                    counts = {each.unreadable.get(BAD_CONTROL) for each in (before, progress)}
                    if entry.models is None:
                        recovery.replay(shard, entry.inputs, timestamp, len(counts) > 1)
                    else:
                        issued = Issued(entry.models, arrays["issued"])
                        shard.replay(entry.inputs, issued, len(counts) > 1)
                    self._journal_bytes += raw.size
        if not (is_empty or shard):
            raise SnapshotError("its snapshot has been deleted, or other data was written there")
        return (progress, shard) if progress and shard else None

    @property
    def has_entries(self) -> bool:
        """Whether a restore would run any."""
        return bool(self._unsent or self._journal_bytes)

    def is_snapshot_due(self, least_bytes: int) -> bool:
        least_bytes = max(least_bytes, self._snapshot_bytes // 2)
        return not self._unsent and self._journal_bytes >= least_bytes

    def write_entry(
        self, writer: Writer, progress: Progress, inputs: Inputs, issued: Issued
    ) -> int | None:
        facts, replaced = _EntryFacts(progress, inputs, issued.models), None
        parts = snapshots.parts("Entry", facts, {"issued": issued.packed})
        if self._unsent:
            count = math.ceil(_INCREMENTAL_PACE * _size(parts) / PIECE_BYTES)
            if self._send(writer, islice(self._unsent, count)) == _INCREMENTAL_END:
                self._unsent, replaced = None, self._unsent_start
        self._send(writer, _cut(parts, _ENTRY, _MORE))
        self._journal_bytes += _size(parts)
        return replaced

    def write_snapshot(self, writer: Writer, progress: Progress, shard: Shard) -> int:
        start, parts = self._offset(Edge.END), _snapshot_parts(progress, shard)
        self._send(writer, _cut(parts, _SNAPSHOT, _MORE))
        self._unsent, self._snapshot_bytes, self._journal_bytes = None, _size(parts), 0
        return start

    def start_incremental_snapshot(self, progress: Progress, shard: Shard) -> bool:
        """It holds up no commit. Returns False, having done nothing, if the state is too large."""
        parts = _snapshot_parts(progress, shard)
        if _size(parts) > MAX_INCREMENTAL_BYTES:
            return False
        copy = np.concatenate([np.frombuffer(part, np.uint8) for part in parts])
        messages = _cut([copy.data], _INCREMENTAL, _INCREMENTAL_MORE)
        self._unsent = chain(messages, [(_INCREMENTAL_END, b"")])
        self._unsent_start = self._offset(Edge.END)
        self._snapshot_bytes, self._journal_bytes = len(copy), 0
        return True

    def _send(self, writer: Writer, messages: Iterable[Message]) -> bytes:
        """Returns the last key."""
        for count, (key, piece) in enumerate(messages, 1):
            writer.send(self.partition, [(key, piece)])
            self.bytes_written += len(piece)
            if count % _PIECES_IN_MEMORY == 0:
                writer.flush()
        return key

    def _offset(self, edge: Edge) -> int:
        return self._cluster.offsets([self.partition], edge)[self.partition]

    def _read(self, entry_timestamps: deque[int]) -> Iterator[Message]:
        for messages in read_to_end(self._cluster, self.partition, self._offset(Edge.START)):
            for _, timestamp, key, value in zip(*messages, strict=True):
                if key == _ENTRY:
                    entry_timestamps.append(timestamp)
                yield key or b"", value or b""


def _snapshot_parts(progress: Progress, shard: Shard) -> list[memoryview]:
    return [*snapshots.parts("Checkpoint", progress, {}), *shard.snapshot_parts()]


def _size(parts: list[memoryview]) -> int:
    return sum(map(len, parts))


def _cut(parts: Iterable[memoryview], first_key: bytes, later_key: bytes) -> Iterator[Message]:
    key, views, room = first_key, [], PIECE_BYTES
    for part in parts:
        while part:
            views.append(part[:room])
            part, room = part[room:], room - len(views[-1])
            if not room:
                yield key, b"".join(views)
                key, views, room = later_key, [], PIECE_BYTES
    if views:
        yield key, b"".join(views)


def _containers(messages: Iterator[Message]) -> Iterator[tuple[bytes, "_Joined"]]:
    """Each snapshot and entry, with its kind, in the order in which they are to be applied."""
    for (_, kind), pieces in groupby(_numbered(_untangled(messages)), itemgetter(0)):
        yield kind, _Joined(piece for _, piece in pieces)


def _untangled(messages: Iterator[Message]) -> Iterator[Message]:
    """An incremental snapshot counts only if it is the first: what came before it was deleted when
    it was whole. Any later one may be unfinished, and the entries lead to the same state.
    """
    for key, piece in messages:
        yield _SNAPSHOT if key == _INCREMENTAL else key, piece
        if key == _INCREMENTAL:
            entries = []
            for each in takewhile(lambda each: each[0] != _INCREMENTAL_END, messages):
                if each[0] == _INCREMENTAL_MORE:
                    yield _MORE, each[1]
                else:
                    entries.append(each)
            yield from entries
        if key in (_SNAPSHOT, _INCREMENTAL):
            break
    yield from (each for each in messages if not each[0].startswith(_INCREMENTAL))


def _numbered(messages: Iterable[Message]) -> Iterator[tuple[tuple[int, bytes], bytes]]:
    """Each piece, with the number and the kind of its container."""
    number, kind = 0, _MORE
    for key, piece in messages:
        if key != _MORE:
            number, kind = number + 1, key
        yield (number, kind), piece


class _Joined(io.RawIOBase):
    """Pieces as one stream."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._pieces, self._rest, self.size = filter(None, pieces), memoryview(b""), 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        self.size += size
        return size
