"""Driving the kernel through some events. It stops for what only Python can do."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamconf.arrays import Records, resized
from streamconf.compiled import specialise
from streamconf.monitor.calibration import memory
from streamconf.monitor.calibration.batch import Batch
from streamconf.monitor.calibration.kernel import Stop, run_events
from streamconf.monitor.calibration.memory import State
from streamconf.monitor.champion.selector import ModelSelector
from streamconf.monitor.events import Bounds, Events, key_hashes
from streamconf.monitor.join.sampling import thin
from streamconf.monitor.join.waiting import WAITING, leave_out_all
from streamconf.monitor.outcomes import NO_MODEL, Answer, Outcome
from streamconf.monitor.records import ModelSet
from streamconf.monitor.settings import MAX_MODELS
from streamconf.structs import Array


class Learners(Protocol):
    """Models that learn online. A run calls them in the order of the events.

    >>> from streamconf import Monitor, Prediction
    >>> class Printer(Learners):
    ...     names = ()
    ...     def learn(self, id, actual): print(actual)
    >>> _ = Monitor().run(Events.from_records([Prediction(1, 0.0, actual=2.0)]), Printer())
    2.0
    """

    names: Sequence[str]
    """Each must be among the events' models."""

    def predict(self, row: int) -> Sequence[float | None] | None:
        """A prediction from each, just before this row is taken. None leaves the row as it is."""

    def keep(self, row: int, id: bytes) -> None:
        """The prediction was accepted, and has its label or waits for it."""

    def learn(self, id: bytes, actual: float) -> None:
        """The prediction with this id digest has met its label."""


class Findings(NamedTuple):
    changes: list[tuple[int, int, ModelSet]]  # each with its step and its key's slot
    losses: list[tuple[tuple[str, ...], Records]]  # for the first shard, if this is another


