"""One partition's `Shard`, and the transaction that moves it forward."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self, TypeVar

import msgspec

from streamconf.errors import SettingsError, SnapshotError
from streamconf.monitor import Rejection
from streamconf_connectors.kafka.client import BrokerError, Cluster, Edge, Partition, Topic
from streamconf_connectors.service.changelog import Changelog, Progress
from streamconf_connectors.service.config import Config
from streamconf_connectors.service.consumer import Delivery
from streamconf_connectors.service.features import FeatureWatch
from streamconf_connectors.service.outbox import (
    Rejected,
    address,
    readable_inputs,
    rejected_records,
)
from streamconf_connectors.service.shard import BAD_CONTROL, Shard
from streamconf_connectors.service.topics import how_to_start_anew

log = logging.getLogger(__name__)
SOURCE_ROLES = ("predictions", "labels", "control")
_WRONG_TIMES_SECONDS = 60.0  # between two mentions in the log

Figure = TypeVar("Figure")


class Task:
    """After any error a task is spent: its `Shard` may be ahead of what was committed."""

    progress: Progress
    shard: Shard
    offsets: dict[Partition, int]  # as committed

    def __init__(
        self, cluster: Cluster, config: Config, topics: Mapping[str, Topic], partition: int
    ) -> None:
        self._cluster, self._topics = cluster, topics
        self._settings, self.partition = config.service, partition
        self.sources = [self._partition_of(role) for role in SOURCE_ROLES]
        self.changelog = Changelog(cluster, self._partition_of("state"))
        self._lock, self._is_committed = threading.Lock(), True
        self._figures: list[Any] = []
        self._mentioned: set[str] = set()
        self._wrong_times_due: dict[str, float] = {}  # by topic
        self._features = FeatureWatch(config.monitor)
        started = time.monotonic()
        log.info("restoring a partition", extra={"partition": partition})
        # First, so that no earlier owner can commit after its state has been read.
        self._writer = cluster.writer(f"{self._settings.group_id}-{partition}")
        try:
            self._restore(config)
        except BaseException:
            self.close()
            raise
        seconds = round(time.monotonic() - started, 2)
        log.info("took a partition", extra={"partition": partition, "seconds": seconds})

    def step(self, delivery: Delivery) -> None:
        with self._lock:
            self._is_committed = False
            inputs, unreadable = readable_inputs(delivery)
            self._features.check(inputs.predictions)
            outputs, issued = self.shard.apply(inputs)
            rejections = [each for each in outputs if type(each) is Rejection]
            unreadable.update(each.reason for each in rejections if each.reason == BAD_CONTROL)
            rejected = [*rejected_records(delivery, rejections)] if rejections or unreadable else []
            wrong_times = +Counter(
                {each.source.topic: each.wrong_times for each in delivery.portions}
            )
            self.progress = Progress(
                self.progress.group,
                offsets={source.topic: offset for source, offset in delivery.offsets.items()},
                commits=self.progress.commits + 1,
                unreadable=dict(Counter(self.progress.unreadable) + unreadable),
                wrong_times=dict(Counter(self.progress.wrong_times) + wrong_times),
            )
            outbox = address(delivery, outputs, rejected, self.shard.monitor.settings.partitions)
            self._writer.begin()
            for (role, number), messages in outbox.items():
                self._writer.send(self._partition_of(role, number), messages)
            replaced = self.changelog.write_entry(self._writer, self.progress, inputs, issued)
            self._commit(delivery.offsets, replaced)
            self._mention_rejections(rejected)
            self._mention_wrong_times(wrong_times)
            is_due = self.changelog.is_snapshot_due(self._settings.snapshot_after_bytes)
            if is_due and not self.changelog.start_incremental_snapshot(self.progress, self.shard):
                self._commit_snapshot()

    def finish(self) -> None:
        """Leave a snapshot, so that the next start is quick and runs no record again."""
        with self._lock:
            if self.changelog.has_entries:
                self._commit_snapshot()

    def read_committed(self, read: Callable[[Self], Iterable[Figure]]) -> list[Figure]:
        """What `read` finds in the committed state; or found last, if a commit is taking long."""
        if self._lock.acquire(timeout=0.5):
            try:
                if self._is_committed:
                    self._figures = list(read(self))
            finally:
                self._lock.release()
        return self._figures

    def close(self) -> None:
        self._writer.close()

    def _mention_rejections(self, rejected: list[Rejected]) -> None:
        """Once for each reason: a wrong field name must not fail in silence, nor flood the log."""
        for _, found in rejected:
            if found.reason not in self._mentioned:
                self._mentioned.add(found.reason)
                facts = {"reason": found.reason, "detail": found.detail, "topic": found.topic}
                log.warning(
                    f"rejecting records: see {self._settings.topic('rejected')}", extra=facts
                )

    def _mention_wrong_times(self, topics: Iterable[str]) -> None:
        for topic in topics:
            if (now := time.monotonic()) >= self._wrong_times_due.get(topic, now):
                self._wrong_times_due[topic] = now + _WRONG_TIMES_SECONDS
                facts = {"topic": topic, "partition": self.partition}
                log.warning(
                    "records have times that are out of line with their neighbours', and are "
                    "merged by their place in the topic: check the producer's clock",
                    extra=facts | {"records": self.progress.wrong_times[topic]},
                )

    def _commit_snapshot(self) -> None:
        self._writer.begin()
        replaced = self.changelog.write_snapshot(self._writer, self.progress, self.shard)
        self._commit(self.offsets, replaced)

    def _commit(self, offsets: dict[Partition, int], replaced: int | None) -> None:
        """Outputs, state and offsets become visible together or not at all."""
        self._writer.commit(self._settings.group_id, offsets)
        self.offsets, self._is_committed = offsets, True
        if replaced:
            try:
                self._cluster.delete_before(self.changelog.partition, replaced)
            except BrokerError as error:
                log.warning("old state stays until the next snapshot", extra={"error": str(error)})

    def _restore(self, config: Config) -> None:
        settings, group, state = self._settings, self._settings.group_id, self.changelog.partition
        place = {"partition": self.partition, "partitions": self._topics["predictions"].partitions}
        wanted = msgspec.structs.replace(config.monitor, **place)
        try:
            restored = self.changelog.restore(self._partition_of("intervals"))
            if not restored and self._cluster.has_committed(group, self.sources[0]):
                raise SnapshotError(f"it is empty, though the group {group} has read records")
        except SnapshotError as error:
            raise SnapshotError(
                f"the state in {state} cannot be used: {error}. "
                f"If that cannot be put right, it is lost. {how_to_start_anew(settings)}"
            ) from None
        if restored:
            self.progress, self.shard = restored
        else:
            starts = self._cluster.offsets(self.sources, Edge.START)
            self.progress = Progress(group, {each.topic: start for each, start in starts.items()})
            self.shard = Shard.new(wanted)
        monitor = self.shard.monitor
        is_changed = not restored or monitor.is_migrated or monitor.settings != wanted
        try:
            _require_same_source(self.progress, group, self.sources)
            monitor.adopt(wanted)
        except SettingsError as error:
            advice = f"Set it back. {how_to_start_anew(settings)}"
            raise SettingsError(f"{error} (in {state}). {advice}") from None
        self.offsets = {source: self.progress.offsets[source.topic] for source in self.sources}
        # Later entries will be run again under the settings and models of the last snapshot.
        if self.shard.host_files(config.model_files) or is_changed:
            self._commit_snapshot()

    def _partition_of(self, role: str, number: int | None = None) -> Partition:
        own = self.partition % self._topics[role].partitions
        return Partition(self._settings.topic(role), own if number is None else number)


def _require_same_source(progress: Progress, group: str, sources: list[Partition]) -> None:
    if progress.group != group:
        raise SettingsError(f"the state was made by the group {progress.group}, not by {group}")
    for source in sources:
        if source.topic not in progress.offsets:
            topics = " and ".join(progress.offsets)
            raise SettingsError(f"the state was made from {topics}, not from {source.topic}")
