"""A hash table of digests whose slots also stand in first-in, first-out queues.

It keeps ids in order of expiry and keys in order of use. What a slot stands for is kept by its
owner, in arrays indexed by slot. Slot 0 means "none", so a table of zeros is empty.
"""

from typing import NamedTuple

import numpy as np

from streamconf.compiled import Record, Records, entry_kernel, kernel, record_type, resized
from streamconf.monitor.batch import DIGEST

NONE = 0
FREE = 0  # the queue of released slots
SLOT = record_type(digest=DIGEST, earlier="i4", later="i4", queue="i8")
QUEUE = record_type(first="i8", last="i8", length="i8")
TABLE_USE = record_type(highest="i8")


class Table(NamedTuple):
    slots: Records
    queues: Records
    use: Records
    buckets: Records  # each bucket's first slot
    chain: Records  # each slot's successor in its bucket


def indexed_table(slots: Records, queues: Records, use: Records) -> Table:
    """A table of these slots, with its hash index built afresh."""
    buckets = np.zeros(2 ** len(slots).bit_length(), np.int32)
    table = Table(slots, queues, use, buckets, np.zeros(len(slots), np.int32))
    _index_all(table)
    return table


def new_table(queues: int) -> Table:
    return indexed_table(np.zeros(1, SLOT), np.zeros(queues, QUEUE), np.zeros(1, TABLE_USE))


def resized_table(table: Table, slots: int) -> Table:
    return indexed_table(resized(table.slots, slots), table.queues, table.use)


def slots_in_use(table: Table) -> int:
    """How many leading slots have ever held anything, slot 0 included."""
    return int(table.use["highest"][0]) + 1


@kernel
def has_room(table: Table) -> bool:
    return bool(table.use[0].highest + 1 < len(table.slots))


@kernel
def find(table: Table, digest: Record) -> int:
    slot = np.int64(table.buckets[_bucket(table, digest)])
    while slot != NONE:
        held = table.slots[slot].digest
        if held.low == digest.low and held.high == digest.high:
            break
        slot = table.chain[slot]
    return int(slot)


@kernel
def add(table: Table, digest: Record, queue: int) -> int:
    """Give a new digest a slot, at the back of `queue`."""
    slot = table.queues[FREE].last
    if slot == NONE:
        table.use[0].highest += 1
        slot = table.use[0].highest
    else:
        _unlink(table, slot)
    held = table.slots[slot].digest
    held.high, held.low = digest.high, digest.low
    _index(table, slot)
    _append(table, slot, queue)
    return int(slot)


@kernel
def move_to_back(table: Table, slot: int, queue: int) -> None:
    _unlink(table, slot)
    _append(table, slot, queue)


@kernel
def remove(table: Table, slot: int) -> None:
    bucket = _bucket(table, table.slots[slot].digest)
    before = table.buckets[bucket]
    if before == slot:
        table.buckets[bucket] = table.chain[slot]
    else:
        while table.chain[before] != slot:
            before = table.chain[before]
        table.chain[before] = table.chain[slot]
    move_to_back(table, slot, FREE)


@kernel
def _bucket(table: Table, digest: Record) -> int:
    return int(np.int64(digest.low) & (len(table.buckets) - 1))


@kernel
def _index(table: Table, slot: int) -> None:
    bucket = _bucket(table, table.slots[slot].digest)
    table.chain[slot] = table.buckets[bucket]
    table.buckets[bucket] = slot


@entry_kernel
def _index_all(table: Table) -> None:
    for slot in range(1, table.use[0].highest + 1):
        if table.slots[slot].queue != FREE:
            _index(table, slot)


@kernel
def _unlink(table: Table, slot: int) -> None:
    leaving = table.slots[slot]
    queue = table.queues[leaving.queue]
    if leaving.earlier == NONE:
        queue.first = leaving.later
    else:
        table.slots[leaving.earlier].later = leaving.later
    if leaving.later == NONE:
        queue.last = leaving.earlier
    else:
        table.slots[leaving.later].earlier = leaving.earlier
    queue.length -= 1


@kernel
def _append(table: Table, slot: int, queue_number: int) -> None:
    joining, queue = table.slots[slot], table.queues[queue_number]
    joining.queue, joining.earlier, joining.later = queue_number, queue.last, NONE
    if queue.last == NONE:
        queue.first = slot
    else:
        table.slots[queue.last].later = slot
    queue.last = slot
    queue.length += 1
