"""One partition of the state topic: a checkpoint, then an entry for each later commit.

An entry holds the commit's input records, which are far smaller than the state that they touch.
The engine is deterministic, so running them again restores it. Both kinds are containers of
`streamconf.snapshots`, cut into messages that any broker accepts.
"""

import io
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby
from operator import itemgetter
from typing import Any

import msgspec

from streamconf import snapshots
from streamconf.errors import SnapshotError
from streamconf_connectors.kafka.client import BrokerError, Cluster, Edge, Partition, Writer
from streamconf_connectors.service.engine import Engine, Inputs

PIECE_BYTES = 2**19
_PIECES_IN_MEMORY = 64
_CHECKPOINT, _ENTRY, _MORE = b"checkpoint", b"entry", b"more"  # message keys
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


class StateLog:
    def __init__(self, cluster: Cluster, partition: Partition) -> None:
        self._cluster, self.partition = cluster, partition
        self.checkpoint_bytes = self.entry_bytes = self.bytes_written = 0

    def restore(self) -> tuple[Progress, Engine] | None:
        """The committed state, if any. Earlier writers must have been fenced."""
        progress, engine, is_empty = None, None, True
        for (_, kind), pieces in groupby(_numbered(self._read()), itemgetter(0)):
            is_empty, raw = False, _Joined(piece for _, piece in pieces)
            stream = io.BufferedReader(raw)
            if kind == _CHECKPOINT:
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

    def write_entry(self, writer: Writer, entry: Entry) -> None:
        self.entry_bytes += self._write(writer, _ENTRY, snapshots.parts("Entry", entry, {}))

    def write_checkpoint(self, writer: Writer, progress: Progress, engine: Engine) -> int:
        """Returns an offset before which all can be deleted, once this is committed."""
        [start] = self._cluster.offsets([self.partition], Edge.END).values()
        parts = [*snapshots.parts("Checkpoint", progress, {}), *engine.snapshot_parts()]
        self.checkpoint_bytes, self.entry_bytes = self._write(writer, _CHECKPOINT, parts), 0
        return start

    def _write(self, writer: Writer, key: bytes, parts: list[memoryview]) -> int:
        for index, piece in enumerate(_cut(parts)):
            writer.send(self.partition, [(_MORE if index else key, piece)])
            if (index + 1) % _PIECES_IN_MEMORY == 0:
                writer.flush()
        size = sum(map(len, parts))
        self.bytes_written += size
        return size

    def _read(self) -> Iterator[tuple[bytes, bytes]]:
        # The stable end could lie before the last commit, whose markers are written after it.
        [position], [end] = (
            self._cluster.offsets([self.partition], edge).values()
            for edge in (Edge.START, Edge.END)
        )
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


def _cut(parts: Iterable[memoryview]) -> Iterator[bytes]:
    piece = bytearray()
    for part in parts:
        while part:
            room = PIECE_BYTES - len(piece)
            piece += part[:room]
            part = part[room:]
            if len(piece) == PIECE_BYTES:
                yield bytes(piece)
                piece.clear()
    if piece:
        yield bytes(piece)


def _numbered(messages: Iterable[tuple[bytes, bytes]]) -> Iterator[tuple[tuple[int, bytes], bytes]]:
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
