"""A selection as a terminal or a scheduler sees it: progress, a summary and an exit code."""

import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from streamconf_connectors.kafka.client import BrokerError
from streamconf_connectors.progress import progress_bar
from streamconf_connectors.report.figures import listed, printable, shortened
from streamconf_connectors.report.select import accuracy, headline, importance_summary, set_summary
from streamconf_connectors.select.job import SelectJob, TooFewRowsError
from streamconf_connectors.select.outcome import Outcome
from streamconf_connectors.select.run import MODEL, REPORT, SELECTION, run_select
from streamconf_connectors.select.success import MetricsError, MetricsTarget

EXIT_CODES = {TooFewRowsError: 3, BrokerError: 4, MetricsError: 5}  # any other error gives 1
_MOST_LISTED = 10


def select_in_terminal(job: SelectJob, metrics: MetricsTarget) -> None:
    try:
        with _unwinding_on_signals(), progress_bar() as progress:
            outcome = run_select(job, progress)
        for line in _summary(outcome):
            print(printable(line, sys.stdout.encoding))
        values = {
            "last_success_timestamp_seconds": time.time(),
            "rows": len(outcome.sample.actuals),
            "set_size": len(outcome.choice.members),
        }
        metrics.record(job.config.service.name if job.config else job.target_name, values)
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
