"""The join of labels to predictions: which ids wait, for how long, and which are finished."""

from typing import Annotated, NamedTuple

import numpy as np

from streamconf.arrays import Records
from streamconf.compiled import kernel
from streamconf.intervals.adaptive.method import Advice
from streamconf.intervals.issued import Issued
from streamconf.monitor.events import Bounds, Event
from streamconf.monitor.join.table import HashTable, add, move_to_back, remove
from streamconf.structs import Array, Int32, Struct
from streamconf.times import NO_TIME

WAITING, EARLY, FINISHED = 1, 2, 3  # queues: predictions, labels, and ids kept to spot repeats
ID_QUEUES = 4
CLOCK_QUORUM = 8


class JoinEntry(Struct):
    since: int
    actual: float  # of an early label
    row: Int32  # of a waiting prediction
    key_slot: Int32
    model: Int32  # the slot of the one that was served
    is_labelled: Int32


class JoinHead(Struct):
    max_wait: int
    max_waiting: int
    clock: int
    recent_times: Annotated[Array[int], CLOCK_QUORUM]
    timed_predictions: int
    rows_used: int  # how many have ever been in use
    spare_count: int
    expired_predictions: int
    expired_labels: int


class Join(NamedTuple):
    head: Array[JoinHead]
    ids: HashTable
    entries: Array[JoinEntry]  # by id slot
    spare_rows: Records  # a stack of the rows that are free again
    # A waiting prediction has a row in each of these.
    served: Array[Array[Bounds]]  # by level
    issued: Array[Array[Array[Issued]]]  # by model slot and level
    advice: Array[Array[Array[Advice]]]


@kernel
def advance_clock(head: JoinHead, time: int) -> None:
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
def trusted_time(head: JoinHead) -> int:
    """The clock, once an absurdly early time among the first can no longer have set it."""
    return int(head.clock) if head.timed_predictions >= 2 * CLOCK_QUORUM else NO_TIME


@kernel
def hold(join: Join, event: Event, queue: int) -> int:
    """Give the event's id a slot, at the back of `queue`."""
    slot = add(join.ids, event.id, queue)
    entry = join.entries[slot]
    entry.since = max(event.time, join.head[0].clock)
    entry.actual, entry.is_labelled = event.actual, event.has_actual
    return slot


@kernel
def take_row(join: Join) -> int:
    head = join.head[0]
    if head.spare_count == 0:
        head.rows_used += 1
        return int(head.rows_used - 1)
    head.spare_count -= 1
    return int(np.int64(join.spare_rows[head.spare_count]))


@kernel
def finish(join: Join, slot: int) -> None:
    """Free a waiting prediction's row, and keep its id."""
    head, entry = join.head[0], join.entries[slot]
    join.spare_rows[head.spare_count] = entry.row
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
def _is_far_ahead(head: JoinHead, time: int) -> bool:
    newest = head.clock
    if time - newest > head.max_wait:
        for index in range(CLOCK_QUORUM):
            newest = max(newest, head.recent_times[index])
    return bool(time - newest > head.max_wait)
