"""Putting rows in order of arrival, and taking them through the `Monitor` in chunks."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from streamconf.monitor.batch import Batch, Outcomes, Status, empty_batch
from streamconf.monitor.engine import Monitor
from streamconf.times import NO_TIME
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.replay.job import ReplayJob
from streamconf_connectors.replay.notices import append_notices

CHUNK_EVENTS = 491_520  # four of DuckDB's row groups, so that a chunk scans no others


def create_events(database: Database, job: ReplayJob) -> None:
    """Make `events` from `rows`, and start `rejected` with the rows that give no event."""
    label_time = "label_time" if job.label_time else f"time + {job.delay_millis}"
    order = "time, is_label, row" if job.time else "row, is_label"
    bad_time = Status.BAD_TIME.value if job.label_time else Status.ACCEPTED.value
    database.execute(f"""
        CREATE TABLE rejected AS SELECT row, false AS is_label, fault FROM rows WHERE fault > 0;
        CREATE TABLE keys AS SELECT DISTINCT key FROM rows WHERE fault = 0;
        CREATE TABLE events AS
            SELECT false AS is_label, row, time, actual, 0::UTINYINT AS fault, id, rows.key,
                keys.rowid::INTEGER AS key_code, {", ".join(job.forecast_columns)}
            FROM rows JOIN keys ON rows.key IS NOT DISTINCT FROM keys.key WHERE fault = 0
            UNION ALL BY NAME
            SELECT true AS is_label, row, {label_time} AS time, actual,
                if({label_time} IS NULL, {bad_time}, 0)::UTINYINT AS fault
            FROM rows WHERE fault = 0 AND actual IS NOT NULL
            ORDER BY {order};
        DROP TABLE rows
    """)


def run_events(
    database: Database, job: ReplayJob, monitor: Monitor, folder: Path
) -> Iterator[float]:
    """Make `intervals`, add to `rejected` and write notices to `folder`. Yields the share done."""
    (count,) = one_row(database, "SELECT count(*) FROM events")
    size = CHUNK_EVENTS // len(job.predictions)  # an event takes memory for each model
    for start in range(0, count, size):
        chunk = f"(FROM events WHERE rowid >= {start} AND rowid < {start + size})"
        batch = _read_batch(database, job, chunk)
        outcomes = monitor.process_batch(batch)
        _store(database, job, chunk, outcomes, is_first=start == 0)
        rows = batch.events["id"]["low"]
        append_notices(folder, [(int(rows[index]), each) for index, each in outcomes.notices])
        yield min(1, (start + size) / count)
    database.execute("""
        UPDATE intervals SET actual = NULL WHERE row IN (SELECT row FROM rejected WHERE is_label);
        DROP TABLE events
    """)


def _read_batch(database: Database, job: ReplayJob, chunk: str) -> Batch:
    numbers = (f"coalesce({name}, 'nan') AS {name}" for name in (*job.forecast_columns, "actual"))
    columns = database.execute(f"""
        SELECT row, is_label, fault, coalesce(time, {NO_TIME}) AS time,
            coalesce(key_code, 0) AS key_code, {", ".join(numbers)} FROM {chunk}
    """).fetchnumpy()
    # Only this chunk's keys become Python objects, however many the file has.
    codes, keys = zip(*_keys_in(database, chunk), strict=True)
    batch = empty_batch(len(columns["row"]), keys, job.predictions)
    events = batch.events
    events["id"]["low"], events["key"] = columns["row"], np.searchsorted(codes, columns["key_code"])
    events["is_prediction"], events["has_actual"] = ~columns["is_label"], columns["is_label"]
    for name in ("time", "actual", "fault"):
        events[name] = columns[name]
    for forecasts, prediction in zip(batch.forecasts.T, job.prediction_columns, strict=True):
        forecasts["prediction"] = forecasts["low"] = forecasts["high"] = columns[prediction]
        for name in job.uncertainty_columns:
            forecasts[name] = columns[name]
    return batch


def _keys_in(database: Database, chunk: str) -> list[tuple[int, str | None]]:
    return database.execute(f"""
        SELECT rowid, key FROM keys WHERE rowid IN (SELECT coalesce(key_code, 0) FROM {chunk})
        ORDER BY rowid
    """).fetchall()


def _store(
    database: Database, job: ReplayJob, chunk: str, outcomes: Outcomes, is_first: bool
) -> None:
    statuses = outcomes.events["status"]
    answers = {"status": statuses, "model": outcomes.events["model"]}
    for name in ("lower", "upper", "basis"):
        answers |= {f"{name}_{i}": each for i, each in enumerate(getattr(outcomes, name).T)}
    database.register("answers", {name: each.copy() for name, each in answers.items()})
    database.execute(f"""
        {"CREATE TABLE intervals AS" if is_first else "INSERT INTO intervals"}
        SELECT row, id, key, time, actual, answers.* EXCLUDE (status),
            {job.for_served_model(list(job.prediction_columns))} AS prediction
        FROM {chunk} POSITIONAL JOIN answers WHERE status = 0 AND NOT is_label
    """)
    if statuses.any():
        database.execute(f"""
            INSERT INTO rejected SELECT row, is_label, status
            FROM {chunk} POSITIONAL JOIN answers WHERE status > 0
        """)
