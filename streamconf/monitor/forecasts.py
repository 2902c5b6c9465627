"""From the forecasts in prediction records to a column for each model."""

import math
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from streamconf.arrays import Floats
from streamconf.compiled import Records
from streamconf.monitor.batch import Batch, Status
from streamconf.monitor.records import Prediction
from streamconf.monitor.settings import MAX_MODEL_NAME, MAX_MODELS

DEFAULT_MODEL = "default"
"""The name of the model behind a plain `prediction`."""
_NOTHING: Mapping[str, float | None] = {}


def model_names(records: list[Prediction]) -> list[str]:
    """In order of appearance. There is at least one."""
    if not any([record.predictions for record in records]):  # noqa: C419, since a list is faster
        return [DEFAULT_MODEL]
    spellings = dict.fromkeys(map(tuple, map(_by_model, records)))
    return list(dict.fromkeys(chain.from_iterable(spellings)))


def fill_forecasts(batch: Batch, records: list[Prediction]) -> None:
    """`records` are those of the batch's predictions."""
    [rows] = batch.events["is_prediction"].nonzero()
    if any([record.predictions for record in records]):  # noqa: C419
        named = list(map(_by_model, records))
        values = list(chain.from_iterable(map(each.get, batch.models) for each in named))
        bad = {model for model in batch.models if not _is_name(model)}
        is_bad = [len(each) > MAX_MODELS or not bad.isdisjoint(each) for each in named]
        _reject(batch, rows, is_bad, Status.BAD_MODEL)
        _reject(batch, rows, [not each for each in named], Status.MISSING_FIELD)
    else:
        values = [record.prediction for record in records]
        _reject(batch, rows, [value is None for value in values], Status.MISSING_FIELD)
    forecasts = batch.forecasts
    forecasts["prediction"][rows] = _floats(values).reshape(len(rows), -1)
    forecasts["low"] = forecasts["high"] = forecasts["prediction"]
    forecasts["scale"] = 1.0
    for row, record in zip(rows.tolist(), records, strict=True):
        if record.scale is not None or record.quantiles is not None:
            for model, forecast in zip(batch.models, forecasts[row], strict=True):
                _add_uncertainty(forecast, _own(record.scale, model), _own(record.quantiles, model))


def as_float(value: Any) -> float:
    """NaN stands for whatever is not a number, so that the kernel rejects it."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _floats(values: list[Any]) -> Floats:
    try:
        return np.fromiter(values, float, len(values))
    except (TypeError, ValueError, OverflowError):
        return np.array([as_float(value) for value in values])


def _reject(batch: Batch, rows: Records, is_faulty: list[bool], status: Status) -> None:
    if any(is_faulty):
        faults, rows = batch.events["fault"], rows[is_faulty]
        faults[rows[faults[rows] == 0]] = status


def _by_model(record: Prediction) -> Mapping[str, float | None]:
    named = record.predictions or _NOTHING
    return named if record.prediction is None else {DEFAULT_MODEL: record.prediction, **named}


def _is_name(model: object) -> bool:
    return isinstance(model, str) and 0 < len(model) <= MAX_MODEL_NAME


def _own(value: Any, model: str) -> Any:
    return value.get(model) if isinstance(value, dict) else value


def _add_uncertainty(forecast: Records, scale: Any, quantiles: Any) -> None:
    if scale is not None:
        forecast["scale"] = as_float(scale)
    if quantiles is not None:
        pair = quantiles if np.shape(quantiles) == (2,) else (None, None)
        forecast["low"], forecast["high"] = map(as_float, pair)
