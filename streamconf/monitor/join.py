"""The join of labels to predictions: which ids wait, for how long, and which are finished."""

from typing import NamedTuple

import numpy as np

from streamconf.compiled import Record, Records, kernel, record_type
from streamconf.monitor.table import Table, add, move_to_back, remove
from streamconf.times import NO_TIME

WAITING, EARLY, FINISHED = 1, 2, 3  # queues: predictions, labels, and ids kept to spot repeats
ID_QUEUES = 4
CLOCK_QUORUM = 8

ENTRY = record_type(
    since="i8",
    actual="f8",  # of an early label
    ticket_row="i4",  # of a waiting prediction
    key_slot="i4",
    model="i4",  # the slot of the one that was served
    is_labelled="i4",
)
JOIN_HEAD = record_type(
    max_wait="i8",
    max_waiting="i8",
    clock="i8",
    recent_times=("i8", CLOCK_QUORUM),
    timed_predictions="i8",
    ticket_rows="i8",  # how many have ever been in use
    spare_count="i8",
    expired_predictions="i8",
    expired_labels="i8",
)


class Join(NamedTuple):
    head: Records
    ids: Table
    entries: Records  # by id slot
    tickets: Records  # by waiting prediction, model slot and level
    spare_rows: Records  # a stack of the ticket rows that are free again


@kernel
def advance_clock(head: Record, time: int) -> None:
    """Move to the latest time that a quorum of predictions in a row has reached.

    So a few absurd timestamps expire nothing, and labels never expire the predictions they are for.
    """
    if time != NO_TIME:
        head.recent_times[head.timed_predictions % CLOCK_QUORUM] = time
        head.timed_predictions += 1
        for index in range(CLOCK_QUORUM):
            time = min(time, head.recent_times[index])
        head.clock = max(head.clock, time)


@kernel
def trusted_time(head: Record) -> int:
    """The clock, once an absurdly early time among the first can no longer have set it."""
    return int(head.clock) if head.timed_predictions >= 2 * CLOCK_QUORUM else NO_TIME


@kernel
def hold(join: Join, event: Record, queue: int) -> int:
    """Give the event's id a slot, at the back of `queue`."""
    slot = add(join.ids, event.id, queue)
    entry = join.entries[slot]
    entry.since = max(event.time, join.head[0].clock)
    entry.actual, entry.is_labelled = event.actual, event.has_actual
    return slot


@kernel
def take_ticket_row(join: Join) -> int:
    head = join.head[0]
    if head.spare_count == 0:
        head.ticket_rows += 1
        return int(head.ticket_rows - 1)
    head.spare_count -= 1
    return int(np.int64(join.spare_rows[head.spare_count]))


@kernel
def finish(join: Join, slot: int) -> None:
    """Free a waiting prediction's tickets, and keep its id."""
    head, entry = join.head[0], join.entries[slot]
    join.spare_rows[head.spare_count] = entry.ticket_row
    head.spare_count += 1
    entry.since = max(entry.since, head.clock)
    move_to_back(join.ids, slot, FINISHED)


@kernel
def expire(join: Join, keys: Records) -> None:
    """Drop what has waited too long, and the oldest of each queue that is past its cap."""
    head = join.head[0]
    for queue in range(WAITING, ID_QUEUES):
        while _is_first_due(join, queue):
            slot = join.ids.queues[queue].first
            if queue == WAITING:
                head.expired_predictions += 1
                keys[join.entries[slot].key_slot].waiting -= 1
                finish(join, slot)
            else:
                head.expired_labels += queue == EARLY
                remove(join.ids, slot)


@kernel
def _is_first_due(join: Join, queue_number: int) -> bool:
    head, queue = join.head[0], join.ids.queues[queue_number]
    if queue.length > head.max_waiting:
        return True
    if queue.length == 0 or head.clock == NO_TIME:
        return False
    entry = join.entries[queue.first]
    if entry.since == NO_TIME or _is_far_ahead(head, entry.since):
        # Its own time is no guide, and would hold up all those behind it. It starts waiting anew.
        entry.since = head.clock
        move_to_back(join.ids, queue.first, queue_number)
        return False
    return bool(head.clock - entry.since > head.max_wait)


@kernel
def _is_far_ahead(head: Record, time: int) -> bool:
    newest = head.clock
    if time - newest > head.max_wait:
        for index in range(CLOCK_QUORUM):
            newest = max(newest, head.recent_times[index])
    return bool(time - newest > head.max_wait)
