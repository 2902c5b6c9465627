"""`Monitor`: the one engine, which the library, replay, Kafka and Spark all drive."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import wraps
from typing import Any, Self, TypeVar, cast

import msgspec
import numpy as np

from streamconf import snapshots
from streamconf.arrays import Records
from streamconf.errors import InputError
from streamconf.intervals.adaptive.state import revision
from streamconf.intervals.settings import DEFAULT_LEVEL, DEFAULT_METHOD, DEFAULT_WINDOW
from streamconf.monitor.alerts.announcer import AlertStatus, Announcer, KeyNames
from streamconf.monitor.calibration import memory
from streamconf.monitor.calibration.driver import Driver, Findings, Learners
from streamconf.monitor.champion.selector import ModelSelector
from streamconf.monitor.events import Events
from streamconf.monitor.outcomes import WHOLE_STREAM, Signal
from streamconf.monitor.records import (
    Input,
    Key,
    ModelSet,
    Notice,
    Output,
    Prediction,
    ShardReport,
    key_text,
)
from streamconf.monitor.results import Results
from streamconf.monitor.settings import MonitorSettings
from streamconf.monitor.state import migrations, schema
from streamconf.monitor.statistics import Counts, Tally, read_counts, read_tallies
from streamconf.settings import load_settings
from streamconf.times import as_datetime

Method = TypeVar("Method", bound=Callable[..., Any])
_REPORT_BYTES = 2**16


def _locked(method: Method) -> Method:
    """Kernels release the interpreter's lock, so a monitor needs its own."""

    @wraps(method)
    def locked(self: "Monitor", *arguments: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **keywords)

    return cast(Method, locked)


