"""The table `episodes`, with a row for each time that an alert fired, and what it adds up to."""

from collections.abc import Container
from pathlib import Path
from typing import NamedTuple

import msgspec

from streamconf.monitor.records import Alert
from streamconf_connectors.files.database import Database
from streamconf_connectors.replay.notices import notices_in

MILD_ALERT = "over_coverage"
MOST_EPISODES = 200


class Episode(NamedTuple):
    fired: Alert
    fired_row: int
    fired_at: int
    """The time in epoch milliseconds, or the row if the log has no times."""
    ended: Alert | None
    ended_row: int | None
    ended_at: int | None


class AlertCount(NamedTuple):
    fired: int = 0
    firing: int = 0
    """At the end of the log."""


def create_episodes(database: Database, alerts: Path, has_time: bool) -> None:
    database.execute(f"""
        CREATE TABLE alerts AS
            SELECT json ->> 'alert' AS alert, json ->> 'state' AS state, *
            FROM {notices_in(alerts, has_time)};
        CREATE TABLE episodes AS
            SELECT rowid AS ordinal, alert, key, json AS fired, row AS fired_row,
                position AS fired_at, lead(json) OVER same AS ended,
                lead(row) OVER same AS ended_row, lead(position) OVER same AS ended_at
            FROM alerts WINDOW same AS (PARTITION BY alert, key ORDER BY rowid)
            QUALIFY state = 'firing';
        DROP TABLE alerts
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
    rows = database.execute(f"{_counts('alert')} ORDER BY alert = '{MILD_ALERT}', alert").fetchall()
    return {alert: AlertCount(*counts) for alert, *counts in rows}


def count_by_key(database: Database, keys: Container[str | None]) -> dict[str | None, AlertCount]:
    """Only for `keys`, since any number of others may have come and gone."""
    rows = iter(database.execute(f"{_counts('key')} HAVING key IS NOT NULL").fetchone, None)
    return {key: AlertCount(*counts) for key, *counts in rows if key in keys}


def _counts(column: str) -> str:
    return f"SELECT {column}, count(*), count(*) - count(ended) FROM episodes GROUP BY {column}"
