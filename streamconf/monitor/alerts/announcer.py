"""A `Monitor`'s alerts: their state, and the records that announce each change."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from streamconf.alerts.coverage import coverage_plan
from streamconf.alerts.cusum import Cusum
from streamconf.arrays import Records, resized
from streamconf.compiled import specialise
from streamconf.monitor.alerts import kernel
from streamconf.monitor.alerts.kernel import ALERTS, AlertsHead, AlertState, AlertTests, switches
from streamconf.monitor.events import Events
from streamconf.monitor.outcomes import WHOLE_STREAM, Outcome
from streamconf.monitor.records import Alert
from streamconf.monitor.settings import MonitorSettings
from streamconf.snapshots import Arrays, require_arrays, require_within
from streamconf.structs import Array
from streamconf.times import as_datetime


class KeyNames:
    """The key in each slot during one batch, in which a slot can pass from key to key.

    It brings `held` up to the end of that batch.
    """

    def __init__(self, held: dict[int, str | None], events: Events, outcomes: Records) -> None:
        self._held = held
        self._replaced: dict[int, list[tuple[int, str | None]]] = {}
        [steps] = outcomes["is_new_key"].nonzero()
        if not len(steps):
            return
        names = [events.keys[code] for code in events.rows["key"][outcomes["row"][steps]].tolist()]
        outcomes["has_key"][steps] = [name is not None for name in names]
        slots = outcomes["key_slot"][steps].tolist()
        for step, slot, name in zip(steps.tolist(), slots, names, strict=True):
            if slot in held:
                self._replaced.setdefault(slot, []).append((step, held[slot]))
            held[slot] = name

    def before(self, step: int, slot: int) -> str | None:
        """The slot's key just before this step."""
        former = (name for end, name in self._replaced.get(slot, ()) if end >= step)
        return next(former, self._held.get(slot))


class AlertStatus(msgspec.Struct, frozen=True):
    """How one kind of alert stands.

    >>> from streamconf import Monitor
    >>> Monitor().alerts()["under_coverage"].is_firing
    False
    """

    is_firing: bool | None
    """For the whole stream. None where another shard's `Monitor` decides that."""
    keys: list[str]
    """Those for which it is firing."""
    times_fired: int
    times_fired_for_keys: int


