"""The models that a `Monitor` calibrates, as its kernel sees them: which to serve, and its loss."""

from typing import NamedTuple

import numpy as np

from streamconf.compiled import Record, Records, kernel, record_type
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.intervals.ticket import interval_score, is_usable_forecast
from streamconf.monitor.settings import LOSSES

NO_MODEL = -1
_SQUARED, _ABSOLUTE, _PINBALL = map(LOSSES.index, ("squared", "absolute", "pinball"))

MODEL = record_type(
    rank="i8",  # of the models that have a forecast, that with the least is served
    last_seen="i8",  # in predictions
    served="i8",
    missing="i8",
)
MODELS_HEAD = record_type(
    loss="i8",
    quantile="f8",
    is_per_key="i8",
    is_pinned="i8",
    predictions="i8",
    until_test="i8",  # labels
)


class Models(NamedTuple):
    head: Records
    rows: Records  # by model slot


class Columns(NamedTuple):
    """How a batch's columns of forecasts stand to the model slots."""

    of_slot: Records  # NO_MODEL for a model that is not in the batch
    strangers: Records  # those that have no slot yet


@kernel
def has_forecast(forecasts: Records, columns: Records) -> bool:
    for column in columns:  # noqa: SIM110, since numba compiles no generators
        if column != NO_MODEL and is_usable_forecast(forecasts[column]):
            return True
    return False


@kernel
def choose_model(models: Models, tickets: Records, key_champion: int) -> int:
    """The slot to serve, of those that were issued a ticket. Counts who took part."""
    head, chosen = models.head[0], NO_MODEL
    head.predictions += 1
    for slot in range(len(models.rows)):
        model = models.rows[slot]
        if not tickets[slot, 0].is_issued:
            model.missing += 1
            continue
        model.last_seen = head.predictions
        if chosen == NO_MODEL or model.rank < models.rows[chosen].rank:
            chosen = slot
    if key_champion != NO_MODEL and not head.is_pinned and tickets[key_champion, 0].is_issued:
        chosen = key_champion
    models.rows[chosen].served += 1
    return chosen


@kernel
def loss_of(head: Record, plan: Record, ticket: Record, actual: float) -> float:
    """NaN if the model gave nothing to judge."""
    error = actual - ticket.forecast.prediction
    if not ticket.is_issued:
        return np.nan
    if head.loss == _SQUARED:
        loss = error * error
    elif head.loss == _ABSOLUTE:
        loss = abs(error)
    elif head.loss == _PINBALL:
        loss = max(head.quantile * error, (head.quantile - 1) * error)
    elif ticket.is_bounded:
        loss = interval_score(plan, ticket, actual)
    else:
        return np.nan
    return float(min(loss, MAX_MAGNITUDE))
