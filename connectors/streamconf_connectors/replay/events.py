"""Taking a log through the `Monitor`, and keeping its answers."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from streamconf.monitor.batch import Outcomes
from streamconf.monitor.engine import Monitor
from streamconf_connectors.files.database import Database
from streamconf_connectors.replay.arrivals import Chunk, chunks
from streamconf_connectors.replay.job import ReplayJob
from streamconf_connectors.replay.notices import append_notices


def run_events(
    database: Database, job: ReplayJob, monitor: Monitor, folder: Path
) -> Iterator[float]:
    """Make `intervals`, add to `rejected` and write notices to `folder`. Yields the share done."""
    for number, (chunk, outcomes) in enumerate(_answered(chunks(database, job), monitor)):
        _store_intervals(database, job, chunk, outcomes, is_first=number == 0)
        _store_rejected(database, chunk, outcomes)
        rows = chunk.batch.events["id"]["low"]
        append_notices(folder, [(int(rows[index]), each) for index, each in outcomes.notices])
        yield chunk.share_done
    database.execute("""
        UPDATE intervals SET actual = NULL WHERE row IN (SELECT row FROM rejected WHERE is_label);
        DROP TABLE rows;
        DROP TABLE labels
    """)


def _answered(chunks: Iterable[Chunk], monitor: Monitor) -> Iterator[tuple[Chunk, Outcomes]]:
    """The engine works on a thread, while the chunk before is stored and the next is read."""
    with ThreadPoolExecutor(1) as engine:
        under_way: list[tuple[Chunk, Future[Outcomes]]] = []
        for chunk in chunks:
            done, under_way = (
                under_way,
                [(chunk, engine.submit(monitor.process_batch, chunk.batch))],
            )
            yield from ((each, work.result()) for each, work in done)
        yield from ((each, work.result()) for each, work in under_way)


def _store_intervals(
    database: Database, job: ReplayJob, chunk: Chunk, outcomes: Outcomes, is_first: bool
) -> None:
    answers = {name: outcomes.events[name] for name in ("status", "model")}
    for name in ("lower", "upper", "basis"):
        answers |= {f"{name}_{i}": each for i, each in enumerate(getattr(outcomes, name).T)}
    predictions = np.flatnonzero(chunk.batch.events["is_prediction"])
    database.register("answers", {name: each[predictions] for name, each in answers.items()})
    database.execute(f"""
        {"CREATE TABLE intervals AS" if is_first else "INSERT INTO intervals"}
        SELECT row, id, key, time, actual, answers.* EXCLUDE (status),
            {job.for_served_model(list(job.prediction_columns))} AS prediction
        FROM {chunk.rows} POSITIONAL JOIN answers WHERE status = 0
    """)


def _store_rejected(database: Database, chunk: Chunk, outcomes: Outcomes) -> None:
    statuses, events = outcomes.events["status"], chunk.batch.events
    if len(refused := np.flatnonzero(statuses)):
        columns = {"row": events["id"]["low"], "is_label": events["has_actual"], "fault": statuses}
        database.register("refused", {name: each[refused] for name, each in columns.items()})
        database.execute("INSERT INTO rejected FROM refused")
