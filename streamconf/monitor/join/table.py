"""A hash table of digests whose slots also stand in first-in, first-out queues.

It keeps ids in order of expiry and keys in order of use. What a slot stands for is kept by its
owner, in arrays indexed by slot. Slot 0 means "none", so a table of zeros is empty.
"""

from typing import NamedTuple

import numpy as np

from streamconf.arrays import Records, resized
from streamconf.compiled import entry_kernel, kernel
from streamconf.monitor.outcomes import Digest
from streamconf.snapshots import require_within
from streamconf.structs import Array, Int32, Struct

NONE = 0
SPARE_SLOTS = 2  # one event can add an id and a moment
FREE = 0  # the queue of released slots


class Slot(Struct):
    digest: Digest
    earlier: Int32
    later: Int32
    queue: int


class Queue(Struct):
    first: int
    last: int
    length: int


class TableUse(Struct):
    highest: int


class HashTable(NamedTuple):
    slots: Array[Slot]
    queues: Array[Queue]
    use: Array[TableUse]
    buckets: Records  # each bucket's first slot
    chain: Records  # each slot's successor in its bucket


def indexed_table(slots: Array[Slot], queues: Array[Queue], use: Array[TableUse]) -> HashTable:
    """A table of these slots, with its hash index built afresh."""
    buckets = np.zeros(2 ** len(slots).bit_length(), np.int32)
    table = HashTable(slots, queues, use, buckets, np.zeros(len(slots), np.int32))
    _index_all(table)
    return table


def new_table(queues: int) -> HashTable:
    return indexed_table(Slot.zeros(1), Queue.zeros(queues), TableUse.zeros(1))


def resized_table(table: HashTable, slots: int) -> HashTable:
    if slots == len(table.slots):
        return table
    return indexed_table(resized(table.slots, slots), table.queues, table.use)


def slots_in_use(table: HashTable) -> int:
    """How many leading slots have ever held anything, slot 0 included."""
    return int(table.use["highest"][0]) + 1


def require_table(name: str, table: HashTable) -> None:
    """Refuse a stored table whose links would lead a kernel astray."""
    slots, queues = table.slots, table.queues
    for links in (slots["earlier"], slots["later"], queues["first"], queues["last"]):
        require_within(name, links, len(slots))
    require_within(name, slots["queue"], len(queues))


@kernel
def has_room(table: HashTable) -> bool:
    return bool(table.use[0].highest + SPARE_SLOTS < len(table.slots))


@kernel
def find(table: HashTable, digest: Digest) -> int:
    slot = np.int64(table.buckets[_bucket(table, digest)])
    while slot != NONE:
        held = table.slots[slot].digest
        if held.low == digest.low and held.high == digest.high:
            break
        slot = table.chain[slot]
    return int(slot)


@kernel
def add(table: HashTable, digest: Digest, queue: int) -> int:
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
def move_to_back(table: HashTable, slot: int, queue: int) -> None:
    _unlink(table, slot)
    _append(table, slot, queue)


@kernel
def remove(table: HashTable, slot: int) -> None:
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
def _bucket(table: HashTable, digest: Digest) -> int:
    return int(np.int64(digest.low) & (len(table.buckets) - 1))


@kernel
def _index(table: HashTable, slot: int) -> None:
    bucket = _bucket(table, table.slots[slot].digest)
    table.chain[slot] = table.buckets[bucket]
    table.buckets[bucket] = slot


@entry_kernel
def _index_all(table: HashTable) -> None:
    for slot in range(1, table.use[0].highest + 1):
        if table.slots[slot].queue != FREE:
            _index(table, slot)


@kernel
def _unlink(table: HashTable, slot: int) -> None:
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
def _append(table: HashTable, slot: int, queue_number: int) -> None:
    joining, queue = table.slots[slot], table.queues[queue_number]
    joining.queue, joining.earlier, joining.later = queue_number, queue.last, NONE
    if queue.last == NONE:
        queue.first = slot
    else:
        table.slots[queue.last].later = slot
    queue.last = slot
    queue.length += 1
