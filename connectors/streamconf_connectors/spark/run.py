"""The query that takes a table or a stream through the `Monitor`."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql.streaming.state import GroupStateTimeout

from streamconf.monitor.settings import MonitorSettings
from streamconf.settings import load_settings
from streamconf_connectors.spark.events import ORDER, events_of
from streamconf_connectors.spark.job import SparkJob
from streamconf_connectors.spark.results import presented, row_schema
from streamconf_connectors.spark.shard import STATE_SCHEMA, run_micro_batch, run_table


def monitor(
    frame: DataFrame,
    labels: DataFrame | None = None,
    *,
    id: str,
    time: str,
    prediction: str | Sequence[str],
    actual: str,
    key: str | Sequence[str] = (),
    order: str | None = None,
    label_time: str | None = None,
    delay: str | None = None,
    scale: str | None = None,
    quantiles: tuple[str, str] | None = None,
    shards: int = 1,
    **settings: Any,
) -> DataFrame:
    """Intervals, alerts, model sets and rejections as one DataFrame, which streams if `frame` does.

    `frame` has a row for each prediction, with its actual unless `labels` brings those. The
    keywords are the options of `streamconf replay` and the fields of `MonitorSettings`. `order`
    names the column that settles ties in time, which is `id` by default.
    """
    job = SparkJob(
        id=id,
        time=time,
        predictions=_names(prediction),
        actual=actual,
        keys=_names(key),
        order=order or id,
        label_time=label_time,
        delay=delay,
        scale=scale,
        quantiles=_names(quantiles or ()),
        shards=shards,
        settings=load_settings(MonitorSettings, settings),
    )
    events, schema = events_of(frame, labels, job), row_schema(len(job.settings.levels))
    if events.isStreaming:
        rows = events.groupBy("shard").applyInPandasWithState(
            lambda group, chunks, state: run_micro_batch(job, group, chunks, state),
            schema,
            STATE_SCHEMA,
            "append",
            GroupStateTimeout.NoTimeout,
        )
    else:
        # applyInPandas would hold a whole shard in memory. This sort spills to disk.
        ordered = events.repartitionById(shards, "shard").sortWithinPartitions(*ORDER)
        rows = ordered.mapInPandas(lambda chunks: run_table(job, chunks), schema)
    return presented(rows, job.settings.levels)


def _names(columns: str | Sequence[str]) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns)
