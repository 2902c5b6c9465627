"""The one engine. File replay and the Kafka worker both drive it."""

import io
from collections.abc import Iterable, Sequence
from typing import IO, Any, Self

import msgspec
import numpy as np

from streamconf import snapshots
from streamconf.compiled import specialise
from streamconf.errors import InputError, SettingsError
from streamconf.intervals.settings import IntervalSettings
from streamconf.monitor import storage
from streamconf.monitor.alerting import Alerting, AlertStatus
from streamconf.monitor.batch import (
    SIGNAL,
    Batch,
    Outcomes,
    Status,
    digests,
    empty_answers,
    empty_batch,
)
from streamconf.monitor.keys import WHOLE_STREAM
from streamconf.monitor.names import KeyNames
from streamconf.monitor.records import Evidence, Input, Output
from streamconf.monitor.settings import MAX_KEY_LENGTH, MonitorSettings
from streamconf.monitor.statistics import Counts, Tally, read_counts, read_tallies
from streamconf.monitor.step import run_events
from streamconf.monitor.translate import to_batch, to_records
from streamconf.settings import load_settings

_SIGNALS_IN_EVIDENCE = 8_192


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
        self._state = storage.new_state(self.settings)
        self._key_names = KeyNames({})
        self._alerting = Alerting(self.settings)
        events, forecasts, _ = empty_batch(0, ())
        self._run_events = specialise(
            run_events, self._state, events, forecasts, digests(()), empty_answers(0, 1), 0
        )

    def process(self, records: Iterable[Input]) -> list[Output]:
        """Take predictions and labels in order of arrival, and return the records they cause."""
        inputs = list(records)
        batch = to_batch(inputs)
        outcomes = self.process_batch(batch)
        outputs = to_records(inputs, batch, outcomes, self.settings.levels)
        return outputs if self.settings.is_leader else outputs + self.evidence(outcomes)

    def evidence(self, outcomes: Outcomes) -> list[Output]:
        """What the first partition's monitor has to `hear` of a batch."""
        signals = outcomes.events["signal"]
        return [
            Evidence(signals[start : start + _SIGNALS_IN_EVIDENCE].tobytes())
            for start in range(0, len(signals), _SIGNALS_IN_EVIDENCE)
        ]

    def hear(self, evidence: Evidence) -> list[Output]:
        """Take another partition's evidence, and return the records that it causes."""
        if len(evidence.signals) % SIGNAL.itemsize:
            raise InputError("the evidence is cut short")
        return list(self._alerting.hear(evidence.signals))

    def absorb(self, records: Sequence[Input]) -> None:
        """`process`, for records whose answers are not wanted."""
        self.process_batch(to_batch(records))

    def process_batch(self, batch: Batch) -> Outcomes:
        """`process` on columns, for connectors that have no use for an object per event."""
        events, forecasts, keys = batch
        too_long = [code for code, key in enumerate(keys) if key and len(key) > MAX_KEY_LENGTH]
        if too_long:
            has_bad_key = events["is_prediction"] & np.isin(events["key"], too_long)
            events["fault"][has_bad_key] = Status.BAD_KEY
        # The mark sets the empty key apart from no key.
        key_digests = digests(["" if key is None else f"={key}" for key in keys])
        answers = empty_answers(len(events), len(self.settings.levels))
        row = 0
        while True:
            row = self._run_events(self._state, events, forecasts, key_digests, answers, row)
            if row == len(events):
                break
            self._state = storage.with_room(self._state)
        self._key_names.expect(batch, answers.events)
        notices = list(self._alerting.watch(answers.events, self._key_names))
        self._key_names.advance(len(events))
        return Outcomes(*answers, notices)

    def alerts(self) -> dict[str, AlertStatus]:
        """How each kind of alert stands now."""
        return self._alerting.statuses(self._key_names.held)

    def tallies(self) -> tuple[Tally, ...]:
        """Coverage, width and score of the whole stream so far, for each level."""
        return read_tallies(self.settings.levels, self._state.keys.tallies[WHOLE_STREAM])

    def key_tallies(self, most: int | None = None) -> dict[str | None, tuple[Tally, ...]]:
        """The same for each key that is held, or for the `most` busiest. Busiest first."""
        tallies = self._state.keys.tallies
        slots = np.fromiter(self._key_names.held, int)
        busiest = slots[np.argsort(-tallies["predictions"][slots, 0], kind="stable")[:most]]
        return {
            self._key_names.held[slot]: read_tallies(self.settings.levels, tallies[slot])
            for slot in busiest.tolist()
        }

    def counts(self) -> Counts:
        return read_counts(self._state)

    def adopt(self, settings: MonitorSettings) -> None:
        """Carry on under other caps. Settings that what was learned depends on cannot change."""
        for name in IntervalSettings.__struct_fields__:
            old, new = getattr(self.settings, name), getattr(settings, name)
            if name == "confidence_level":
                old, new = self.settings.levels, settings.levels
            if old != new:
                raise SettingsError(f"the state was made with {name} {old}, and cannot take {new}")
        self.settings = settings
        storage.set_limits(self._state, settings)
        self._alerting.adopt(settings)

    def snapshot(self) -> bytes:
        """All state, as data only. `restore` continues from it bit for bit."""
        return b"".join(self.snapshot_parts())

    def snapshot_parts(self) -> list[memoryview]:
        """The snapshot in pieces, with no copy. Write them out before the next event."""
        facts = {
            "settings": msgspec.structs.asdict(self.settings),
            "key_names": list(self._key_names.held.items()),
        }
        arrays = storage.stored_arrays(self._state) | self._alerting.stored_arrays()
        return snapshots.parts("Monitor", facts, arrays)

    @classmethod
    def restore(cls, snapshot: bytes | IO[bytes]) -> Self:
        stream = io.BytesIO(snapshot) if isinstance(snapshot, bytes) else snapshot
        facts, arrays = snapshots.read("Monitor", stream)
        monitor = cls(**facts["settings"])
        monitor._state = storage.loaded_state(monitor.settings, arrays)
        monitor._key_names = KeyNames(dict(facts["key_names"]))
        monitor._alerting.load(arrays)
        return monitor

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)
