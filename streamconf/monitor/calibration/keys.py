"""The table of keys, and their tallies. Slot 0 is the whole stream."""

from typing import NamedTuple

from streamconf.compiled import kernel
from streamconf.intervals.issued import interval_score, interval_width
from streamconf.intervals.plan import Plan
from streamconf.monitor.calibration.streams import Streams, reset_key
from streamconf.monitor.events import Basis, Bounds, KeyHashes
from streamconf.monitor.join.table import NONE, HashTable, add, find, move_to_back, remove
from streamconf.monitor.outcomes import NO_MODEL, WHOLE_STREAM, Outcome
from streamconf.structs import Array, Struct

IN_USE = 1  # the queue of keys, least recently used first
KEY_QUEUES = 2


class KeyRow(Struct):
    waiting: int
    serial: int  # tells apart the keys that have had this slot
    champion: int  # with per-key models, a model slot
    until_test: int
    is_keyless: int  # the predictions that have no key


class KeysHead(Struct):
    max_keys: int
    admitted: int
    evicted: int
    refused: int


class TallySums(Struct):
    predictions: int
    pooled: int
    unbounded: int
    labels: int
    missed_below: int
    missed_above: int
    width_sum: float  # over bounded intervals
    bounded_labels: int
    score_sum: float  # over bounded intervals with a label
    score_rounding: float  # what that sum has lost


class Keys(NamedTuple):
    head: Array[KeysHead]
    table: HashTable
    rows: Array[KeyRow]  # by key slot
    tallies: Array[Array[TallySums]]  # of the served intervals, by key slot and level


@kernel
def find_or_admit(keys: Keys, streams: Streams, hashes: KeyHashes, outcome: Outcome) -> int:
    """The key's slot. A key that finds no room gets that of the whole stream."""
    slot = find(keys.table, hashes.digest)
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
    slot = add(keys.table, hashes.digest, IN_USE)
    outcome.is_new_key = True
    head.admitted += 1
    key = keys.rows[slot]
    key.serial, key.champion, key.until_test = head.admitted, NO_MODEL, 1
    key.is_keyless = hashes.fields.count == 0
    for model in range(streams.calibrations.shape[1]):
        reset_key(streams, slot, model)
    for level in range(keys.tallies.shape[1]):
        tally: TallySums = keys.tallies[slot, level]
        tally.predictions = tally.pooled = tally.unbounded = tally.labels = 0
        tally.missed_below = tally.missed_above = tally.bounded_labels = 0
        tally.width_sum = tally.score_sum = tally.score_rounding = 0.0
    return slot


@kernel
def count_prediction(plan: Plan, tally: TallySums, served: Bounds, prediction: float) -> None:
    tally.predictions += 1
    if not served.is_bounded:
        tally.unbounded += 1
    else:
        tally.pooled += served.basis == Basis.POOLED.value
        tally.width_sum += interval_width(plan, served.lower, served.upper, prediction)


@kernel
def count_label(
    plan: Plan, tally: TallySums, served: Bounds, prediction: float, actual: float, sign: int
) -> None:
    """A `sign` of -1 takes the label back."""
    tally.labels += sign
    tally.missed_below += sign * (actual < served.lower)
    tally.missed_above += sign * (actual > served.upper)
    if served.is_bounded:
        tally.bounded_labels += sign
        score = sign * interval_score(plan, served.lower, served.upper, prediction, actual)
        # Knuth's two-sum, so that taking back an absurd label leaves the other scores whole.
        total = tally.score_sum + score
        taken = total - tally.score_sum
        tally.score_rounding += (tally.score_sum - (total - taken)) + (score - taken)
        tally.score_sum = total
