"""The table `model_sets`, and how the models of a replay compare."""

import math
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from streamconf.monitor.records import ModelSet
from streamconf_connectors.files.database import Database, one_row
from streamconf_connectors.replay.job import ReplayJob
from streamconf_connectors.replay.notices import notices_in

MOST_SWITCHES = 5


class Standing(NamedTuple):
    """One model at the end of the log. A figure that the test has not given is NaN."""

    name: str
    is_champion: bool
    is_member: bool | None
    """None if no test has run, or the last one had no recent predictions of this model."""
    pvalue: float
    mean_loss: float
    served: int
    missing: int


class Switch(msgspec.Struct):
    """A line of `model_sets.jsonl` in which the champion changed."""

    time: datetime | None
    row: int
    champion: str
    previous_champion: str
    pvalues: dict[str, float | None]


class Comparison(NamedTuple):
    latest: ModelSet | None
    standings: list[Standing]
    """The champion, the other members in order of preference, and then the rest by loss."""
    switches: list[Switch]
    """The whole stream's last few."""
    switch_count: int
    key_switch_count: int


def create_model_sets(database: Database, model_sets: Path, has_time: bool) -> None:
    database.execute(f"""
        CREATE TABLE model_sets AS
        SELECT key IS NOT NULL AS is_of_key, position, (json -> 'members')::VARCHAR[] AS members,
            (json ->> 'previous_champion') IS NOT NULL AS is_switch,
            if(is_switch AND NOT is_of_key, json, NULL) AS switch
        FROM {notices_in(model_sets, has_time)}
    """)


def compare(
    database: Database, job: ReplayJob, latest: ModelSet | None, missing: tuple[int, ...]
) -> Comparison:
    served = dict(database.execute("SELECT model, count(*) FROM intervals GROUP BY 1").fetchall())
    standings = [
        _standing(name, latest, served.get(index, 0), missing[index])
        for index, name in enumerate(job.predictions)
    ]
    if latest:
        leaders = [latest.champion, *latest.members]
        standings.sort(key=lambda each: math.inf if math.isnan(each.mean_loss) else each.mean_loss)
        standings.sort(key=lambda each: [*leaders, each.name].index(each.name))
    last = database.execute(f"""
        SELECT switch FROM model_sets WHERE switch IS NOT NULL
        ORDER BY rowid DESC LIMIT {MOST_SWITCHES}
    """).fetchall()
    switches = [msgspec.json.decode(each, type=Switch) for (each,) in reversed(last)]
    counts = "count(switch), count(*) FILTER (is_switch AND is_of_key)"
    return Comparison(
        latest, standings, switches, *one_row(database, f"SELECT {counts} FROM model_sets")
    )


def _standing(name: str, latest: ModelSet | None, served: int, missing: int) -> Standing:
    if latest is None or name not in latest.pvalues:
        return Standing(name, False, None, math.nan, math.nan, served, missing)
    pvalue, loss = latest.pvalues[name], latest.mean_losses[name]
    is_champion, is_member = name == latest.champion, name in latest.members
    return Standing(name, is_champion, is_member, pvalue, loss, served, missing)
