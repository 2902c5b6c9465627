"""What runs on an executor: one shard's events go through its `Monitor`."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from pyspark.sql.streaming.state import GroupState

from streamconf.errors import SettingsError
from streamconf.monitor.batch import Batch, digests, empty_batch
from streamconf.monitor.engine import Monitor
from streamconf_connectors.spark.events import ORDER
from streamconf_connectors.spark.job import SparkJob
from streamconf_connectors.spark.results import result_rows

STATE_SCHEMA = "snapshot binary, taken long, shards int"
CHUNK_EVENTS = 10_000
MAX_SNAPSHOT_BYTES = 2_000_000_000  # it must fit in one Java array


def run_table(job: SparkJob, chunks: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Spark has sorted the shard, so only one chunk is in memory at a time."""
    shard = _Shard.new(job)
    return map(shard.take, chunks)


def run_micro_batch(
    job: SparkJob, _group: Any, chunks: Iterable[pd.DataFrame], state: GroupState
) -> Iterator[pd.DataFrame]:
    """Spark cannot sort a stream, and any chunk may hold the earliest event."""
    shard = _Shard.restored(job, *state.get) if state.exists else _Shard.new(job)
    events = pd.concat(chunks, ignore_index=True).sort_values(list(ORDER))
    for start in range(0, len(events), CHUNK_EVENTS):
        yield shard.take(events.iloc[start : start + CHUNK_EVENTS])
    state.update(shard.stored())


@dataclass
class _Shard:
    job: SparkJob
    monitor: Monitor
    taken: int = 0

    @classmethod
    def new(cls, job: SparkJob) -> "_Shard":
        return cls(job, Monitor(**msgspec.structs.asdict(job.settings)))

    @classmethod
    def restored(cls, job: SparkJob, snapshot: bytes, taken: int, shards: int) -> "_Shard":
        monitor = Monitor.restore(bytes(snapshot))
        try:
            if shards != job.shards:
                raise SettingsError(
                    f"the state was made with shards {shards}, and cannot take {job.shards}"
                )
            monitor.adopt(job.settings)
        except SettingsError as error:
            raise SettingsError(f"{error}. Set it back, or use a new checkpointLocation") from None
        return cls(job, monitor, taken)

    def stored(self) -> tuple[bytes, int, int]:
        snapshot = self.monitor.snapshot()
        if len(snapshot) > MAX_SNAPSHOT_BYTES:
            raise SettingsError(
                f"a shard's state has {len(snapshot):,} bytes, and Spark can store "
                f"{MAX_SNAPSHOT_BYTES:,}: start anew with more shards, or a lower max_keys, "
                "max_waiting or window"
            )
        return snapshot, self.taken, self.job.shards

    def take(self, events: pd.DataFrame) -> pd.DataFrame:
        batch = _to_batch(events, self.job)
        numbered = events.assign(sequence=self.taken + np.arange(len(events)))
        self.taken += len(events)
        return result_rows(numbered, batch, self.monitor.process_batch(batch))


def _to_batch(rows: pd.DataFrame, job: SparkJob) -> Batch:
    codes, names = pd.factorize(rows["key"], use_na_sentinel=False)
    keys = [name if isinstance(name, str) else None for name in names]
    batch = empty_batch(len(rows), keys, job.predictions)
    events = batch.events
    events["id"], events["key"] = digests(rows["id"].tolist()), codes
    events["is_prediction"], events["has_actual"] = ~rows["is_label"], rows["is_label"]
    for name in ("time", "actual", "fault"):
        events[name] = rows[name]
    for forecasts, prediction in zip(batch.forecasts.T, job.prediction_columns, strict=True):
        forecasts["prediction"] = forecasts["low"] = forecasts["high"] = rows[prediction]
        for name in job.uncertainty_columns:
            forecasts[name] = rows[name]
    return batch
