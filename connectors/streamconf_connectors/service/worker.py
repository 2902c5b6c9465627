"""The worker's loop: follow the group's assignment, fetch, and start each task's next step.

Restores and commits run on threads, so that one slow partition holds up no other.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

from prometheus_client import Histogram

from streamconf_connectors.kafka.client import BrokerError, Cluster, Membership
from streamconf_connectors.service.config import Config
from streamconf_connectors.service.consumer import Consumer, Delivery, PartitionBuffer, merge
from streamconf_connectors.service.fields import parsers
from streamconf_connectors.service.task import SOURCE_ROLES, Task
from streamconf_connectors.service.topics import prepare_topics, require_equal_partitions

log = logging.getLogger(__name__)
_RETRY_SECONDS = 1.0
_GROUP_SECONDS, _TOPICS_SECONDS = 0.1, 10.0
_SHORTEST_FETCH, _LONGEST_FETCH = 0.005, 0.05
_THREADS = 16
STALL_SECONDS = 300.0


@dataclass
class Assignment:
    """An assigned partition. It has no task while that is restored."""

    task: Task | None = None
    buffers: list[PartitionBuffer] = field(default_factory=list)
    work: Future[Any] | None = None
    started: float = 0.0  # its latest work
    due: float = 0.0
    failing_since: float | None = None


class Worker:
    def __init__(self, cluster: Cluster, config: Config) -> None:
        self._cluster, self._config, self._settings = cluster, config, config.service
        self._topics = prepare_topics(cluster, self._settings)
        self._parsers = parsers(config.fields)
        self._most = self._settings.records_per_commit
        self._consumer = Consumer(cluster, self._settings)
        self._threads = ThreadPoolExecutor(_THREADS)
        self._owned: frozenset[int] | None = None
        self._turned_at = time.monotonic()
        self._group_due = self._topics_due = 0.0
        self.assignments: dict[int, Assignment] = {}
        self.input_partitions = self._topics["predictions"].partitions
        self.errors = 0
        about = "streamconf_processing_seconds", "Time to process one batch and commit it."
        self.step_seconds = Histogram(*about, ["name"], registry=None)
        self._step_timer = self.step_seconds.labels(self._settings.name)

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
                    self._consumer.close()
                    stop.wait(_RETRY_SECONDS)
            wait([self._threads.submit(self._finish, each) for each in self.assignments.values()])
        finally:
            group.close()

    def is_ready(self) -> bool:
        """Whether it is in the group, reaches Kafka, and has restored all of its partitions."""
        restored = {number for number, each in self.assignments.copy().items() if each.task}
        in_order = (owned := self._owned) is not None and owned <= restored
        return in_order and self.seconds_stalled() < self._config.kafka.session_millis / 1000

    def is_healthy(self) -> bool:
        return self.seconds_stalled() < STALL_SECONDS

    def seconds_stalled(self) -> float:
        assignments = list(self.assignments.values())
        since = [each.started for each in assignments if each.work]
        since += [each.failing_since for each in assignments if each.failing_since]
        return time.monotonic() - min([self._turned_at, *since])

    def _turn(self, group: Membership) -> None:
        now = time.monotonic()
        if now >= self._group_due:
            self._owned, self._group_due = group.poll(), now + _GROUP_SECONDS
        if now >= self._topics_due:
            require_equal_partitions(self._cluster.topics(), self._settings)
            self._topics_due = now + _TOPICS_SECONDS
        for partition in self._owned or ():
            self.assignments.setdefault(partition, Assignment())
        for partition, assignment in list(self.assignments.items()):
            self._tend(partition, assignment)
        self._fetch(list(self.assignments.values()))

    def _fetch(self, assignments: list[Assignment]) -> None:
        buffers = [buffer for each in assignments for buffer in each.buffers]
        steps = [each.work for each in assignments if each.work and each.task]
        due = min((each.due for each in assignments), default=math.inf)
        # With no backlog, fetching can wait half an interval, and would slow the steps.
        if steps and all(buffer.is_fetched for buffer in buffers):
            wait(steps, due - self._settings.commit_seconds / 2 - time.monotonic())
        # Ever shorter fetches, so that little is left to decode when a step is due.
        seconds = min(max((due - time.monotonic()) / 2, _SHORTEST_FETCH), _LONGEST_FETCH)
        self._consumer.fetch(buffers, seconds)

    def _tend(self, partition: int, assignment: Assignment) -> None:
        if assignment.work and not assignment.work.done():
            return
        self._collect(assignment)
        now, buffers = time.monotonic(), assignment.buffers
        if partition not in (self._owned or ()):
            self._release(assignment)
            del self.assignments[partition]
            log.info("gave up a partition", extra={"partition": partition})
        elif not assignment.task:
            if now >= assignment.due:
                self._start(assignment, Task, self._cluster, self._config, self._topics, partition)
        elif now >= assignment.due or (not self._most and any(each.is_full for each in buffers)):
            delivery = merge(buffers, self._most)
            if delivery.offsets != assignment.task.offsets:
                self._start(assignment, self._step, assignment.task, delivery)

    def _start(self, assignment: Assignment, work: Callable[..., Any], *arguments: Any) -> None:
        assignment.started = time.monotonic()
        assignment.due = assignment.started + self._settings.commit_seconds
        assignment.work = self._threads.submit(work, *arguments)

    def _step(self, task: Task, delivery: Delivery) -> None:
        with self._step_timer.time():
            task.step(delivery)

    def _collect(self, assignment: Assignment) -> None:
        """Take the result of the assignment's work. After a failure the task is restored afresh."""
        work, buffers, assignment.work = assignment.work, assignment.buffers, None
        try:
            restored = work.result() if work else None
        except BrokerError as error:
            self._note(error)
            self._release(assignment)
            assignment.due = time.monotonic() + _RETRY_SECONDS
            assignment.failing_since = assignment.failing_since or assignment.started
            return
        if restored:
            assignment.task = restored
            assignment.buffers = [
                PartitionBuffer(source, self._parsers[role], restored.offsets[source])
                for role, source in zip(SOURCE_ROLES, restored.sources, strict=True)
            ]
        elif work or (buffers and all(each.next_offset == each.end for each in buffers)):
            assignment.failing_since = None

    def _finish(self, assignment: Assignment) -> None:
        self._collect(assignment)
        try:
            if assignment.task and assignment.task.partition in (self._owned or ()):
                assignment.task.finish()
        except BrokerError as error:
            self._note(error)

    def _release(self, assignment: Assignment) -> None:
        if assignment.task:
            self._threads.submit(assignment.task.close)
        assignment.task, assignment.buffers = None, []

    def _note(self, error: BrokerError) -> None:
        self.errors += 1
        log.warning("Kafka failed; going on from the last commit", extra={"error": str(error)})
