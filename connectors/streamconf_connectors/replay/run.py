"""The steps of a replay, in order."""

from collections.abc import Callable

import msgspec

from streamconf.errors import InputError
from streamconf.monitor.engine import Monitor
from streamconf_connectors.files.database import keep_tables_on_disk, one_row, open_database
from streamconf_connectors.files.output import staged_outputs
from streamconf_connectors.files.reader import read_table
from streamconf_connectors.files.table import Table
from streamconf_connectors.replay import outputs
from streamconf_connectors.replay.arrivals import sort_arrivals
from streamconf_connectors.replay.comparison import create_model_sets
from streamconf_connectors.replay.episodes import create_episodes
from streamconf_connectors.replay.events import run_events
from streamconf_connectors.replay.job import ReplayJob
from streamconf_connectors.replay.rows import create_rows
from streamconf_connectors.replay.summary import Summary, count_cells, count_rejections, summarise
from streamconf_connectors.report.replay import replay_report


def run_replay(job: ReplayJob, progress: Callable[[str, float], None]) -> Summary:
    """Write all the outputs, or none. `progress` gets the step's name and the share done."""
    with (
        staged_outputs(job.out, outputs.OUTPUTS, job.file) as scratch,
        open_database(scratch) as database,
    ):
        keep_tables_on_disk(database, scratch)
        progress("Reading", 0)
        table = read_table(database, job.file, job.columns, scratch, job.encoding)
        create_rows(table, job)
        cells = count_cells(database, job)
        progress("Sorting", 0.25)
        sort_arrivals(database, job)
        _require_events(table)
        progress("Starting (a first run also compiles)", 0.4)
        monitor = Monitor(**msgspec.structs.asdict(job.settings))
        for done in run_events(database, job, monitor, scratch):
            progress("Replaying", 0.4 + 0.4 * done)
        progress("Writing", 0.8)
        guards = outputs.write_intervals(database, job, scratch / outputs.INTERVALS)
        outputs.create_rejections(table)
        outputs.write_rejections(database, scratch / outputs.REJECTED)
        create_episodes(database, scratch / outputs.ALERTS, bool(job.time))
        if job.compares_models:
            create_model_sets(database, scratch / outputs.MODEL_SETS, bool(job.time))
        summary = summarise(database, job, monitor, cells, guards)
        (scratch / outputs.REPORT).write_text(replay_report(database, summary), encoding="utf-8")
    return summary


def _require_events(table: Table) -> None:
    if one_row(table.database, "SELECT count(*) FROM rows") == (0,):
        outputs.create_rejections(table)
        commonest = count_rejections(table.database)[0]
        raise InputError(f"every row was rejected: {commonest.detail}. See {commonest.example}")
