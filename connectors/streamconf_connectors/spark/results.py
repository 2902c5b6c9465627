"""The one table of results that a query writes, and a view of it for each kind of record.

The examples go on from that of `monitor`.
"""

import json

import msgspec
import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from streamconf.errors import InputError
from streamconf.monitor import Alert, ModelSet, Results, Status, key_text
from streamconf_connectors.log_columns import LogColumns, is_basis, key_of

INTERVAL, ALERT, MODEL_SET, REJECTION = "interval", "alert", "model_set", "rejection"
_NOTICE_KINDS = {Alert: ALERT, ModelSet: MODEL_SET}
_EVENT_COLUMNS = ["shard", "sequence", "id", "key", "time"]
_TEXTS = ("kind", "id", "key", "model", "record", "horizon")

_ALERT_SCHEMA = """alert string, state string, key string, time timestamp, since timestamp,
    count long, observed_coverage double, target_coverage double, side string, error_ratio double,
    unmatched_share double, is_evicted boolean"""
_MODEL_SET_SCHEMA = """time timestamp, key string, members array<string>, added array<string>,
    removed array<string>, champion string, previous_champion string,
    pvalues map<string, double>, mean_losses map<string, double>"""
_REJECTION_SCHEMA = "reason string, detail string, rejected string"


def intervals(results: DataFrame) -> DataFrame:
    """A row for each accepted prediction.

    >>> intervals(results).where("id = 1").first().basis
    'warming_up'
    """
    return _of_kind(results, INTERVAL).drop("kind", "record")


def alerts(results: DataFrame) -> DataFrame:
    """A row each time an alert fires or resolves, with the `id` of the event that caused it.

    >>> alerts(results).where("alert = 'error_growth'").first().state
    'firing'
    """
    found = _records(results, ALERT, _ALERT_SCHEMA, "shard", "sequence", "id")
    return found.fillna({"is_evicted": False})


def model_sets(results: DataFrame) -> DataFrame:
    """A row at the first test of the models, and at each change of the set or the champion.

    >>> model_sets(results).first().champion
    'new'
    """
    return _records(results, MODEL_SET, _MODEL_SET_SCHEMA, "shard", "sequence", "id")


def rejections(results: DataFrame) -> DataFrame:
    """A row for each prediction or label that was turned away.

    >>> rejections(results).select("id", "reason", "rejected").collect()
    [Row(id='0', reason='bad_number', rejected='label')]
    """
    target = ["target_time"] if "target_time" in results.columns else []
    return _records(results, REJECTION, _REJECTION_SCHEMA, *_EVENT_COLUMNS, *target)


def _records(results: DataFrame, kind: str, schema: str, *kept: str) -> DataFrame:
    parsed = _of_kind(results, kind).withColumn("record", sql.from_json("record", schema))
    return parsed.select(*kept, "record.*")


def _of_kind(results: DataFrame, kind: str) -> DataFrame:
    if not {"kind", "record", *_EVENT_COLUMNS} <= set(results.columns):
        raise InputError("these are not the results of `monitor`, with all their columns")
    return results.where(sql.col("kind") == kind)


def result_schema(levels: tuple[float, ...], has_target_time: bool) -> str:
    """That of `result_rows`."""
    answers = (
        f"`{name}` {'string' if _is_text(name) else 'double'}"
        for name in Results.interval_fields(levels)
    )
    target = "target_time long, horizon string," if has_target_time else ""
    return f"""kind string, shard int, sequence long, id string, key string, time long,
        {target} {", ".join(answers)}, record string"""


def result_rows(rows: pd.DataFrame, results: Results, log: LogColumns) -> pd.DataFrame:
    """`rows` are those that the events were made from."""
    # A label shows the key of its row, though the engine may have no use for it.
    keys = rows["key"].map({each: key_text(key_of(json.loads(each))) for each in set(rows["key"])})
    causes = rows.assign(key=keys, time=results.times(np.arange(len(rows))))[_EVENT_COLUMNS]
    fields = results.intervals()
    if log.target_time:
        ids = np.where(causes["id"] == "", None, causes["id"].to_numpy(object))
        causes = causes.assign(id=ids, target_time=results.target_times(np.arange(len(rows))))
        fields["horizon"] = results.horizons(results.answered)
    answers = causes.iloc[results.answered].assign(kind=INTERVAL, **fields)
    others: list[tuple[int, str, object]] = [
        (row, REJECTION, _rejection(Status(results.statuses[row]), results.events.is_label[row]))
        for row in results.rejected.tolist()
    ]
    others += [(row, _NOTICE_KINDS[type(notice)], notice) for row, notice in results.notices]
    records = causes.iloc[[row for row, _, _ in others]].assign(
        kind=np.array([kind for _, kind, _ in others], object),
        record=np.array([msgspec.json.encode(each).decode() for _, _, each in others], object),
    )
    # PySpark cannot send the Arrow strings of pandas 3 once they have been concatenated.
    both = pd.concat([answers, records], ignore_index=True)
    return both.astype({name: object for name in both if _is_text(name)})


def _is_text(field: str) -> bool:
    return field in _TEXTS or is_basis(field)


def _rejection(status: Status, is_label: bool) -> dict[str, str]:
    rejected = "label" if is_label else "row"
    return {"reason": status.reason, "detail": status.detail, "rejected": rejected}
