"""Driving the kernel through a batch. It stops for what only Python can do."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from streamconf.arrays import Floats
from streamconf.compiled import specialise
from streamconf.intervals.ticket import TICKET
from streamconf.monitor import storage
from streamconf.monitor.batch import Answers, Batch, Status, digests, empty_answers, empty_batch
from streamconf.monitor.choosing import Choosing
from streamconf.monitor.evidence import loss_evidence
from streamconf.monitor.join import WAITING
from streamconf.monitor.models import NO_MODEL, Columns
from streamconf.monitor.records import Evidence, ModelSet
from streamconf.monitor.settings import MAX_KEY_LENGTH, MAX_MODELS
from streamconf.monitor.step import State, Stop, Work, run_events


class Run(NamedTuple):
    answers: Answers
    changes: list[tuple[int, int, ModelSet]]  # each with its row and its key's slot
    losses: list[Evidence]  # for the first partition, if this is another


class Runner:
    def __init__(self, state: State, choosing: Choosing) -> None:
        self.state, self._choosing = state, choosing
        self._spare_ticket = np.zeros(1, TICKET)
        choosing.publish(state)
        batch = empty_batch(0, (), ())
        self._run_events = specialise(run_events, state, self._prepare(batch), 0)

    def run(self, batch: Batch) -> Run:
        work, start = self._prepare(batch), 0
        run = Run(work.answers, [], [])
        while True:
            row, stop = self._run_events(self.state, work, start)
            if len(self._choosing.names) > 1:
                self._pass_on_losses(work, start, row, run)
            if stop == Stop.DONE:
                return run
            if stop == Stop.NO_ROOM:
                self.state = storage.with_room(self.state)
            elif stop == Stop.STRANGER:
                work = self._admit_models(batch, work, row)
            start = row

    def _prepare(self, batch: Batch) -> Work:
        events, forecasts, keys, _ = batch
        too_long = [code for code, key in enumerate(keys) if key and len(key) > MAX_KEY_LENGTH]
        if too_long:
            has_bad_key = events["is_prediction"] & np.isin(events["key"], too_long)
            events["fault"][has_bad_key] = Status.BAD_KEY
        columns, losses = self._layout(batch)
        # The mark sets the empty key apart from no key.
        key_digests = digests(["" if key is None else f"={key}" for key in keys])
        answers = empty_answers(len(events), len(self.state.plans))
        return Work(events, forecasts, key_digests, columns, answers, losses, self._spare_ticket)

    def _layout(self, batch: Batch) -> tuple[Columns, Floats]:
        """The parts of `Work` that depend on which models have a slot."""
        names = self._choosing.names
        losses = np.empty((len(batch.events) if len(names) > 1 else 0, len(names)))
        return _columns(tuple(batch.models), tuple(names)), losses

    def _pass_on_losses(self, work: Work, start: int, end: int, run: Run) -> None:
        outcomes, losses = work.answers.events[start:end], work.losses[start:end]
        changes = self._choosing.take(self.state, outcomes, losses)
        run.changes.extend((end - 1, slot, change) for slot, change in changes)
        if not self._choosing.settings.is_leader:
            run.losses.extend(loss_evidence(self._choosing.names, losses[outcomes["has_losses"]]))

    def _admit_models(self, batch: Batch, work: Work, row: int) -> Work:
        """Give a slot to each model that this row brings. One that finds none is passed over."""
        names = self._choosing.names
        present = [
            name
            for name, forecast in zip(batch.models, batch.forecasts[row], strict=True)
            if np.isfinite(forecast["prediction"])
        ]
        for name in (name for name in present if name not in names):
            slot = self._idle_slot(present)
            if slot is None and len(names) < MAX_MODELS:
                slot = len(names)
            if slot is not None:
                self.state = storage.with_blank_model(self.state, slot)
                names[slot : slot + 1] = [name]
        work.answers.events["has_met_strangers"][row] = True
        self._choosing.publish(self.state)
        columns, losses = self._layout(batch)
        return work._replace(columns=columns, losses=losses)

    def _idle_slot(self, present: list[str]) -> int | None:
        """That of a model which has long been absent, and has no served interval left to score."""
        models, join = self.state.models, self.state.join
        absence = models.head["predictions"][0] - models.rows["last_seen"]
        for slot in np.flatnonzero(absence > self._choosing.settings.model_window).tolist():
            is_awaited = (join.ids.slots["queue"] == WAITING) & (join.entries["model"] == slot)
            if self._choosing.names[slot] not in present and not is_awaited.any():
                return int(slot)
        return None


@lru_cache(64)
def _columns(given: tuple[str, ...], in_slots: tuple[str, ...]) -> Columns:
    column_of = {name: column for column, name in enumerate(given)}
    of_slot = np.array([column_of.pop(name, NO_MODEL) for name in in_slots], np.int64)
    return Columns(of_slot, np.array(list(column_of.values()), np.int64))
