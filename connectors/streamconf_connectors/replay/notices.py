"""The engine's notices: written as they come, so that none stays in memory, and then read back.

They become the tables `model_sets` and `episodes`, which has a row each time that an alert fired.
"""

import math
from collections.abc import Container, Sequence
from pathlib import Path

import msgspec

from streamconf.monitor import Alert, ModelSet, Notice
from streamconf.times import LATEST_TIME
from streamconf_connectors.files.database import Database, file_literal, one_row
from streamconf_connectors.replay.outputs import ALERTS, MODEL_SETS
from streamconf_connectors.report.alerts import MILD_ALERT, AlertCount, Episode
from streamconf_connectors.report.models import Comparison, ModelFigures, Switch

MOST_EPISODES = 200
MOST_SWITCHES = 5
_COUNTS = "count(*), count(*) - count(ended) FROM episodes"


def append_notices(folder: Path, notices: Sequence[tuple[int, Notice]]) -> None:
    """Each goes to the file of its kind, with the `row` of the input that caused it."""
    for kind, name in ((Alert, ALERTS), (ModelSet, MODEL_SETS)):
        with (folder / name).open("ab") as file:
            file.writelines(
                msgspec.json.encode(msgspec.to_builtins(notice) | {"row": row}) + b"\n"
                for row, notice in notices
                if isinstance(notice, kind)
            )


def load_notices(database: Database, folder: Path, has_time: bool) -> None:
    """`position` is the time in epoch milliseconds, or else the row."""
    time = f"coalesce(epoch_ms((json ->> 'time')::TIMESTAMP), {LATEST_TIME})"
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


def chief_episodes(database: Database) -> list[Episode]:
    """Serious before mild, then still firing before ended, the stream before keys, latest first."""
    rows = database.execute(f"""
        SELECT {", ".join(Episode._fields)} FROM episodes
        ORDER BY alert = '{MILD_ALERT}', ended IS NOT NULL, key IS NOT NULL, ordinal DESC
        LIMIT {MOST_EPISODES}
    """).fetchall()
    decode = msgspec.json.Decoder(Alert).decode
    return [
        Episode(decode(fired), fired_row, fired_at, decode(ended) if ended else None, *end)
        for fired, fired_row, fired_at, ended, *end in rows
    ]


def count_by_alert(database: Database) -> dict[str, AlertCount]:
    query = f"SELECT alert, {_COUNTS} GROUP BY alert ORDER BY alert = '{MILD_ALERT}', alert"
    return {alert: AlertCount(*counts) for alert, *counts in database.execute(query).fetchall()}


def count_by_key(database: Database, keys: Container[str | None]) -> dict[str | None, AlertCount]:
    """Only for `keys`, since any number of others may have come and gone."""
    found = database.execute(f"SELECT key, {_COUNTS} WHERE key IS NOT NULL GROUP BY key")
    return {key: AlertCount(*counts) for key, *counts in iter(found.fetchone, None) if key in keys}


def compare(database: Database, latest: ModelSet | None, missing: dict[str, int]) -> Comparison:
    """`missing` has every model, in the log's order, with the rows that it did not predict."""
    served = dict(database.execute("SELECT model, count(*) FROM intervals GROUP BY 1").fetchall())
    models = []
    for index, name in enumerate(missing):
        tested: tuple[bool, bool | None, float, float] = False, None, math.nan, math.nan
        if latest and name in latest.pvalues:
            pvalue, loss = latest.pvalues[name], latest.mean_losses[name]
            tested = name == latest.champion, name in latest.members, pvalue, loss
        models.append(ModelFigures(name, *tested, served.get(index, 0), missing[name]))
    if latest:
        leaders = [latest.champion, *latest.members]
        models.sort(key=lambda each: math.inf if math.isnan(each.mean_loss) else each.mean_loss)
        models.sort(key=lambda each: [*leaders, each.name].index(each.name))
    last = database.execute(f"""
        SELECT switch FROM model_sets WHERE switch IS NOT NULL
        ORDER BY rowid DESC LIMIT {MOST_SWITCHES}
    """).fetchall()
    switches = [msgspec.json.decode(each, type=Switch) for (each,) in reversed(last)]
    counts = "SELECT count(switch), count(*) FILTER (is_switch AND is_of_key) FROM model_sets"
    return Comparison(latest, models, switches, *one_row(database, counts))
