"""The tables `intervals` and `episodes`, cut down to what a chart can show whatever their size."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamconf.arrays import Floats
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.replay.episodes import Episode
from streamconf_connectors.report.axes import Axis

MOST_BUCKETS = 1_000
MOST_SAMPLES = 400
_SHORTEST_ROLL, _ROLLS_IN_STREAM = 200, 50


class Band(NamedTuple):
    """Successive predictions of one key. Averages would hide how often an actual is outside."""

    key: str | None
    at: NDArray[np.int64]
    lower: Floats
    upper: Floats
    actual: Floats


class Rolling(NamedTuple):
    span: int
    """How many predictions each point looks back over."""
    first: int
    at: NDArray[np.int64]
    coverage: Floats
    width: Floats


class Spans(NamedTuple):
    """When one kind of alert was firing."""

    alert: str
    is_of_key: bool
    starts: list[int]
    ends: list[float]


def band_near(database: Database, has_time: bool, episode: Episode | None) -> Band:
    """What led up to the episode, and a little of what followed. Without one, the log's end."""
    busiest = "SELECT key FROM intervals GROUP BY key ORDER BY count(*) DESC, key LIMIT 1"
    key = episode.fired.key if episode else None
    if key is None:
        (key,) = one_row(database, busiest)
    position, of_key = position_column(has_time), "FROM intervals WHERE key IS NOT DISTINCT FROM ?"
    is_earlier = f"{position} <= {episode.fired_at}" if episode else "true"
    [(count, earlier)] = database.execute(
        f"SELECT count(*), count(*) FILTER ({is_earlier}) {of_key}", [key]
    ).fetchall()
    skipped = max(min(earlier + MOST_SAMPLES // 4, count) - MOST_SAMPLES, 0)
    columns = database.execute(
        f"""SELECT {position}, lower_0, upper_0, coalesce(actual, 'nan') {of_key}
        LIMIT {MOST_SAMPLES} OFFSET {skipped}""",
        [key],
    ).fetchnumpy()
    return Band(key, *columns.values())


def alert_spans(database: Database, x: Axis, keys: list[str | None] | None = None) -> list[Spans]:
    """Of the whole stream, and of `keys` or else all. Those that start together become one."""
    # The last labels come after the last prediction, so what fires late belongs to the chart's end.
    is_in_view = f"(ended_at IS NULL OR ended_at >= {x.low})"
    if keys is not None:
        is_in_view += f" AND fired_at <= {x.high} AND (key IS NULL OR key IN ?)"
    rows = database.execute(
        f"""SELECT alert, is_of_key, list(start ORDER BY start), list(stop ORDER BY start) FROM (
            SELECT alert, key IS NOT NULL AS is_of_key, min(fired_at) AS start,
                max(coalesce(ended_at::DOUBLE, 'inf')) AS stop
            FROM episodes WHERE {is_in_view} GROUP BY alert, is_of_key, {bucket_on(x, "fired_at")})
        GROUP BY ALL ORDER BY is_of_key, alert DESC""",
        [] if keys is None else [keys],
    ).fetchall()
    return [Spans(*row) for row in rows]


def rolling_figures(database: Database, has_time: bool, side: str) -> Rolling:
    count, first = one_row(
        database, f"SELECT count(*), min({position_column(has_time)}) FROM intervals"
    )
    size = math.ceil(count / MOST_BUCKETS)
    buckets = math.ceil(max(_SHORTEST_ROLL, count / _ROLLS_IN_STREAM) / size)
    width = {"lower": "prediction - lower_0", "upper": "upper_0 - prediction"}.get(
        side, "upper_0 - lower_0"
    )
    columns = database.execute(f"""
        SELECT position,
            coalesce(sum(covered) OVER recent / nullif(sum(labels) OVER recent, 0), 'nan'),
            coalesce(sum(widths) OVER recent / nullif(sum(bounded) OVER recent, 0), 'nan')
        FROM (
            SELECT rowid // {size} AS bucket, max({position_column(has_time)}) AS position,
                count(*) FILTER (actual BETWEEN lower_0 AND upper_0) AS covered,
                count(actual) AS labels, sum({width}) FILTER (isfinite({width})) AS widths,
                count(*) FILTER (isfinite({width})) AS bounded
            FROM intervals GROUP BY bucket)
        WINDOW recent AS (ORDER BY bucket ROWS {buckets - 1} PRECEDING) ORDER BY bucket
    """).fetchnumpy()
    # The first points look back over so few predictions that their noise would set the scale.
    settled = min(buckets, len(columns["position"])) // 2
    at, coverage, widths = (column[settled:] for column in columns.values())
    return Rolling(min(count, buckets * size), first, at, coverage, widths)


def bucket_on(x: Axis, position: str, buckets: int = MOST_BUCKETS) -> str:
    """SQL for a number that is the same for positions too close to tell apart."""
    return f"floor((least({position}, {x.high}) - {x.low}) * {buckets / (x.high - x.low)})"


def position_column(has_time: bool) -> str:
    return "time" if has_time else "row"
