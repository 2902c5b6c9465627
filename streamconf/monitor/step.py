"""The engine's kernel: what each prediction and each label does to the state."""

from enum import IntEnum
from typing import NamedTuple

from streamconf.arrays import Floats
from streamconf.compiled import Record, Records, kernel, long_kernel
from streamconf.intervals.plan import is_possible, is_usable
from streamconf.monitor.batch import UNBOUNDED, Answers, Basis, Match, Status
from streamconf.monitor.calibration import issue_levels, rehearse, teach
from streamconf.monitor.join import (
    EARLY,
    WAITING,
    Join,
    advance_clock,
    expire,
    finish,
    hold,
    take_ticket_row,
    trusted_time,
)
from streamconf.monitor.keys import Keys, count_label, count_prediction, find_or_admit
from streamconf.monitor.models import NO_MODEL, Columns, Models, choose_model, has_forecast, loss_of
from streamconf.monitor.table import NONE, find, has_room, move_to_back
from streamconf.times import NO_TIME


class State(NamedTuple):
    plans: Records
    join: Join
    keys: Keys
    models: Models
    statuses: Records  # how many events ended in each


class Work(NamedTuple):
    """A batch, and the arrays that the kernel fills for it."""

    events: Records
    forecasts: Records
    key_digests: Records
    columns: Columns
    answers: Answers
    losses: Floats  # a row for each event, a column for each model slot
    spare_ticket: Records


class Stop(IntEnum):
    DONE = 0
    NO_ROOM = 1
    STRANGER = 2  # the next event brings a model that has no slot
    TEST_DUE = 3


@long_kernel
def run_events(state: State, work: Work, start: int) -> tuple[int, int]:
    """Take events from `start` on. Returns the first that is not yet taken, and why."""
    for row in range(start, len(work.events)):
        if not _has_room_for_any_event(state):
            return row, Stop.NO_ROOM.value
        event, outcome = work.events[row], work.answers.events[row]
        slot = NONE if event.is_history else find(state.join.ids, event.id)
        status = _judge(state, work, row, slot)
        if status == Status.ACCEPTED.value and event.is_prediction:
            forecasts = work.forecasts[row]
            if has_forecast(forecasts, work.columns.strangers) and not outcome.has_met_strangers:
                return row, Stop.STRANGER.value
            if not has_forecast(forecasts, work.columns.of_slot):
                status = Status.BAD_MODEL.value
        outcome.status = status
        outcome.signal.time = state.join.head[0].clock if event.time == NO_TIME else event.time
        state.statuses[status] += 1
        if status == Status.LATE_LABEL.value:
            outcome.signal.match = Match.ORPHAN.value
        if status != Status.ACCEPTED.value:
            continue
        if event.is_history:
            _take_history(state, work, row)
        elif _take_event(state, work, row, slot):
            return row + 1, Stop.TEST_DUE.value
    return len(work.events), Stop.DONE.value


@kernel
def _has_room_for_any_event(state: State) -> bool:
    join, keys = state.join, state.keys
    windows = 2 * len(state.models.rows)  # a label can lengthen its key's and the pool's
    return bool(
        has_room(join.ids)
        and has_room(keys.table)
        and join.head[0].ticket_rows < len(join.tickets)
        and keys.arena.use[0].used + windows * keys.head[0].key_nodes <= len(keys.arena.nodes)
        and keys.head[0].learners + windows * len(state.plans) <= len(keys.learners)
    )


@kernel
def _judge(state: State, work: Work, row: int, slot: int) -> int:
    """The event's status, found before anything changes."""
    event, forecasts, columns = work.events[row], work.forecasts[row], work.columns
    if event.fault != Status.ACCEPTED.value:
        return int(event.fault)
    if event.is_prediction and not (
        has_forecast(forecasts, columns.of_slot) or has_forecast(forecasts, columns.strangers)
    ):
        return Status.BAD_NUMBER.value
    if event.has_actual and not is_usable(event.actual):
        return Status.BAD_NUMBER.value
    if event.has_actual and not is_possible(state.plans[0], event.actual):
        return Status.OUTSIDE_LIMITS.value
    if slot == NONE:
        return Status.ACCEPTED.value
    queue = state.join.ids.slots[slot].queue
    if event.is_prediction:
        return Status.ACCEPTED.value if queue == EARLY else Status.REPEATED_PREDICTION.value
    if state.join.entries[slot].is_labelled:
        return Status.REPEATED_LABEL.value
    return Status.ACCEPTED.value if queue == WAITING else Status.LATE_LABEL.value


