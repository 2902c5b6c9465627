"""From records to the engine's columns, and back.

A NumPy call costs as much as a record does, so few are made: many callers pass one at a time.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from numbers import Integral
from typing import Any

import numpy as np

from streamconf.compiled import Records
from streamconf.errors import InputError
from streamconf.intervals.ticket import FORECAST
from streamconf.monitor.batch import BASIS_NAMES, EVENT, Batch, Outcomes, Status, digest, pack_event
from streamconf.monitor.forecasts import as_float, fill_forecasts, model_names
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
from streamconf.times import NO_TIME, as_datetime, epoch_millis


def to_batches(records: Sequence[Input]) -> Iterator[tuple[Sequence[Input], Batch]]:
    """One batch, unless it would need too many columns for the models that its records name."""
    kinds = {kind: issubclass(kind, Prediction) for kind in set(map(type, records))}
    if not all(issubclass(kind, (Prediction, Label)) for kind in kinds):
        raise InputError("a Monitor takes Prediction and Label records only")
    is_prediction = [kinds[type(record)] for record in records]
    predictions: list[Any] = list(compress(records, is_prediction))
    models = model_names(predictions)
    if len(models) > MAX_MODELS and len(records) > 1:
        yield from to_batches(records[: len(records) // 2])
        yield from to_batches(records[len(records) // 2 :])
        return
    events, keys = _read_events(records, is_prediction)
    models = models[:MAX_MODELS]
    batch = Batch(events, np.zeros((len(records), len(models)), FORECAST), keys, models)
    if predictions:
        fill_forecasts(batch, predictions)
    yield records, batch


def _read_events(records: Sequence[Any], kinds: list[bool]) -> tuple[Records, list[str | None]]:
    """The events, and the keys that they refer to."""
    codes: dict[str | None, int] = {}
    packed, is_history = bytearray(), False
    for record, is_prediction in zip(records, kinds, strict=True):
        id_, time, actual, fault = record.id, record.time, record.actual, 0
        try:
            time = NO_TIME if time is None else epoch_millis(time)
        except InputError:
            time, fault = NO_TIME, Status.BAD_TIME
        if not isinstance(id_, str):
            id_ = str(id_) if type(id_) is int or isinstance(id_, Integral) else ""
        if not 0 < len(id_) <= MAX_ID_LENGTH:
            fault = Status.BAD_ID
        has_actual = actual is not None or not is_prediction
        if type(actual) is not float:
            actual = math.nan if actual is None else as_float(actual)
        key = codes.setdefault(key_text(record.key), len(codes)) if is_prediction else 0
        packed += pack_event(
            digest(id_), time, actual, key, is_prediction, has_actual, is_history, fault
        )
    return np.frombuffer(packed, EVENT), list(codes)


def to_records(
    records: Sequence[Input], batch: Batch, outcomes: Outcomes, levels: tuple[float, ...]
) -> list[Output]:
    [rows] = np.logical_or(batch.events["is_prediction"], outcomes.events["status"]).nonzero()
    outputs = _answers(records, batch, outcomes, levels, rows) if len(rows) else []
    for row, notice in reversed(outcomes.notices):
        outputs.insert(int(np.searchsorted(rows, row, "right")), notice)
    return outputs


def _answers(
    records: Sequence[Input],
    batch: Batch,
    outcomes: Outcomes,
    levels: tuple[float, ...],
    rows: Records,
) -> list[Output]:
    served = outcomes.events["model"][rows]
    columns = (
        rows,
        outcomes.events["status"][rows],
        batch.events["key"][rows],
        batch.events["time"][rows],
        served,
        batch.forecasts["prediction"][rows, served],
        outcomes.lower[:, 0][rows],
        outcomes.upper[:, 0][rows],
        outcomes.basis[:, 0][rows],
    )
    return [
        Rejection(Status(status).reason, Status(status).detail, records[row])
        if status
        else IntervalRecord(
            records[row].id,
            batch.keys[key],
            as_datetime(time),
            batch.models[model],
            prediction,
            lower,
            upper,
            levels[0],
            BASIS_NAMES[basis],
            _bands(outcomes, row, levels) if len(levels) > 1 else (),
        )
        for row, status, key, time, model, prediction, lower, upper, basis in zip(
            *map(np.ndarray.tolist, columns), strict=True
        )
    ]


def _bands(outcomes: Outcomes, row: int, levels: tuple[float, ...]) -> tuple[Band, ...]:
    bases = [BASIS_NAMES[basis] for basis in outcomes.basis[row].tolist()]
    lowers, uppers = outcomes.lower[row].tolist(), outcomes.upper[row].tolist()
    return tuple(map(Band, levels, lowers, uppers, bases))
