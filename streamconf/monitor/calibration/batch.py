"""What the kernel is given for one run, and how it judges an event before anything changes."""

from typing import NamedTuple

from streamconf.arrays import Floats, Records
from streamconf.compiled import kernel
from streamconf.intervals.context import Feature
from streamconf.intervals.issued import Forecast, is_usable_forecast
from streamconf.intervals.plan import is_possible
from streamconf.monitor.calibration.memory import State
from streamconf.monitor.events import Bounds, Event, KeyHashes, Status, row_status
from streamconf.monitor.join.table import NONE
from streamconf.monitor.join.waiting import EARLY, FINISHED, MOMENTS, Join, forecast_after
from streamconf.monitor.outcomes import NO_MODEL, Answer, Outcome
from streamconf.structs import Array


class Batch(NamedTuple):
    """The arrays of some `Events`, and those that the kernel fills for them."""

    events: Array[Event]
    forecasts: Array[Array[Forecast]]  # by event and column
    given_bounds: Array[Array[Bounds]]  # by event and level
    features: Array[Array[Feature]]
    key_hashes: Array[KeyHashes]
    model_columns: Records  # by model slot: its column of forecasts, or NO_MODEL
    new_columns: Records  # those whose model has no slot yet
    is_warm_start: bool
    answers: Array[Answer]  # by event
    bounds: Array[Array[Bounds]]
    outcomes: Array[Outcome]  # by step
    losses: Floats  # by step and model slot


@kernel
def judge(state: State, batch: Batch, row: int, slot: int) -> int:
    """The event's status. `slot` is that of its id or moment, if the join knows it."""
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
    entry, queue = state.join.entries[slot], state.join.ids.slots[slot].queue
    if event.is_prediction:
        return Status.ACCEPTED.value if queue == EARLY else Status.REPEATED_PREDICTION.value
    if entry.is_labelled and entry.actual == event.actual:
        return Status.REPEATED_LABEL.value
    return Status.LATE_LABEL.value if _is_too_late(state.join, slot) else Status.ACCEPTED.value


@kernel
def _is_too_late(join: Join, slot: int) -> bool:
    """Whether the prediction has expired, or every forecast for the moment has."""
    is_moment = join.ids.slots[slot].queue == MOMENTS
    slot = forecast_after(join, slot) if is_moment else slot
    while slot != NONE:
        if join.ids.slots[slot].queue != FINISHED or join.entries[slot].is_unsampled:
            return False
        slot = forecast_after(join, slot) if is_moment else NONE
    return True


@kernel
def has_forecast(forecasts: Array[Forecast], columns: Records) -> bool:
    for column in columns:  # noqa: SIM110, since numba compiles no generators
        if column != NO_MODEL and is_usable_forecast(forecasts[column]):
            return True
    return False
