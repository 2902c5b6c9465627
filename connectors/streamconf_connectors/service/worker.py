"""The worker's loop: follow the group's assignment, fetch, and start each task's next step.

Restores and commits run on threads, so that one slow partition holds up no other.
"""

import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

from streamconf_connectors.kafka.client import BrokerError, Cluster, Membership
from streamconf_connectors.service.config import Config
from streamconf_connectors.service.fields import parsers
from streamconf_connectors.service.inbox import Delivery, Feed, merge
from streamconf_connectors.service.intake import Intake
from streamconf_connectors.service.task import SOURCE_ROLES, Task
from streamconf_connectors.service.topics import prepare_topics, require_equal_partitions

log = logging.getLogger(__name__)
_RETRY_SECONDS = 1.0
_GROUP_SECONDS, _TOPICS_SECONDS = 0.1, 10.0
_SHORTEST_FETCH, _LONGEST_FETCH = 0.005, 0.05
_THREADS = 16
STALL_SECONDS = 300.0


@dataclass
class Seat:
    """An assigned partition. It has no task while that is restored."""

    task: Task | None = None
    feeds: list[Feed] = field(default_factory=list)
    work: Future[Any] | None = None
    started: float = 0.0  # its latest work
    due: float = 0.0
    failing_since: float | None = None


class Worker:
    def __init__(self, cluster: Cluster, config: Config, on_step: Callable[[float], None]) -> None:
        self._cluster, self._config, self._on_step = cluster, config, on_step
        self._settings = config.service
        self._topics = prepare_topics(cluster, self._settings)
        self._parsers = parsers(config.fields)
        self._most = self._settings.records_per_commit
        self._intake = Intake(cluster, self._settings)
        self._threads = ThreadPoolExecutor(_THREADS)
        self._owned: frozenset[int] | None = None
        self._turned_at = time.monotonic()
        self._group_due = self._topics_due = 0.0
        self.seats: dict[int, Seat] = {}
        self.input_partitions = self._topics["predictions"].partitions
        self.errors = 0

    def run(self, stop: threading.Event) -> None:
        """Work until `stop` is set, then commit what is under way and leave the group."""
        group = self._cluster.join(self._settings.group_id, self._settings.topic("predictions"))
        try:
            while not stop.is_set():
                try:
                    self._turn(group)
                    self._turned_at = time.monotonic()
                except BrokerError as error:
                    self._note(error)
                    self._intake.close()
                    stop.wait(_RETRY_SECONDS)
            wait([self._threads.submit(self._finish, seat) for seat in self.seats.values()])
        finally:
            group.close()

    def is_ready(self) -> bool:
        """Whether it is in the group, reaches Kafka, and has restored all of its partitions."""
        owned = self._owned
        in_order = owned is not None and all(self.seats.get(each, Seat()).task for each in owned)
        return in_order and self.seconds_stalled() < self._config.kafka.session_millis / 1000

    def is_healthy(self) -> bool:
        return self.seconds_stalled() < STALL_SECONDS

    def seconds_stalled(self) -> float:
        seats = list(self.seats.values())
        since = [seat.started for seat in seats if seat.work]
        since += [seat.failing_since for seat in seats if seat.failing_since]
        return time.monotonic() - min([self._turned_at, *since])

    def _turn(self, group: Membership) -> None:
        now = time.monotonic()
        if now >= self._group_due:
            self._owned, self._group_due = group.poll(), now + _GROUP_SECONDS
        if now >= self._topics_due:
            require_equal_partitions(self._cluster.topics(), self._settings)
            self._topics_due = now + _TOPICS_SECONDS
        for partition in self._owned or ():
            self.seats.setdefault(partition, Seat())
        for partition, seat in list(self.seats.items()):
            self._tend(partition, seat)
        seats = self.seats.values()
        self._give_way()
        until_due = min((seat.due for seat in seats), default=now + 1) - time.monotonic()
        # Ever shorter fetches, so that little is left to decode when a step is due.
        seconds = min(max(until_due / 2, _SHORTEST_FETCH), _LONGEST_FETCH)
        self._intake.fetch((feed for seat in seats for feed in seat.feeds), seconds)

    def _give_way(self) -> None:
        """With no backlog, fetching can wait half an interval, and would slow the steps."""
        seats = self.seats.values()
        busy = [seat for seat in seats if seat.work and seat.task]
        if busy and all(feed.is_fetched for seat in seats for feed in seat.feeds):
            deadline = min(seat.due for seat in seats) - self._settings.commit_seconds / 2
            wait([seat.work for seat in busy if seat.work], deadline - time.monotonic())

    def _tend(self, partition: int, seat: Seat) -> None:
        if seat.work and not seat.work.done():
            return
        self._collect(seat)
        now = time.monotonic()
        if partition not in (self._owned or ()):
            self._vacate(seat)
            del self.seats[partition]
            log.info("gave up a partition", extra={"partition": partition})
        elif not seat.task:
            if now >= seat.due:
                self._start(seat, Task, self._cluster, self._config, self._topics, partition)
        elif now >= seat.due or (not self._most and any(feed.is_full for feed in seat.feeds)):
            delivery = merge(seat.feeds, self._most)
            if delivery.offsets != seat.task.offsets:
                self._start(seat, self._step, seat.task, delivery)

    def _start(self, seat: Seat, work: Callable[..., Any], *arguments: Any) -> None:
        seat.started = time.monotonic()
        seat.due = seat.started + self._settings.commit_seconds
        seat.work = self._threads.submit(work, *arguments)

    def _step(self, task: Task, delivery: Delivery) -> None:
        started = time.monotonic()
        task.step(delivery)
        self._on_step(time.monotonic() - started)

    def _collect(self, seat: Seat) -> None:
        """Take the result of the seat's work. After a failure the task is restored afresh."""
        work, seat.work = seat.work, None
        try:
            restored = work.result() if work else None
        except BrokerError as error:
            self._note(error)
            self._vacate(seat)
            seat.due = time.monotonic() + _RETRY_SECONDS
            seat.failing_since = seat.failing_since or seat.started
            return
        if restored:
            seat.task = restored
            seat.feeds = [
                Feed(source, self._parsers[role], restored.offsets[source])
                for role, source in zip(SOURCE_ROLES, restored.sources, strict=True)
            ]
        elif work or (seat.task and all(feed.next_offset == feed.end for feed in seat.feeds)):
            seat.failing_since = None

    def _finish(self, seat: Seat) -> None:
        self._collect(seat)
        try:
            if seat.task and seat.task.partition in (self._owned or ()):
                seat.task.finish()
        except BrokerError as error:
            self._note(error)

    def _vacate(self, seat: Seat) -> None:
        if seat.task:
            self._threads.submit(seat.task.close)
        seat.task, seat.feeds = None, []

    def _note(self, error: BrokerError) -> None:
        self.errors += 1
        log.warning("Kafka failed; going on from the last commit", extra={"error": str(error)})