class Announcer:
    def __init__(self, settings: MonitorSettings) -> None:
        self._state = AlertState(AlertsHead.zeros(1), AlertTests.zeros(1), AlertTests.zeros(1))
        self._test_outcomes = specialise(kernel.test_outcomes, self._state, Outcome.zeros(0), 0)
        self.adopt(settings)

    def adopt(self, settings: MonitorSettings) -> None:
        self._settings, head = settings, self._state.head
        head["plan"] = coverage_plan(
            settings.levels[0], settings.tolerance, settings.false_alarm_rate
        )
        head["deadline"], head["partitions"] = settings.label_deadline_millis, settings.partitions

    def test_outcomes(
        self, outcomes: Array[Outcome], names: KeyNames, key_slots: int
    ) -> Iterator[tuple[int, Alert]]:
        """The alerts that a batch causes, each with its step."""
        if key_slots > len(self._state.rows):
            self._state = self._state._replace(rows=resized(self._state.rows, key_slots))
        step = 0
        while (step := self._test_outcomes(self._state, outcomes, step)) < len(outcomes):
            outcome = outcomes[step]
            slot, time = int(outcome["key_slot"]), int(outcome["signal"]["time"])
            if outcome["is_new_key"] and self._state.rows["announced"][slot]:
                alerts = self._retire(slot, names.before(step, slot), time)
                yield from ((step, alert) for alert in alerts)
                continue
            alerts = self._announce(WHOLE_STREAM, None, time)
            if slot != WHOLE_STREAM:
                alerts += self._announce(slot, names.before(step + 1, slot), time)
            yield from ((step, alert) for alert in alerts)
            step += 1

    def test_signals(self, signals: Any) -> Iterator[Alert]:
        """The alerts that the signals of another shard cause."""
        step = 0
        while (step := kernel.test_signals(self._state, signals, step)) < len(signals):
            yield from self._announce(WHOLE_STREAM, None, int(signals["time"][step]))
            step += 1

    @property
    def latest_time(self) -> datetime | None:
        """Of the whole stream's predictions."""
        return as_datetime(int(self._state.rows["silence"]["clock"][WHOLE_STREAM]))

    def statuses(self, names: Mapping[int, str | None]) -> dict[str, AlertStatus]:
        head, announced = self._state.head[0], self._state.rows["announced"]
        statuses = {}
        for bit, alert in enumerate(ALERTS):
            slots = np.flatnonzero(announced >> bit & 1).tolist()
            statuses[alert] = AlertStatus(
                is_firing=WHOLE_STREAM in slots if self._settings.is_leader else None,
                keys=[str(names[slot]) for slot in slots if slot != WHOLE_STREAM],
                times_fired=int(head["stream_alerts"][bit]),
                times_fired_for_keys=int(head["key_alerts"][bit]),
            )
        return statuses

    def stored_arrays(self) -> Arrays:
        head, rows, _ = self._state
        return {"alerts.head": head, "alerts.rows": rows[: head["keys"][0] + 1]}

    def load(self, stored: Arrays, key_slots: int) -> None:
        require_arrays(stored, {"alerts.head": (AlertsHead.dtype, (1,))})
        head = stored["alerts.head"]
        require_within("alerts", head["keys"], key_slots)
        require_arrays(stored, {"alerts.rows": (AlertTests.dtype, (head["keys"].item() + 1,))})
        self._state = AlertState(head, stored["alerts.rows"], self._state.blank)  # type: ignore[arg-type]

    def _announce(self, slot: int, key: str | None, time: int) -> list[Alert]:
        announced, alerts = self._state.rows["announced"], []
        fired = self._state.head["stream_alerts" if slot == WHOLE_STREAM else "key_alerts"][0]
        for bit, (alert, switch) in enumerate(switches(self._state, slot).items()):
            if switch["is_firing"] == announced[slot] >> bit & 1:
                continue
            announced[slot] ^= 1 << bit
            if slot != WHOLE_STREAM or self._settings.is_leader:
                fired[bit] += switch["is_firing"]
                state = "firing" if switch["is_firing"] else "resolved"
                evidence = _evidence(alert, switch["verdict"], self._settings.levels[0])
                alerts.append(self._record(alert, state, key, time, **evidence))
        return alerts

    def _retire(self, slot: int, key: str | None, time: int) -> list[Alert]:
        """A key that is evicted must not be left firing for ever."""
        announced = self._state.rows["announced"]
        firing = [alert for bit, alert in enumerate(ALERTS) if announced[slot] >> bit & 1]
        announced[slot] = 0
        return [
            self._record(alert, "resolved", key, time, since=None, count=0, is_evicted=True)
            for alert in firing
        ]

    def _record(self, alert: str, state: str, key: str | None, time: int, **evidence: Any) -> Alert:
        is_local = key is not None and self._settings.partitions > 1
        partition = self._settings.partition if is_local else None
        return Alert(alert, state, key, as_datetime(time), partition=partition, **evidence)


def _evidence(alert: str, run: Cusum, level: float) -> dict[str, Any]:
    count, total = int(run["count"]), float(run["total"])
    evidence: dict[str, Any] = {"since": as_datetime(int(run["since"])), "count": count}
    if alert.endswith("coverage"):
        evidence |= {"observed_coverage": 1 - total / count, "target_coverage": level}
        if total:
            lean = run["balance"] / total  # past a half, three quarters are on one side
            evidence["side"] = "above" if lean > 0.5 else "below" if lean < -0.5 else "both"
    elif alert == "error_growth":
        evidence["error_ratio"] = total / count
    elif alert == "labels_unmatched":
        evidence["unmatched_share"] = total / count
    return evidence
