"""The engine's kernel: what each prediction and each label does to the state."""

from typing import NamedTuple

from streamconf.compiled import Record, Records, entry_kernel, kernel
from streamconf.intervals.lane import is_warm, issue, learn, note_score, observe
from streamconf.intervals.plan import is_possible, is_usable
from streamconf.intervals.ticket import is_usable_forecast, nest
from streamconf.monitor.batch import UNBOUNDED, Answers, Basis, Match, Status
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
from streamconf.monitor.keys import (
    WHOLE_STREAM,
    Keys,
    count_label,
    count_prediction,
    equip,
    find_or_admit,
    reset_key,
)
from streamconf.monitor.table import NONE, find, has_room, move_to_back
from streamconf.times import NO_TIME


class State(NamedTuple):
    plans: Records
    join: Join
    keys: Keys
    statuses: Records  # how many events ended in each


@entry_kernel
def start_stream(keys: Keys) -> None:
    reset_key(keys, WHOLE_STREAM)


@entry_kernel
def run_events(
    state: State,
    events: Records,
    forecasts: Records,
    key_digests: Records,
    outcomes: Answers,
    start: int,
) -> int:
    """Take events from `start` on. Returns where it stopped: early, if an array has to grow."""
    for row in range(start, len(events)):
        if not _has_room_for_any_event(state):
            return row
        event = events[row]
        slot = find(state.join.ids, event.id)
        status = _judge(state, event, forecasts[row], slot)
        outcome = outcomes.events[row]
        signal, outcome.status = outcome.signal, status
        signal.time = state.join.head[0].clock if event.time == NO_TIME else event.time
        state.statuses[status] += 1
        if status != Status.ACCEPTED.value:
            if status == Status.LATE_LABEL.value:
                signal.match = Match.ORPHAN.value
            continue
        was_known = slot != NONE
        if event.is_prediction:
            key_slot = find_or_admit(state.keys, key_digests[event.key], outcome)
            slot = _admit_prediction(state, event, slot, key_slot)
            tickets = state.join.tickets[state.join.entries[slot].ticket_row]
            _answer(state, key_slot, forecasts[row], tickets)
            _report(outcomes, row, key_slot, tickets)
            signal.is_prediction, signal.time = True, trusted_time(state.join.head[0])
        elif slot == NONE:
            slot = hold(state.join, event, EARLY)
            signal.match = Match.ORPHAN.value
        else:
            entry = state.join.entries[slot]
            entry.actual, entry.is_labelled = event.actual, True
        if state.join.entries[slot].is_labelled and state.join.ids.slots[slot].queue == WAITING:
            is_claim = event.is_prediction and was_known
            signal.match = Match.CLAIMED.value if is_claim else Match.FOUND.value
            _describe_label(state, slot, outcome)
            _score(state, slot)
        expire(state.join, state.keys.rows)
    return len(events)


@kernel
def _has_room_for_any_event(state: State) -> bool:
    join, keys = state.join, state.keys
    return bool(
        has_room(join.ids)
        and has_room(keys.table)
        and join.head[0].ticket_rows < len(join.tickets)
        # A label can lengthen the windows of its key and of the pool.
        and keys.arena.use[0].used + 2 * keys.head[0].key_nodes <= len(keys.arena.nodes)
        and keys.head[0].learners + 2 * len(state.plans) <= len(keys.learners)
    )


@kernel
def _judge(state: State, event: Record, forecast: Record, slot: int) -> int:
    """The event's status, found before anything changes."""
    if event.fault != Status.ACCEPTED.value:
        return int(event.fault)
    if event.is_prediction and not is_usable_forecast(forecast):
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
def _admit_prediction(state: State, event: Record, slot: int, key_slot: int) -> int:
    """Put the prediction among those waiting. `slot` is that of its early label, if any."""
    join = state.join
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
def _answer(state: State, key_slot: int, forecast: Record, tickets: Records) -> None:
    plans, keys = state.plans, state.keys
    for level in range(len(plans)):
        ticket = tickets[level]
        ticket.is_pooled = key_slot == WHOLE_STREAM or not is_warm(keys.cells[key_slot, level].lane)
        cell = keys.cells[WHOLE_STREAM if ticket.is_pooled else key_slot, level]
        issue(plans[level], cell.lane, keys.learners[cell.learner], forecast, ticket)
    nest(plans, tickets)
    for level in range(len(plans)):
        count_prediction(plans[level], keys.tallies[WHOLE_STREAM, level], tickets[level])
        if key_slot != WHOLE_STREAM:
            count_prediction(plans[level], keys.tallies[key_slot, level], tickets[level])


@kernel
def _report(outcomes: Answers, row: int, key_slot: int, tickets: Records) -> None:
    outcomes.events[row].key_slot = key_slot
    for level in range(len(tickets)):
        ticket = tickets[level]
        outcomes.lower[row, level], outcomes.upper[row, level] = ticket.lower, ticket.upper
        source = Basis.POOLED.value if ticket.is_pooled else Basis.KEY.value
        outcomes.basis[row, level] = source if ticket.is_bounded else Basis.WARMING_UP.value


@kernel
def _describe_label(state: State, slot: int, outcome: Record) -> None:
    """What alerts need to know. They watch the first level."""
    entry = state.join.entries[slot]
    ticket = state.join.tickets[entry.ticket_row, 0]
    side = int(entry.actual > ticket.upper) - int(entry.actual < ticket.lower)
    outcome.signal.side = side if ticket.is_bounded or side else UNBOUNDED
    outcome.key_slot, outcome.error = entry.key_slot, abs(entry.actual - ticket.forecast.prediction)


@kernel
def _score(state: State, slot: int) -> None:
    """Learn from a prediction that has its label, against the interval that was issued."""
    plans, keys, entry = state.plans, state.keys, state.join.entries[slot]
    for level in range(len(plans)):
        plan, ticket = plans[level], state.join.tickets[entry.ticket_row, level]
        _teach(plan, keys, entry.key_slot, level, ticket, entry.actual)
        count_label(plan, keys.tallies[WHOLE_STREAM, level], ticket, entry.actual)
        if entry.key_slot != WHOLE_STREAM:
            count_label(plan, keys.tallies[entry.key_slot, level], ticket, entry.actual)
    keys.rows[entry.key_slot].waiting -= 1
    finish(state.join, slot)


@kernel
def _teach(
    plan: Record, keys: Keys, key_slot: int, level: int, ticket: Record, actual: float
) -> None:
    """The lane that issued the ticket learns how it did. The other learns the label alone."""
    own, pool = keys.cells[key_slot, level], keys.cells[WHOLE_STREAM, level]
    issuer = pool if ticket.is_pooled else own
    learn(plan, issuer.lane, keys.learners[issuer.learner], keys.arena, ticket, actual)
    if not ticket.is_pooled:
        note_score(plan, pool.lane, keys.arena, ticket, actual)
    elif key_slot != WHOLE_STREAM:
        observe(plan, own.lane, keys.learners[own.learner], keys.arena, ticket, actual)
    equip(plan, keys, own)
    equip(plan, keys, pool)
