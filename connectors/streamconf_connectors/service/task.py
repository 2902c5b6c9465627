"""One partition's `Monitor`, and the transaction that moves it forward."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Mapping

import msgspec

from streamconf.errors import SettingsError, SnapshotError
from streamconf.monitor.engine import Monitor
from streamconf_connectors.kafka.client import BrokerError, Cluster, Edge, Partition, Topic
from streamconf_connectors.service.config import Config
from streamconf_connectors.service.inbox import Delivery
from streamconf_connectors.service.outbox import Outbox, address, readable_inputs
from streamconf_connectors.service.readings import Reading, read_task
from streamconf_connectors.service.state_log import Entry, Progress, StateLog
from streamconf_connectors.service.topics import SINGLE_FILE, how_to_start_anew

log = logging.getLogger(__name__)


class Task:
    """After any error a task is spent: its `Monitor` may be ahead of what was committed."""

    _progress: Progress
    _monitor: Monitor

    def __init__(
        self, cluster: Cluster, config: Config, topics: Mapping[str, Topic], partition: int
    ) -> None:
        self._cluster, self._topics = cluster, topics
        self._settings, self.partition = config.service, partition
        partitions = topics["predictions"].partitions
        self._monitor_settings = msgspec.structs.replace(
            config.monitor, partition=partition, partitions=partitions
        )
        self.roles = ["predictions", "labels"]
        if partition == 0 and partitions > 1:
            self.roles.append("evidence")
        self.sources = [self._partition_of(role) for role in self.roles]
        self._log = StateLog(cluster, self._partition_of("state"))
        self._lock = threading.Lock()
        self._reading: Reading | None = None
        self._is_committed = False
        started = time.monotonic()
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
            outputs = inputs.apply(self._monitor, wants_outputs=True)
            self._progress = Progress(
                group=self._progress.group,
                offsets={source.topic: offset for source, offset in delivery.offsets.items()},
                commits=self._progress.commits + 1,
                unreadable=dict(Counter(self._progress.unreadable) + unreadable),
            )
            outbox = address(delivery, outputs, bool(unreadable))
            self._commit(outbox, Entry(self._progress, inputs))
            due = max(self._settings.snapshot_after_bytes, self._log.checkpoint_bytes // 2)
            if self._log.entry_bytes >= due:
                self._commit({}, None)

    def finish(self) -> None:
        """Leave a checkpoint, so that the next start is quick and runs no record again."""
        with self._lock:
            if self._log.entry_bytes:
                self._commit({}, None)

    def reading(self, most_keys: int) -> Reading | None:
        """The committed figures: the latest ones, unless a commit is taking long."""
        if self._lock.acquire(timeout=0.5):
            try:
                if self._is_committed:
                    self._reading = read_task(self._monitor, self._progress, self._log, most_keys)
            finally:
                self._lock.release()
        return self._reading

    def close(self) -> None:
        self._writer.close()

    def _commit(self, outbox: Outbox, entry: Entry | None) -> None:
        """Outputs, state and offsets become visible together or not at all."""
        self._writer.begin()
        for role, messages in outbox.items():
            self._writer.send(self._partition_of(role), messages)
        replaced = None
        if entry:
            self._log.write_entry(self._writer, entry)
        else:
            replaced = self._log.write_checkpoint(self._writer, self._progress, self._monitor)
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
                f"{how_to_start_anew(settings)}"
            ) from None
        if not restored:
            starts = self._cluster.offsets(self.sources, Edge.START)
            self._progress = Progress(group, {each.topic: start for each, start in starts.items()})
            self._monitor = Monitor(**msgspec.structs.asdict(self._monitor_settings))
            self._commit({}, None)
            return
        self._progress, self._monitor = restored
        self._is_committed = True
        before = self._monitor.settings
        try:
            _require_same_source(self._progress, group, self.sources)
            self._monitor.adopt(self._monitor_settings)
        except SettingsError as error:
            raise SettingsError(
                f"{error} (in {self._log.partition}). Set it back. {how_to_start_anew(settings)}"
            ) from None
        # Later entries will be run again under the settings of the last checkpoint.
        if self._monitor.settings != before:
            self._commit({}, None)

    def _partition_of(self, role: str) -> Partition:
        number = 0 if role in SINGLE_FILE else self.partition % self._topics[role].partitions
        return Partition(self._settings.topic(role), number)


def _require_same_source(progress: Progress, group: str, sources: list[Partition]) -> None:
    if progress.group != group:
        raise SettingsError(f"the state was made by the group {progress.group}, not by {group}")
    for source in sources:
        if source.topic not in progress.offsets:
            topics = " and ".join(progress.offsets)
            raise SettingsError(f"the state was made from {topics}, not from {source.topic}")
