"""The one table of results that a query writes, and a view of it for each kind of record."""

import msgspec
import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from streamconf.errors import InputError
from streamconf.monitor.batch import BASIS_NAMES, Batch, Outcomes, Status
from streamconf.monitor.records import Alert, ModelSet
from streamconf.times import NO_TIME

INTERVAL, ALERT, MODEL_SET, REJECTION = "interval", "alert", "model_set", "rejection"
_NOTICE_KINDS = {Alert: ALERT, ModelSet: MODEL_SET}
_EVENT_COLUMNS = ["shard", "sequence", "id", "key", "time"]
_SIDES = ("lower", "upper")

_ALERT_SCHEMA = """alert string, state string, key string, time timestamp, since timestamp,
    count long, observed_coverage double, target_coverage double, side string, error_ratio double,
    unmatched_share double, is_evicted boolean"""
_MODEL_SET_SCHEMA = """time timestamp, key string, members array<string>, added array<string>,
    removed array<string>, champion string, previous_champion string,
    pvalues map<string, double>, mean_losses map<string, double>"""
_REJECTION_SCHEMA = "reason string, detail string, rejected string"


def intervals(results: DataFrame) -> DataFrame:
    """A row for each accepted prediction."""
    return _of_kind(results, INTERVAL).drop("kind", "record")


def alerts(results: DataFrame) -> DataFrame:
    """A row each time an alert fires or resolves, with the `id` of the event that caused it."""
    found = _records(results, ALERT, _ALERT_SCHEMA, "shard", "sequence", "id")
    return found.fillna({"is_evicted": False})


def model_sets(results: DataFrame) -> DataFrame:
    """A row at the first test of the models, and at each change of the set or the champion."""
    return _records(results, MODEL_SET, _MODEL_SET_SCHEMA, "shard", "sequence", "id")


def rejections(results: DataFrame) -> DataFrame:
    """A row for each prediction or label that was turned away."""
    return _records(results, REJECTION, _REJECTION_SCHEMA, *_EVENT_COLUMNS)


def _records(results: DataFrame, kind: str, schema: str, *kept: str) -> DataFrame:
    parsed = _of_kind(results, kind).withColumn("record", sql.from_json("record", schema))
    return parsed.select(*kept, "record.*")


def _of_kind(results: DataFrame, kind: str) -> DataFrame:
    if not {"kind", "record", *_EVENT_COLUMNS} <= set(results.columns):
        raise InputError("these are not the results of `monitor`, with all their columns")
    return results.where(sql.col("kind") == kind)


def row_schema(levels: int) -> str:
    """That of `result_rows`."""
    bounds = (f"{side}_{level} double" for level in range(levels) for side in _SIDES)
    return f"""kind string, shard int, sequence long, id string, key string, time long,
        model string, prediction double, basis string, record string, {", ".join(bounds)}"""


def result_rows(events: pd.DataFrame, batch: Batch, outcomes: Outcomes) -> pd.DataFrame:
    statuses, is_prediction = outcomes.events["status"], batch.events["is_prediction"]
    causes = events[_EVENT_COLUMNS]
    rows = np.flatnonzero(is_prediction & (statuses == Status.ACCEPTED))
    served = outcomes.events["model"][rows]
    answers = causes.iloc[rows].assign(
        kind=INTERVAL,
        model=np.array(batch.models, object)[served],
        prediction=batch.forecasts["prediction"][rows, served],
        basis=np.array(BASIS_NAMES, object)[outcomes.basis[rows, 0]],
        **{
            f"{side}_{level}": bounds
            for side in _SIDES
            for level, bounds in enumerate(getattr(outcomes, side)[rows].T)
        },
    )
    others: list[tuple[int, str, object]] = [
        (row, REJECTION, _rejection(Status(statuses[row]), is_prediction[row]))
        for row in np.flatnonzero(statuses).tolist()
    ]
    others += [(row, _NOTICE_KINDS[type(notice)], notice) for row, notice in outcomes.notices]
    records = causes.iloc[[row for row, _, _ in others]].assign(
        kind=np.array([kind for _, kind, _ in others], object),
        record=np.array([msgspec.json.encode(each).decode() for _, _, each in others], object),
    )
    # PySpark cannot send the Arrow strings of pandas 3 once they have been concatenated.
    texts = dict.fromkeys(("kind", "id", "key", "model", "basis", "record"), object)
    return pd.concat([answers, records], ignore_index=True).astype(texts)


def _rejection(status: Status, is_prediction: bool) -> dict[str, str]:
    rejected = "row" if is_prediction else "label"
    return {"reason": status.reason, "detail": status.detail, "rejected": rejected}


def presented(rows: DataFrame, levels: tuple[float, ...]) -> DataFrame:
    """With replay's names for the bounds, and times as timestamps."""
    bounds = [sql.col(f"{side}_0").alias(side) for side in _SIDES]
    for index, level in enumerate(levels if len(levels) > 1 else ()):
        bounds += [sql.col(f"{side}_{index}").alias(f"{side}_{level}") for side in _SIDES]
    timed = rows.withColumn("time", sql.timestamp_millis(sql.nullif("time", sql.lit(NO_TIME))))
    return timed.select("kind", *_EVENT_COLUMNS, "model", "prediction", *bounds, "basis", "record")
