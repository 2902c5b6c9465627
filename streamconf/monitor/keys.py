"""Each key's calibration and tallies. Row 0 is the whole stream's, and its lanes are the pool."""

from typing import NamedTuple

from streamconf.compiled import Record, Records, entry_kernel, kernel, record_type
from streamconf.intervals.lane import LANE, reset_lane
from streamconf.intervals.ticket import interval_score, interval_width
from streamconf.intervals.window import Arena
from streamconf.monitor.models import NO_MODEL
from streamconf.monitor.table import NONE, Table, add, find, move_to_back, remove

WHOLE_STREAM = NONE
IN_USE = 1  # the queue of keys, least recently used first
KEY_QUEUES = 2
BLANK_LEARNER = 0  # never written: it stands in until a lane is warm

KEY = record_type(
    waiting="i8",
    serial="i8",  # tells apart the keys that have had this slot
    champion="i8",  # with per-key models, a model slot
    until_test="i8",
)
CELL = record_type(lane=LANE, learner="i8")
KEYS_HEAD = record_type(
    max_keys="i8", admitted="i8", key_nodes="i8", learners="i8", evicted="i8", refused="i8"
)
TALLY = record_type(
    predictions="i8",
    pooled="i8",
    unbounded="i8",
    labels="i8",
    missed_below="i8",
    missed_above="i8",
    width_sum="f8",  # over bounded intervals
    bounded_labels="i8",
    score_sum="f8",  # over bounded intervals with a label
)


class Keys(NamedTuple):
    head: Records
    table: Table
    rows: Records  # by key slot
    cells: Records  # by key slot, model slot and level
    tallies: Records  # of the served intervals, by key slot and level
    learners: Records
    arena: Arena


@kernel
def find_or_admit(keys: Keys, digest: Record, outcome: Record) -> int:
    """The key's slot. A key that finds no room gets that of the whole stream."""
    slot = find(keys.table, digest)
    if slot != NONE:
        move_to_back(keys.table, slot, IN_USE)
        return slot
    head, in_use = keys.head[0], keys.table.queues[IN_USE]
    if in_use.length >= head.max_keys:
        stalest = in_use.first
        if keys.rows[stalest].waiting > 0:
            move_to_back(keys.table, stalest, IN_USE)
            head.refused += 1
            return WHOLE_STREAM
        remove(keys.table, stalest)
        head.evicted += 1
    slot = add(keys.table, digest, IN_USE)
    outcome.is_new_key = True
    head.admitted += 1
    keys.rows[slot].serial = head.admitted
    _reset_key(keys, slot)
    return slot


@entry_kernel
def reset_cells(keys: Keys, model: int) -> None:
    """Forget what a model slot has learned, for every key."""
    for slot in range(len(keys.cells)):
        _reset_levels(keys, keys.cells[slot, model])


@kernel
def _reset_key(keys: Keys, slot: int) -> None:
    keys.rows[slot].champion, keys.rows[slot].until_test = NO_MODEL, 1
    for model in range(keys.cells.shape[1]):
        _reset_levels(keys, keys.cells[slot, model])
    for level in range(keys.tallies.shape[1]):
        tally = keys.tallies[slot, level]
        tally.predictions = tally.pooled = tally.unbounded = tally.labels = 0
        tally.missed_below = tally.missed_above = tally.bounded_labels = 0
        tally.width_sum = tally.score_sum = 0.0


@kernel
def _reset_levels(keys: Keys, cells: Records) -> None:
    for level in range(len(cells)):
        reset_lane(cells[level].lane)
        keys.learners[cells[level].learner] = keys.learners[BLANK_LEARNER]


@kernel
def count_prediction(plan: Record, tallies: Records, slot: int, level: int, ticket: Record) -> None:
    for tally in (tallies[WHOLE_STREAM, level], tallies[slot, level]):
        tally.predictions += 1
        if ticket.is_bounded:
            tally.pooled += ticket.is_pooled
            tally.width_sum += interval_width(plan, ticket)
        else:
            tally.unbounded += 1
        if slot == WHOLE_STREAM:
            break


@kernel
def count_label(
    plan: Record, tallies: Records, slot: int, level: int, ticket: Record, actual: float
) -> None:
    for tally in (tallies[WHOLE_STREAM, level], tallies[slot, level]):
        tally.labels += 1
        tally.missed_below += actual < ticket.lower
        tally.missed_above += actual > ticket.upper
        if ticket.is_bounded:
            tally.bounded_labels += 1
            tally.score_sum += interval_score(plan, ticket, actual)
        if slot == WHOLE_STREAM:
            break
