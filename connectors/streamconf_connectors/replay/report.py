"""The tables of a replay, cut down to what the report's charts can show whatever their size."""

import math

import numpy as np

from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.replay.rows import position_field
from streamconf_connectors.replay.summary import width_of
from streamconf_connectors.report.axes import Axis, position_axis
from streamconf_connectors.report.findings import Episode, Summary
from streamconf_connectors.report.replay import CloseUp, Rolling, Spans, Timeline, replay_page

MOST_BUCKETS = 1_000
MOST_SAMPLES = 400
_MOST_STEPS = 500  # in each of a model's three marks, which keeps the timeline under 400 KB
_SHORTEST_ROLL, _ROLLS_IN_STREAM = 200, 50


def replay_report(database: Database, summary: Summary, title: str, is_dated: bool) -> str:
    log, position = summary.log, position_field(summary.log)
    close_up = _close_up(database, position, next(iter(summary.episodes), None))
    rolling = _rolling(database, position, summary.settings.side)
    near = position_axis(close_up.at.min(), close_up.at.max(), is_dated)
    whole = position_axis(rolling.first, rolling.at.max(), is_dated)
    return replay_page(
        title,
        summary,
        (close_up, near, _alert_spans(database, near, [close_up.key])),
        (rolling, whole, _alert_spans(database, whole)),
        summary.comparison and _timeline(database, position, whole, len(log.prediction)),
    )


def _close_up(database: Database, position: str, episode: Episode | None) -> CloseUp:
    """What led up to the episode, and a little of what followed. Without one, the log's end."""
    busiest = "SELECT key FROM intervals GROUP BY key ORDER BY count(*) DESC, key LIMIT 1"
    key = episode.fired.key if episode else None
    if key is None:
        (key,) = one_row(database, busiest)
    of_key = "FROM intervals WHERE key IS NOT DISTINCT FROM ?"
    is_earlier = f"{position} <= {episode.fired_at}" if episode else "true"
    [(count, earlier)] = database.execute(
        f"SELECT count(*), count(*) FILTER ({is_earlier}) {of_key}", [key]
    ).fetchall()
    skipped = max(min(earlier + MOST_SAMPLES // 4, count) - MOST_SAMPLES, 0)
    columns = database.execute(
        f"""SELECT {position}, lower, upper, coalesce(actual, 'nan') {of_key}
        LIMIT {MOST_SAMPLES} OFFSET {skipped}""",
        [key],
    ).fetchnumpy()
    return CloseUp(key, *columns.values())


def _alert_spans(database: Database, x: Axis, keys: list[str | None] | None = None) -> list[Spans]:
    """Of the whole stream, and of `keys` or else all. Those that start together become one."""
    # The last labels come after the last prediction, so what fires late belongs to the chart's end.
    is_in_view = f"(ended_at IS NULL OR ended_at >= {x.low})"
    if keys is not None:
        is_in_view += f" AND fired_at <= {x.high} AND (key IS NULL OR key IN ?)"
    rows = database.execute(
        f"""SELECT alert, is_of_key, list(start ORDER BY start), list(stop ORDER BY start) FROM (
            SELECT alert, key IS NOT NULL AS is_of_key, min(fired_at) AS start,
                max(coalesce(ended_at::DOUBLE, 'inf')) AS stop
            FROM episodes WHERE {is_in_view} GROUP BY alert, is_of_key, {_bucket_on(x, "fired_at")})
        GROUP BY ALL ORDER BY is_of_key, alert DESC""",
        [] if keys is None else [keys],
    ).fetchall()
    return [Spans(*row) for row in rows]


def _rolling(database: Database, position: str, side: str) -> Rolling:
    count, first = one_row(database, f"SELECT count(*), min({position}) FROM intervals")
    size = math.ceil(count / MOST_BUCKETS)
    buckets = math.ceil(max(_SHORTEST_ROLL, count / _ROLLS_IN_STREAM) / size)
    width = width_of(side)
    columns = database.execute(f"""
        SELECT position,
            coalesce(sum(covered) OVER recent / nullif(sum(labels) OVER recent, 0), 'nan'),
            coalesce(sum(widths) OVER recent / nullif(sum(bounded) OVER recent, 0), 'nan')
        FROM (
            SELECT rowid // {size} AS bucket, max({position}) AS position,
                count(*) FILTER (actual BETWEEN lower AND upper) AS covered,
                count(actual) AS labels, sum({width}) FILTER (isfinite({width})) AS widths,
                count(*) FILTER (isfinite({width})) AS bounded
            FROM intervals GROUP BY bucket)
        WINDOW recent AS (ORDER BY bucket ROWS {buckets - 1} PRECEDING) ORDER BY bucket
    """).fetchnumpy()
    # The first points look back over so few predictions that their noise would set the scale.
    settled = min(buckets, len(columns["position"])) // 2
    at, coverage, widths = (column[settled:] for column in columns.values())
    return Rolling(min(count, buckets * size), first, at, coverage, widths)


def _bucket_on(x: Axis, position: str, buckets: int = MOST_BUCKETS) -> str:
    """SQL for a number that is the same for positions too close to tell apart."""
    return f"floor((least({position}, {x.high}) - {x.low}) * {buckets / (x.high - x.low)})"


def _timeline(database: Database, position: str, x: Axis, models: int) -> Timeline:
    """Of sets that are too close to tell apart, it has the last."""
    sets = database.execute(f"""
        SELECT min(position), arg_max(members, rowid) FROM model_sets WHERE NOT is_of_key
        GROUP BY {_bucket_on(x, "position", _MOST_STEPS)} ORDER BY 1
    """).fetchall()
    (count,) = one_row(database, "SELECT count(*) FROM intervals")
    size = math.ceil(count / _MOST_STEPS)
    runs = f"SELECT rowid // {size}, model, min({position}), count(*) FROM intervals GROUP BY 1, 2"
    run, model, start, served = database.execute(runs).fetchnumpy().values()
    starts = np.full(math.ceil(count / size), np.inf)
    np.minimum.at(starts, run, start)
    counts = np.zeros((models, len(starts)))
    counts[model, run] = served
    return Timeline(dict(sets), starts, counts / counts.sum(axis=0))
