"""One partition of the state topic: a checkpoint, then an entry for each later commit.

An entry holds the commit's input records, which are far smaller than the state that they touch.
The engine is deterministic, so running them again restores it. Both kinds are containers of
`streamconf.snapshots`.
"""

import io
import math
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from typing import NamedTuple

import msgspec
import numpy as np

from streamconf import snapshots
from streamconf.errors import SnapshotError
from streamconf_connectors.kafka.client import BrokerError, Cluster, Edge, Partition, Writer
from streamconf_connectors.service import pieces
from streamconf_connectors.service.engine import Engine, Inputs
from streamconf_connectors.service.pieces import Message

MAX_DRAFT_BYTES = 256 * 2**20  # a draft is a copy of the state, in memory
_DRAFT_PACE = 2  # times the bytes of the entries beside it
_PIECES_IN_MEMORY = 64
_STALL_SECONDS = 30


class Progress(msgspec.Struct):
    """Where a task stands, apart from its `Engine`."""

    group: str
    offsets: dict[str, int]  # by topic
    commits: int = 0
    unreadable: dict[str, int] = {}  # by reason


class Entry(msgspec.Struct):
    progress: Progress
    inputs: Inputs


class _Draft(NamedTuple):
    start: int  # an offset, at or before its first piece
    unsent: Iterator[Message]


class StateLog:
    """Each write returns an offset if all before it can be deleted, once it is committed."""

    def __init__(self, cluster: Cluster, partition: Partition) -> None:
        self._cluster, self.partition = cluster, partition
        self.checkpoint_bytes = self.entry_bytes = self.bytes_written = 0
        self._draft: _Draft | None = None

    def restore(self) -> tuple[Progress, Engine] | None:
        """The committed state, if any. Earlier writers must have been fenced."""
        progress, engine, is_empty = None, None, True
        for kind, raw in pieces.containers(self._read()):
            is_empty, stream = False, io.BufferedReader(raw)
            if kind == pieces.CHECKPOINT:
                engine = None  # frees an older one before this one is loaded
                progress, _ = snapshots.read("Checkpoint", stream, Progress)
                engine = Engine.restore(stream)
                self.checkpoint_bytes, self.entry_bytes = raw.size, 0
            elif progress and engine:  # what comes before a checkpoint awaits deletion
                entry, _ = snapshots.read("Entry", stream, Entry)
                if entry.progress.commits != progress.commits + 1:
                    raise SnapshotError(f"commit {progress.commits + 1} is missing")
                progress = entry.progress
                engine.apply(entry.inputs, wants_answers=False)
                self.entry_bytes += raw.size
        if progress and engine:
            return progress, engine
        if not is_empty:
            raise SnapshotError("its snapshot has been deleted, or other data was written there")
        return None

    @property
    def has_entries(self) -> bool:
        """Whether a restore would run any."""
        return bool(self._draft or self.entry_bytes)

    def is_checkpoint_due(self, least_bytes: int) -> bool:
        return not self._draft and self.entry_bytes >= max(least_bytes, self.checkpoint_bytes // 2)

    def write_entry(self, writer: Writer, entry: Entry) -> int | None:
        parts, replaced = snapshots.parts("Entry", entry, {}), None
        if draft := self._draft:
            count = math.ceil(_DRAFT_PACE * _size(parts) / pieces.PIECE_BYTES)
            if self._send(writer, islice(draft.unsent, count)) == pieces.DRAFT_END:
                self._draft, replaced = None, draft.start
        self._send(writer, pieces.cut(parts, pieces.ENTRY, pieces.MORE))
        self.entry_bytes += _size(parts)
        return replaced

    def write_checkpoint(self, writer: Writer, progress: Progress, engine: Engine) -> int:
        start, parts = self._end(), _checkpoint_parts(progress, engine)
        self._send(writer, pieces.cut(parts, pieces.CHECKPOINT, pieces.MORE))
        self._draft, self.checkpoint_bytes, self.entry_bytes = None, _size(parts), 0
        return start

    def start_draft(self, progress: Progress, engine: Engine) -> bool:
        """Begin a checkpoint that goes out with the next entries, so that it holds up no commit.

        Returns False, having done nothing, if the state is too large for that.
        """
        parts = _checkpoint_parts(progress, engine)
        if _size(parts) > MAX_DRAFT_BYTES:
            return False
        copy = np.concatenate([np.frombuffer(part, np.uint8) for part in parts])
        messages = pieces.cut([copy.data], pieces.DRAFT, pieces.DRAFT_MORE)
        self._draft = _Draft(self._end(), chain(messages, [(pieces.DRAFT_END, b"")]))
        self.checkpoint_bytes, self.entry_bytes = len(copy), 0
        return True

    def _send(self, writer: Writer, messages: Iterable[Message]) -> bytes:
        """Returns the last key."""
        for count, (key, piece) in enumerate(messages, 1):
            writer.send(self.partition, [(key, piece)])
            self.bytes_written += len(piece)
            if count % _PIECES_IN_MEMORY == 0:
                writer.flush()
        return key

    def _end(self) -> int:
        return self._cluster.offsets([self.partition], Edge.END)[self.partition]

    def _read(self) -> Iterator[Message]:
        # The stable end could lie before the last commit, whose markers are written after it.
        [position] = self._cluster.offsets([self.partition], Edge.START).values()
        end = self._end()
        if position == end:
            return
        with closing(self._cluster.reader({self.partition: position})) as reader:
            moved_at = time.monotonic()
            while position < end:
                for messages in reader.poll(0.05).values():
                    for key, value in zip(messages.keys, messages.values, strict=True):
                        yield key or b"", value or b""
                before, position = position, reader.position(self.partition)
                if position > before:
                    moved_at = time.monotonic()
                elif time.monotonic() - moved_at > _STALL_SECONDS:
                    raise BrokerError(f"reading {self.partition} stalled at offset {position}")


def _checkpoint_parts(progress: Progress, engine: Engine) -> list[memoryview]:
    return [*snapshots.parts("Checkpoint", progress, {}), *engine.snapshot_parts()]


def _size(parts: list[memoryview]) -> int:
    return sum(map(len, parts))
