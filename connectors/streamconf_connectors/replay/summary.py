"""Adding up what a replay found."""

import heapq
import math
from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

import msgspec

from streamconf.monitor import MAX_MAGNITUDE, Alert, ModelSet, Monitor
from streamconf.times import LATEST_TIME
from streamconf_connectors.files.database import Database, file_literal, one_row
from streamconf_connectors.log_columns import LogColumns
from streamconf_connectors.replay.features import count_features, feature_notes
from streamconf_connectors.replay.labels import Arranged
from streamconf_connectors.replay.outputs import ALERTS, MODEL_SETS, read_notice
from streamconf_connectors.report import findings
from streamconf_connectors.report.findings import MILD_ALERT, AlertCount, Comparison, Episode

MOST_KEYS = 500  # a key can take 5 KB once escaped, and the report must stay under 5 MB
WORST_KEYS = 5
MOST_EPISODES = 200
MOST_SWITCHES = 5
MOST_HORIZONS = 24
_ONE_SIDED_WIDTHS = {"lower": "prediction - lower", "upper": "upper - prediction"}
_COUNTS = "count(*), count(*) - count(ended) FROM episodes"


class CellCounts(NamedTuple):
    """Of the rows that are not rejected."""

    missing_labels: int
    bad_predictions: int
    missing_predictions: tuple[int, ...]
    """For each model, blank or bad."""
    features: list[findings.FeatureFigures]


def count_cells(database: Database, log: LogColumns) -> CellCounts:
    tests = [f"abs({name}) <= {MAX_MAGNITUDE}" for name in log.model_fields]
    counts = [
        "count(*) - count(actual)",
        " + ".join(f"count(*) FILTER (NOT {test})" for test in tests),
        *(f"count(*) - count(*) FILTER ({test})" for test in tests),
    ]
    row = one_row(database, f"SELECT {', '.join(counts)} FROM rows")
    return CellCounts(row[0], row[1], row[2:], count_features(database, log))


def load_notices(database: Database, folder: Path, has_time: bool, counts_steps: bool) -> None:
    """Make `model_sets`, and `episodes` with a row for each time that an alert fired."""
    read = "(json ->> 'time')::BIGINT" if counts_steps else "epoch_ms((json ->> 'time')::TIMESTAMP)"
    time = f"coalesce({read}, {LATEST_TIME})"
    notices = f"""SELECT json ->> 'key' AS key, (json ->> 'row')::BIGINT AS row,
        {time if has_time else "row"} AS position, json FROM read_ndjson_objects"""
    database.execute(f"""
        CREATE TABLE alerts AS
            SELECT json ->> 'alert' AS alert, json ->> 'state' AS state, *
            FROM ({notices}({file_literal(folder / ALERTS)}));
        CREATE TABLE episodes AS
            SELECT rowid AS ordinal, alert, key, json AS fired, row AS fired_row,
                position AS fired_at, lead(json) OVER same AS ended,
                lead(row) OVER same AS ended_row, lead(position) OVER same AS ended_at
            FROM alerts WINDOW same AS (PARTITION BY alert, key ORDER BY rowid)
            QUALIFY state = 'firing';
        DROP TABLE alerts;
        CREATE TABLE model_sets AS
            SELECT key IS NOT NULL AS is_of_key, position,
                (json -> 'members')::VARCHAR[] AS members,
                (json ->> 'previous_champion') IS NOT NULL AS is_switch,
                if(is_switch AND NOT is_of_key, json, NULL) AS switch
            FROM ({notices}({file_literal(folder / MODEL_SETS)}))
    """)


def summarise(
    database: Database, log: LogColumns, monitor: Monitor, cells: CellCounts, arranged: Arranged
) -> findings.Summary:
    tallies = monitor.key_tallies() if log.key else {}
    alerts = _count_by_key(database, tallies)
    keys = [
        findings.KeyFigures(key, each[0], alerts.get(key, AlertCount()))
        for key, each in tallies.items()
    ]
    comparison = None
    if len(log.prediction) > 1:
        missing = dict(zip(log.prediction, cells.missing_predictions, strict=True))
        comparison = _compare(database, monitor.model_set(), missing)
    return findings.Summary(
        log=log,
        settings=monitor.settings,
        tallies=monitor.tallies(),
        key_count=len(keys),
        keys=heapq.nlargest(MOST_KEYS, keys, key=_concern),
        worst_keys=heapq.nlargest(
            WORST_KEYS, keys, key=lambda each: findings.shortfall(each.tally)
        ),
        alerts=_count_by_alert(database),
        episodes=_chief_episodes(database),
        comparison=comparison,
        missing_labels=cells.missing_labels,
        rejections=count_rejections(database),
        notes=[*_notes(monitor, cells, arranged), *feature_notes(cells.features, monitor.settings)],
        features=cells.features,
        counts_steps=arranged.sources.counts_steps,
        horizons=_horizon_groups(database, monitor.settings.side) if log.target_time else [],
    )


def width_of(side: str) -> str:
    return _ONE_SIDED_WIDTHS.get(side, "upper - lower")


def by_horizon(side: str) -> str:
    """SQL for the first level's sums at each horizon, with its `length` in milliseconds."""
    width = width_of(side)
    return f"""SELECT horizon, avg(target_time - time) AS length, count(*) AS predictions,
        count(actual) AS labels, count(*) FILTER (actual BETWEEN lower AND upper) AS covered,
        sum({width}) FILTER (isfinite({width})) AS widths,
        count(*) FILTER (isfinite({width})) AS bounded FROM intervals GROUP BY horizon"""


