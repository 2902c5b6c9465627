"""The steps of a replay, in order."""

from collections.abc import Callable
from pathlib import Path

from streamconf.errors import InputError
from streamconf.monitor import Monitor, MonitorSettings
from streamconf_connectors.files.database import keep_tables_on_disk, one_row, open_database
from streamconf_connectors.files.output import staged_outputs
from streamconf_connectors.replay import outputs, summary
from streamconf_connectors.replay.arrivals import run_arrivals, sort_arrivals
from streamconf_connectors.replay.log_file import LogFile
from streamconf_connectors.replay.report import replay_report
from streamconf_connectors.replay.rows import read_rows, reject_bad_rows
from streamconf_connectors.report.findings import Summary


def run_replay(
    log: LogFile,
    settings: MonitorSettings,
    out: Path,
    verbatim: bool,
    progress: Callable[[str, float], None],
) -> Summary:
    """Write all the outputs, or none. `progress` gets the step's name and the share done."""
    log.require_readable(settings)
    with (
        staged_outputs(out, outputs.OUTPUTS, log.file) as scratch,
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
            commonest = summary.count_rejections(database)[0]
            raise InputError(f"every row was rejected: {commonest.detail}. See {commonest.example}")
        cells = summary.count_cells(database, log)
        progress("Starting (a first run also compiles)", 0.4)
        monitor = Monitor.from_settings(settings)
        for done in run_arrivals(database, log, monitor, scratch):
            progress("Replaying", 0.4 + 0.4 * done)
        progress("Writing", 0.8)
        guards = outputs.write_intervals(
            database, log, settings.levels, verbatim, scratch / outputs.INTERVALS
        )
        outputs.create_rejections(table)
        outputs.write_rejections(database, scratch / outputs.REJECTED)
        summary.load_notices(database, scratch, bool(log.time))
        found = summary.summarise(database, log, monitor, cells, guards)
        page = replay_report(database, found, log.file.name)
        (scratch / outputs.REPORT).write_text(page, encoding="utf-8")
    return found
