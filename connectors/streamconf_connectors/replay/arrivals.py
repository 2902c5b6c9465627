"""Putting predictions and labels in order of arrival, as batches for the `Monitor`.

Each kind is sorted apart and the two are merged, since a log's predictions are mostly in order
already, and a label is only three numbers.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamconf.monitor.batch import Batch, Status, empty_batch
from streamconf.times import LATEST_TIME, NO_TIME
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.replay.job import ReplayJob

CHUNK_ROWS = 122_880  # one of DuckDB's row groups
_NEVER = 2 * LATEST_TIME  # the position of a label whose time cannot be read

Columns = dict[str, NDArray[Any]]


class Chunk(NamedTuple):
    batch: Batch
    rows: str
    """SQL for the part of `rows` that the batch's predictions are, in order."""
    share_done: float


def sort_arrivals(database: Database, job: ReplayJob) -> None:
    """Move the faulty of `rows` to `rejected`, put the rest in order, and make `labels`."""
    database.execute("""
        CREATE TABLE rejected AS SELECT row, false AS is_label, fault FROM rows WHERE fault > 0
    """)
    steps_back = "SELECT time < lag(time) OVER () AS is_back FROM rows WHERE fault = 0"
    is_shuffled, has_faults = one_row(
        database, f"SELECT EXISTS (FROM ({steps_back}) WHERE is_back), EXISTS (FROM rejected)"
    )
    if is_shuffled or has_faults:
        order = "ORDER BY time, row" if is_shuffled else ""
        database.execute(f"CREATE OR REPLACE TABLE rows AS FROM rows WHERE fault = 0 {order}")
    position = f"{_position(job)} + {job.delay_millis}"
    database.execute(f"""
        CREATE TABLE labels AS
        SELECT {f"coalesce(label_time, {_NEVER})" if job.label_time else position} AS position,
            row, actual
        FROM rows WHERE actual IS NOT NULL {"ORDER BY position, row" if job.label_time else ""}
    """)


def chunks(database: Database, job: ReplayJob) -> Iterator[Chunk]:
    """At the same time, predictions come before labels, and otherwise the file's order holds."""
    all_rows, all_labels = one_row(
        database, "SELECT (SELECT count(*) FROM rows), (SELECT count(*) FROM labels)"
    )
    size = -(-CHUNK_ROWS // len(job.predictions))  # an event takes memory for each model
    rows_done = labels_done = 0
    while rows_done < all_rows or labels_done < all_labels:
        keys, predictions = _predictions(database, job, _part("rows", rows_done, size))
        labels = database.execute(f"FROM {_part('labels', labels_done, size)}").fetchnumpy()
        row_count = len(predictions["row"])
        order = np.concatenate([predictions["position"], labels["position"]]).argsort(kind="stable")
        is_label = order >= row_count
        # Once one kind runs out, what is still unread of it may come before the rest of the other.
        end = len(order)
        if rows_done + size < all_rows:
            end = np.flatnonzero(~is_label)[-1] + 1
        if labels_done + size < all_labels:
            end = min(end, np.flatnonzero(is_label)[-1] + 1)
        label_count = int(np.count_nonzero(is_label[:end]))
        rows = _part("rows", rows_done, end - label_count)
        rows_done, labels_done = rows_done + end - label_count, labels_done + label_count
        batch = _batch(job, keys, predictions, labels, order[:end])
        yield Chunk(batch, rows, (rows_done + labels_done) / (all_rows + all_labels))


def _position(job: ReplayJob) -> str:
    return "time" if job.time else "row"


def _part(table: str, start: int, count: int) -> str:
    return f"(FROM {table} WHERE rowid >= {start} AND rowid < {start + count})"


def _predictions(database: Database, job: ReplayJob, rows: str) -> tuple[list[str | None], Columns]:
    """Only this chunk's keys become Python objects, however many the file has."""
    database.execute(f"CREATE OR REPLACE TABLE keys AS SELECT DISTINCT key FROM {rows}")
    keys = [key for (key,) in database.execute("FROM keys").fetchall()]
    numbers = (f"coalesce({name}, 'nan') AS {name}" for name in job.forecast_columns)
    columns = database.execute(f"""
        SELECT {_position(job)} AS position, row, keys.rowid AS key, {", ".join(numbers)}
        FROM {rows} AS part JOIN keys ON part.key IS NOT DISTINCT FROM keys.key
    """).fetchnumpy()
    # A join need not keep the order, though it nearly always does, which makes this sort quick.
    order = np.lexsort((columns["row"], columns["position"]))
    return keys, {name: column[order] for name, column in columns.items()}


def _batch(
    job: ReplayJob,
    keys: list[str | None],
    predictions: Columns,
    labels: Columns,
    order: NDArray[np.intp],
) -> Batch:
    """`order` counts through the predictions and then the labels."""

    def merged(name: str) -> NDArray[Any]:
        kind = (predictions | labels)[name].dtype
        both = [each.get(name, np.zeros(len(each["row"]), kind)) for each in (predictions, labels)]
        return np.concatenate(both)[order]

    batch = empty_batch(len(order), keys, job.predictions)
    events, is_label = batch.events, order >= len(predictions["row"])
    events["is_prediction"], events["has_actual"] = ~is_label, is_label
    events["id"]["low"], events["key"], events["actual"] = map(merged, ("row", "key", "actual"))
    if job.time:
        times = merged("position")
        events["time"] = np.where(times == _NEVER, NO_TIME, times)
        events["fault"][times == _NEVER] = Status.BAD_TIME
    for column, name in enumerate(job.prediction_columns):
        forecasts = batch.forecasts[:, column]
        forecasts["prediction"] = forecasts["low"] = forecasts["high"] = merged(name)
    for name in job.uncertainty_columns:
        batch.forecasts[name] = merged(name)[:, None]
    return batch
