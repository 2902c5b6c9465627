"""The engine's kernel. It goes step by step, and each step leaves one outcome.

A step takes an event, or gives a moment's label to its next forecast, or learns from a provisional
label that is now final. So no step needs more room than one prediction and one label do.
"""

from enum import IntEnum

from streamconf.compiled import kernel, long_kernel
from streamconf.monitor.calibration.batch import Batch, has_forecast, judge
from streamconf.monitor.calibration.labels import correct, learn, note_losses, score, take_label
from streamconf.monitor.calibration.memory import State, has_room_for_any_step
from streamconf.monitor.calibration.predictions import take_prediction, warm_start
from streamconf.monitor.events import Status
from streamconf.monitor.join.clock import in_millis
from streamconf.monitor.join.corrections import is_final
from streamconf.monitor.join.table import NONE, find, move_to_back
from streamconf.monitor.join.waiting import (
    CORRECTABLE,
    FINISHED,
    PROVISIONAL,
    WAITING,
    expire,
    forecast_after,
    name_moment,
    next_final,
    retire,
)
from streamconf.monitor.outcomes import Match, Outcome
from streamconf.times import NO_TIME

_NEW_MODEL = -1  # in place of a slot


class Stop(IntEnum):
    DONE = 0
    NO_ROOM = 1
    NO_ROOM_FOR_OUTCOMES = 2
    NEW_MODEL = 3  # the next event brings a model that has no slot
    TEST_DUE = 4
    TOO_MANY_WAITING = 5


@long_kernel
def run_events(state: State, batch: Batch, row: int, end: int, step: int) -> tuple[int, int, int]:
    """Take the events from `row` up to `end`. Returns the next row and step, and why it stopped."""
    join, head = state.join, state.join.head[0]
    while True:
        slot, actual = next_final(join), 0.0
        is_final_now, is_between_events = slot != NONE, head.next_forecast == NONE
        if is_between_events and not is_final_now:
            if join.ids.queues[WAITING].length > head.max_waiting:
                return row, step, Stop.TOO_MANY_WAITING.value
            if row == end:
                return row, step, Stop.DONE.value
        if step == len(batch.outcomes):
            return row, step, Stop.NO_ROOM_FOR_OUTCOMES.value
        if not has_room_for_any_step(state):
            return row, step, Stop.NO_ROOM.value
        outcome = batch.outcomes[step]
        if is_final_now:
            outcome.signal.match = Match.FINAL.value
        elif is_between_events:
            slot, actual = _take_event(state, batch, row, outcome)
            if slot == _NEW_MODEL:
                return row, step, Stop.NEW_MODEL.value
            row += 1
        else:
            slot, actual = head.next_forecast, head.moment_actual
            head.next_forecast = forecast_after(join, slot)
        outcome.row = row - 1
        if not outcome.signal.is_prediction:
            time = batch.events[row - 1].time
            outcome.signal.time = head.clock.now if time == NO_TIME else time
        is_test_due = slot != NONE and _label(state, batch, slot, actual, step, is_final_now)
        if head.next_forecast == NONE:
            expire(join, state.keys.rows)
        step += 1
        if is_test_due:
            return row, step, Stop.TEST_DUE.value


@kernel
def _take_event(state: State, batch: Batch, row: int, outcome: Outcome) -> tuple[int, float]:
    """Returns the slot of a prediction that now has a label, or NONE; and that label."""
    join, head, event, answer = (
        state.join,
        state.join.head[0],
        batch.events[row],
        batch.answers[row],
    )
    if event.may_be_seconds:
        event.time = in_millis(head.clock, event.time)
        event.target_time = in_millis(head.clock, event.target_time)
    digest = event.id
    if event.is_for_moment:
        digest = name_moment(head, batch.key_hashes[event.key].digest, event.target_time)
    slot = NONE if batch.is_warm_start else find(join.ids, digest)
    status = judge(state, batch, row, slot)
    if status == Status.ACCEPTED.value and event.is_prediction:
        if has_forecast(batch.forecasts[row], batch.new_columns) and not answer.has_offered_models:
            return _NEW_MODEL, 0.0
        if not has_forecast(batch.forecasts[row], batch.model_columns):
            status = Status.BAD_MODEL.value
    answer.status = status
    state.statuses[status] += not batch.is_warm_start
    if status == Status.LATE_LABEL.value and not join.entries[slot].is_labelled:
        outcome.signal.match = Match.UNMATCHED.value
    if status != Status.ACCEPTED.value:
        return NONE, 0.0
    if batch.is_warm_start:
        warm_start(state, batch, row, outcome)
        return NONE, 0.0
    if event.is_prediction:
        return take_prediction(state, batch, row, slot, outcome)
    return take_label(join, event, digest, slot, outcome), event.actual


@kernel
def _label(state: State, batch: Batch, slot: int, actual: float, step: int, is_due: bool) -> bool:
    """Give a prediction its label, or learn from one that `is_due`. True if a test is due."""
    join, entry, outcome = state.join, state.join.entries[slot], batch.outcomes[step]
    queue = join.ids.slots[slot].queue
    if queue == FINISHED:
        return False
    if queue != WAITING and not is_due:
        correct(state, entry, actual, queue == CORRECTABLE)
        return False
    if queue == WAITING:
        entry.actual, is_due = actual, is_final(join.head[0].corrections, 0)
    if is_due:
        learn(state, slot, outcome)
    if queue == WAITING:
        score(state, entry, outcome)
    if not is_due:
        move_to_back(join.ids, slot, PROVISIONAL)
        return False
    retire(join, state.keys.rows, slot, CORRECTABLE)
    return len(state.models.rows) > 1 and note_losses(state, entry, outcome, batch.losses[step])
