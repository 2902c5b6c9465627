"""From records to the engine's columns, and back."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from numbers import Integral

import numpy as np

from streamconf.compiled import Records
from streamconf.errors import InputError
from streamconf.monitor.batch import (
    BASIS_NAMES,
    Batch,
    Outcomes,
    Status,
    digests,
    empty_batch,
)
from streamconf.monitor.forecasts import fill_forecasts, floats, model_names
from streamconf.monitor.records import (
    Band,
    Input,
    IntervalRecord,
    Label,
    Output,
    Prediction,
    Rejection,
    key_text,
)
from streamconf.monitor.settings import MAX_ID_LENGTH, MAX_MODELS
from streamconf.times import EPOCH, NO_TIME, epoch_millis

_UNREADABLE_TIME = NO_TIME - 1


def to_batches(records: Sequence[Input]) -> Iterator[tuple[Sequence[Input], Batch]]:
    """One batch, unless it would need too many columns for the models that its records name."""
    predictions = [record for record in records if isinstance(record, Prediction)]
    is_prediction = np.array([not isinstance(record, Label) for record in records], bool)
    if len(predictions) != np.count_nonzero(is_prediction):
        raise InputError("a Monitor takes Prediction and Label records only")
    models = model_names(predictions)
    if len(models) > MAX_MODELS and len(records) > 1:
        yield from to_batches(records[: len(records) // 2])
        yield from to_batches(records[len(records) // 2 :])
    else:
        yield records, _to_batch(records, is_prediction, predictions, models[:MAX_MODELS])


def _to_batch(
    records: Sequence[Input],
    is_prediction: Records,
    predictions: list[Prediction],
    models: list[str],
) -> Batch:
    codes: dict[str | None, int] = {}
    keys = [codes.setdefault(key_text(record.key), len(codes)) for record in predictions]
    batch = empty_batch(len(records), list(codes), models)
    events, rows = batch.events, np.flatnonzero(is_prediction)
    events["key"][rows] = keys
    events["fault"][rows] = fill_forecasts(batch, rows, predictions)

    ids = [record.id if isinstance(record.id, str) else _id_text(record.id) for record in records]
    events["id"], events["is_prediction"] = digests(ids), is_prediction
    events["time"] = [_millis(record.time) for record in records]
    actuals = [record.actual for record in records]
    events["has_actual"] = ~is_prediction | np.array([each is not None for each in actuals], bool)
    events["actual"] = floats(actuals)
    events["fault"][events["time"] == _UNREADABLE_TIME] = Status.BAD_TIME
    id_lengths = np.fromiter(map(len, ids), int, len(ids))
    events["fault"][(id_lengths == 0) | (id_lengths > MAX_ID_LENGTH)] = Status.BAD_ID
    return batch


def to_records(
    records: Sequence[Input], batch: Batch, outcomes: Outcomes, levels: tuple[float, ...]
) -> list[Output]:
    statuses = outcomes.events["status"]
    rows = np.flatnonzero(batch.events["is_prediction"] | (statuses != Status.ACCEPTED))
    served = outcomes.events["model"][rows]
    columns = (
        rows,
        statuses[rows],
        batch.events["key"][rows],
        batch.events["time"][rows],
        served,
        batch.forecasts["prediction"][rows, served],
        outcomes.lower[rows, 0],
        outcomes.upper[rows, 0],
        outcomes.basis[rows, 0],
    )
    outputs: list[Output] = [
        Rejection(Status(status).reason, Status(status).detail, records[row])
        if status
        else IntervalRecord(
            records[row].id,
            batch.keys[key],
            None if time == NO_TIME else EPOCH + timedelta(0, 0, 0, time),
            batch.models[model],
            prediction,
            lower,
            upper,
            levels[0],
            BASIS_NAMES[basis],
            _bands(outcomes, row, levels) if len(levels) > 1 else (),
        )
        for row, status, key, time, model, prediction, lower, upper, basis in zip(
            *(column.tolist() for column in columns), strict=True
        )
    ]
    for row, notice in reversed(outcomes.notices):
        outputs.insert(int(np.searchsorted(rows, row, "right")), notice)
    return outputs


def _bands(outcomes: Outcomes, row: int, levels: tuple[float, ...]) -> tuple[Band, ...]:
    bases = [BASIS_NAMES[basis] for basis in outcomes.basis[row].tolist()]
    lowers, uppers = outcomes.lower[row].tolist(), outcomes.upper[row].tolist()
    return tuple(map(Band, levels, lowers, uppers, bases))


def _id_text(id_: object) -> str:
    """An integer id joins with its digits. Any other gives the empty id, which is rejected."""
    return str(id_) if isinstance(id_, Integral) else ""


def _millis(time: object) -> int:
    try:
        return NO_TIME if time is None else epoch_millis(time)
    except InputError:
        return _UNREADABLE_TIME
