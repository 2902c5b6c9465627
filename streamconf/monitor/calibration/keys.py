"""Each key's calibrations and tallies. Slot 0 is the whole stream, whose calibrations pool all."""

from typing import NamedTuple

from streamconf.compiled import entry_kernel, kernel
from streamconf.intervals.adaptive.method import AdaptiveState, Advice
from streamconf.intervals.calibration import (
    Calibration,
    RecentLabels,
    correct_score,
    is_warm,
    issue,
    learn,
    note_recent,
    note_score,
    observe,
    rebuild,
    relearn,
    reset,
)
from streamconf.intervals.issued import (
    Forecast,
    Issued,
    conformity_score,
    interval_score,
    interval_width,
    nest,
)
from streamconf.intervals.plan import ADAPTIVE, Plan
from streamconf.intervals.window import Arena
from streamconf.monitor.events import Basis, Bounds
from streamconf.monitor.join.table import NONE, HashTable, add, find, move_to_back, remove
from streamconf.monitor.outcomes import NO_MODEL, WHOLE_STREAM, Digest, Outcome
from streamconf.structs import Array, Struct

IN_USE = 1  # the queue of keys, least recently used first
KEY_QUEUES = 2
BLANK = 0  # the row of `adaptive` and of `recent` that stands in until a calibration is warm
_LABELS_TO_KEEP_RECENT = 10  # before then the window all but decides, so there is nothing to lose


class KeyRow(Struct):
    waiting: int
    serial: int  # tells apart the keys that have had this slot
    champion: int  # with per-key models, a model slot
    until_test: int


class KeysHead(Struct):
    max_keys: int
    admitted: int
    adaptive_rows: int
    recent_rows: int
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
    calibrations: Array[Array[Array[Calibration]]]  # by key slot, model slot and level
    tallies: Array[Array[TallySums]]  # of the served intervals, by key slot and level
    adaptive: Array[AdaptiveState]
    recent: Array[RecentLabels]
    arena: Arena


@kernel
def find_or_admit(keys: Keys, digest: Digest, outcome: Outcome) -> int:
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
    key = keys.rows[slot]
    key.serial, key.champion, key.until_test = head.admitted, NO_MODEL, 1
    for model in range(keys.calibrations.shape[1]):
        _reset_levels(keys, keys.calibrations[slot, model])
    for level in range(keys.tallies.shape[1]):
        tally: TallySums = keys.tallies[slot, level]
        tally.predictions = tally.pooled = tally.unbounded = tally.labels = 0
        tally.missed_below = tally.missed_above = tally.bounded_labels = 0
        tally.width_sum = tally.score_sum = tally.score_rounding = 0.0
    return slot


@entry_kernel
def reset_model(keys: Keys, model: int) -> None:
    """Forget what a model slot has learned, for every key."""
    for slot in range(len(keys.calibrations)):
        _reset_levels(keys, keys.calibrations[slot, model])


@kernel
def _reset_levels(keys: Keys, levels: Array[Calibration]) -> None:
    keys.recent[levels[0].recent_row].count = 0
    for level in range(len(levels)):
        reset(levels[level])
        keys.adaptive[levels[level].adaptive_row] = keys.adaptive[BLANK]


@kernel
def issue_levels(
    plans: Array[Plan],
    keys: Keys,
    slot: int,
    model: int,
    forecast: Forecast,
    issued: Array[Issued],
    advice: Array[Advice],
) -> None:
    """From the key's own calibration once it is warm, and until then from the pool."""
    for level in range(len(plans)):
        interval, own = issued[level], keys.calibrations[slot, model, level]
        interval.is_issued, interval.is_pooled = True, slot == WHOLE_STREAM or not is_warm(own)
        issuer = keys.calibrations[WHOLE_STREAM, model, level] if interval.is_pooled else own
        adaptive = keys.adaptive[issuer.adaptive_row]
        issue(plans[level], issuer, adaptive, forecast, interval, advice[level])
    if len(plans) > 1:
        nest(plans, issued)


