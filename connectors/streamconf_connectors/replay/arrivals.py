"""Taking predictions and labels through the `Monitor` in order of arrival.

Each kind is sorted apart and the two are merged, since a log's predictions are mostly in order
already, and a label is only three numbers.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamconf.monitor import Events, Monitor, Results
from streamconf.times import BAD_TIME
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.log_columns import LogColumns
from streamconf_connectors.replay.outputs import append_notices
from streamconf_connectors.replay.rows import Fields, add_rejected, chunk_rows, part, position_field


class _Chunk(NamedTuple):
    events: Events
    origins: Fields
    """Each event's `row`, and whether it `is_label`."""
    rows: str
    """SQL for the part of `rows` that its predictions are, in order."""
    share_done: float


def sort_arrivals(database: Database, log: LogColumns) -> None:
    """Put the `rows` that are not rejected in order, and make `labels`. BAD_TIME sorts last."""
    steps_back = "SELECT time < lag(time) OVER () AS is_back FROM rows"
    if one_row(
        database, f"SELECT EXISTS (FROM rejected) OR EXISTS (FROM ({steps_back}) WHERE is_back)"
    )[0]:
        database.execute("""
            CREATE OR REPLACE TABLE rows AS FROM rows ANTI JOIN rejected USING (row)
            ORDER BY time, row
        """)
    position = f"{position_field(log)} + {log.delay_millis}"
    database.execute(f"""
        CREATE TABLE labels AS
        SELECT {f"coalesce(label_time, {BAD_TIME})" if log.label_time else position} AS position,
            row, actual
        FROM rows WHERE actual IS NOT NULL {"ORDER BY position, row" if log.label_time else ""}
    """)


def run_arrivals(
    database: Database, log: LogColumns, monitor: Monitor, folder: Path
) -> Iterator[float]:
    """Make `intervals`, add to `rejected` and write notices to `folder`. Yields the share done."""
    for number, (chunk, results) in enumerate(_answered(_chunks(database, log), monitor)):
        _store_intervals(database, chunk, results, is_first=number == 0)
        add_rejected(database, chunk.origins, results.statuses)
        rows = chunk.origins["row"]
        append_notices(folder, [(int(rows[event]), each) for event, each in results.notices])
        yield chunk.share_done
    database.execute("""
        UPDATE intervals SET actual = NULL WHERE row IN (SELECT row FROM rejected WHERE is_label);
        DROP TABLE rows;
        DROP TABLE labels
    """)


def _chunks(database: Database, log: LogColumns) -> Iterator[_Chunk]:
    """At the same time, predictions come before labels, and otherwise the file's order holds."""
    all_rows, all_labels = one_row(
        database, "SELECT (SELECT count(*) FROM rows), (SELECT count(*) FROM labels)"
    )
    size, rows_done, labels_done = chunk_rows(log), 0, 0
    while rows_done < all_rows or labels_done < all_labels:
        keys, predictions = _predictions(database, log, part("rows", rows_done, size))
        labels = database.execute(f"FROM {part('labels', labels_done, size)}").fetchnumpy()
        order = np.concatenate([predictions["position"], labels["position"]]).argsort(kind="stable")
        is_label = order >= len(predictions["row"])
        # Once one kind runs out, what is still unread of it may come before the rest of the other.
        end = len(order)
        if rows_done + size < all_rows:
            end = np.flatnonzero(~is_label)[-1] + 1
        if labels_done + size < all_labels:
            end = min(end, np.flatnonzero(is_label)[-1] + 1)
        label_count = int(np.count_nonzero(is_label[:end]))
        rows = part("rows", rows_done, end - label_count)
        rows_done, labels_done = rows_done + end - label_count, labels_done + label_count
        predictions["actual"] = np.full(len(predictions["row"]), np.nan)
        fields = {"is_label": is_label[:end]}
        for name, values in predictions.items():
            of_labels = labels.get(name, np.zeros(len(labels["row"]), values.dtype))
            fields[name] = np.concatenate([values, of_labels])[order[:end]]
        if log.time:
            fields["time"] = fields["position"]
        done = (rows_done + labels_done) / (all_rows + all_labels)
        origins = {name: fields[name] for name in ("row", "is_label")}
        yield _Chunk(log.events(fields, keys or [()]), origins, rows, done)


def _predictions(database: Database, log: LogColumns, rows: str) -> tuple[list[Any], Fields]:
    """Only this chunk's distinct keys become Python objects, however many the file has."""
    distinct = f"SELECT DISTINCT {', '.join(log.key_fields)} FROM {rows}"
    database.execute(f"CREATE OR REPLACE TABLE keys AS {distinct if log.key else 'SELECT NULL'}")
    keys = database.execute("FROM keys").fetchall()
    numbers = (f"coalesce({name}, 'nan') AS {name}" for name in log.number_fields)
    same_key = (f"part.{name} IS NOT DISTINCT FROM keys.{name}" for name in log.key_fields)
    fields = database.execute(f"""
        SELECT {position_field(log)} AS position, row, keys.rowid AS key_codes, {", ".join(numbers)}
        FROM {rows} AS part JOIN keys ON {" AND ".join(same_key) or "true"}
    """).fetchnumpy()
    # A join need not keep the order, though it nearly always does, which makes this sort quick.
    order = np.lexsort((fields["row"], fields["position"]))
    return keys, {name: values[order] for name, values in fields.items()}


def _answered(chunks: Iterable[_Chunk], monitor: Monitor) -> Iterator[tuple[_Chunk, Results]]:
    """The engine works on a thread, while the chunk before is stored and the next is read."""
    with ThreadPoolExecutor(1) as engine:
        under_way: list[tuple[_Chunk, Future[Results]]] = []
        for chunk in chunks:
            done, under_way = under_way, [(chunk, engine.submit(monitor.run, chunk.events))]
            yield from ((each, work.result()) for each, work in done)
        yield from ((each, work.result()) for each, work in under_way)


def _store_intervals(database: Database, chunk: _Chunk, results: Results, is_first: bool) -> None:
    # The join below goes by position. It holds since the rows have passed the engine's checks.
    assert chunk.events.is_label[results.rejected].all()
    answers = results.intervals(as_codes=True) | {"key": results.keys(results.answered)}
    database.register("answers", answers).execute(f"""
        {"CREATE TABLE intervals AS" if is_first else "INSERT INTO intervals"}
        SELECT row, id, time, actual, answers.* REPLACE (key::VARCHAR AS key)
        FROM {chunk.rows} POSITIONAL JOIN answers
    """)
