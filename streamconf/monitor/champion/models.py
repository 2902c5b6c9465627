"""The models that a `Monitor` calibrates, as its kernel sees them: which to serve, and its loss."""

from typing import NamedTuple

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.issued import Issued, interval_score
from streamconf.intervals.plan import Plan
from streamconf.monitor.outcomes import NO_MODEL
from streamconf.monitor.settings import LOSSES, MAX_MAGNITUDE
from streamconf.structs import Array, Struct

_SQUARED, _ABSOLUTE, _PINBALL = map(LOSSES.index, ("squared", "absolute", "pinball"))


class ModelRow(Struct):
    rank: int  # of the models that have a forecast, that with the least is served
    last_seen: int  # in predictions
    served: int
    missing: int


class ModelsHead(Struct):
    loss: int
    quantile: float
    is_per_key: int
    is_pinned: int
    predictions: int
    until_test: int  # labels


class Models(NamedTuple):
    head: Array[ModelsHead]
    rows: Array[ModelRow]  # by model slot


@kernel
def choose_model(
    models: Models, issued: Array[Array[Issued]], given: int, key_champion: int
) -> int:
    """The slot to serve, unless the caller has `given` one. Counts who took part."""
    head, chosen = models.head[0], NO_MODEL
    head.predictions += 1
    for slot in range(len(models.rows)):
        model = models.rows[slot]
        if not issued[slot, 0].is_issued:
            model.missing += 1
            continue
        model.last_seen = head.predictions
        if chosen == NO_MODEL or model.rank < models.rows[chosen].rank:
            chosen = slot
    if given != NO_MODEL:
        chosen = given
    elif key_champion != NO_MODEL and not head.is_pinned and issued[key_champion, 0].is_issued:
        chosen = key_champion
    models.rows[chosen].served += 1
    return chosen


@kernel
def loss_of(head: ModelsHead, plan: Plan, issued: Issued, actual: float) -> float:
    """NaN if the model gave nothing to judge."""
    error = actual - issued.forecast.prediction
    if not issued.is_issued:
        return np.nan
    if head.loss == _SQUARED:
        loss = error * error
    elif head.loss == _ABSOLUTE:
        loss = abs(error)
    elif head.loss == _PINBALL:
        loss = max(head.quantile * error, (head.quantile - 1) * error)
    elif issued.is_bounded:
        loss = interval_score(plan, issued.lower, issued.upper, issued.forecast.prediction, actual)
    else:
        return np.nan
    return min(loss, MAX_MAGNITUDE)
