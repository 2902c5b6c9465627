"""The table `intervals`, cut down to what a chart can show whatever its size."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamconf.compiled import Floats
from streamconf_connectors.files.database import Database, one_row

MOST_BUCKETS = 1_000
MOST_SAMPLES = 400
_SHORTEST_ROLL, _ROLLS_IN_STREAM = 200, 50


class Band(NamedTuple):
    """Evenly spaced predictions of one key. Averages would hide how often an actual is outside."""

    key: str | None
    key_predictions: int
    at: NDArray[Any]
    lower: Floats
    upper: Floats
    actual: Floats


class Rolling(NamedTuple):
    span: int
    """How many predictions each point looks back over."""
    at: NDArray[Any]
    coverage: Floats
    width: Floats


def busiest_band(database: Database, has_time: bool) -> Band:
    busiest = "SELECT key, count(*) FROM intervals GROUP BY key ORDER BY 2 DESC, key LIMIT 1"
    key, count = one_row(database, busiest)
    columns = database.execute(
        f"""SELECT {_position(has_time)}, lower_0, upper_0, coalesce(actual, 'nan')
        FROM intervals WHERE key IS NOT DISTINCT FROM ?
        QUALIFY (row_number() OVER () - 1) % {math.ceil(count / MOST_SAMPLES)} = 0""",
        [key],
    ).fetchnumpy()
    at, *values = columns.values()
    return Band(key, count, _axis(at, has_time), *values)


def rolling_figures(database: Database, has_time: bool, side: str) -> Rolling:
    (count,) = one_row(database, "SELECT count(*) FROM intervals")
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
            SELECT rowid // {size} AS bucket, max({_position(has_time)}) AS position,
                count(*) FILTER (actual BETWEEN lower_0 AND upper_0) AS covered,
                count(actual) AS labels, sum({width}) FILTER (isfinite({width})) AS widths,
                count(*) FILTER (isfinite({width})) AS bounded
            FROM intervals GROUP BY bucket)
        WINDOW recent AS (ORDER BY bucket ROWS {buckets - 1} PRECEDING) ORDER BY bucket
    """).fetchnumpy()
    at, coverage, widths = columns.values()
    return Rolling(min(count, buckets * size), _axis(at, has_time), coverage, widths)


def _position(has_time: bool) -> str:
    return "time" if has_time else "row"


def _axis(positions: NDArray[Any], has_time: bool) -> NDArray[Any]:
    if not has_time:
        return positions
    # Placeholders such as 9999-12-31 would push the axis past the years that matplotlib can label.
    return positions.astype("datetime64[ms]").clip(np.datetime64("1000"), np.datetime64("9000"))
