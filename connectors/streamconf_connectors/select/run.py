"""The steps of a selection, in order."""

from collections.abc import Callable

import msgspec

from streamconf_connectors.files.database import open_database
from streamconf_connectors.files.output import staged_outputs
from streamconf_connectors.report.select import select_report
from streamconf_connectors.select.job import SelectJob
from streamconf_connectors.select.joining import read_topics
from streamconf_connectors.select.outcome import Outcome, select_model
from streamconf_connectors.select.sample import load_sample
from streamconf_connectors.select.source import read_file
from streamconf_connectors.service.publishing import publish_model

OUTPUTS = REPORT, SELECTION, MODEL = "report.html", "selection.json", "model.json"


def run_select(job: SelectJob, progress: Callable[[str, float], None]) -> Outcome:
    """Publish and write all the outputs, or do nothing. `progress` gets the step and the share."""
    with staged_outputs(job.out, OUTPUTS, job.file) as scratch:
        with open_database(scratch) as database:
            progress("Reading", 0)
            if job.file:
                source = read_file(database, job, scratch)
            else:
                source = read_topics(database, job, scratch, lambda d: progress("Reading", d / 3))
            progress("Preparing the features", 0.35)
            sample = load_sample(source, job)
        progress(f"Choosing by {job.method.upper()}", 0.6)
        outcome = select_model(sample, job)
        progress("Writing", 0.9)
        (scratch / MODEL).write_bytes(outcome.file)
        record = msgspec.json.format(msgspec.json.encode(outcome.record()))
        (scratch / SELECTION).write_bytes(record + b"\n")
        (scratch / REPORT).write_text(select_report(outcome), encoding="utf-8")
        # Last, since it cannot be taken back: all that remains is to rename the files.
        if job.publish:
            assert job.config
            progress("Publishing", 0.95)
            publish_model(job.config, outcome.name, outcome.file, outcome.history())
    return outcome
