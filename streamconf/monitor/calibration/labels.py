"""What a label does to the state: it is scored, learned from, and perhaps corrected."""

import math

from streamconf.arrays import Floats
from streamconf.compiled import kernel, view_kernel
from streamconf.intervals import stream as intervals
from streamconf.intervals.issued import interval_width
from streamconf.monitor.calibration.keys import count_label
from streamconf.monitor.calibration.memory import State
from streamconf.monitor.calibration.streams import keep_recent, stream_of
from streamconf.monitor.champion.models import loss_of
from streamconf.monitor.events import Event
from streamconf.monitor.join.corrections import note_correction, note_label
from streamconf.monitor.join.sampling import draw, note_delay
from streamconf.monitor.join.table import NONE
from streamconf.monitor.join.waiting import (
    EARLY,
    MOMENTS,
    Join,
    JoinEntry,
    events_taken,
    forecast_after,
    hold,
    repeats_a_label,
)
from streamconf.monitor.outcomes import UNBOUNDED, WHOLE_STREAM, Digest, Match, Outcome
from streamconf.times import NO_TIME

_LOW_32_BITS = 2**32 - 1


@kernel
def take_label(join: Join, event: Event, digest: Digest, slot: int, outcome: Outcome) -> int:
    """Returns the slot of the one prediction that it is for, or NONE."""
    head, sample = join.head[0], join.head[0].sample
    if slot == NONE:
        # Its prediction may have been left out of the sample, and forgotten since.
        is_drawn_otherwise = sample.has_left_out_moments and not event.is_for_moment
        may_be_unsampled = draw(digest) >= sample.sure_share or is_drawn_otherwise
        if draw(digest) >= sample.share and not is_drawn_otherwise:
            sample.unsampled_labels += 1
            return NONE
        slot = hold(join, digest, event.time, EARLY)
        is_past = sample.predictions == 0 or NO_TIME < event.target_time < head.earliest_target
        if not may_be_unsampled and not (event.is_for_moment and is_past):
            outcome.signal.match = Match.UNMATCHED.value
    entry, queue = join.entries[slot], join.ids.slots[slot].queue
    head.corrections.count += entry.is_labelled
    if queue == MOMENTS:
        head.next_forecast, head.moment_actual = forecast_after(join, slot), event.actual
    last = join.entries[entry.earlier_forecast] if queue == MOMENTS else entry
    if last.is_unsampled and not entry.is_labelled:
        sample.unsampled_labels += 1
        note_delay(sample, last.serial)
    if queue in (EARLY, MOMENTS) or entry.is_unsampled:
        entry.actual, entry.is_labelled = event.actual, True
        return NONE
    return slot


@kernel
def score(state: State, entry: JoinEntry, outcome: Outcome) -> None:
    """Put a first label into the windows and tallies."""
    head, issued = state.join.head[0], state.join.issued[entry.row]
    for model in range(len(issued)):
        if issued[model, 0].is_issued:
            stream = _stream(state, entry.key_slot, model)
            intervals.score(stream, state.streams.arena, issued[model], entry.actual)
    _count(state, entry, entry.key_slot, 1)
    note_delay(head.sample, entry.serial)
    note_label(head.corrections)
    entry.is_labelled, entry.serial, outcome.key_slot = True, events_taken(head), entry.key_slot
    if outcome.signal.match == Match.NONE.value:
        outcome.signal.match = Match.FOUND.value
    if not outcome.is_pair:
        outcome.signal.side, outcome.error = UNBOUNDED, math.nan


@kernel
def learn(state: State, slot: int, outcome: Outcome) -> None:
    """Each model learns from its own interval. Alerts go by what was served."""
    join, entry = state.join, state.join.entries[slot]
    issued, advice, actual = join.issued[entry.row], join.advice[entry.advice_row], entry.actual
    for model in range(len(issued)):
        if issued[model, 0].is_issued:
            stream = _stream(state, entry.key_slot, model)
            estimate = join.estimates[entry.advice_row, model]
            intervals.learn(stream, estimate, issued[model], advice[model], actual)
            keep_recent(
                state.plans[0], state.streams, entry.key_slot, model, issued[model, 0], actual
            )
    served, digest = join.served[entry.row, 0], join.ids.slots[slot].digest
    side = int(actual > served.upper) - int(actual < served.lower)
    outcome.signal.side = side if served.is_bounded or side else UNBOUNDED
    outcome.error = abs(actual - issued[entry.model, 0].forecast.prediction)
    if repeats_a_label(join, slot):
        outcome.signal.side, outcome.error = UNBOUNDED, math.nan
    outcome.is_pair, outcome.actual, outcome.key_slot = True, actual, entry.key_slot
    outcome.id.high, outcome.id.low = digest.high, digest.low


@kernel
def correct(state: State, entry: JoinEntry, actual: float, was_learned: bool) -> None:
    """Replace a label in the windows and tallies."""
    head, plans, issued = state.join.head[0], state.plans, state.join.issued[entry.row]
    is_evicted = (state.keys.rows[entry.key_slot].serial - entry.key_serial) & _LOW_32_BITS
    slot, former = WHOLE_STREAM if is_evicted else entry.key_slot, entry.actual
    for model in range(len(issued)):
        if issued[model, 0].is_issued:
            stream, arena = _stream(state, slot, model), state.streams.arena
            intervals.correct(stream, arena, issued[model], former, actual, was_learned)
    served, width = state.join.served[entry.row, 0], 0.0
    if served.is_bounded:
        prediction = issued[entry.model, 0].forecast.prediction
        width = abs(interval_width(plans[0], served.lower, served.upper, prediction))
    note_correction(head.corrections, actual - former, width, events_taken(head) - entry.serial)
    for sign in (-1, 1):
        _count(state, entry, slot, sign)
        entry.actual = actual


@view_kernel
def _stream(state: State, slot: int, model: int) -> intervals.Stream:
    is_keyless = state.keys.rows[slot].is_keyless
    return stream_of(state.plans, state.streams, slot, model, is_keyless, True)


@kernel
def _count(state: State, entry: JoinEntry, key_slot: int, sign: int) -> None:
    served, tallies = state.join.served[entry.row], state.keys.tallies
    prediction = state.join.issued[entry.row, entry.model, 0].forecast.prediction
    for level in range(len(state.plans)):
        plan, bounds = state.plans[level], served[level]
        count_label(plan, tallies[WHOLE_STREAM, level], bounds, prediction, entry.actual, sign)
        if key_slot != WHOLE_STREAM:
            count_label(plan, tallies[key_slot, level], bounds, prediction, entry.actual, sign)


@kernel
def note_losses(state: State, entry: JoinEntry, outcome: Outcome, losses: Floats) -> bool:
    head, key = state.models.head[0], state.keys.rows[entry.key_slot]
    issued = state.join.issued[entry.row]
    for model in range(len(losses)):
        losses[model] = loss_of(head, state.plans[0], issued[model, 0], entry.actual)
        outcome.has_losses |= losses[model] == losses[model]
    if not outcome.has_losses:
        return False
    head.until_test -= 1
    if head.is_per_key and key.serial:
        outcome.key_serial = key.serial
        key.until_test -= 1
    return bool(head.until_test == 0 or (key.serial and key.until_test == 0))