@kernel
def learn_levels(
    plans: Array[Plan],
    keys: Keys,
    slot: int,
    model: int,
    issued: Array[Issued],
    advice: Array[Advice],
    actual: float,
) -> None:
    """The calibration that issued an interval learns how it did. The other learns the label."""
    for level in range(len(plans)):
        plan, interval, own = plans[level], issued[level], keys.calibrations[slot, model, level]
        issuer = keys.calibrations[WHOLE_STREAM, model, level] if interval.is_pooled else own
        learn(plan, issuer, keys.adaptive[issuer.adaptive_row], interval, advice[level], actual)
        _note_recent(keys, issuer, interval.forecast, actual)
        if interval.is_pooled and slot != WHOLE_STREAM:
            observe(plan, own, keys.adaptive[own.adaptive_row], interval.forecast, actual)
            _note_recent(keys, own, interval.forecast, actual)


@kernel
def score_levels(
    plans: Array[Plan], keys: Keys, slot: int, model: int, issued: Array[Issued], actual: float
) -> None:
    """Add a label's score to the windows of its key and of the pool."""
    for level in range(len(plans)):
        plan, interval = plans[level], issued[level]
        own: Calibration = keys.calibrations[slot, model, level]
        pool: Calibration = keys.calibrations[WHOLE_STREAM, model, level]
        interval.own_number, interval.pool_number = own.window.added, pool.window.added
        note_score(plan, pool, keys.arena, interval.forecast, actual)
        _allot_rows(plan, keys, pool, level)
        if slot != WHOLE_STREAM:
            note_score(plan, own, keys.arena, interval.forecast, actual)
            _allot_rows(plan, keys, own, level)


@kernel
def correct_levels(
    plans: Array[Plan],
    keys: Keys,
    slot: int,
    model: int,
    issued: Array[Issued],
    former: float,
    actual: float,
    was_learned: bool,
) -> None:
    for level in range(len(plans)):
        plan, interval, own = plans[level], issued[level], keys.calibrations[slot, model, level]
        pool = keys.calibrations[WHOLE_STREAM, model, level]
        if was_learned and (interval.is_pooled or slot != WHOLE_STREAM):
            issuer = pool if interval.is_pooled else own
            relearn(plan, issuer, keys.adaptive[issuer.adaptive_row], interval, former, actual)
        score = conformity_score(plan, interval.forecast, actual)
        correct_score(plan, pool, keys.arena.nodes, interval.pool_number, score)
        if slot != WHOLE_STREAM:
            correct_score(plan, own, keys.arena.nodes, interval.own_number, score)


@kernel
def warm_start_levels(
    plans: Array[Plan], keys: Keys, slot: int, model: int, forecast: Forecast, actual: float
) -> None:
    """Fill the windows alone. Experts taught by prompt labels would mislead on late ones."""
    forecast.low, forecast.high = min(forecast.low, forecast.high), max(forecast.low, forecast.high)
    for level in range(len(plans)):
        for each in (WHOLE_STREAM, slot):
            calibration = keys.calibrations[each, model, level]
            note_score(plans[level], calibration, keys.arena, forecast, actual)
            _allot_rows(plans[level], keys, calibration, level)
            if slot == WHOLE_STREAM:
                break


@entry_kernel
def rebuild_all(
    plans: Array[Plan], keys: Keys, issued: Array[Issued], advice: Array[Advice]
) -> None:
    """Teach every blank adaptive state its stream's recent labels."""
    for slot in range(len(keys.calibrations)):
        for model in range(keys.calibrations.shape[1]):
            levels: Array[Calibration] = keys.calibrations[slot, model]
            recent = keys.recent[levels[0].recent_row]
            for level in range(len(plans)):
                own = levels[level]
                if own.adaptive_row != BLANK:
                    adaptive = keys.adaptive[own.adaptive_row]
                    rebuild(plans[level], own, adaptive, recent, issued, advice)


@kernel
def _note_recent(keys: Keys, own: Calibration, forecast: Forecast, actual: float) -> None:
    if own.recent_row != BLANK:
        note_recent(keys.recent[own.recent_row], keys.adaptive[own.adaptive_row], forecast, actual)


@kernel
def _allot_rows(plan: Plan, keys: Keys, calibration: Calibration, level: int) -> None:
    head = keys.head[0]
    if calibration.adaptive_row == BLANK and plan.method == ADAPTIVE and is_warm(calibration):
        calibration.adaptive_row = head.adaptive_rows
        head.adaptive_rows += 1
    has_learned = keys.adaptive[calibration.adaptive_row].summary.labels >= _LABELS_TO_KEEP_RECENT
    if calibration.recent_row == BLANK and level == 0 and has_learned:
        calibration.recent_row = head.recent_rows
        head.recent_rows += 1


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
