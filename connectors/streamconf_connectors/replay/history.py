"""The recent end of a log, as the history that warms up a service."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from streamconf.errors import InputError
from streamconf.monitor.records import Prediction
from streamconf_connectors.files.database import one_row, open_database
from streamconf_connectors.files.reader import read_table
from streamconf_connectors.replay.job import ReplayJob
from streamconf_connectors.replay.rows import create_rows, is_usable


class History(NamedTuple):
    records: list[Prediction]
    unusable_rows: int


def read_history(job: ReplayJob, names: list[str], most: int) -> History:
    """The last window of each key, oldest first. `names` are those of the job's models."""
    with TemporaryDirectory() as scratch, open_database(Path(scratch)) as database:
        create_rows(read_table(database, job.file, job.columns, Path(scratch), job.encoding), job)
        is_good = f"coalesce(fault = 0 AND {is_usable('actual')}, false)"
        (unusable,) = one_row(
            database,
            f"SELECT count(*) + (SELECT count(*) FROM malformed) FROM rows WHERE NOT {is_good}",
        )
        scale = "scale" if job.scale else "NULL"
        quantiles = "[low, high]" if job.quantiles else "NULL"
        predictions = (f"if({is_usable(each)}, {each}, NULL)" for each in job.prediction_columns)
        newest_first = "time DESC, row DESC"
        rows = database.execute(f"""
            SELECT key, actual, {scale}, {quantiles}, [{", ".join(predictions)}]
            FROM rows WHERE {is_good}
            QUALIFY row_number() OVER (PARTITION BY key ORDER BY {newest_first})
                <= {job.settings.window}
            ORDER BY {newest_first} LIMIT {most}
        """).fetchall()
    if not rows:
        raise InputError(f"no row has both a usable prediction and a value of {job.actual!r}")
    records = [
        Prediction(0, None, key, None, actual, scale, quantiles, dict(zip(names, row, strict=True)))
        for key, actual, scale, quantiles, row in reversed(rows)
    ]
    return History(records, unusable)
