"""Adding up what a replay found."""

import heapq
from typing import NamedTuple

from streamconf.monitor import MAX_MAGNITUDE, Monitor
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.log_columns import LogColumns
from streamconf_connectors.replay import notices
from streamconf_connectors.report.alerts import AlertCount
from streamconf_connectors.report.summary import KeyFigures, Rejections, Summary, shortfall

MOST_KEYS = 500  # a key can take 5 KB once escaped, and the report must stay under 5 MB
WORST_KEYS = 5


class CellCounts(NamedTuple):
    """Of the rows that are not rejected."""

    missing_labels: int
    early_labels: int
    bad_predictions: int
    missing_predictions: tuple[int, ...]
    """For each model, blank or bad."""


def count_cells(database: Database, log: LogColumns) -> CellCounts:
    is_early = "actual IS NOT NULL AND label_time < time" if log.label_time else "false"
    tests = [f"abs({name}) <= {MAX_MAGNITUDE}" for name in log.model_fields]
    counts = [
        "count(*) - count(actual)",
        f"count(*) FILTER ({is_early})",
        " + ".join(f"count(*) FILTER (NOT {test})" for test in tests),
        *(f"count(*) - count(*) FILTER ({test})" for test in tests),
    ]
    row = one_row(database, f"SELECT {', '.join(counts)} FROM rows")
    return CellCounts(row[0], row[1], row[2], row[3:])


def summarise(
    database: Database, log: LogColumns, monitor: Monitor, cells: CellCounts, guards: int
) -> Summary:
    tallies = monitor.key_tallies() if log.key else {}
    alerts = notices.count_by_key(database, tallies)
    keys = [
        KeyFigures(key, each[0], alerts.get(key, AlertCount())) for key, each in tallies.items()
    ]
    comparison = None
    if len(log.prediction) > 1:
        missing = dict(zip(log.prediction, cells.missing_predictions, strict=True))
        comparison = notices.compare(database, monitor.model_set(), missing)
    return Summary(
        log=log,
        settings=monitor.settings,
        tallies=monitor.tallies(),
        key_count=len(keys),
        keys=heapq.nlargest(MOST_KEYS, keys, key=_concern),
        worst_keys=heapq.nlargest(WORST_KEYS, keys, key=lambda each: shortfall(each.tally)),
        alerts=notices.count_by_alert(database),
        episodes=notices.chief_episodes(database),
        comparison=comparison,
        missing_labels=cells.missing_labels,
        rejections=count_rejections(database),
        notes=_notes(monitor, cells, guards),
    )


def count_rejections(database: Database) -> list[Rejections]:
    rows = database.execute("""
        SELECT count(*), rejected, reason, detail, arg_min(
            coalesce('row ' || row, 'line ' || line) || ': ' || left(original, 200), rowid)
        FROM rejections GROUP BY rejected, reason, detail ORDER BY 1 DESC, 2, 3, 4
    """).fetchall()
    return [Rejections(*row) for row in rows]


def _concern(key: KeyFigures) -> tuple[int, int, float]:
    return key.alerts.firing, key.alerts.fired, shortfall(key.tally)


def _notes(monitor: Monitor, cells: CellCounts, guards: int) -> list[str]:
    counts = monitor.counts()
    notes = {
        "Labels dated before their prediction, each held back until that was answered "
        "(check --label-time and its time zone)": cells.early_labels,
        "Predictions that are neither blank nor a usable number, each taken as missing": (
            cells.bad_predictions
        ),
        "Labels too far from their prediction to be scored (see --max-wait and --max-waiting)": (
            counts.expired_labels + counts.early_labels
        ),
        "Keys dropped to make room, with their figures (see --max-keys)": counts.evicted_keys,
        "Predictions whose key found no room (see --max-keys)": counts.refused_keys,
        "Rows of intervals.csv with a ' before the id or key, so that a spreadsheet does not run "
        "it (see --verbatim)": guards,
    }
    return [f"{note}: {count:,}" for note, count in notes.items() if count]
