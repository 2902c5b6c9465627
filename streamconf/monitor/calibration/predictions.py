"""What a prediction does to the state: it gets its intervals, and waits for its label."""

from streamconf.compiled import kernel, zero_out
from streamconf.intervals.context import Context
from streamconf.intervals.issued import Issued, is_bounded, is_usable_forecast
from streamconf.intervals.plan import Plan
from streamconf.intervals.stream import issue, warm_up
from streamconf.monitor.calibration.batch import Batch
from streamconf.monitor.calibration.keys import count_prediction, find_or_admit
from streamconf.monitor.calibration.memory import State
from streamconf.monitor.calibration.streams import stream_of
from streamconf.monitor.champion.models import choose_model
from streamconf.monitor.events import Basis, Bounds
from streamconf.monitor.join.clock import advance, trusted_time
from streamconf.monitor.join.sampling import draw, note_prediction
from streamconf.monitor.join.table import NONE, move_to_back
from streamconf.monitor.join.waiting import (
    WAITING,
    JoinEntry,
    hold,
    leave_out,
    link_to_moment,
    name_moment,
    take_row,
)
from streamconf.monitor.outcomes import NO_MODEL, WHOLE_STREAM, Match, Outcome
from streamconf.structs import Array
from streamconf.times import NO_TIME


@kernel
def take_prediction(
    state: State, batch: Batch, row: int, slot: int, outcome: Outcome
) -> tuple[int, float]:
    """`slot` is its label's, if that came first. Returns its slot and label, if it has one."""
    join, head, event, signal = state.join, state.join.head[0], batch.events[row], outcome.signal
    key = batch.key_hashes[event.key]
    key_slot = outcome.key_slot = find_or_admit(state.keys, state.streams, key, outcome)
    signal.ends_wrong_times = advance(head.clock, event.time)
    note_prediction(head.sample, join.ids.queues[WAITING].length, head.max_waiting)
    has_label, actual = event.has_actual, event.actual
    if slot == NONE:
        slot = hold(join, event.id, event.time, WAITING)
    else:
        has_label, actual, signal.match = True, join.entries[slot].actual, Match.CLAIMED.value
        move_to_back(join.ids, slot, WAITING)
    entry = join.entries[slot]
    entry.serial, entry.draw = head.sample.predictions, draw(event.id)
    if event.target_time != NO_TIME:
        if head.earliest_target == NO_TIME or event.target_time < head.earliest_target:
            head.earliest_target = event.target_time
        digest = name_moment(head, key.digest, event.target_time)
        entry.draw = draw(digest)
        moment = join.entries[link_to_moment(join, slot, digest)]
        if moment.is_labelled and not has_label:
            has_label, actual, signal.match = True, moment.actual, Match.CLAIMED.value
    entry.key_slot, entry.key_serial = key_slot, state.keys.rows[key_slot].serial
    entry.row = take_row(head.rows, join.spare_rows)
    entry.advice_row = take_row(head.advice_rows, join.spare_advice_rows) if head.has_advice else 0
    state.keys.rows[key_slot].waiting += 1
    _answer(state, batch, row, entry)
    if has_label or entry.draw < head.sample.share:
        signal.is_prediction, signal.time = True, trusted_time(head.clock)
    else:
        leave_out(join, state.keys.rows, slot)
        batch.answers[row].is_left_out = True
    return slot if has_label else NONE, actual


@kernel
def warm_start(state: State, batch: Batch, row: int, outcome: Outcome) -> None:
    """Teach the windows and the size of errors alone. Prompt labels would mislead on late ones."""
    event, join, keys = batch.events[row], state.join, state.keys
    slot = outcome.key_slot = find_or_admit(
        keys, state.streams, batch.key_hashes[event.key], outcome
    )
    issued = join.issued[join.head[0].rows.used]  # a row that is not in use
    for model, column in enumerate(batch.model_columns):
        if column != NO_MODEL and is_usable_forecast(batch.forecasts[row, column]):
            stream = stream_of(
                state.plans, state.streams, slot, model, keys.rows[slot].is_keyless, True
            )
            warm_up(
                stream,
                state.streams.arena,
                batch.forecasts[row, column],
                issued[model],
                event.actual,
            )
    zero_out(issued)


@kernel
def _answer(state: State, batch: Batch, row: int, entry: JoinEntry) -> None:
    """Issue an interval for each model that has a forecast, and serve one of them."""
    plans, keys, slot, given_model = state.plans, state.keys, entry.key_slot, NO_MODEL
    issued, advice = state.join.issued[entry.row], state.join.advice[entry.advice_row]
    event, estimates = batch.events[row], state.join.estimates[entry.advice_row]
    fields = batch.key_hashes[event.key].fields
    context = Context(event.time, event.target_time, fields, batch.features[row])
    for model, column in enumerate(batch.model_columns):
        issued[model, 0].is_issued = False
        if column != NO_MODEL and is_usable_forecast(batch.forecasts[row, column]):
            forecast = batch.forecasts[row, column]
            stream = stream_of(plans, state.streams, slot, model, keys.rows[slot].is_keyless, True)
            issue(stream, forecast, context, estimates[model], issued[model], advice[model])
            if column == event.served_model:
                given_model = model
    entry.model = choose_model(state.models, issued, given_model, keys.rows[slot].champion)
    batch.answers[row].model = batch.model_columns[entry.model]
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
