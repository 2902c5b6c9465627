"""The query that takes a table or a stream through the `Monitor`."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.streaming.state import GroupStateTimeout

from streamconf.errors import SettingsError
from streamconf.monitor import MonitorSettings
from streamconf.settings import load_settings, require_range
from streamconf.times import NO_TIME
from streamconf_connectors.log_columns import LogColumns, column_names
from streamconf_connectors.spark.events import ORDER, event_rows
from streamconf_connectors.spark.results import result_schema
from streamconf_connectors.spark.shard import STATE_SCHEMA, ShardRunner

MAX_SHARDS = 10_000


def monitor(
    frame: DataFrame,
    labels: DataFrame | None = None,
    *,
    id: str | None = None,
    time: str,
    prediction: str | Sequence[str],
    actual: str,
    key: str | Sequence[str] = (),
    target_time: str | None = None,
    order: str | None = None,
    label_time: str | None = None,
    delay: str | None = None,
    scale: str | None = None,
    quantiles: tuple[str, str] | None = None,
    served: tuple[str, str] | None = None,
    features: str | Sequence[str] | None = None,
    shards: int = 1,
    **settings: Any,
) -> DataFrame:
    """Intervals, alerts, model sets and rejections as one DataFrame, which streams if `frame` does.

    `frame` has a row for each prediction, with its actual unless `labels` brings those. The
    keywords are the options of `streamconf replay` and the fields of `MonitorSettings`. `order`
    names the column that settles ties in time, which is `id` by default, or else the key.

    >>> log = spark.sql("SELECT id, 5 AS old, 0 AS new FROM range(1000)").withColumn(
    ...     "y", sql.expr("CASE WHEN id = 0 THEN 1e300 ELSE if(id < 800, 1, 20) * sin(id) END"))
    >>> columns = dict(id="id", time="id", prediction=["old", "new"], actual="y")
    >>> results = monitor(log, **columns, delay="0").persist()
    >>> results.where("kind = 'interval'").count()
    1000
    """
    log = LogColumns(
        id=id,
        time=time,
        prediction=column_names(prediction),
        actual=actual,
        key=column_names(key),
        target_time=target_time,
        label_time=label_time,
        delay=delay,
        scale=scale,
        quantiles=column_names(quantiles or ()),
        served=column_names(served or ()),
        features=column_names(features),
        has_actuals=labels is not None,
    )
    if not (id or target_time):
        raise SettingsError("give id or target_time, to tell the predictions apart")
    runner = ShardRunner(log, load_settings(MonitorSettings, settings), shards)
    log.require_valid(runner.settings)
    require_range("shards", shards, 1, MAX_SHARDS)
    if shards > 1 and not key:
        raise SettingsError("shards needs a key to divide the rows by")
    if runner.settings.partitions > 1:
        raise SettingsError("partitions is a setting of the Kafka service: use shards")
    events = event_rows(frame, labels, log, order, shards)
    schema = result_schema(runner.settings.levels, bool(target_time))
    if events.isStreaming:
        rows = events.groupBy("shard").applyInPandasWithState(
            runner.run_micro_batch, schema, STATE_SCHEMA, "append", GroupStateTimeout.NoTimeout
        )
    else:
        # applyInPandas would hold a whole shard in memory. This sort spills to disk.
        ordered = events.repartitionById(shards, "shard").sortWithinPartitions(*ORDER)
        rows = ordered.mapInPandas(runner.run_table, schema)
    times = {"time", "target_time"}.intersection(rows.columns)
    return rows.withColumns(
        {name: sql.timestamp_millis(sql.nullif(name, sql.lit(NO_TIME))) for name in times}
    )
