"""The steps of a replay, in order."""

from collections.abc import Callable

from streamconf.errors import InputError
from streamconf.monitor import Monitor
from streamconf_connectors.files.database import keep_tables_on_disk, one_row, open_database
from streamconf_connectors.files.output import staged_outputs
from streamconf_connectors.replay import outputs
from streamconf_connectors.replay.arrivals import run_arrivals, sort_arrivals
from streamconf_connectors.replay.job import ReplayJob
from streamconf_connectors.replay.notices import load_notices
from streamconf_connectors.replay.report import replay_report
from streamconf_connectors.replay.rows import read_rows, reject_bad_rows
from streamconf_connectors.replay.summary import count_cells, count_rejections, summarise
from streamconf_connectors.report.summary import Summary


def run_replay(job: ReplayJob, progress: Callable[[str, float], None]) -> Summary:
    """Write all the outputs, or none. `progress` gets the step's name and the share done."""
    log = job.log
    with (
        staged_outputs(job.out, outputs.OUTPUTS, log.file) as scratch,
        open_database(scratch) as database,
    ):
        keep_tables_on_disk(database, scratch)
        progress("Reading", 0)
        table = read_rows(database, log, scratch)
        reject_bad_rows(database, log, log.number_fields)
        progress("Sorting", 0.25)
        sort_arrivals(database, log)
        if one_row(database, "SELECT count(*) FROM rows") == (0,):
            outputs.create_rejections(table)
            commonest = count_rejections(database)[0]
            raise InputError(f"every row was rejected: {commonest.detail}. See {commonest.example}")
        cells = count_cells(database, log)
        progress("Starting (a first run also compiles)", 0.4)
        monitor = Monitor.from_settings(job.settings)
        for done in run_arrivals(database, log, monitor, scratch):
            progress("Replaying", 0.4 + 0.4 * done)
        progress("Writing", 0.8)
        guards = outputs.write_intervals(database, job, scratch / outputs.INTERVALS)
        outputs.create_rejections(table)
        outputs.write_rejections(database, scratch / outputs.REJECTED)
        load_notices(database, scratch, bool(log.time))
        summary = summarise(database, log, monitor, cells, guards)
        page = replay_report(database, summary, log.file.name)
        (scratch / outputs.REPORT).write_text(page, encoding="utf-8")
    return summary
