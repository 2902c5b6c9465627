"""A lane for each model: when it was in the set, and how much of the stream it served."""

import math
from collections.abc import Sequence

import numpy as np

from streamconf.arrays import Floats
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.replay.comparison import Standing
from streamconf_connectors.replay.job import ReplayJob
from streamconf_connectors.report.axes import Axis
from streamconf_connectors.report.charts import Chart
from streamconf_connectors.report.figures import printable, shortened
from streamconf_connectors.report.series import bucket_on, position_column

MOST_LANES = 20
_MOST_STEPS = 500  # in each of a lane's three marks, which keeps the chart under 400 KB
_LONGEST_LABEL = 34  # what a phone has room for
# Heights in a lane of 1, from its foot. The model's name goes above them.
_SERVED_TOP, _SET_FOOT, _SET_TOP = 0.36, 0.41, 0.55


def timeline_chart(
    database: Database, job: ReplayJob, standings: Sequence[Standing], x: Axis
) -> Chart:
    """Of too many models, it shows the champion, those that served most, and the best others."""
    chief = sorted(standings, key=lambda each: (not each.is_champion, -each.served))[:MOST_LANES]
    names = [each.name for each in standings if each in chief]
    feet = dict(zip(reversed(names), range(len(names)), strict=True))
    labels = {feet[name] + _SET_TOP: shortened(printable(name), _LONGEST_LABEL) for name in names}
    chart = Chart(x, Axis(0, len(names), labels))
    changes, sets = _sets(database, x)
    starts, shares = _served_shares(database, job)
    for name, foot in feet.items():
        served = _SERVED_TOP * shares[job.predictions.index(name)]
        chart.steps("served", "Share of predictions served", starts, foot, served)
        is_member = np.array([name in members for members in sets], bool)
        for style, label, shown in (
            ("out", "Out", ~is_member),
            ("member", "In the set", is_member),
        ):
            chart.steps(style, label, changes, foot + _SET_FOOT, (_SET_TOP - _SET_FOOT) * shown)
    return chart


def _sets(database: Database, x: Axis) -> tuple[list[int], list[list[str]]]:
    """The whole stream's, each with its start. Of those too close to tell apart, the last."""
    rows = database.execute(f"""
        SELECT min(position), arg_max(members, rowid) FROM model_sets WHERE NOT is_of_key
        GROUP BY {bucket_on(x, "position", _MOST_STEPS)} ORDER BY 1
    """).fetchall()
    return [start for start, _ in rows], [members for _, members in rows]


def _served_shares(database: Database, job: ReplayJob) -> tuple[Floats, Floats]:
    """Where each run of predictions starts, and for each model its share of each run."""
    (count,) = one_row(database, "SELECT count(*) FROM intervals")
    size = math.ceil(count / _MOST_STEPS)
    run, model, start, served = (
        database.execute(f"""
            SELECT rowid // {size}, model, min({position_column(bool(job.time))}), count(*)
            FROM intervals GROUP BY 1, 2
        """)
        .fetchnumpy()
        .values()
    )
    starts = np.full(math.ceil(count / size), np.inf)
    np.minimum.at(starts, run, start)
    counts = np.zeros((len(job.predictions), len(starts)))
    counts[model, run] = served
    return starts, counts / counts.sum(axis=0)
