"""Taking predictions and labels through the `Monitor` in order of arrival.

Each kind is sorted apart and the two are merged, since a log's predictions are mostly in order
already, and a label is only a few values.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamconf.arrays import Records
from streamconf.monitor import Events, Monitor, MonitorSettings, Results, key_text
from streamconf.times import horizon_text
from streamconf_connectors.files.database import Database, identifier, one_row
from streamconf_connectors.log_columns import LogColumns, key_of
from streamconf_connectors.replay.features import category_fields
from streamconf_connectors.replay.labels import is_by_moment, is_joined, prediction_position
from streamconf_connectors.replay.matching import same
from streamconf_connectors.replay.outputs import append_notices
from streamconf_connectors.replay.rows import Fields, add_rejected, chunk_rows, part

MOST_WAITING = 8_000_000  # for one model and level
_LEAST_ROOM = 10_000
_STRETCHES = 1_000  # of the log, in each of which all predictions count as before all labels


class _Chunk(NamedTuple):
    events: Events
    origins: Fields
    """Each event's `row` and `source_row`, `key_codes`, and whether it `is_label`."""
    keys: list[Any]
    rows: str
    """SQL for the part of `rows` that its predictions are, in order."""
    share_done: float


def room_for_every_label(database: Database, log: LogColumns, settings: MonitorSettings) -> int:
    """A `max_waiting` under which all are scored, as far as memory allows.

    It is no larger than that, since the engine fills any spare room with finished predictions.
    """
    models = len(log.prediction)
    (rows,) = one_row(database, "SELECT count(*) FROM rows")
    most = max(settings.max_waiting, MOST_WAITING // (models * len(settings.levels)))
    revisions = "SELECT count(*) > count(DISTINCT row) FROM labels"
    is_revised = is_joined(log) and log.label_time and one_row(database, revisions)[0]
    # A correction, or a label that has come too late, can be for any earlier prediction.
    if is_revised or settings.max_wait or rows <= _LEAST_ROOM:
        return min(max(rows * models, settings.max_waiting), most)
    position = prediction_position(log)
    first, last = one_row(database, f"SELECT min({position}), max({position}) FROM rows")
    stretch = f"(least(position, {last}) - {first}) // {(last - first) // _STRETCHES + 1}"
    (waiting,) = one_row(
        database,
        f"""SELECT max(waiting) FROM (
            SELECT sum(sum(change)) OVER (ORDER BY stretch, is_label) AS waiting FROM (
                SELECT {stretch} AS stretch, * FROM (
                    SELECT {position} AS position, false AS is_label, 1 AS change FROM rows
                    UNION ALL SELECT position, true, -predictions FROM labels))
            GROUP BY stretch, is_label)""",
    )
    return min(int(waiting) + _LEAST_ROOM, most)


def run_arrivals(
    database: Database, log: LogColumns, monitor: Monitor, folder: Path, counts_steps: bool
) -> Iterator[float]:
    """Make `intervals`, add to `rejected` and write notices to `folder`. Yields the share done."""
    for number, (chunk, results) in enumerate(_answered(_chunks(database, log), monitor)):
        _store_intervals(database, log, chunk, results, counts_steps, is_first=number == 0)
        add_rejected(database, chunk.origins, results.statuses)
        rows = chunk.origins["row"]
        notices = [(int(rows[event]), each) for event, each in results.notices]
        append_notices(folder, notices, counts_steps)
        yield chunk.share_done
    _forget_rejected_labels(database, log)
    database.execute("DROP TABLE rows; DROP TABLE labels")


def _forget_rejected_labels(database: Database, log: LogColumns) -> None:
    """The actual of an interval is the last that was accepted."""
    refused = "(SELECT row FROM rejected WHERE is_label)"
    if not one_row(database, f"SELECT EXISTS {refused}")[0]:
        return
    if not is_joined(log):
        database.execute(f"UPDATE intervals SET actual = NULL WHERE row IN {refused}")
        return
    database.execute(f"""
        UPDATE intervals SET actual = final FROM (
            SELECT row AS first_row, arg_max(actual, position) FILTER (NOT is_refused) AS final
            FROM (SELECT *, source_row IN {refused} AS is_refused FROM labels)
            GROUP BY row HAVING bool_or(is_refused))
        WHERE subject = first_row
    """)


def _chunks(database: Database, log: LogColumns) -> Iterator[_Chunk]:
    all_rows, all_labels = one_row(
        database, "SELECT (SELECT count(*) FROM rows), (SELECT count(*) FROM labels)"
    )
    size, rows_done, labels_done = chunk_rows(log), 0, 0
    while rows_done < all_rows or labels_done < all_labels:
        # Labels may be far fewer, and what is read beyond the chunk's end is read again.
        label_size = min(size, 1 + 2 * size * all_labels // all_rows)
        keys, predictions, labels = _read(
            database, log, part("rows", rows_done, size), part("labels", labels_done, label_size)
        )
        order = np.concatenate([predictions["position"], labels["position"]]).argsort(kind="stable")
        is_label = order >= len(predictions["row"])
        # Once one kind runs out, what is still unread of it may come before the rest of the other.
        end = len(order)
        if rows_done + size < all_rows:
            end = np.flatnonzero(~is_label)[-1] + 1
        if labels_done + label_size < all_labels:
            end = min(end, np.flatnonzero(is_label)[-1] + 1)
        label_count = int(np.count_nonzero(is_label[:end]))
        rows = part("rows", rows_done, end - label_count)
        rows_done, labels_done = rows_done + end - label_count, labels_done + label_count
        predictions["actual"] = np.full(len(predictions["row"]), np.nan)
        predictions["source_row"], labels["time"] = predictions["row"], labels["position"] // 4
        fields = {"is_label": is_label[:end]}
        for name in predictions.keys() - {"position"}:
            values = predictions[name]
            of_labels = labels.get(name, np.zeros(len(labels["row"]), values.dtype))
            fields[name] = np.concatenate([values, of_labels])[order[:end]]
        origins = {name: fields[name] for name in ("row", "source_row", "key_codes", "is_label")}
        if is_by_moment(log):
            fields["row"] = np.where(fields["is_label"], -1, fields["row"])
        done = (rows_done + labels_done) / (all_rows + all_labels)
        yield _Chunk(log.events(fields, keys), origins, keys, rows, done)


def _read(
    database: Database, log: LogColumns, rows: str, labels: str
) -> tuple[list[Any], Fields, Fields]:
    """Only this chunk's distinct keys become Python objects, however many the log has."""
    key = ", ".join(log.key_fields)
    distinct = f"SELECT DISTINCT {key} FROM {rows}"
    distinct += f" UNION SELECT {key} FROM {labels}" if is_by_moment(log) else ""
    database.execute(f"CREATE OR REPLACE TABLE keys AS {distinct if log.key else 'SELECT NULL'}")

    def read(table: str, selected: list[str], tie: str, has_key: bool) -> Fields:
        query = f"SELECT {', '.join(selected)} FROM {table}"
        if not has_key:
            return database.execute(query).fetchnumpy()
        fields = database.execute(f"""
            SELECT keys.rowid AS key_codes, {", ".join(selected)}
            FROM {table} AS part JOIN keys ON {same(log.key_fields, "part", "keys")}
        """).fetchnumpy()
        # A join need not keep the order, though it nearly always does.
        steps, tie_steps = np.diff(fields["position"]), np.diff(fields[tie])
        if ((steps > 0) | (steps == 0) & (tie_steps > 0)).all():
            return fields
        order = np.lexsort((fields[tie], fields["position"]))
        return {name: values[order] for name, values in fields.items()}

    target = ["target_time"] if log.target_time else []
    of_rows = [f"{prediction_position(log)} AS position", "row", *target]
    of_rows += ["time"] if log.time else []
    of_rows += [f"coalesce({name}, 'nan') AS {name}" for name in log.number_fields]
    categories = category_fields(database, log)
    of_rows += [
        name if name in categories else f"coalesce({name}, 'nan') AS {name}"
        for name in log.feature_fields
    ]
    of_labels = ["position", "row", "source_row", "actual", *target]
    return (
        database.execute("FROM keys").fetchall(),
        read(rows, of_rows, "row", True),
        read(labels, of_labels, "source_row", is_by_moment(log)),
    )


def _answered(chunks: Iterable[_Chunk], monitor: Monitor) -> Iterator[tuple[_Chunk, Results]]:
    """The engine works on a thread, while the chunk before is stored and the next is read."""
    with ThreadPoolExecutor(1) as engine:
        under_way: list[tuple[_Chunk, Future[Results]]] = []
        for chunk in chunks:
            done, under_way = under_way, [(chunk, engine.submit(monitor.run, chunk.events))]
            yield from ((each, work.result()) for each, work in done)
        yield from ((each, work.result()) for each, work in under_way)


def _store_intervals(
    database: Database,
    log: LogColumns,
    chunk: _Chunk,
    results: Results,
    counts_steps: bool,
    is_first: bool,
) -> None:
    # The join below goes by position. It holds since the rows have passed the engine's checks.
    assert chunk.events.is_label[results.rejected].all()
    answered = results.answered
    answers = results.intervals(as_codes=True)

    def as_text(name: str, texts: list[str | None], codes: Records) -> str:
        """Text is slow to take from Python, so each goes just once."""
        answers[name] = codes
        table = {"code": np.arange(len(texts)), "text": np.array(texts, object)}
        database.register(f"{name}_texts", table)
        listed = f"(SELECT list(text::VARCHAR ORDER BY code) FROM {name}_texts)"
        database.execute(f"SET VARIABLE {name}_texts = {listed}")
        return f"getvariable('{name}_texts')[{name} + 1] AS {name}"

    keys = [key_text(key_of(each)) for each in chunk.keys]
    selected = ["row", "id", "time", "actual"]
    selected += [as_text("key", keys, chunk.origins["key_codes"][answered])]
    selected += ["subject"] if is_joined(log) else []
    if log.target_time and counts_steps:
        selected += ["target_time", "target_time - time AS horizon"]
    elif log.target_time:
        horizons = _horizons(results.times(answered), results.target_times(answered))
        selected += ["target_time", as_text("horizon", *horizons)]
    selected += map(identifier, Results.interval_fields(results.levels))
    database.register("answers", answers).execute(f"""
        {"CREATE TABLE intervals AS" if is_first else "INSERT INTO intervals"}
        SELECT {", ".join(selected)} FROM {chunk.rows} POSITIONAL JOIN answers
    """)


def _horizons(times: Records, targets: Records) -> tuple[list[str | None], Records]:
    """The text for each distinct pair of times, and which pair each row has."""
    starts, start_codes = np.unique(times, return_inverse=True)
    ends, end_codes = np.unique(targets, return_inverse=True)
    pairs, codes = np.unique(start_codes * len(ends) + end_codes, return_inverse=True)
    start_of, end_of = np.divmod(pairs, max(len(ends), 1))
    return list(map(horizon_text, starts[start_of].tolist(), ends[end_of].tolist())), codes
