"""A `Monitor`'s alerts: their state, and the records that announce each change."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

from streamconf.alerts.coverage import coverage_plan
from streamconf.compiled import Record, Records, resized, specialise
from streamconf.monitor.batch import OUTCOME
from streamconf.monitor.keys import WHOLE_STREAM
from streamconf.monitor.names import KeyNames
from streamconf.monitor.records import Alert
from streamconf.monitor.settings import MonitorSettings
from streamconf.monitor.watch import (
    ALERTS,
    WATCH,
    WATCH_HEAD,
    Watches,
    switches,
    watch_events,
    watch_signals,
)
from streamconf.times import as_datetime


class AlertStatus(msgspec.Struct, frozen=True):
    """How one kind of alert stands."""

    is_firing: bool | None
    """For the whole stream. None where another partition's `Monitor` decides that."""
    keys: list[str]
    """Those for which it is firing."""
    times_fired: int
    times_fired_for_keys: int


class Alerting:
    def __init__(self, settings: MonitorSettings) -> None:
        self._watches = Watches(np.zeros(1, WATCH_HEAD), np.zeros(1, WATCH), np.zeros(1, WATCH))
        self._watch_events = specialise(watch_events, self._watches, np.zeros(0, OUTCOME), 0)
        self.adopt(settings)

    def adopt(self, settings: MonitorSettings) -> None:
        self._settings, head = settings, self._watches.head
        head["plan"] = coverage_plan(
            settings.levels[0], settings.tolerance, settings.false_alarm_rate
        )
        head["deadline"], head["partitions"] = settings.label_deadline_millis, settings.partitions

    def watch(
        self, outcomes: Records, names: KeyNames, key_slots: int
    ) -> Iterator[tuple[int, Alert]]:
        """The alerts that a batch causes, each with its row."""
        if key_slots > len(self._watches.rows):
            self._watches = self._watches._replace(rows=resized(self._watches.rows, key_slots))
        row = 0
        while (row := self._watch_events(self._watches, outcomes, row)) < len(outcomes):
            outcome = outcomes[row]
            slot, time = int(outcome["key_slot"]), int(outcome["signal"]["time"])
            if outcome["is_new_key"] and self._watches.rows["announced"][slot]:
                alerts = self._retire(slot, names.before(row, slot), time)
                yield from ((row, alert) for alert in alerts)
                continue
            alerts = self._announce(WHOLE_STREAM, None, time)
            if slot != WHOLE_STREAM:
                alerts += self._announce(slot, names.before(row + 1, slot), time)
            yield from ((row, alert) for alert in alerts)
            row += 1

    def hear(self, heard: Records) -> Iterator[Alert]:
        """The alerts that the signals of another partition cause."""
        row = 0
        while (row := watch_signals(self._watches, heard, row)) < len(heard):
            yield from self._announce(WHOLE_STREAM, None, int(heard["time"][row]))
            row += 1

    @property
    def latest_time(self) -> datetime | None:
        """Of the whole stream's predictions."""
        return as_datetime(int(self._watches.rows["silence"]["clock"][WHOLE_STREAM]))

    def statuses(self, names: Mapping[int, str | None]) -> dict[str, AlertStatus]:
        head, announced = self._watches.head[0], self._watches.rows["announced"]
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

    def stored_arrays(self) -> dict[str, Records]:
        head, rows, _ = self._watches
        return {"watch_head": head, "watches": rows[: head["keys"][0] + 1]}

    def load(self, stored: Mapping[str, Records]) -> None:
        self._watches = self._watches._replace(head=stored["watch_head"], rows=stored["watches"])

    def _announce(self, slot: int, key: str | None, time: int) -> list[Alert]:
        announced, alerts = self._watches.rows["announced"], []
        fired = self._watches.head["stream_alerts" if slot == WHOLE_STREAM else "key_alerts"][0]
        for bit, (alert, switch) in enumerate(switches(self._watches, slot).items()):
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
        announced = self._watches.rows["announced"]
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


def _evidence(alert: str, run: Record, level: float) -> dict[str, Any]:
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
