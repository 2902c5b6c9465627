"""The engine's kernel: what each prediction and each label does to the state."""

from enum import IntEnum
from typing import NamedTuple

from streamconf.arrays import Floats, Records
from streamconf.compiled import kernel, long_kernel
from streamconf.intervals.issued import Forecast, Issued, is_bounded, is_usable_forecast
from streamconf.intervals.plan import Plan, is_possible
from streamconf.monitor.calibration.keys import (
    count_label,
    count_prediction,
    find_or_admit,
    issue_levels,
    learn_levels,
    warm_start_levels,
)
from streamconf.monitor.calibration.memory import State, has_room_for_any_event
from streamconf.monitor.champion.models import choose_model, loss_of
from streamconf.monitor.events import Basis, Bounds, Digest, Event, Status, row_status
from streamconf.monitor.join.table import NONE, find, move_to_back
from streamconf.monitor.join.waiting import (
    EARLY,
    WAITING,
    JoinEntry,
    advance_clock,
    expire,
    finish,
    hold,
    take_row,
    trusted_time,
)
from streamconf.monitor.outcomes import NO_MODEL, UNBOUNDED, WHOLE_STREAM, Match, Outcome
from streamconf.structs import Array
from streamconf.times import NO_TIME


class Batch(NamedTuple):
    """The arrays of some `Events`, and those that the kernel fills for them."""

    events: Array[Event]
    forecasts: Array[Array[Forecast]]  # by event and column
    given_bounds: Array[Array[Bounds]]  # by event and level
    key_digests: Array[Digest]
    model_columns: Records  # by model slot: its column of forecasts, or NO_MODEL
    new_columns: Records  # those whose model has no slot yet
    is_warm_start: bool
    outcomes: Array[Outcome]
    bounds: Array[Array[Bounds]]
    losses: Floats  # by event and model slot


class Stop(IntEnum):
    DONE = 0
    NO_ROOM = 1
    NEW_MODEL = 2  # the next event brings a model that has no slot
    TEST_DUE = 3


@long_kernel
def run_events(state: State, batch: Batch, start: int, end: int) -> tuple[int, int]:
    """Take the events from `start` up to `end`. Returns the first that is not taken, and why."""
    for row in range(start, end):
        if not has_room_for_any_event(state):
            return row, Stop.NO_ROOM.value
        event, outcome = batch.events[row], batch.outcomes[row]
        slot = NONE if batch.is_warm_start else find(state.join.ids, event.id)
        status = _judge(state, batch, row, slot)
        if status == Status.ACCEPTED.value and event.is_prediction:
            forecasts = batch.forecasts[row]
            if _has_forecast(forecasts, batch.new_columns) and not outcome.has_offered_models:
                return row, Stop.NEW_MODEL.value
            if not _has_forecast(forecasts, batch.model_columns):
                status = Status.BAD_MODEL.value
        outcome.status = status
        outcome.signal.time = state.join.head[0].clock if event.time == NO_TIME else event.time
        state.statuses[status] += not batch.is_warm_start
        if status == Status.LATE_LABEL.value:
            outcome.signal.match = Match.UNMATCHED.value
        if status != Status.ACCEPTED.value:
            continue
        if batch.is_warm_start:
            _warm_start(state, batch, row)
        elif _take_event(state, batch, row, slot):
            return row + 1, Stop.TEST_DUE.value
    return end, Stop.DONE.value


@kernel
def _judge(state: State, batch: Batch, row: int, slot: int) -> int:
    """The event's status, found before anything changes."""
    event, levels = batch.events[row], len(state.plans)
    status = row_status(event, batch.forecasts[row])
    if status != Status.ACCEPTED.value:
        return status
    if batch.given_bounds.shape[1] > levels and batch.given_bounds[row, levels].is_given:
        return Status.BAD_SERVED.value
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
def _has_forecast(forecasts: Array[Forecast], columns: Records) -> bool:
    for column in columns:  # noqa: SIM110, since numba compiles no generators
        if column != NO_MODEL and is_usable_forecast(forecasts[column]):
            return True
    return False


@kernel
def _take_event(state: State, batch: Batch, row: int, slot: int) -> bool:
    """`slot` is that of the event's other half, if it waits. Returns whether a test is due."""
    join, event, outcome = state.join, batch.events[row], batch.outcomes[row]
    signal, is_claim, is_due = outcome.signal, event.is_prediction and slot != NONE, False
    if event.is_prediction:
        slot = _admit_prediction(state, batch, row, slot)
        _answer(state, batch, row, join.entries[slot])
        signal.is_prediction, signal.time = True, trusted_time(join.head[0])
    elif slot == NONE:
        slot = hold(join, event, EARLY)
        signal.match = Match.UNMATCHED.value
    else:
        join.entries[slot].actual, join.entries[slot].is_labelled = event.actual, True
    entry = join.entries[slot]
    if entry.is_labelled and join.ids.slots[slot].queue == WAITING:
        signal.match = Match.CLAIMED.value if is_claim else Match.FOUND.value
        _score(state, entry, outcome)
        if len(state.models.rows) > 1:
            is_due = _note_losses(state, entry, outcome, batch.losses[row])
        state.keys.rows[entry.key_slot].waiting -= 1
        finish(join, slot)
    expire(join, state.keys.rows)
    return is_due


