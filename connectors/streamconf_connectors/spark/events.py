"""From the user's rows to a row for each event, which `ORDER` puts in replay's order."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame, Window, types
from pyspark.sql import functions as sql
from pyspark.sql.pandas.functions import pandas_udf

from streamconf.errors import InputError, SettingsError
from streamconf.monitor import Events, Status
from streamconf.times import BAD_TIME, EARLIEST_TIME, LATEST_TIME
from streamconf_connectors.log_columns import LogColumns

# The fingerprint settles the last ties, so that a task that runs again gives the same answers.
_TIES = ("rank", "rank_text", "fingerprint")
ORDER = ("time", "is_label", *_TIES)
_DAY_MILLIS = 86_400_000
_TIMES = (types.TimestampType, types.TimestampNTZType, types.DateType, types.IntegralType)
_IDS = (types.StringType, types.IntegralType)


def event_rows(
    frame: DataFrame, labels: DataFrame | None, log: LogColumns, order: str, shards: int
) -> DataFrame:
    source = _Source(frame, "predictions", log, order, shards)
    if labels is None:
        return _split_rows(source, log)
    if frame.isStreaming != labels.isStreaming:
        raise InputError("the predictions and the labels must both be streams, or both tables")
    if log.delay:
        raise SettingsError("labels of their own have their own time: give label_time, not delay")
    predictions = source.select(log.number_fields, log.key, time=log.time)
    label_rows = _Source(labels, "labels", log, order, shards).select(
        {"actual": log.actual}, log.key if shards > 1 else (), time=log.label_time or log.time
    )
    return predictions.withColumn("is_label", sql.lit(False)).unionByName(
        label_rows.withColumn("is_label", sql.lit(True)), allowMissingColumns=True
    )


def engine_events(rows: pd.DataFrame, log: LogColumns) -> Events:
    codes, keys = pd.factorize(rows["key"])
    fields = {name: rows[name].to_numpy() for name in rows.columns.difference(["id", "key"])}
    fields |= {"id": rows["id"].tolist(), "key_codes": codes}
    events = log.events(fields, list(map(json.loads, keys)))
    if "is_repeat" in fields:
        events.reject(np.flatnonzero(fields["is_repeat"]), Status.REPEATED_PREDICTION)
    return events


def _split_rows(source: "_Source", log: LogColumns) -> DataFrame:
    """A prediction and a label from each row. A bad row claims no id and brings no label."""
    if source.frame.isStreaming and (log.label_time or log.delay):
        raise SettingsError(
            "in a stream, a label counts from when it arrives, so a row cannot bring a later one: "
            "leave out label_time and delay, or give the labels as a stream of their own"
        )
    numbers = log.number_fields | {"actual": log.actual}
    rows = source.select(numbers, log.key, time=log.time, label_time=log.label_time or log.time)

    def passes_checks(predictions: pd.DataFrame) -> pd.Series:
        return pd.Series(engine_events(predictions, log).statuses() == Status.ACCEPTED)

    # Spark would copy a deterministic function into each expression that uses its result.
    check = pandas_udf(passes_checks, "boolean").asNondeterministic()  # type: ignore[call-overload]
    rows = rows.withColumn("is_usable", check(sql.struct("id", "time", "key", *log.number_fields)))
    is_label, has_label = sql.col("is_label"), sql.col("is_usable") & sql.col("actual").isNotNull()
    if not rows.isStreaming:
        # The engine would forget an id after max_wait, and would take the repeat's label.
        same_id = Window.partitionBy("id", "is_usable").orderBy("time", *_TIES)
        rows = rows.withColumn("is_repeat", sql.row_number().over(same_id) > 1)
        has_label &= ~sql.col("is_repeat")
    halves = rows.withColumn("is_label", sql.explode(sql.array(sql.lit(False), sql.lit(True))))
    label_time = sql.col("label_time") + log.delay_millis
    changes = {
        "time": sql.when(is_label, label_time).otherwise(sql.col("time")),
        "actual": sql.when(is_label, sql.col("actual")),
    }
    return halves.where(~is_label | has_label).withColumns(changes).drop("label_time", "is_usable")


class _Source:
    """A user's frame. Its columns are found by name, checked, and cast to the types of events."""

    def __init__(self, frame: DataFrame, title: str, log: LogColumns, order: str, shards: int):
        self._fields, self._title = frame.schema.fields, title
        self._id, self._order, self._shards = log.id, order, shards
        # Going by position, no name is ever parsed, whatever dots or backticks it has.
        self.frame = frame.toDF(*(f"c{index}" for index in range(len(self._fields))))

    def select(self, numbers: dict[str, str], key: Sequence[str], **times: str | None) -> DataFrame:
        fields = {name: self._time(column) for name, column in times.items()}
        for name, column in numbers.items():
            fields[name] = self._find(column, "numbers", types.NumericType)[0].cast("double")
        found = (self._find(name, "plain values", types.AtomicType) for name in key)
        parts = [column.cast("string") for column, _ in found]
        fields["key"] = sql.to_json(sql.array(*parts)) if key else sql.lit("[]")
        fields["shard"] = _shard(parts, self._shards)
        id_, _ = self._find(self._id, "text or integers", *_IDS)
        fields["id"] = sql.coalesce(id_.cast("string"), sql.lit(""))
        # Two columns that sort as `order` does, whichever type it has in each table.
        order, kind = self._find(self._order, "text or integers", *_IDS)
        fields |= {"rank": sql.lit(0).cast("long"), "rank_text": sql.lit("")}
        rank = "rank_text" if isinstance(kind, types.StringType) else "rank"
        fields[rank] = sql.coalesce(order, fields[rank])
        rows = self.frame.select(*(value.alias(name) for name, value in fields.items()))
        return rows.withColumn("fingerprint", sql.xxhash64(*fields))

    def _time(self, name: str | None) -> Column:
        """Epoch milliseconds. The session's time zone plays no part."""
        column, kind = self._find(name, "timestamps, dates or epoch milliseconds", *_TIMES)
        if isinstance(kind, types.TimestampType):
            column = sql.unix_millis(column)
        elif isinstance(kind, types.TimestampNTZType):
            seconds = (column - sql.expr("TIMESTAMP_NTZ '1970-01-01'")).cast("decimal(20, 6)")
            column = sql.floor(seconds * 1000)
        elif isinstance(kind, types.DateType):
            column = sql.unix_date(column).cast("long") * _DAY_MILLIS
        # One null would make pandas turn the whole column into floats.
        in_range = column.between(EARLIEST_TIME, LATEST_TIME)
        return sql.when(in_range, column.cast("long")).otherwise(BAD_TIME)

    def _find(self, name: str | None, wanted: str, *kinds: type) -> tuple[Column, types.DataType]:
        places = [index for index, field in enumerate(self._fields) if field.name == name]
        if not places:
            known = ", ".join(repr(field.name) for field in self._fields)
            raise InputError(f"the {self._title} have no column {name!r}. They have {known:.1000}")
        if len(places) > 1:
            raise InputError(f"the {self._title} have {len(places)} columns named {name!r}")
        kind = self._fields[places[0]].dataType
        if not isinstance(kind, kinds):
            raise InputError(
                f"column {name!r} of the {self._title} must hold {wanted}, "
                f"not {kind.simpleString()}: cast it first"
            )
        return sql.col(f"c{places[0]}"), kind


def _shard(key: list[Column], shards: int) -> Column:
    """Checkpoints keep each key in the shard that this gives, so it must never change."""
    parts = (sql.coalesce(each, sql.lit("")) for each in key)
    escaped = (sql.regexp_replace(each, r"[\\|]", r"\\$0") for each in parts)
    text = key[0] if len(key) == 1 else sql.concat_ws("|", *escaped)
    return sql.pmod(sql.xxhash64(text), sql.lit(shards)).cast("int")
