"""A task's figures at one moment."""

from collections import Counter
from typing import NamedTuple

from streamconf.monitor.alerting import AlertStatus
from streamconf.monitor.records import ModelSet
from streamconf.monitor.statistics import Counts, Tally
from streamconf_connectors.service.engine import Engine
from streamconf_connectors.service.state_log import Progress, StateLog


class Reading(NamedTuple):
    counts: Counts
    rejected: Counter[str]
    tallies: tuple[Tally, ...]
    key_tallies: dict[str | None, tuple[Tally, ...]]
    alerts: dict[str, AlertStatus]
    model_set: ModelSet | None
    model_failures: dict[str, int]
    most_keys: int
    offsets: dict[str, int]
    state_bytes_written: int


def read_task(engine: Engine, progress: Progress, log: StateLog, most_keys: int) -> Reading:
    monitor = engine.monitor
    counts = monitor.counts()
    return Reading(
        counts=counts,
        rejected=Counter(counts.rejected) + Counter(progress.unreadable),
        tallies=monitor.tallies(),
        key_tallies=monitor.key_tallies(most_keys),
        alerts=monitor.alerts(),
        model_set=monitor.model_set(),
        model_failures=dict(engine.host.failures),
        most_keys=most_keys,
        offsets=progress.offsets,
        state_bytes_written=log.bytes_written,
    )
