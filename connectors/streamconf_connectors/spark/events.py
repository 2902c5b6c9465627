"""From the user's rows to a row for each event, which `ORDER` puts in replay's order."""

from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as sql

from streamconf.errors import InputError, SettingsError
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.monitor.batch import Status
from streamconf.monitor.settings import MAX_ID_LENGTH, MAX_KEY_LENGTH
from streamconf.times import NO_TIME
from streamconf_connectors.spark.columns import Columns
from streamconf_connectors.spark.job import SparkJob

# The fingerprint settles the last ties, so that a task that runs again gives the same answers.
_TIES = ("rank", "rank_text", "fingerprint")
ORDER = ("time", "is_label", *_TIES)


def events_of(frame: DataFrame, labels: DataFrame | None, job: SparkJob) -> DataFrame:
    events = _from_log(frame, job) if labels is None else _from_both(frame, labels, job)
    return events.withColumns(
        {
            "shard": sql.pmod(sql.xxhash64("key"), sql.lit(job.shards)).cast("int"),
            "id": sql.coalesce("id", sql.lit("")),
            # One null would make pandas turn the whole column into floats.
            "time": sql.coalesce("time", sql.lit(NO_TIME)),
        }
    )


def _from_log(frame: DataFrame, job: SparkJob) -> DataFrame:
    if frame.isStreaming and (job.label_time or job.delay):
        raise SettingsError(
            "in a stream, a label counts from when it arrives, so a row cannot bring a later one: "
            "leave out label_time and delay, or give the labels as a stream of their own"
        )
    log = Columns(frame, "predictions")
    label_time = (
        log.time(job.label_time) if job.label_time else log.time(job.time) + job.delay_millis
    )
    rows = _predictions(log, job, actual=log.number(job.actual), label_time=label_time)
    is_accepted, is_label = sql.col("fault") == Status.ACCEPTED.value, sql.col("is_label")
    if not frame.isStreaming:
        # The engine would forget an id after max_wait, and would take the repeat's label.
        place = sql.row_number().over(Window.partitionBy("id", "fault").orderBy("time", *_TIES))
        repeated = sql.when(is_accepted & (place > 1), Status.REPEATED_PREDICTION.value)
        rows = rows.withColumn("fault", repeated.otherwise(sql.col("fault")))
    halves = rows.withColumn("is_label", sql.explode(sql.array(sql.lit(False), sql.lit(True))))
    is_untimed = is_label & sql.col("label_time").isNull()
    changes = {
        "time": sql.when(is_label, sql.col("label_time")).otherwise(sql.col("time")),
        "fault": sql.when(is_untimed, Status.BAD_TIME.value).otherwise(sql.col("fault")),
    }
    has_label = is_accepted & sql.col("actual").isNotNull()
    return halves.where(~is_label | has_label).withColumns(changes).drop("label_time")


def _from_both(frame: DataFrame, labels: DataFrame, job: SparkJob) -> DataFrame:
    if frame.isStreaming != labels.isStreaming:
        raise InputError("the predictions and the labels must both be streams, or both tables")
    if job.delay:
        raise SettingsError("labels of their own have their own time: give label_time, not delay")
    columns = Columns(labels, "labels")
    label_events = _select(
        columns,
        job,
        time=columns.time(job.label_time or job.time),
        key=columns.key(job.keys if job.shards > 1 else ()),
        actual=columns.number(job.actual),
    ).withColumns({"fault": _fault({}), "is_label": sql.lit(True)})
    predictions = _predictions(Columns(frame, "predictions"), job)
    return predictions.withColumn("is_label", sql.lit(False)).unionByName(
        label_events, allowMissingColumns=True
    )


def _predictions(columns: Columns, job: SparkJob, **more: Column) -> DataFrame:
    """With replay's early tests, so that a bad row claims no id and brings no label."""
    forecasts = job.prediction_columns | job.uncertainty_columns
    more |= {name: columns.number(column) for name, column in forecasts.items()}
    rows = _select(columns, job, time=columns.time(job.time), key=columns.key(job.keys), **more)
    usable = {name: sql.abs(name) <= MAX_MAGNITUDE for name in forecasts}
    has_numbers = reduce(or_, map(usable.__getitem__, job.prediction_columns))
    for name in job.uncertainty_columns:
        has_numbers &= usable[name]
    if job.scale:
        has_numbers &= sql.col("scale") >= 1 / MAX_MAGNITUDE
    has_key = sql.col("key").isNull() | (sql.length("key") <= MAX_KEY_LENGTH)
    return rows.withColumn(
        "fault", _fault({Status.BAD_KEY: has_key, Status.BAD_NUMBER: has_numbers})
    )


def _select(columns: Columns, job: SparkJob, **values: Column) -> DataFrame:
    values |= {"id": columns.id(job.id), **columns.rank(job.order)}
    rows = columns.frame.select(*(value.alias(name) for name, value in values.items()))
    return rows.withColumn("fingerprint", sql.xxhash64(*values))


def _fault(more_tests: dict[Status, Column]) -> Column:
    """The status of the first test that is not true."""
    tests = {
        Status.BAD_ID: sql.length("id").between(1, MAX_ID_LENGTH),
        Status.BAD_TIME: sql.col("time").isNotNull(),
        **more_tests,
    }
    faults = (sql.when(~test.eqNullSafe(True), status.value) for status, test in tests.items())
    return sql.coalesce(*faults, sql.lit(Status.ACCEPTED.value))