def _horizon_groups(database: Database, side: str) -> list[findings.HorizonFigures]:
    """Too many to list are put into ranges."""
    rows = database.execute(f"""
        SELECT arg_min(horizon, length) || if(count(*) > 1, ' to ' || arg_max(horizon, length), ''),
            sum(predictions), sum(labels), coalesce(sum(covered) / nullif(sum(labels), 0), 'nan'),
            coalesce(sum(widths) / sum(bounded), 'nan')
        FROM (SELECT *, ntile({MOST_HORIZONS}) OVER (ORDER BY length, horizon) AS place
            FROM ({by_horizon(side)}))
        GROUP BY place ORDER BY place
    """).fetchall()
    return [findings.HorizonFigures(*row) for row in rows]


def count_rejections(database: Database) -> list[findings.Rejections]:
    rows = database.execute("""
        SELECT count(*), rejected, reason, detail, arg_min(
            coalesce('row ' || row, 'line ' || line) || ': ' || left(original, 200), rowid)
        FROM rejections GROUP BY rejected, reason, detail ORDER BY 1 DESC, 2, 3, 4
    """).fetchall()
    return [findings.Rejections(*row) for row in rows]


def _chief_episodes(database: Database) -> list[Episode]:
    """Serious before mild, then still firing before ended, the stream before keys, latest first."""
    rows = database.execute(f"""
        SELECT {", ".join(Episode._fields)} FROM episodes
        ORDER BY alert = '{MILD_ALERT}', ended IS NOT NULL, key IS NOT NULL, ordinal DESC
        LIMIT {MOST_EPISODES}
    """).fetchall()

    def decode(alert: str) -> Alert:
        return read_notice(msgspec.json.decode(alert), Alert)

    return [
        Episode(decode(fired), fired_row, fired_at, decode(ended) if ended else None, *end)
        for fired, fired_row, fired_at, ended, *end in rows
    ]


def _count_by_alert(database: Database) -> dict[str, AlertCount]:
    query = f"SELECT alert, {_COUNTS} GROUP BY alert ORDER BY alert = '{MILD_ALERT}', alert"
    return {alert: AlertCount(*counts) for alert, *counts in database.execute(query).fetchall()}


def _count_by_key(database: Database, keys: Container[str | None]) -> dict[str | None, AlertCount]:
    """Only for `keys`, since any number of others may have come and gone."""
    found = database.execute(f"SELECT key, {_COUNTS} WHERE key IS NOT NULL GROUP BY key")
    return {key: AlertCount(*counts) for key, *counts in iter(found.fetchone, None) if key in keys}


def _compare(database: Database, latest: ModelSet | None, missing: dict[str, int]) -> Comparison:
    """`missing` has every model, in the log's order, with the rows that it did not predict."""
    served = dict(database.execute("SELECT model, count(*) FROM intervals GROUP BY 1").fetchall())
    models = []
    for index, name in enumerate(missing):
        tested: tuple[bool, bool | None, float, float] = False, None, math.nan, math.nan
        if latest and name in latest.pvalues:
            pvalue, loss = latest.pvalues[name], latest.mean_losses[name]
            tested = name == latest.champion, name in latest.members, pvalue, loss
        models.append(findings.ModelFigures(name, *tested, served.get(index, 0), missing[name]))
    if latest:
        leaders = [latest.champion, *latest.members]
        models.sort(key=lambda each: math.inf if math.isnan(each.mean_loss) else each.mean_loss)
        models.sort(key=lambda each: [*leaders, each.name].index(each.name))
    last = database.execute(f"""
        SELECT switch FROM model_sets WHERE switch IS NOT NULL
        ORDER BY rowid DESC LIMIT {MOST_SWITCHES}
    """).fetchall()
    switches = [
        read_notice(msgspec.json.decode(each), findings.Switch) for (each,) in reversed(last)
    ]
    counts = "SELECT count(switch), count(*) FILTER (is_switch AND is_of_key) FROM model_sets"
    return Comparison(latest, models, switches, *one_row(database, counts))


def _concern(key: findings.KeyFigures) -> tuple[int, int, float]:
    return key.alerts.firing, key.alerts.fired, findings.shortfall(key.tally)


def _notes(monitor: Monitor, cells: CellCounts, arranged: Arranged) -> list[str]:
    counts = monitor.counts()
    notes = {
        "Labels dated before their prediction, and so scored only at the end of the log "
        "(check --label-time, its time zone and its unit)": arranged.early_labels,
        "Labels dated over ten years after the last prediction, which shaped no interval "
        "(check the clock and the unit of --label-time or --target-time)": arranged.distant_labels,
        "Predictions whose time was out of line with those around them (check the clock and the "
        "unit of --time)": counts.wrong_times,
        "Labels that corrected an earlier value": counts.corrected_labels,
        "Actuals that no prediction is about": arranged.unasked_actuals,
        "Labels not scored, because only a sample of predictions had room to wait "
        "(see --max-waiting)": counts.unsampled_labels,
        "Predictions that are neither blank nor a usable number, each taken as missing": (
            cells.bad_predictions
        ),
        "Labels too far from their prediction to be scored (see --max-wait and --max-waiting)": (
            counts.expired_labels + counts.early_labels
        ),
        "Keys dropped to make room, with their figures (see --max-keys)": counts.evicted_keys,
        "Predictions whose key found no room (see --max-keys)": counts.refused_keys,
    }
    return [f"{note}: {count:,}" for note, count in notes.items() if count]