class Driver:
    def __init__(self, state: State, selector: ModelSelector) -> None:
        self.state, self._selector = state, selector
        selector.publish(state.models)
        self._start(Events.from_records([]), is_warm_start=False)
        self._run_events = specialise(run_events, state, self._batch, 0, 0, 0)

    def run(
        self, events: Events, learners: Learners | None, is_warm_start: bool
    ) -> tuple[Batch, Array[Outcome], Findings]:
        self._start(events, is_warm_start)
        if learners:
            self._run_with(learners)
        else:
            self._advance(0, len(events))
        self._pass_on_losses()
        batch, findings = self._batch, self._findings
        del self._batch, self._events  # so that a large batch is freed with its results
        return batch, batch.outcomes[: self._step], findings

    def _start(self, events: Events, is_warm_start: bool) -> None:
        self._events, self._findings = events, Findings([], [])
        self._step = self._losses_passed = 0
        settings = self._selector.settings
        model_columns, new_columns, losses = self._model_arrays(len(events))
        self._batch = Batch(
            events.rows,
            events.forecasts,
            events.served,
            events.features(settings.features if settings.method == "adaptive" else ()),
            key_hashes(events.keys),
            model_columns,
            new_columns,
            is_warm_start,
            Answer.zeros(len(events)),
            Bounds.zeros(len(events), len(self.state.plans)),
            Outcome.zeros(len(events)),
            losses,
        )

    def _model_arrays(self, steps: int) -> tuple[Any, ...]:
        """The parts of a `Batch` that depend on which models have a slot."""
        names = self._selector.names
        losses = np.empty((steps, len(names) if len(names) > 1 else 0))
        return *_model_columns(self._events.models, tuple(names)), losses

    def _advance(self, row: int, end: int) -> None:
        while True:
            row, self._step, stop = self._run_events(self.state, self._batch, row, end, self._step)
            if not stop:
                return
            self._pass_on_losses()
            if stop == Stop.NO_ROOM:
                self.state = memory.with_room(self.state)
            elif stop == Stop.NO_ROOM_FOR_OUTCOMES:
                batch, steps = self._batch, 2 * self._step + 16
                outcomes, losses = resized(batch.outcomes, steps), resized(batch.losses, steps)
                self._batch = batch._replace(outcomes=outcomes, losses=losses)
            elif stop == Stop.NEW_MODEL:
                self._admit_models(row)
            elif stop == Stop.TOO_MANY_WAITING:
                self._thin()

    def _thin(self) -> None:
        join, head = self.state.join, self.state.join.head[0]
        waiting = np.flatnonzero(join.ids.slots["queue"] == WAITING)
        given_up = thin(head["sample"], join.entries, waiting, int(head["max_waiting"]))
        leave_out_all(join, self.state.keys.rows, given_up)

    def _run_with(self, learners: Learners) -> None:
        """Stop before each prediction, which must know all the pairs that came before it."""
        events = self._events
        statuses, is_left_out = self._batch.answers["status"], self._batch.answers["is_left_out"]
        columns = [events.models.index(name) for name in learners.names if name in events.models]
        points, lows, highs = (events.forecasts[field] for field in ("prediction", "low", "high"))
        ids, is_prediction = events.rows["id"].view("V16").tolist(), events.rows["is_prediction"]
        start, outcomes = 0, None
        for end in [*np.flatnonzero(is_prediction).tolist(), len(events)]:
            first_step = self._step
            self._advance(start, end)
            if start < end and is_prediction[start] and not (statuses[start] or is_left_out[start]):
                learners.keep(start, ids[start])
            if outcomes is not self._batch.outcomes:
                outcomes = self._batch.outcomes
                is_pair, pairs = (
                    outcomes["is_pair"],
                    (outcomes["id"].view("V16"), outcomes["actual"]),
                )
            for step in range(first_step, self._step):
                if is_pair[step]:
                    learners.learn(pairs[0].item(step), pairs[1].item(step))
            answers = learners.predict(end) if end < len(events) else None
            for column, answer in zip(columns, answers or (), strict=False):
                place, answer = (end, column), math.nan if answer is None else answer
                if math.isnan(lows[place]) or lows[place] == points[place] == highs[place]:
                    lows[place] = highs[place] = answer
                points[place] = answer
            start = end

    def _pass_on_losses(self) -> None:
        steps, self._losses_passed = slice(self._losses_passed, self._step), self._step
        selector, state = self._selector, self.state
        if len(selector.names) > 1:
            outcomes, losses = self._batch.outcomes[steps], self._batch.losses[steps]
            for slot, change in selector.take(state.models, state.keys.rows, outcomes, losses):
                self._findings.changes.append((self._step - 1, slot, change))
            if not selector.settings.is_leader:
                known = losses[outcomes["has_losses"]]
                self._findings.losses.append((tuple(selector.names), known))

    def _admit_models(self, row: int) -> None:
        """Give a slot to each model that this row brings. One that finds none is passed over."""
        names, present = self._selector.names, self._events.models_of(row)
        free = [*self._idle_slots(present), *range(len(names), MAX_MODELS)]
        admitted = dict(zip(free, [name for name in present if name not in names], strict=False))
        self.state = memory.with_blank_models(self.state, list(admitted))
        for slot, name in admitted.items():
            names[slot : slot + 1] = [name]
        self._batch.answers["has_offered_models"][row] = True
        self._selector.publish(self.state.models)
        model_columns, new_columns, losses = self._model_arrays(len(self._batch.outcomes))
        self._batch = self._batch._replace(
            model_columns=model_columns, new_columns=new_columns, losses=losses
        )

    def _idle_slots(self, present: list[str]) -> list[int]:
        """Those of models that have long been absent, and have no served interval to score."""
        models, join, selector = self.state.models, self.state.join, self._selector
        absence = models.head["predictions"][0] - models.rows["last_seen"]
        idle = np.flatnonzero(absence > selector.settings.model_window)
        if len(idle):
            idle = np.setdiff1d(idle, join.entries["model"][join.ids.slots["queue"] == WAITING])
        return [slot for slot in idle.tolist() if selector.names[slot] not in present]


@lru_cache(64)
def _model_columns(given: tuple[str, ...], in_slots: tuple[str, ...]) -> tuple[Records, Records]:
    column_of = {name: column for column, name in enumerate(given)}
    of_slot = np.array([column_of.pop(name, NO_MODEL) for name in in_slots], np.int64)
    return of_slot, np.array(list(column_of.values()), np.int64)
