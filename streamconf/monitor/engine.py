"""The one engine. File replay and the Kafka worker both drive it."""

import io
from collections.abc import Iterable, Sequence
from typing import IO, Any, Self

import msgspec
import numpy as np

from streamconf import snapshots
from streamconf.monitor import storage
from streamconf.monitor.alerting import Alerting, AlertStatus
from streamconf.monitor.batch import Batch, Outcomes, Status
from streamconf.monitor.choosing import Choosing
from streamconf.monitor.evidence import read_evidence, signal_evidence
from streamconf.monitor.keys import WHOLE_STREAM
from streamconf.monitor.names import KeyNames
from streamconf.monitor.records import (
    Evidence,
    Input,
    Key,
    ModelSet,
    Notice,
    Output,
    Prediction,
    key_text,
)
from streamconf.monitor.runner import Runner
from streamconf.monitor.settings import MonitorSettings
from streamconf.monitor.statistics import Counts, Tally, read_counts, read_tallies
from streamconf.monitor.translate import to_batches, to_records
from streamconf.settings import load_settings
from streamconf.times import as_datetime


class Monitor:
    """Answers a stream of predictions, calibrating each key from its labels as they arrive.

    The results depend on the order of the records, and not on how they are cut into batches.

    >>> from streamconf import Label, Prediction
    >>> monitor = Monitor(confidence_level=0.5, method="split")
    >>> _ = monitor.process([Prediction("a", 10.0, key="JFK"), Label("a", 12.0)])
    >>> [interval] = monitor.process([Prediction("b", 30.0, key="LGA")])
    >>> interval.lower, interval.upper, interval.basis
    (28.0, 32.0, 'pooled')

    Takes the fields of `MonitorSettings` as keywords.
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = load_settings(MonitorSettings, settings)
        self._key_names: dict[int, str | None] = {}
        self._alerting, self._choosing = Alerting(self.settings), Choosing(self.settings)
        self._runner = Runner(storage.new_state(self.settings), self._choosing)

    def process(self, records: Iterable[Input]) -> list[Output]:
        """Take predictions and labels in order of arrival, and return the records they cause."""
        outputs: list[Output] = []
        for inputs, batch in to_batches(list(records)):
            outcomes = self.process_batch(batch)
            outputs += to_records(inputs, batch, outcomes, self.settings.levels)
            outputs += outcomes.evidence
        return outputs

    def absorb(self, records: Sequence[Input]) -> None:
        """`process`, for records whose answers are not wanted."""
        for _, batch in to_batches(records):
            self.process_batch(batch)

    def calibrate(self, history: Iterable[Prediction]) -> int:
        """Fill the windows from past predictions that have their `actual`, oldest first.

        Nothing is answered, counted, compared or alerted on. Returns how many were usable.
        """
        usable = 0
        for _, batch in to_batches([each for each in history if each.actual is not None]):
            batch.events["is_history"] = True
            statuses = self._runner.state.statuses.copy()
            outcomes = self.process_batch(batch).events
            usable += int(np.count_nonzero(outcomes["status"] == Status.ACCEPTED))
            self._runner.state.statuses[:] = statuses
        return usable

    def process_batch(self, batch: Batch) -> Outcomes:
        """`process` on columns, for connectors that have no use for an object per event."""
        answers, changes, evidence = self._runner.run(batch)
        names = KeyNames(self._key_names, batch, answers.events)
        alerts = self._alerting.watch(answers.events, names, len(self._runner.state.keys.rows))
        notices: list[tuple[int, Notice]] = list(alerts)
        for row, slot, change in changes:
            change.time = as_datetime(int(answers.events["signal"]["time"][row]))
            change.key = names.before(row + 1, slot)
            if slot == WHOLE_STREAM or change.key is not None:
                notices.append((row, change))
        notices.sort(key=lambda notice: notice[0])
        if not self.settings.is_leader:
            evidence = [*signal_evidence(answers.events["signal"]), *evidence]
        return Outcomes(*answers, notices, evidence)

    def hear(self, message: Evidence | ModelSet) -> list[Output]:
        """Take another partition's evidence, or the first partition's choice of models."""
        outputs: list[Output] = []
        if isinstance(message, ModelSet):
            self._choosing.follow(message)
        else:
            signals, losses = read_evidence(message)
            outputs += self._alerting.hear(signals)
            for change in self._choosing.hear(message.models, losses) if len(losses) else ():
                change.time = self._alerting.latest_time
                outputs.append(change)
        self._choosing.publish(self._runner.state)
        return outputs

    def alerts(self) -> dict[str, AlertStatus]:
        """How each kind of alert stands now."""
        return self._alerting.statuses(self._key_names)

    def model_set(self, key: Key = None) -> ModelSet | None:
        """The latest figures of the whole stream or of a key, once models have been compared."""
        name = key_text(key)
        slots = (slot for slot, held in self._key_names.items() if held == name)
        slot = WHOLE_STREAM if name is None else next(slots, None)
        standing = None if slot is None else self._choosing.standing(self._runner.state, slot)
        return standing and msgspec.structs.replace(standing, key=name)

    def champions(self) -> set[str]:
        """The models that are served first: to the whole stream, or to any key."""
        return self._choosing.champions()

    def tallies(self) -> tuple[Tally, ...]:
        """Coverage, width and score of the whole stream so far, for each level."""
        return read_tallies(self.settings.levels, self._runner.state.keys.tallies[WHOLE_STREAM])

    def key_tallies(self, most: int | None = None) -> dict[str | None, tuple[Tally, ...]]:
        """The same for each key that is held, or for the `most` busiest. Busiest first."""
        tallies = self._runner.state.keys.tallies
        slots = np.fromiter(self._key_names, int)
        busiest = slots[np.argsort(-tallies["predictions"][slots, 0], kind="stable")[:most]]
        return {
            self._key_names[slot]: read_tallies(self.settings.levels, tallies[slot])
            for slot in busiest.tolist()
        }

    def counts(self) -> Counts:
        choosing = self._choosing
        return read_counts(self._runner.state, choosing.names, choosing.champion_changes)

    def adopt(self, settings: MonitorSettings) -> None:
        """Carry on under other settings, unless what was learned depends on one that differs."""
        self.settings.require_compatible(settings)
        self.settings = self._choosing.settings = settings
        storage.set_limits(self._runner.state, settings)
        self._alerting.adopt(settings)
        self._choosing.publish(self._runner.state)

    def snapshot(self) -> bytes:
        """All state, as data only. `restore` continues from it bit for bit."""
        return b"".join(self.snapshot_parts())

    def snapshot_parts(self) -> list[memoryview]:
        """The snapshot in pieces, with no copy. Write them out before the next event."""
        choice, arrays = self._choosing.stored()
        arrays |= storage.stored_arrays(self._runner.state) | self._alerting.stored_arrays()
        facts = {
            "settings": msgspec.structs.asdict(self.settings),
            "key_names": list(self._key_names.items()),
            "models": choice,
        }
        return snapshots.parts("Monitor", facts, arrays)

    @classmethod
    def restore(cls, snapshot: bytes | IO[bytes]) -> Self:
        stream = io.BytesIO(snapshot) if isinstance(snapshot, bytes) else snapshot
        facts, arrays = snapshots.read("Monitor", stream)
        monitor = cls(**facts["settings"])
        blank = storage.stored_arrays(monitor._runner.state) | monitor._alerting.stored_arrays()
        snapshots.require_types(arrays, blank)
        monitor._runner.state = storage.loaded_state(monitor.settings, arrays)
        monitor._key_names = dict(facts["key_names"])
        monitor._alerting.load(arrays)
        monitor._choosing.load(facts["models"], arrays)
        return monitor

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)
