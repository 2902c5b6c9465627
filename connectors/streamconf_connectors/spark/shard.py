"""What runs on an executor: one shard's events go through its `Monitor`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyspark.sql.streaming.state import GroupState

from streamconf.errors import SettingsError
from streamconf.monitor import Monitor, MonitorSettings
from streamconf_connectors.log_columns import LogColumns
from streamconf_connectors.spark.events import ORDER, engine_events
from streamconf_connectors.spark.results import result_rows

STATE_SCHEMA = "snapshot binary, taken long, shards int"
CHUNK_EVENTS = 10_000
MAX_SNAPSHOT_BYTES = 2_000_000_000  # it must fit in one Java array


@dataclass(frozen=True)
class ShardRunner:
    log: LogColumns
    settings: MonitorSettings
    shards: int

    def run_table(self, chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        """Spark has sorted the shard, so only one chunk is in memory at a time."""
        return self._run(Monitor.from_settings(self.settings), chunks, 0)

    def run_micro_batch(
        self, _group: object, chunks: Iterable[pd.DataFrame], state: GroupState
    ) -> Iterator[pd.DataFrame]:
        """Spark cannot sort a stream, and any chunk may hold the earliest event."""
        if state.exists:
            snapshot, taken, shards = state.get
            monitor = self._restore(snapshot, shards)
        else:
            monitor, taken = Monitor.from_settings(self.settings), 0
        rows = pd.concat(chunks, ignore_index=True).sort_values(list(ORDER))
        starts = range(0, len(rows), CHUNK_EVENTS)
        yield from self._run(monitor, (rows.iloc[at : at + CHUNK_EVENTS] for at in starts), taken)
        snapshot = monitor.snapshot()
        if len(snapshot) > MAX_SNAPSHOT_BYTES:
            raise SettingsError(
                f"a shard's state has {len(snapshot):,} bytes, and Spark can store "
                f"{MAX_SNAPSHOT_BYTES:,}: start anew with more shards, or a lower max_keys, "
                "max_waiting or window"
            )
        state.update((snapshot, taken + len(rows), self.shards))

    def _run(
        self, monitor: Monitor, chunks: Iterable[pd.DataFrame], taken: int
    ) -> Iterator[pd.DataFrame]:
        for rows in chunks:
            results = monitor.run(engine_events(rows, self.log))
            yield result_rows(rows.assign(sequence=taken + np.arange(len(rows))), results, self.log)
            taken += len(rows)

    def _restore(self, snapshot: bytes, shards: int) -> Monitor:
        monitor = Monitor.restore(snapshot)
        try:
            if shards != self.shards:
                raise SettingsError(
                    f"the state was made with shards {shards}, and cannot take {self.shards}"
                )
            monitor.adopt(self.settings)
        except SettingsError as error:
            raise SettingsError(f"{error}. Set it back, or use a new checkpointLocation") from None
        return monitor
