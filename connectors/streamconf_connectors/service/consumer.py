"""Fetching for all of a worker's tasks with one consumer, and merging each one's inputs by time."""

import logging
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamconf.errors import StreamconfError
from streamconf.monitor import Input, Label, key_text
from streamconf.times import NO_TIME, epoch_millis
from streamconf_connectors.kafka.client import Cluster, Edge, Messages, Partition, Reader
from streamconf_connectors.service.arrivals import Arrivals, Times
from streamconf_connectors.service.config import ServiceSettings
from streamconf_connectors.service.decode import Unreadable, decode
from streamconf_connectors.service.fields import Parser
from streamconf_connectors.service.topics import how_to_start_anew

log = logging.getLogger(__name__)
_ENDS_SECONDS = 0.5
FULL_RECORDS, FULL_BYTES = 20_000, 16 * 2**20
MERGED_BUFFERS = 2
_NO_LIMIT = np.iinfo(np.int64).max


class Portion(NamedTuple):
    """Consecutive messages of one buffer, and what each was read as."""

    source: Partition
    messages: Messages
    records: list[Any]
    wrong_times: int
    """How many the merge has found since the last portion."""


class Delivery(NamedTuple):
    """What one transaction takes in."""

    portions: list[Portion]
    order: NDArray[np.uint8]  # the portion that each next message comes from
    offsets: dict[Partition, int]


class PartitionBuffer:
    """The messages of one input partition that have been fetched, and not yet taken."""

    def __init__(self, source: Partition, parser: Parser, position: int) -> None:
        self.source, self._parser = source, parser
        self.position = position
        """The next offset to fetch."""
        self.end: int | None = None
        self._columns: list[list[Any]] = [[] for _ in Messages._fields]
        self._records: list[Any] = []
        self._arrivals = Arrivals(parser.kind is Label) if parser.has_events else None
        self._bytes = 0

    def add(self, messages: Messages) -> None:
        records = decode(self._parser, messages)
        self._records += records
        for column, more in zip(self._columns, messages, strict=True):
            column += more
        if self._arrivals:
            times, targets = [each.time for each in records], [each.target_time for each in records]
            self._arrivals.add(_as_millis(times), _as_millis(targets))
        self._bytes += _size(messages)

    @property
    def waiting(self) -> int:
        return len(self._records)

    @property
    def is_fetched(self) -> bool:
        return self.end is not None and self.position >= self.end

    @property
    def is_full(self) -> bool:
        return len(self._records) >= FULL_RECORDS or self._bytes >= FULL_BYTES

    @property
    def next_offset(self) -> int:
        """The first offset that has not been taken."""
        return int(Messages(*self._columns).offsets[0]) if self._records else self.position

    def schedule(self, other: "PartitionBuffer", most: int | None) -> tuple[Times, int]:
        """When each message that may be taken is due, and the point up to which none is missing."""
        assert self._arrivals
        self._arrivals.settle(self.is_fetched, self.is_full)
        self._arrivals.check_ends(self.is_fetched, partial(self._is_contradicted, other))
        due = self._arrivals.due(self.is_fetched, self.is_full)
        if most and len(due) > most:
            return due[:most], int(due[most - 1])
        if self.is_fetched:
            return due, _NO_LIMIT
        return due, int(due[-1]) if len(due) else NO_TIME - 1

    def take(self, count: int) -> Portion:
        messages = Messages(*(column[:count] for column in self._columns))
        wrong_times = self._arrivals.take(count) if self._arrivals else 0
        portion = Portion(self.source, messages, self._records[:count], wrong_times)
        for column in (*self._columns, self._records):
            del column[:count]
        self._bytes -= _size(messages)
        return portion

    def _is_contradicted(self, other: "PartitionBuffer", run: slice) -> bool:
        """Whether most pairs with a half in `run` have a label dated before its prediction."""
        halves = self._records[run], other._records
        labels, predictions = map(
            _times_by_join, halves[:: 1 if self._parser.kind is Label else -1]
        )
        is_early = [
            time < predictions[join] for join, time in labels.items() if join in predictions
        ]
        return 2 * sum(is_early) > len(is_early)


