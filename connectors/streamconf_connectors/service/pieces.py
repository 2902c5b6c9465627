"""Containers as messages that any broker accepts, and back. A message's key says what it holds."""

import io
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeAlias

PIECE_BYTES = 2**19
CHECKPOINT, ENTRY, MORE = b"checkpoint", b"entry", b"more"
DRAFT, DRAFT_MORE, DRAFT_END = b"draft", b"draft-more", b"draft-end"
"""A draft is a checkpoint whose pieces lie between the entries that follow it."""

Message: TypeAlias = tuple[bytes, bytes]


def cut(parts: Iterable[memoryview], first_key: bytes, later_key: bytes) -> Iterator[Message]:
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


def containers(messages: Iterator[Message]) -> Iterator[tuple[bytes, "Joined"]]:
    """Each checkpoint and entry, with its kind, in the order in which they are to be applied."""
    for (_, kind), pieces in groupby(_numbered(_untangled(messages)), itemgetter(0)):
        yield kind, Joined(piece for _, piece in pieces)


def _untangled(messages: Iterator[Message]) -> Iterator[Message]:
    """A draft counts only in place of a first checkpoint. What came before it was deleted when it
    was whole. Any later one may be unfinished, and the entries lead to the same state.
    """
    for key, piece in messages:
        if key == DRAFT:
            yield CHECKPOINT, piece
            yield from _draft_before_entries(messages)
            break
        yield key, piece
        if key == CHECKPOINT:
            break
    yield from (each for each in messages if not each[0].startswith(DRAFT))


def _draft_before_entries(messages: Iterator[Message]) -> Iterator[Message]:
    entries = []
    for key, piece in messages:
        if key == DRAFT_END:
            break
        if key == DRAFT_MORE:
            yield MORE, piece
        else:
            entries.append((key, piece))
    yield from entries


def _numbered(messages: Iterable[Message]) -> Iterator[tuple[tuple[int, bytes], bytes]]:
    """Each piece, with the number and the kind of its container."""
    number, kind = 0, MORE
    for key, piece in messages:
        if key != MORE:
            number, kind = number + 1, key
        yield (number, kind), piece


class Joined(io.RawIOBase):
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
