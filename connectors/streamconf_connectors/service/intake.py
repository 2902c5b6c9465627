"""Fetching for all of a worker's tasks, with one consumer."""

import logging
import time
from collections.abc import Iterable

from streamconf.errors import StreamconfError
from streamconf_connectors.kafka.client import Cluster, Edge, Partition, Reader
from streamconf_connectors.service.inbox import Feed
from streamconf_connectors.service.settings import ServiceSettings
from streamconf_connectors.service.topics import how_to_start_anew

log = logging.getLogger(__name__)
_ENDS_SECONDS = 0.5


class GapError(StreamconfError):
    """The next record to read is no longer in Kafka."""


class Intake:
    def __init__(self, cluster: Cluster, settings: ServiceSettings) -> None:
        self._cluster, self._settings = cluster, settings
        self._reader: Reader | None = None
        self._feeds: list[Feed] = []
        self._paused: set[Partition] = set()
        self._ends_due = 0.0

    def fetch(self, feeds: Iterable[Feed], seconds: float) -> None:
        """Add what has arrived to these feeds, waiting at most about `seconds` for it."""
        if (wanted := list(feeds)) != self._feeds:
            self.close()
            self._feeds = wanted
        if all(feed.is_full for feed in wanted):
            time.sleep(min(seconds, 0.002) if wanted else seconds)
            return
        reader = self._reader = self._reader or self._open()
        full = {feed.source for feed in wanted if feed.is_full}
        for source in full ^ self._paused:
            reader.set_paused(source, source in full)
        self._paused = full
        fetched = reader.poll(seconds)
        for feed in wanted:
            if messages := fetched.get(feed.source):
                feed.add(messages)
                feed.position = messages.offsets[-1] + 1
            elif not feed.is_fetched:
                # Transaction markers and aborted records move the position and bring nothing.
                feed.position = max(feed.position, reader.position(feed.source))
        if time.monotonic() >= self._ends_due:
            ends = self._cluster.offsets({feed.source for feed in wanted}, Edge.STABLE_END)
            for feed in wanted:
                feed.end = ends[feed.source]
            self._ends_due = time.monotonic() + _ENDS_SECONDS

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader, self._paused, self._ends_due = None, set(), 0.0

    def _open(self) -> Reader:
        sources = [feed.source for feed in self._feeds]
        starts, ends = (self._cluster.offsets(sources, edge) for edge in (Edge.START, Edge.END))
        for feed in self._feeds:
            start, end = starts[feed.source], ends[feed.source]
            if not start <= feed.position <= end:
                self._cross_gap(feed, start, end)
        return self._cluster.reader({feed.source: feed.position for feed in self._feeds})

    def _cross_gap(self, feed: Feed, start: int, end: int) -> None:
        cause = (
            f"offsets {feed.position} to {start - 1} of {feed.source} were deleted before they "
            "were read, most likely by retention"
            if feed.position < start
            else f"{feed.source} ends at offset {end}, but {feed.position} was reached: "
            "it was cut back or made anew"
        )
        if not self._settings.accept_gaps:
            raise GapError(
                f"{cause}. To go on from the earliest record that is left, start once with "
                f"--accept-gaps. {how_to_start_anew(self._settings)}"
            )
        log.warning("going on after a gap", extra={"cause": cause})
        feed.position = start