@kernel
def _warm_start(state: State, batch: Batch, row: int) -> None:
    event, outcome = batch.events[row], batch.outcomes[row]
    slot = outcome.key_slot = find_or_admit(state.keys, batch.key_digests[event.key], outcome)
    for model, column in enumerate(batch.model_columns):
        if column != NO_MODEL and is_usable_forecast(batch.forecasts[row, column]):
            forecast = batch.forecasts[row, column]
            warm_start_levels(state.plans, state.keys, slot, model, forecast, event.actual)


@kernel
def _admit_prediction(state: State, batch: Batch, row: int, slot: int) -> int:
    join, event = state.join, batch.events[row]
    key_slot = find_or_admit(state.keys, batch.key_digests[event.key], batch.outcomes[row])
    advance_clock(join.head[0], event.time)
    if slot == NONE:
        slot = hold(join, event, WAITING)
    else:
        move_to_back(join.ids, slot, WAITING)
    entry = join.entries[slot]
    entry.key_slot, entry.row = key_slot, take_row(join)
    state.keys.rows[key_slot].waiting += 1
    return slot


@kernel
def _answer(state: State, batch: Batch, row: int, entry: JoinEntry) -> None:
    """Issue an interval for each model that has a forecast, and serve one of them."""
    plans, keys, slot, outcome = state.plans, state.keys, entry.key_slot, batch.outcomes[row]
    issued, advice, given_model = (
        state.join.issued[entry.row],
        state.join.advice[entry.row],
        NO_MODEL,
    )
    for model, column in enumerate(batch.model_columns):
        issued[model, 0].is_issued = False
        if column != NO_MODEL and is_usable_forecast(batch.forecasts[row, column]):
            forecast = batch.forecasts[row, column]
            issue_levels(plans, keys, slot, model, forecast, issued[model], advice[model])
            if column == batch.events[row].served_model:
                given_model = model
    entry.model = choose_model(state.models, issued, given_model, keys.rows[slot].champion)
    outcome.key_slot, outcome.model = slot, batch.model_columns[entry.model]
    for level in range(len(plans)):
        interval, served = issued[entry.model, level], state.join.served[entry.row, level]
        _serve(plans[level], interval, batch.given_bounds[row], level, served)
        batch.bounds[row, level] = served
        prediction = interval.forecast.prediction
        count_prediction(plans[level], keys.tallies[WHOLE_STREAM, level], served, prediction)
        if slot != WHOLE_STREAM:
            count_prediction(plans[level], keys.tallies[slot, level], served, prediction)


@kernel
def _serve(plan: Plan, issued: Issued, given: Array[Bounds], level: int, served: Bounds) -> None:
    """The caller's bounds if there are any, and else those that were issued."""
    if level < len(given) and given[level].is_given:
        own = given[level]
        served.lower, served.upper, served.basis = own.lower, own.upper, own.basis
        served.is_bounded = is_bounded(plan, own.lower, own.upper)
        served.is_bounded &= own.basis != Basis.WARMING_UP.value
    else:
        served.lower, served.upper, served.is_bounded = (
            issued.lower,
            issued.upper,
            issued.is_bounded,
        )
        source = Basis.POOLED.value if issued.is_pooled else Basis.KEY.value
        served.basis = source if issued.is_bounded else Basis.WARMING_UP.value


@kernel
def _score(state: State, entry: JoinEntry, outcome: Outcome) -> None:
    """Each model learns from its own interval. Tallies and alerts go by what was served."""
    plans, keys, slot, actual = state.plans, state.keys, entry.key_slot, entry.actual
    issued, advice = state.join.issued[entry.row], state.join.advice[entry.row]
    for model in range(len(issued)):
        if issued[model, 0].is_issued:
            learn_levels(plans, keys, slot, model, issued[model], advice[model], actual)
    served, prediction = state.join.served[entry.row], issued[entry.model, 0].forecast.prediction
    for level in range(len(plans)):
        plan, bounds = plans[level], served[level]
        count_label(plan, keys.tallies[WHOLE_STREAM, level], bounds, prediction, actual)
        if slot != WHOLE_STREAM:
            count_label(plan, keys.tallies[slot, level], bounds, prediction, actual)
    side = int(actual > served[0].upper) - int(actual < served[0].lower)
    outcome.signal.side = side if served[0].is_bounded or side else UNBOUNDED
    outcome.key_slot, outcome.actual, outcome.error = slot, actual, abs(actual - prediction)


@kernel
def _note_losses(state: State, entry: JoinEntry, outcome: Outcome, losses: Floats) -> bool:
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
