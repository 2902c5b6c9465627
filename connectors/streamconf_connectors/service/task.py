"""One partition's `Monitor`, and the transaction that moves it forward."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec

from streamconf.errors import SettingsError, SnapshotError
from streamconf.monitor.records import Rejection
from streamconf_connectors.kafka.client import BrokerError, Cluster, Edge, Partition, Topic
from streamconf_connectors.service.config import Config
from streamconf_connectors.service.engine import BAD_CONTROL, Engine
from streamconf_connectors.service.inbox import Delivery
from streamconf_connectors.service.outbox import (
    Outbox,
    RejectedRecord,
    address,
    readable_inputs,
    rejected_records,
)
from streamconf_connectors.service.readings import Reading, read_task
from streamconf_connectors.service.state_log import Entry, Progress, StateLog
from streamconf_connectors.service.topics import how_to_start_anew

log = logging.getLogger(__name__)
SOURCE_ROLES = ("predictions", "labels", "control")


class Task:
    """After any error a task is spent: its `Monitor` may be ahead of what was committed."""

    _progress: Progress
    _engine: Engine

    def __init__(
        self, cluster: Cluster, config: Config, topics: Mapping[str, Topic], partition: int
    ) -> None:
        self._cluster, self._topics = cluster, topics
        self._settings, self.partition = config.service, partition
        partitions = topics["predictions"].partitions
        self._monitor_settings = msgspec.structs.replace(
            config.monitor, partition=partition, partitions=partitions
        )
        self._model_files = config.model_files
        self.sources = [self._partition_of(role) for role in SOURCE_ROLES]
        self._log = StateLog(cluster, self._partition_of("state"))
        self._lock = threading.Lock()
        self._reading: Reading | None = None
        self._mentioned: set[str] = set()
        self._is_committed = False
        started = time.monotonic()
        log.info("restoring a partition", extra={"partition": partition})
        # First, so that no earlier owner can commit after its state has been read.
        self._writer = cluster.writer(f"{self._settings.group_id}-{partition}")
        try:
            self._restore()
        except BaseException:
            self.close()
            raise
        seconds = round(time.monotonic() - started, 2)
        log.info("took a partition", extra={"partition": partition, "seconds": seconds})

    @property
    def offsets(self) -> dict[Partition, int]:
        return {source: self._progress.offsets[source.topic] for source in self.sources}

    def step(self, delivery: Delivery) -> None:
        with self._lock:
            self._is_committed = False
            inputs, unreadable = readable_inputs(delivery)
            outputs = self._engine.apply(inputs)
            if inputs.control:
                unreadable.update(
                    each.reason
                    for each in outputs
                    if type(each) is Rejection and each.reason == BAD_CONTROL
                )
            self._progress = msgspec.structs.replace(
                self._progress,
                offsets={source.topic: offset for source, offset in delivery.offsets.items()},
                commits=self._progress.commits + 1,
                unreadable=dict(Counter(self._progress.unreadable) + unreadable),
            )
            rejected = rejected_records(delivery, outputs, bool(unreadable))
            outbox = address(delivery, outputs, rejected, self._monitor_settings.partitions)
            self._commit(outbox, Entry(self._progress, inputs))
            self._mention_rejections(record for _, record in rejected)
            is_due = self._log.is_checkpoint_due(self._settings.snapshot_after_bytes)
            if is_due and not self._log.start_draft(self._progress, self._engine):
                self._commit({}, None)

    def finish(self) -> None:
        """Leave a checkpoint, so that the next start is quick and runs no record again."""
        with self._lock:
            if self._log.has_entries:
                self._commit({}, None)

    def reading(self, most_keys: int) -> Reading | None:
        """The committed figures: the latest ones, unless a commit is taking long."""
        if self._lock.acquire(timeout=0.5):
            try:
                if self._is_committed:
                    self._reading = read_task(self._engine, self._progress, self._log, most_keys)
            finally:
                self._lock.release()
        return self._reading

    def close(self) -> None:
        self._writer.close()

    def _mention_rejections(self, rejected: Iterable[RejectedRecord]) -> None:
        """Once for each reason: a wrong field name must not fail in silence, nor flood the log."""
        for found in rejected:
            if found.reason not in self._mentioned:
                self._mentioned.add(found.reason)
                facts = {"reason": found.reason, "detail": found.detail, "topic": found.topic}
                log.warning(
                    f"rejecting records: see {self._settings.topic('rejected')}", extra=facts
                )

    def _commit(self, outbox: Outbox, entry: Entry | None) -> None:
        """Outputs, state and offsets become visible together or not at all."""
        self._writer.begin()
        for (role, number), messages in outbox.items():
            self._writer.send(self._partition_of(role, number), messages)
        if entry:
            replaced = self._log.write_entry(self._writer, entry)
        else:
            replaced = self._log.write_checkpoint(self._writer, self._progress, self._engine)
        self._writer.commit(self._settings.group_id, self.offsets)
        self._is_committed = True
        if replaced:
            try:
                self._cluster.delete_before(self._log.partition, replaced)
            except BrokerError as error:
                log.warning("old state stays until the next snapshot", extra={"error": str(error)})

    def _restore(self) -> None:
        settings, group = self._settings, self._settings.group_id
        try:
            restored = self._log.restore()
            if not restored and self._cluster.has_committed(group, self.sources[0]):
                raise SnapshotError(f"it is empty, though the group {group} has read records")
        except SnapshotError as error:
            raise SnapshotError(
                f"the state in {self._log.partition} cannot be used: {error}. "
                f"If that cannot be put right, it is lost. {how_to_start_anew(settings)}"
            ) from None
        if restored:
            self._progress, self._engine = restored
        else:
            starts = self._cluster.offsets(self.sources, Edge.START)
            self._progress = Progress(group, {each.topic: start for each, start in starts.items()})
            self._engine = Engine.new(self._monitor_settings)
        # Later entries will be run again under the settings of the last checkpoint.
        if self._adopt_settings() or not restored:
            self._commit({}, None)
        self._is_committed = True

    def _adopt_settings(self) -> bool:
        """Returns whether they differ from those of the state."""
        monitor, settings = self._engine.monitor, self._settings
        is_changed = monitor.settings != self._monitor_settings
        try:
            _require_same_source(self._progress, settings.group_id, self.sources)
            monitor.adopt(self._monitor_settings)
        except SettingsError as error:
            raise SettingsError(
                f"{error} (in {self._log.partition}). Set it back. {how_to_start_anew(settings)}"
            ) from None
        is_changed |= self._engine.host_files(self._model_files)
        return is_changed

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