class Consumer:
    def __init__(self, cluster: Cluster, settings: ServiceSettings) -> None:
        self._cluster, self._settings = cluster, settings
        self._reader: Reader | None = None
        self._buffers: list[PartitionBuffer] = []
        self._paused: set[Partition] = set()
        self._ends_due = 0.0

    def fetch(self, buffers: list[PartitionBuffer], seconds: float) -> None:
        """Add what has arrived to these buffers, waiting at most about `seconds` for it."""
        if buffers != self._buffers:
            self.close()
            self._buffers = buffers
        if all(buffer.is_full for buffer in buffers):
            time.sleep(min(seconds, 0.002) if buffers else seconds)
            return
        reader = self._reader = self._reader or self._open()
        full = {buffer.source for buffer in buffers if buffer.is_full}
        for source in full ^ self._paused:
            reader.set_paused(source, source in full)
        self._paused = full
        fetched = reader.poll(seconds)
        for buffer in buffers:
            if messages := fetched.get(buffer.source):
                buffer.add(messages)
                buffer.position = messages.offsets[-1] + 1
            elif not buffer.is_fetched:
                # Transaction markers and aborted records move the position and bring nothing.
                buffer.position = max(buffer.position, reader.position(buffer.source))
        if time.monotonic() >= self._ends_due:
            ends = self._cluster.offsets({buffer.source for buffer in buffers}, Edge.STABLE_END)
            for buffer in buffers:
                buffer.end = ends[buffer.source]
            self._ends_due = time.monotonic() + _ENDS_SECONDS

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader, self._paused, self._ends_due = None, set(), 0.0

    def _open(self) -> Reader:
        sources = [buffer.source for buffer in self._buffers]
        starts, ends = (self._cluster.offsets(sources, edge) for edge in (Edge.START, Edge.END))
        for buffer in self._buffers:
            start, end = starts[buffer.source], ends[buffer.source]
            if not start <= buffer.position <= end:
                self._cross_gap(buffer, start, end)
        return self._cluster.reader({buffer.source: buffer.position for buffer in self._buffers})

    def _cross_gap(self, buffer: PartitionBuffer, start: int, end: int) -> None:
        cause = (
            f"offsets {buffer.position} to {start - 1} of {buffer.source} were deleted before they "
            "were read, most likely by retention"
            if buffer.position < start
            else f"{buffer.source} ends at offset {end}, but {buffer.position} was reached: "
            "it was cut back or made anew"
        )
        if not self._settings.accept_gaps:
            raise StreamconfError(
                f"{cause}. To go on from the earliest record that is left, start once with "
                f"--accept-gaps. {how_to_start_anew(self._settings)}"
            )
        log.warning("going on after a gap", extra={"cause": cause})
        buffer.position = start


def merge(buffers: list[PartitionBuffer], most: int | None = None) -> Delivery:
    """Take the predictions and labels that are known to come before anything unfetched.

    They go by `arrival_position`. Any further buffers are taken whole, and before
    those, so that a calibration published ahead of the start serves the first prediction.
    """
    predictions, labels = buffers[:MERGED_BUFFERS]
    schedules = [predictions.schedule(labels, most), labels.schedule(predictions, most)]
    horizon, slowest = min((limit, index) for index, (_, limit) in enumerate(schedules))
    if not all(buffer.is_fetched for buffer in buffers[MERGED_BUFFERS:]):
        horizon = NO_TIME - 1
    taken = [
        due[: np.searchsorted(due, horizon, "right" if index <= slowest else "left")]
        for index, (due, _) in enumerate(schedules)
    ]
    counts = [len(due) for due in taken]
    origins = np.repeat(np.arange(MERGED_BUFFERS, dtype=np.uint8), counts)
    counts += [buffer.waiting for buffer in buffers[MERGED_BUFFERS:]]
    return Delivery(
        portions=[buffer.take(count) for buffer, count in zip(buffers, counts, strict=True)],
        order=origins[np.argsort(np.concatenate(taken), kind="stable")],
        offsets={buffer.source: buffer.next_offset for buffer in buffers},
    )


def _as_millis(times: list[Any]) -> Times:
    if times.count(None) == len(times):
        return np.full(len(times), NO_TIME)
    try:
        return np.array(times, np.int64)
    except TypeError:
        return np.array([NO_TIME if each is None else epoch_millis(each) for each in times])


def _times_by_join(records: list[Input | Unreadable]) -> dict[object, int]:
    """The first time for each id, and for each key and target time."""
    times: dict[object, int] = {}
    for each in reversed(records):
        if not isinstance(each, Unreadable):
            if each.id is not None:
                times[str(each.id)] = epoch_millis(each.time)
            if each.target_time is not None:
                times[key_text(each.key), each.target_time] = epoch_millis(each.time)
    return times


def _size(messages: Messages) -> int:
    return sum(map(len, filter(None, messages.values))) + sum(map(len, filter(None, messages.keys)))
