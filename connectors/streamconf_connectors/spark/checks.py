"""Tables that do not fit stop the job, with the cause and an example. Each check is a Spark job."""

import json
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as sql

from streamconf.errors import InputError
from streamconf.times import as_datetime
from streamconf_connectors.log_columns import LogColumns

_LEAST_MATCHED = 0.2
_WIDEST_ZONE_GAP = timedelta(hours=14)


def refuse_repeated_forecasts(predictions: DataFrame, log: LogColumns) -> None:
    fields = ["key", "time", "target_time"]
    repeats = predictions.groupBy(*fields).agg(sql.count("*").alias("rows")).where("rows > 1")
    if found := _first(repeats, fields):
        raise InputError(
            f"a forecast is repeated: {found.rows:,} rows have {_described(found, fields, log)}. "
            "Drop the repeats, or add the column that tells them apart to key"
        )


def refuse_disagreement(labels: DataFrame, join: list[str], log: LogColumns) -> None:
    values = sql.min("actual").alias("least"), sql.max("actual").alias("most")
    groups = labels.where("id <> ''" if join == ["id"] else "true").groupBy(*join, "time")
    if found := _first(groups.agg(*values).where("least < most"), join):
        advice = (
            "They have the same time"
            if log.label_time or not log.target_time
            else "Give label_time"
        )
        raise InputError(
            f"actuals disagree: {_described(found, join, log)} has both {found.least} and "
            f"{found.most}, and nothing says which is the later. {advice}, or drop one"
        )


def require_matches(
    predictions: DataFrame, labels: DataFrame, join: list[str], log: LogColumns
) -> None:
    asked = predictions.select(*join).distinct().withColumn("is_asked", sql.lit(True))
    given = labels.select(*join).distinct().withColumn("is_given", sql.lit(True))
    both = asked.join(given, join, "full")
    is_matched = sql.col("is_asked") & sql.col("is_given")
    [counts] = both.select(
        sql.count("is_asked"), sql.count("is_given"), sql.count_if(is_matched)
    ).collect()
    if counts[2] >= _LEAST_MATCHED * min(counts[:2]):
        return
    unanswered, unasked = both.where("is_given IS NULL"), both.where("is_asked IS NULL")
    same_key = _first(unanswered.join(unasked, "key", "semi"), join) if log.target_time else None
    ours = same_key or _first(unanswered, join)
    assert ours
    if same_key:
        distance = sql.abs(sql.col("target_time") - ours.target_time)
        theirs = _first(unasked.where(sql.col("key") == ours.key), [distance])
        assert theirs
        gap = timedelta(milliseconds=abs(theirs.target_time - ours.target_time))
        cause = f"The time zone or offset seems to differ, by {gap}"
        if gap > _WIDEST_ZONE_GAP:
            cause = "The tables seem to cover different times, or to date their periods differently"
    else:
        spelling = sql.levenshtein(sql.lower(join[0]), sql.lit(ours[join[0]].lower()))
        theirs = _first(unasked, [spelling, *join])
        assert theirs
        cause = f"The {join[0]}s seem to be spelled differently"
    raise InputError(
        f"the predictions and the labels match in only {counts[2]:,} of {min(counts[:2]):,} cases. "
        f"{cause}: a prediction has {_described(ours, join, log)}, and the nearest label has "
        f"{_described(theirs, join, log)}"
    )


def _first(rows: DataFrame, order: Sequence[Any]) -> Row | None:
    return rows.orderBy(*order).first()


def _described(row: Row, fields: list[str], log: LogColumns) -> str:
    cells: list[tuple[str, object]] = []
    for field in fields:
        if field == "key":
            cells += zip(log.key, json.loads(row.key), strict=True)
        else:
            cells.append(
                (getattr(log, field), row.id if field == "id" else as_datetime(row[field]))
            )
    return ", ".join(f"{column} {str(cell or '')!r:.80}" for column, cell in cells)
