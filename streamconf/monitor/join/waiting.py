"""The join's table: which predictions and labels wait, for how long, and what is remembered.

A prediction goes from WAITING to PROVISIONAL (if labels are often corrected), CORRECTABLE and
FINISHED, and holds less at each step. A moment, which is a key at a target time, has an entry too.
It heads a ring of all the forecasts for it, so that one label reaches them all.
"""

from typing import NamedTuple

import numpy as np

from streamconf.arrays import Records
from streamconf.compiled import entry_kernel, kernel
from streamconf.intervals.adaptive.state import Advice, Estimate
from streamconf.intervals.issued import Issued
from streamconf.monitor.events import Bounds
from streamconf.monitor.join.clock import Clock, is_far_ahead
from streamconf.monitor.join.corrections import Corrections, is_final
from streamconf.monitor.join.sampling import Sample, mixed
from streamconf.monitor.join.table import NONE, HashTable, add, find, move_to_back, remove
from streamconf.monitor.outcomes import Digest
from streamconf.structs import Array, Float32, Int8, Int32, Struct
from streamconf.times import NO_TIME

WAITING = 1  # predictions without a label
EARLY = 2  # labels without a prediction
FINISHED = 3  # ids that are kept to spot repeats
PROVISIONAL = 4  # predictions whose label is scored, and not yet learned from
CORRECTABLE = 5  # predictions that keep what it takes to correct their label
MOMENTS = 6  # moments that have forecasts
ID_QUEUES = 7


class JoinEntry(Struct):
    since: int  # in event time
    serial: int  # the count of predictions at its arrival; once labelled, `events_taken` then
    actual: float
    row: Int32  # in `served` and `issued`
    advice_row: Int32
    key_slot: Int32
    key_serial: Int32  # the low bits, which show whether the slot has passed to another key
    earlier_forecast: Int32  # its neighbours in its moment's ring, or NONE
    later_forecast: Int32
    draw: Float32
    model: Int8  # the slot of the one that was served
    stands_for_moment: bool  # it is the one forecast of its moment that alerts always test
    is_labelled: bool
    is_unsampled: bool


class RowUse(Struct):
    used: int  # how many rows have ever been in use
    spare: int  # how many of them are free again


class JoinHead(Struct):
    max_wait: int
    max_waiting: int
    clock: Clock
    sample: Sample
    corrections: Corrections
    rows: RowUse
    advice_rows: RowUse
    has_advice: int  # only the adaptive method does
    earliest_target: int  # of any forecast, or NO_TIME
    moment: Digest  # that of the event at hand
    next_forecast: int  # the next to get `moment_actual`, or NONE
    moment_actual: float
    expired_predictions: int
    expired_labels: int


class Join(NamedTuple):
    head: Array[JoinHead]
    ids: HashTable
    entries: Array[JoinEntry]  # by id slot
    spare_rows: Records  # a stack
    served: Array[Array[Bounds]]  # by row and level
    issued: Array[Array[Array[Issued]]]  # by row, model slot and level
    spare_advice_rows: Records
    estimates: Array[Array[Estimate]]  # by advice row and model slot
    advice: Array[Array[Array[Advice]]]


@kernel
def events_taken(head: JoinHead) -> int:
    return head.sample.predictions + head.corrections.labels


@kernel
def name_moment(head: JoinHead, key: Digest, target_time: int) -> Digest:
    head.moment.high, head.moment.low = ~key.high, key.low ^ mixed(target_time)
    return head.moment


@kernel
def hold(join: Join, digest: Digest, time: int, queue: int) -> int:
    """Give a new id or moment a slot, at the back of `queue`."""
    slot = add(join.ids, digest, queue)
    entry = join.entries[slot]
    entry.since = max(time, join.head[0].clock.now)
    entry.is_labelled = entry.is_unsampled = False
    entry.earlier_forecast = entry.later_forecast = NONE
    return slot


@kernel
def link_to_moment(join: Join, slot: int, moment: Digest) -> int:
    """Put a forecast last in its moment's ring. Returns the moment's slot."""
    head = find(join.ids, moment)
    if head == NONE:
        head = hold(join, moment, NO_TIME, EARLY)
    if join.ids.slots[head].queue == EARLY:
        move_to_back(join.ids, head, MOMENTS)
        join.entries[head].earlier_forecast, join.entries[head].serial = head, 0
    last = join.entries[head].earlier_forecast
    join.entries[slot].earlier_forecast, join.entries[slot].later_forecast = last, head
    join.entries[last].later_forecast = join.entries[head].earlier_forecast = slot
    _draw_for_moment(join, slot, join.entries[head])
    return head


@kernel
def _draw_for_moment(join: Join, slot: int, moment: JoinEntry) -> None:
    """A reservoir of one. A moment's `serial` counts its forecasts, and `row` is the chosen."""
    entry = join.entries[slot]
    moment.serial += 1
    entry.stands_for_moment = np.int64(mixed(entry.serial)) % moment.serial == 0
    if entry.stands_for_moment:
        if moment.serial > 1 and join.entries[moment.row].draw == entry.draw:
            join.entries[moment.row].stands_for_moment = False
        moment.row = slot


