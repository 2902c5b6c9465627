"""From the user's rows to a row for each event, which `ORDER` puts in replay's order."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pyspark.sql import Column, DataFrame, Window, types
from pyspark.sql import functions as sql
from pyspark.sql.pandas.functions import pandas_udf

from streamconf.errors import InputError, SettingsError
from streamconf.monitor import MAX_MAGNITUDE, Events, Status
from streamconf.times import BAD_TIME, EARLIEST_TIME, LATEST_TIME, NO_TIME
from streamconf_connectors.eras import eras_of
from streamconf_connectors.log_columns import LogColumns
from streamconf_connectors.spark import checks

# The fingerprint settles the last ties, so that a task that runs again gives the same answers.
_TIES = ("rank", "rank_text", "fingerprint")
ORDER = ("moment", "phase", "rank", "rank_text", "target_time", "time", "fingerprint")
_DAY_MILLIS = 86_400_000
_TIMES = (types.TimestampType, types.TimestampNTZType, types.DateType, types.IntegralType)
_FEATURES = (types.NumericType, types.StringType, types.BooleanType, types.DateType)
_IDS = (types.StringType, types.IntegralType)


def event_rows(
    frame: DataFrame, labels: DataFrame | None, log: LogColumns, order: str | None, shards: int
) -> DataFrame:
    source = _Source(frame, "predictions", log.id, order or log.id, shards)
    if labels is None:
        predictions, label_rows = _split_rows(source, log)
    else:
        if frame.isStreaming != labels.isStreaming:
            raise InputError("the predictions and the labels must both be streams, or both tables")
        times = {"time": log.time} | _target(log)
        predictions = source.select(log.number_fields, log.key, log.feature_fields, **times)
        label_rows = _own_labels(labels, log, order, shards)
        if not frame.isStreaming:
            predictions = _with_checks(predictions, log) if log.target_time else predictions
            label_rows = _matched(predictions, label_rows, log)
    events = predictions.withColumn("is_label", sql.lit(False)).unionByName(
        label_rows.withColumn("is_label", sql.lit(True)), allowMissingColumns=True
    )
    return _with_position(events, log).drop("is_usable", "is_early")


def engine_events(rows: pd.DataFrame, log: LogColumns) -> Events:
    codes, keys = pd.factorize(rows["key"])
    fields = {name: rows[name].to_numpy() for name in rows.columns.difference(["id", "key"])}
    fields |= {"id": rows["id"].tolist(), "key_codes": codes}
    if not log.target_time:
        fields.pop("target_time", None)
    events = log.events(fields, list(map(json.loads, keys)))
    if "is_repeat" in fields:
        events.reject(np.flatnonzero(rows["is_repeat"].eq(True)), Status.REPEATED_PREDICTION)
    return events


def _target(log: LogColumns) -> dict[str, str]:
    return {"target_time": log.target_time} if log.target_time else {}


def _with_position(events: DataFrame, log: LogColumns) -> DataFrame:
    """`arrival_position` as two columns, so that Spark can sort by it."""
    time, is_label = sql.col("time"), sql.col("is_label")
    target, moment = sql.lit(NO_TIME), time
    phase = sql.when(is_label, 3).otherwise(2)
    if log.target_time:
        target = sql.col("target_time")
        moment = sql.when(is_label, sql.greatest(time, target)).otherwise(sql.least(time, target))
        phase = sql.when(is_label, 1).when(target <= time, 0).otherwise(2)
    if "is_early" in events.columns:
        # Nothing says when such a label really came, so no prediction may learn from it.
        moment = sql.when(sql.col("is_early"), BAD_TIME).otherwise(moment)
    return events.withColumns({"moment": moment, "phase": phase, "target_time": target})


def _split_rows(source: "_Source", log: LogColumns) -> tuple[DataFrame, DataFrame]:
    """A prediction and a label from each row. A bad row claims no id and brings no label."""
    if source.frame.isStreaming and (log.label_time or log.delay_millis or log.target_time):
        raise SettingsError(
            "in a stream, a label counts from when it arrives, so a row cannot bring a later one: "
            "give the labels as a stream of their own, or delay '0' if they are known at once"
        )
    log.require_label_arrival()
    times = {"time": log.time, "label_time": log.label_time or log.target_time or log.time}
    rows = source.select(
        log.number_fields | {"actual": log.actual},
        log.key,
        log.feature_fields,
        **times | _target(log),
    )
    rows = _with_checks(rows, log)
    predictions = rows.drop("label_time", "actual")
    labels = rows.where(sql.col("is_usable") & sql.col("actual").isNotNull())
    labels = labels.drop(*log.feature_fields)
    if log.id and log.label_time:
        labels = labels.withColumn(
            "is_early", _is_early(sql.col("label_time"), sql.col("time"), log)
        )
    labels = labels.withColumn("time", sql.col("label_time") + log.delay_millis).drop("label_time")
    return predictions, labels if log.id else _matched(predictions, labels, log)


def _with_checks(rows: DataFrame, log: LogColumns) -> DataFrame:
    """Adds whether each prediction `is_usable`."""

    def passes_checks(predictions: pd.DataFrame) -> pd.Series:
        return pd.Series(engine_events(predictions, log).statuses() == Status.ACCEPTED)

    # Spark would copy a deterministic function into each expression that uses its result.
    check = pandas_udf(passes_checks, "boolean").asNondeterministic()  # type: ignore[call-overload]
    fields = "id", "time", "key", *_target(log), *log.number_fields
    rows = rows.withColumn("is_usable", check(sql.struct(*fields)))
    if rows.isStreaming or not log.id:
        return rows
    # The engine would forget an id in the end, and would take the repeat's label.
    same_id = Window.partitionBy("id", "is_usable").orderBy("time", *_TIES)
    is_repeat = (sql.row_number().over(same_id) > 1) & (sql.col("id") != "")
    rows = rows.withColumn("is_repeat", is_repeat)
    return rows.withColumn("is_usable", sql.col("is_usable") & ~sql.col("is_repeat"))


def _own_labels(labels: DataFrame, log: LogColumns, order: str | None, shards: int) -> DataFrame:
    numbers = {"actual": log.actual}
    if not log.target_time:
        if log.delay:
            raise SettingsError(
                "labels of their own have their own time: give label_time, not delay"
            )
        source = _Source(labels, "labels", log.id, order or log.id, shards)
        return source.select(
            numbers, log.key if shards > 1 else (), time=log.label_time or log.time
        )
    if labels.isStreaming and log.delay_millis:
        raise SettingsError("in a stream, a label counts from when it arrives: leave out delay")
    source = _Source(labels, "labels", None, order if order in labels.columns else None, shards)
    rows = source.select(numbers, log.key, time=log.label_time or log.target_time, **_target(log))
    rows = rows.where(sql.col("actual").isNotNull())  # tables often list moments still to come
    return rows.withColumn("time", sql.col("time") + log.delay_millis)


def _matched(predictions: DataFrame, labels: DataFrame, log: LogColumns) -> DataFrame:
    """The labels of a table that tell something new about a forecast, and the bad ones."""
    time, actual = sql.col("time"), sql.col("actual")
    is_good = (time <= LATEST_TIME) & (sql.abs(actual) <= MAX_MAGNITUDE)
    join = ["key", "target_time"] if log.target_time else ["id"]
    if log.target_time:
        is_good &= sql.col("target_time") <= LATEST_TIME
        predictions = predictions.where("is_usable")
        checks.refuse_repeated_forecasts(predictions, log)
    good = labels.where(is_good)
    checks.refuse_disagreement(good, join, log)
    if log.has_actuals:
        checks.require_matches(predictions, good, join, log)
    if not log.target_time:
        return labels
    moments = predictions.groupBy(*join).agg(sql.min("time").alias("predicted"))
    good = good.join(moments, join)
    if log.label_time:
        good = good.withColumn("is_early", _is_early(time, sql.col("predicted"), log))
    before = sql.lag(actual).over(Window.partitionBy(*join).orderBy("time", *_TIES))
    news = good.withColumn("is_news", ~actual.eqNullSafe(before)).where("is_news")
    bad = labels.where(~is_good)
    return news.drop("predicted", "is_news").unionByName(bad, allowMissingColumns=True)


def _is_early(label_time: Column, predicted: Column, log: LogColumns) -> Column:
    return label_time < (sql.least(predicted, "target_time") if log.target_time else predicted)


class _Source:
    """A user's frame. Its columns are found by name, checked, and cast to the types of events."""

    def __init__(
        self, frame: DataFrame, title: str, id: str | None, order: str | None, shards: int
    ):
        self._fields, self._title = frame.schema.fields, title
        self._id, self._order, self._shards = id, order, shards
        # Going by position, no name is ever parsed, whatever dots or backticks it has.
        self.frame = frame.toDF(*(f"c{index}" for index in range(len(self._fields))))

    def select(
        self,
        numbers: dict[str, str],
        key: Sequence[str],
        features: dict[str, str] | None = None,
        /,
        **times: str | None,
    ) -> DataFrame:
        fields = {name: self._time(column) for name, column in times.items()}
        if self._title == "predictions" and not self.frame.isStreaming:
            fields["time"] = self._without_wrong_eras(fields["time"])
        for name, column in numbers.items():
            fields[name] = self._find(column, "numbers", types.NumericType)[0].cast("double")
        for name, column in (features or {}).items():
            values, kind = self._find(column, "numbers, text, booleans or dates", *_FEATURES)
            fields[name] = values.cast(
                "double" if isinstance(kind, types.NumericType) else "string"
            )
        found = (self._find(name, "plain values", types.AtomicType) for name in key)
        parts = [column.cast("string") for column, _ in found]
        fields["key"] = sql.to_json(sql.array(*parts)) if key else sql.lit("[]")
        fields["shard"] = _shard(parts, self._shards)
        fields["id"] = sql.lit("")
        if self._id:
            id_, _ = self._find(self._id, "text or integers", *_IDS)
            fields["id"] = sql.coalesce(id_.cast("string"), fields["id"])
        # Two columns that sort as `order` does, whichever type it has in each table.
        fields |= {"rank": sql.lit(0).cast("long"), "rank_text": sql.lit("")}
        if self._order:
            order, kind = self._find(self._order, "text or integers", *_IDS)
            rank = "rank_text" if isinstance(kind, types.StringType) else "rank"
            fields[rank] = sql.coalesce(order, fields[rank])
        elif parts:
            fields["rank_text"] = sql.concat_ws("\0", *parts)
        rows = self.frame.select(*(value.alias(name) for name, value in fields.items()))
        return rows.withColumn("fingerprint", sql.xxhash64(*fields))

    def _without_wrong_eras(self, time: Column) -> Column:
        """Sorted by a time such as 1970, a row would give away its label early."""
        day = sql.floor(time / _DAY_MILLIS)
        found = self.frame.where(time != BAD_TIME).groupBy(day.alias("day")).count().collect()
        *others, _ = eras_of(*np.array(sorted(found)).T) if found else [None]
        for era in (era for era in others if era and not era.is_plausible):
            time = sql.when(day.between(era.first_day, era.last_day), BAD_TIME).otherwise(time)
        return time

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
