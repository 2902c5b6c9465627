"""The steps of a replay, in order. `replay` and `backtest` both take them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import msgspec

from streamconf.errors import InputError
from streamconf.monitor import Monitor, MonitorSettings
from streamconf.settings import load_settings
from streamconf_connectors.files.database import (
    Database,
    keep_tables_on_disk,
    one_row,
    open_database,
)
from streamconf_connectors.files.output import staged_outputs
from streamconf_connectors.log_columns import as_flag
from streamconf_connectors.replay import outputs, summary
from streamconf_connectors.replay.arrivals import room_for_every_label, run_arrivals
from streamconf_connectors.replay.labels import arrange_log
from streamconf_connectors.replay.log_file import Log, LogFile
from streamconf_connectors.replay.outputs import Layout
from streamconf_connectors.replay.report import replay_report
from streamconf_connectors.replay.rows import Sources
from streamconf_connectors.report.findings import Summary

Progress: TypeAlias = Callable[[str, float], None]
"""Takes the step's name and the share done."""


class Replayed(NamedTuple):
    sources: Sources
    summary: Summary


def run_replay(
    log: LogFile, settings: Mapping[str, Any], out: Path, layout: Layout, progress: Progress
) -> Summary:
    """Write all the outputs, or none."""
    checked_settings(log, settings)
    with (
        staged_outputs(out, layout.files, *log.files) as scratch,
        open_database(scratch) as database,
    ):
        keep_tables_on_disk(database, scratch)
        replayed = replay_log(database, log, settings, scratch, progress)
        progress("Writing", 0.8)
        return write_results(database, replayed, layout, scratch, log.file.name)


def checked_settings(log: Log, given: Mapping[str, Any]) -> MonitorSettings:
    settings = load_settings(MonitorSettings, given)
    log.require_readable(settings)
    log.require_label_arrival(as_flag)
    return settings


def replay_log(
    database: Database, log: Log, given: Mapping[str, Any], scratch: Path, progress: Progress
) -> Replayed:
    """Leaves the results in tables, and the notices in their files in `scratch`."""
    settings = checked_settings(log, given)
    progress("Reading", 0)
    arranged = arrange_log(database, log, scratch)
    sources = arranged.sources
    if one_row(database, "SELECT count(*) FROM rows") == (0,):
        outputs.create_rejections(database, sources)
        commonest = summary.count_rejections(database)[0]
        raise InputError(f"every row was rejected: {commonest.detail}. See {commonest.example}")
    cells = summary.count_cells(database, log)
    if "max_waiting" not in given:
        room = room_for_every_label(database, log, settings)
        settings = msgspec.structs.replace(settings, max_waiting=room)
    progress("Starting (a first run also compiles)", 0.4)
    monitor = Monitor.from_settings(settings)
    for done in run_arrivals(database, log, monitor, scratch, sources.counts_steps):
        progress("Replaying", 0.4 + 0.4 * done)
    outputs.create_rejections(database, sources)
    summary.load_notices(database, scratch, bool(log.time), sources.counts_steps)
    return Replayed(sources, summary.summarise(database, log, monitor, cells, arranged))


def write_results(
    database: Database, replayed: Replayed, layout: Layout, folder: Path, title: str
) -> Summary:
    """All but the notices."""
    sources, found = replayed
    guards = outputs.write_intervals(
        database, found.log, sources, found.settings.levels, layout, folder / layout.intervals
    )
    if guards:
        note = (
            f"Rows of {layout.intervals} with a ' before the id, key or other text, so that a "
            f"spreadsheet does not run it (see --verbatim): {guards:,}"
        )
        found = replace(found, notes=[*found.notes, note])
    outputs.write_rejections(database, folder / outputs.REJECTED)
    page = replay_report(database, found, title, bool(found.log.time) and not sources.counts_steps)
    (folder / outputs.REPORT).write_text(page, encoding="utf-8")
    return found