class Monitor:
    """Answers a stream of predictions, calibrating each key from its labels as they arrive.

    The results depend on the order of the records, and not on how they are cut into batches.
    Threads may share a monitor: their calls take turns.

    >>> from streamconf import Label, Prediction
    >>> monitor = Monitor(confidence_level=0.5, method="split")
    >>> _ = monitor.process([Prediction("a", 10.0, key="JFK"), Label("a", 12.0)])
    >>> [interval] = monitor.process([Prediction("b", 30.0, key="LGA")])
    >>> interval.lower, interval.upper, interval.basis
    (28.0, 32.0, 'pooled')

    Takes the fields of `MonitorSettings` as keywords.
    """

    def __init__(
        self,
        confidence_level: float | Sequence[float] = DEFAULT_LEVEL,
        method: str = DEFAULT_METHOD,
        window: int = DEFAULT_WINDOW,
        **settings: Any,
    ) -> None:
        settings |= {"confidence_level": confidence_level, "method": method, "window": window}
        self.settings = load_settings(MonitorSettings, settings)
        self.is_migrated = False
        """Whether `restore` had to convert or rebuild the state."""
        self._lock = threading.RLock()
        self._key_names: dict[int, str | None] = {}
        self._ambiguous_keys: set[str] = set()
        self._announcer, self._selector = Announcer(self.settings), ModelSelector(self.settings)
        self._driver = Driver(memory.new_state(self.settings), self._selector)

    @classmethod
    def from_settings(cls, settings: MonitorSettings) -> Self:
        return cls(**msgspec.structs.asdict(settings))

    def process(self, records: Iterable[Input]) -> list[Output]:
        """Take predictions and labels in order of arrival, and return the records they cause."""
        outputs: list[Output] = []
        with self._lock:
            for events in Events.batches(records):
                outputs += self._run(events).records()
        return outputs

    @_locked
    def run(self, events: Events, learners: Learners | None = None) -> Results:
        """`process` on columns, which spares an object for each event."""
        return self._run(events, learners)

    @_locked
    def warm_start(self, past: Iterable[Prediction]) -> int:
        """Fill the windows from past predictions that have their `actual`, oldest first.

        Nothing is answered, counted, compared or alerted on. Returns how many were usable.
        """
        batches = Events.batches(each for each in past if each.actual is not None)
        return sum(len(self._run(events, is_warm_start=True).answered) for events in batches)

    @_locked
    def receive(self, message: ShardReport | ModelSet) -> list[Output]:
        """Take another shard's report, or the first shard's choice of models."""
        outputs: list[Output] = []
        if isinstance(message, ModelSet):
            self._selector.follow(message)
        else:
            try:
                signals = np.frombuffer(bytearray(message.signals), Signal.dtype)
                losses = np.frombuffer(message.losses).reshape(-1, len(message.models) or 1)
            except ValueError:
                raise InputError("the shard's report is cut short") from None
            outputs += self._announcer.test_signals(signals)
            for change in self._selector.compare(message.models, losses) if len(losses) else ():
                change.time = self._announcer.latest_time
                outputs.append(change)
        self._selector.publish(self._driver.state.models)
        return outputs

    @_locked
    def alerts(self) -> dict[str, AlertStatus]:
        """How each kind of alert stands now."""
        return self._announcer.statuses(self._key_names)

    @_locked
    def model_set(self, key: Key = None) -> ModelSet | None:
        """The latest figures of the whole stream or of a key, once models have been compared."""
        slots = {} if key is None else {name: slot for slot, name in self._key_names.items()}
        name = key_text(key)
        if name not in slots and isinstance(key, str):  # as an output spells it
            name = key
        slot = WHOLE_STREAM if name is None else slots.get(name)
        keys = self._driver.state.keys.rows
        latest = None if slot is None else self._selector.model_set(keys, slot)
        return latest and msgspec.structs.replace(latest, key=name)

    @_locked
    def champions(self) -> set[str]:
        """The models that are served first: to the whole stream, or to any key."""
        return self._selector.champions()

    @_locked
    def tallies(self) -> tuple[Tally, ...]:
        """Coverage, width and score of the whole stream so far, for each level."""
        return read_tallies(self.settings.levels, self._driver.state.keys.tallies[WHOLE_STREAM])

    @_locked
    def key_tallies(self, most: int | None = None) -> dict[str | None, tuple[Tally, ...]]:
        """The same for each key that is held, or for the `most` busiest. Busiest first."""
        tallies = self._driver.state.keys.tallies
        slots = np.fromiter(self._key_names, int)
        busiest = slots[np.argsort(-tallies["predictions"][slots, 0], kind="stable")[:most]]
        return {
            self._key_names[slot]: read_tallies(self.settings.levels, tallies[slot])
            for slot in busiest.tolist()
        }

    @_locked
    def counts(self) -> Counts:
        """What is waiting now, and what has expired or been evicted or rejected."""
        selector = self._selector
        return read_counts(self._driver.state, selector.names, selector.champion_changes)

    @_locked
    def adopt(self, settings: MonitorSettings) -> None:
        """Carry on under other settings, unless what was learned depends on one that differs."""
        self.settings.require_compatible(settings)
        self.settings = self._selector.settings = settings
        memory.set_limits(self._driver.state, settings)
        self._announcer.adopt(settings)
        self._selector.publish(self._driver.state.models)

    @_locked
    def snapshot(self) -> bytes:
        """All state, as data only. `restore` continues from it bit for bit."""
        return b"".join(self.snapshot_parts())

    @_locked
    def snapshot_parts(self) -> list[memoryview]:
        """The snapshot in pieces, with no copy. Write them out before the next event."""
        models, arrays = self._selector.stored()
        arrays |= schema.stored_arrays(self._driver.state) | self._announcer.stored_arrays()
        facts = {
            "settings": msgspec.structs.asdict(self.settings),
            "revision": revision(),
            "key_names": list(self._key_names.items()),
            "ambiguous_keys": sorted(self._ambiguous_keys),
            "models": models,
        }
        return snapshots.parts("Monitor", facts, arrays)

    @classmethod
    def restore(cls, snapshot: snapshots.Source) -> Self:
        """Continue from a snapshot of this or any earlier release, as bytes or an open file."""
        facts, arrays = snapshots.unpack("Monitor", snapshot, dict, migrations.MONITOR_MIGRATIONS)
        monitor, is_same_revision = cls(**facts["settings"]), facts["revision"] == revision()
        monitor.is_migrated = facts.get("is_migrated", False) or not is_same_revision
        monitor._selector.load(facts["models"], arrays)
        driver, models = monitor._driver, len(monitor._selector.names)
        driver.state = schema.loaded_state(driver.state, arrays, models, is_same_revision)
        monitor._announcer.load(arrays, len(driver.state.keys.rows))
        monitor.adopt(monitor.settings)
        monitor._key_names = dict(facts["key_names"])
        monitor._ambiguous_keys = set(facts["ambiguous_keys"])
        return monitor

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)

    def _run(
        self, events: Events, learners: Learners | None = None, is_warm_start: bool = False
    ) -> Results:
        driver = self._driver
        if self._ambiguous_keys:
            driver.state = migrations.claim_keys(
                driver.state, self._key_names, self._ambiguous_keys, events.keys
            )
        batch, outcomes, findings = driver.run(events, learners, is_warm_start)
        names, signals = KeyNames(self._key_names, events, outcomes), outcomes["signal"]
        alerts = self._announcer.test_outcomes(outcomes, names, len(driver.state.keys.rows))
        notices: list[tuple[int, Notice]] = list(alerts)
        for step, slot, change in findings.changes:
            change.time = as_datetime(int(signals["time"][step]))
            change.key = names.before(step + 1, slot)
            if slot == WHOLE_STREAM or change.key is not None:
                notices.append((step, change))
        if notices:
            notices.sort(key=lambda notice: notice[0])
            notices = [(int(outcomes["row"][step]), notice) for step, notice in notices]
        reports = [] if self.settings.is_leader else list(_reports(signals, findings))
        return Results(
            events, self.settings.levels, batch.answers, batch.bounds, outcomes, notices, reports
        )


def _reports(signals: Records, findings: Findings) -> Iterator[ShardReport]:
    yield from (ShardReport(signals=piece) for piece in _pieces(signals))
    for models, losses in findings.losses:
        yield from (ShardReport(models=models, losses=piece) for piece in _pieces(losses))


def _pieces(rows: Records) -> Iterator[bytes]:
    step = _REPORT_BYTES // max(rows[:1].nbytes, 1)
    return (rows[start : start + step].tobytes() for start in range(0, len(rows), step))
