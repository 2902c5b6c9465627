"""The recent end of a log, as the predictions that give a service its warm start."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from streamconf.errors import InputError
from streamconf.monitor import MAX_MAGNITUDE, Prediction
from streamconf_connectors.files.database import one_row, open_database
from streamconf_connectors.log_columns import key_of
from streamconf_connectors.replay.labels import arrange_log
from streamconf_connectors.replay.log_file import LogFile


def read_warm_start(
    log: LogFile, models: Sequence[str], window: int, most: int
) -> tuple[list[Prediction], int]:
    """The last window of each key, oldest first, and the number of rows that cannot be used."""
    with TemporaryDirectory() as scratch, open_database(Path(scratch)) as database:
        arrange_log(database, log, Path(scratch))
        usable = f"rows WHERE abs(actual) <= {MAX_MAGNITUDE}"
        counts = (f"(SELECT count(*) FROM {each})" for each in ("source", "malformed", usable))
        (unusable,) = one_row(database, "SELECT {} + {} - {}".format(*counts))
        latest = f"{'target_time DESC, ' if log.target_time else ''}time DESC, row DESC"
        rows = database.execute(f"""
            SELECT [{", ".join(log.key_fields)}] AS key, actual, {"scale" if log.scale else "NULL"},
                {"[low, high]" if log.quantiles else "NULL"}, [{", ".join(log.model_fields)}]
                {"".join(f", {name}" for name in log.feature_fields)}
            FROM {usable}
            QUALIFY row_number() OVER (PARTITION BY key ORDER BY {latest}) <= {window}
            ORDER BY {latest} LIMIT {most}
        """).fetchall()
    if not rows:
        raise InputError(f"no row has both a usable prediction and a value of {log.actual!r}")
    records = []
    for key, actual, scale, quantiles, values, *features in reversed(rows):
        by_model = dict(zip(models, values, strict=True))
        record = Prediction(0, None, key_of(key), None, actual, scale, quantiles, by_model)
        record.features = dict(zip(log.features, features, strict=True)) or None
        records.append(record)
    return records, unusable