@kernel
def repeats_a_label(join: Join, slot: int) -> bool:
    """Whether alerts have seen this actual: a dozen horizons are not a dozen pieces of evidence."""
    entry = join.entries[slot]
    if entry.later_forecast == NONE or entry.stands_for_moment:
        return False
    earlier = join.entries[entry.earlier_forecast]
    is_forecast = join.ids.slots[entry.earlier_forecast].queue != MOMENTS
    return is_forecast and earlier.is_labelled and earlier.actual == entry.actual


@kernel
def forecast_after(join: Join, slot: int) -> int:
    """In a moment's ring. NONE at its end."""
    later = int(np.int64(join.entries[slot].later_forecast))
    return NONE if join.ids.slots[later].queue == MOMENTS else later


@kernel
def take_row(use: RowUse, spare_rows: Records) -> int:
    if use.spare == 0:
        use.used += 1
        return use.used - 1
    use.spare -= 1
    return int(np.int64(spare_rows[use.spare]))


@kernel
def _free_row(use: RowUse, spare_rows: Records, row: int) -> None:
    spare_rows[use.spare] = row
    use.spare += 1


@kernel
def retire(join: Join, keys: Records, slot: int, queue: int) -> None:
    """Move a prediction on to CORRECTABLE or FINISHED, and free what it no longer needs."""
    head, entry = join.head[0], join.entries[slot]
    if join.ids.slots[slot].queue != CORRECTABLE:
        keys[entry.key_slot].waiting -= 1
        if head.has_advice:
            _free_row(head.advice_rows, join.spare_advice_rows, entry.advice_row)
        entry.since = max(entry.since, head.clock.now)
    if queue == FINISHED:
        _free_row(head.rows, join.spare_rows, entry.row)
    move_to_back(join.ids, slot, queue)


@kernel
def leave_out(join: Join, keys: Records, slot: int) -> None:
    entry, sample = join.entries[slot], join.head[0].sample
    entry.is_unsampled = True
    sample.unsampled_predictions += 1
    sample.has_left_out_moments |= entry.later_forecast != NONE
    retire(join, keys, slot, FINISHED)


@entry_kernel
def leave_out_all(join: Join, keys: Records, slots: Records) -> None:
    for slot in slots:
        leave_out(join, keys, slot)


@kernel
def next_final(join: Join) -> int:
    """The oldest prediction whose provisional label can now be taken as final, or NONE."""
    head, queue = join.head[0], join.ids.queues[PROVISIONAL]
    if queue.length == 0:
        return NONE
    age = events_taken(head) - join.entries[queue.first].serial
    is_due = is_final(head.corrections, age) or queue.length > head.max_waiting
    return queue.first if is_due else NONE


@kernel
def expire(join: Join, keys: Records) -> None:
    """Drop what has waited too long, and the oldest of each queue that is past its cap."""
    head, queues = join.head[0], join.ids.queues
    most_correctable = head.max_waiting // max(join.issued.shape[1], 1)  # each model takes memory
    while queues[CORRECTABLE].length > most_correctable:
        retire(join, keys, queues[CORRECTABLE].first, FINISHED)
    for queue in (WAITING, CORRECTABLE, EARLY, FINISHED):
        room = head.max_waiting - queues[CORRECTABLE].length * (queue == FINISHED)
        is_capped = queue in (EARLY, FINISHED)
        while (is_capped and queues[queue].length > room) or _has_first_expired(join, queue):
            head.expired_predictions += queue == WAITING
            head.expired_labels += queue == EARLY
            if is_capped:
                _forget(join, queues[queue].first)
            else:
                retire(join, keys, queues[queue].first, FINISHED)


@kernel
def _forget(join: Join, slot: int) -> None:
    earlier, later = join.entries[slot].earlier_forecast, join.entries[slot].later_forecast
    if later != NONE:
        join.entries[earlier].later_forecast, join.entries[later].earlier_forecast = later, earlier
        if earlier == later:  # only the moment itself is left
            remove(join.ids, later)
    remove(join.ids, slot)


@kernel
def _has_first_expired(join: Join, queue_number: int) -> bool:
    head, queue = join.head[0], join.ids.queues[queue_number]
    if head.max_wait == NO_TIME or queue.length == 0 or head.clock.now == NO_TIME:
        return False
    entry = join.entries[queue.first]
    if entry.since == NO_TIME or is_far_ahead(head.clock, entry.since, head.max_wait):
        # Its own time is no guide, and would hold up all those behind it. It starts waiting anew.
        entry.since = head.clock.now
        move_to_back(join.ids, queue.first, queue_number)
        return False
    return head.clock.now - entry.since > head.max_wait