@kernel
def _take_event(state: State, work: Work, row: int, slot: int) -> bool:
    """`slot` is that of the event's other half, if it waits. Returns whether a test is due."""
    join, event, outcome = state.join, work.events[row], work.answers.events[row]
    signal, is_claim, is_due = outcome.signal, event.is_prediction and slot != NONE, False
    if event.is_prediction:
        slot = _admit_prediction(state, work, row, slot)
        _answer(state, work, row, join.entries[slot])
        signal.is_prediction, signal.time = True, trusted_time(join.head[0])
    elif slot == NONE:
        slot = hold(join, event, EARLY)
        signal.match = Match.ORPHAN.value
    else:
        join.entries[slot].actual, join.entries[slot].is_labelled = event.actual, True
    entry = join.entries[slot]
    if entry.is_labelled and join.ids.slots[slot].queue == WAITING:
        signal.match = Match.CLAIMED.value if is_claim else Match.FOUND.value
        _score(state, entry, outcome)
        if len(state.models.rows) > 1:
            is_due = _note_losses(state, entry, outcome, work.losses[row])
        state.keys.rows[entry.key_slot].waiting -= 1
        finish(join, slot)
    expire(join, state.keys.rows)
    return is_due


@kernel
def _take_history(state: State, work: Work, row: int) -> None:
    event, outcome = work.events[row], work.answers.events[row]
    key_slot = outcome.key_slot = find_or_admit(state.keys, work.key_digests[event.key], outcome)
    for model, column in enumerate(work.columns.of_slot):
        if has_forecast(work.forecasts[row], work.columns.of_slot[model : model + 1]):
            tickets = work.spare_ticket
            tickets["forecast"][0] = work.forecasts[row, column]
            rehearse(state.plans, state.keys, key_slot, model, tickets[0], event.actual)


@kernel
def _admit_prediction(state: State, work: Work, row: int, slot: int) -> int:
    join, event = state.join, work.events[row]
    key_slot = find_or_admit(state.keys, work.key_digests[event.key], work.answers.events[row])
    advance_clock(join.head[0], event.time)
    if slot == NONE:
        slot = hold(join, event, WAITING)
    else:
        move_to_back(join.ids, slot, WAITING)
    entry = join.entries[slot]
    entry.key_slot, entry.ticket_row = key_slot, take_ticket_row(join)
    state.keys.rows[key_slot].waiting += 1
    return slot


@kernel
def _answer(state: State, work: Work, row: int, entry: Record) -> None:
    """Issue an interval for each model that has a forecast, and serve one of them."""
    plans, keys, answers = state.plans, state.keys, work.answers
    tickets, key_slot = state.join.tickets[entry.ticket_row], entry.key_slot
    for model, column in enumerate(work.columns.of_slot):
        tickets[model, 0].is_issued = False
        if column != NO_MODEL:
            issue_levels(plans, keys, key_slot, model, work.forecasts[row, column], tickets[model])
    entry.model = choose_model(state.models, tickets, keys.rows[key_slot].champion)
    answers.events[row].key_slot = key_slot
    answers.events[row].model = work.columns.of_slot[entry.model]
    for level in range(len(plans)):
        ticket = tickets[entry.model, level]
        count_prediction(plans[level], keys.tallies, key_slot, level, ticket)
        answers.lower[row, level], answers.upper[row, level] = ticket.lower, ticket.upper
        source = Basis.POOLED.value if ticket.is_pooled else Basis.KEY.value
        answers.basis[row, level] = source if ticket.is_bounded else Basis.WARMING_UP.value


@kernel
def _score(state: State, entry: Record, outcome: Record) -> None:
    """Learn from a prediction that has its label, against the intervals that were issued."""
    plans, keys, actual = state.plans, state.keys, entry.actual
    tickets = state.join.tickets[entry.ticket_row]
    for model in range(len(tickets)):
        if tickets[model, 0].is_issued:
            teach(plans, keys, entry.key_slot, model, tickets[model], actual)
    served = tickets[entry.model]
    for level in range(len(plans)):
        count_label(plans[level], keys.tallies, entry.key_slot, level, served[level], actual)
    watched = served[0]
    side = int(actual > watched.upper) - int(actual < watched.lower)
    outcome.signal.side = side if watched.is_bounded or side else UNBOUNDED
    outcome.key_slot, outcome.error = entry.key_slot, abs(actual - watched.forecast.prediction)


@kernel
def _note_losses(state: State, entry: Record, outcome: Record, losses: Floats) -> bool:
    head, key = state.models.head[0], state.keys.rows[entry.key_slot]
    tickets = state.join.tickets[entry.ticket_row]
    for model in range(len(losses)):
        losses[model] = loss_of(head, state.plans[0], tickets[model, 0], entry.actual)
        outcome.has_losses |= losses[model] == losses[model]
    if not outcome.has_losses:
        return False
    head.until_test -= 1
    if head.is_per_key and key.serial:
        outcome.key_serial = key.serial
        key.until_test -= 1
    return bool(head.until_test == 0 or (key.serial and key.until_test == 0))
