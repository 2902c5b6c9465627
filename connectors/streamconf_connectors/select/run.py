"""The steps of a selection, as a terminal or scheduler sees them: progress, summary, exit code."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from streamconf_connectors.files.database import open_database
from streamconf_connectors.files.output import staged_outputs
from streamconf_connectors.kafka.client import BrokerError
from streamconf_connectors.progress import progress_bar
from streamconf_connectors.report.figures import listed, printable, shortened
from streamconf_connectors.select.job import SelectJob, TooFewRowsError
from streamconf_connectors.select.metrics import MetricsError, MetricsTarget
from streamconf_connectors.select.outcome import Outcome, select_model
from streamconf_connectors.select.report import (
    accuracy,
    headline,
    importance_summary,
    select_report,
    set_summary,
)
from streamconf_connectors.select.sample import load_sample
from streamconf_connectors.select.source import read_file, read_topics
from streamconf_connectors.service.publishing import publish_model

EXIT_CODES = {TooFewRowsError: 3, BrokerError: 4, MetricsError: 5}  # any other error gives 1
_MOST_LISTED = 10
OUTPUTS = REPORT, SELECTION, MODEL = "report.html", "selection.json", "model.json"


def select_in_terminal(job: SelectJob, metrics: MetricsTarget) -> None:
    try:
        with _unwinding_on_signals(), progress_bar() as progress:
            outcome = run_select(job, progress)
        for line in _summary(outcome):
            print(printable(line, sys.stdout.encoding))
        name = job.config.service.name if job.config else job.target_name
        metrics.record_success(name, len(outcome.sample.actuals), len(outcome.choice.members))
    except tuple(EXIT_CODES) as error:
        print(f"streamconf: {error}", file=sys.stderr)
        sys.exit(next(code for kind, code in EXIT_CODES.items() if isinstance(error, kind)))


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """So that a job that is stopped, as by a scheduler's time limit, removes its scratch files."""
    codes: list[int] = []

    def stop(number: int, _: object) -> None:
        codes.append(128 + number)
        sys.exit(codes[0])

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        if codes:
            sys.exit(codes[0])  # during a query, DuckDB turns the first exit into its own error


def _summary(outcome: Outcome) -> Iterator[str]:
    job = outcome.job
    yield headline(outcome)
    if features := outcome.features_of(outcome.choice.chosen):
        yield f"Features: {listed(features, 2 * _MOST_LISTED)}"
    yield accuracy(outcome)
    yield set_summary(outcome)
    if job.importance:
        yield importance_summary(outcome)
    yield from outcome.warnings()
    left_out = list(outcome.design.left_out.items())
    yield from (f"Left out {shortened(name)!r}: it {why}" for name, why in left_out[:_MOST_LISTED])
    if left_out[_MOST_LISTED:]:
        yield f"Left out {len(left_out) - _MOST_LISTED:,} more: see the report"
    yield from (f"Skipped {count:,} {cause}" for cause, count in outcome.sample.skipped.items())
    yield f"Model:  {job.out / MODEL}"
    yield f"Set:    {job.out / SELECTION}"
    yield f"Report: {job.out / REPORT}"
    if job.publish:
        yield f"Published {outcome.name} as a challenger. It is served once it proves better"
        yield f"To roll back, add your Kafka settings to: streamconf withdraw {outcome.name}"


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
            publish_model(job.config, outcome.name, outcome.file, outcome.calibration_records())
    return outcome
