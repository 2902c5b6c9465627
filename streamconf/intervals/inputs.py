"""What `Calibrator` is given. The kernels find bad numbers, and this says what is wrong."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamconf.arrays import Floats
from streamconf.errors import InputError
from streamconf.intervals.calibrator_kernels import Times
from streamconf.intervals.context import (
    feature_columns,
    packed_feature,
    require_few_features,
    time_column,
)
from streamconf.intervals.issued import Forecast
from streamconf.intervals.plan import Plan
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.structs import Array
from streamconf.times import NO_TIME, Time, epoch_millis


def checked_batch(
    predictions: ArrayLike,
    actuals: ArrayLike,
    scales: ArrayLike,
    quantiles: tuple[ArrayLike, ArrayLike] | None,
) -> tuple[Array[Forecast], Floats]:
    """The forecasts and their labels."""
    try:
        predictions, actuals = np.asarray(predictions, float), np.asarray(actuals, float)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"predictions and actuals must be numbers: {error}") from None
    if predictions.ndim != 1 or predictions.shape != actuals.shape:
        raise InputError(
            "predictions and actuals must be flat and equally long, "
            f"not of shapes {predictions.shape} and {actuals.shape}"
        )
    forecasts = Forecast.zeros(len(predictions))
    try:
        low, high = (predictions, predictions) if quantiles is None else quantiles
        forecasts["prediction"], forecasts["scale"] = predictions, scales
        forecasts["low"], forecasts["high"] = low, high
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            "scales, and each of the pair of quantiles, must be one number or one for each "
            f"prediction: {error}"
        ) from None
    return forecasts, actuals


def checked_context(time: Time, target_time: Time, features: Any) -> tuple[int, int, bytes]:
    """The times in epoch milliseconds, and the bytes of the features."""
    packed = b""
    if features is not None:
        _require_names(features)
        require_few_features(len(features))
        packed = b"".join([packed_feature(name, value) for name, value in features.items()])
    time = NO_TIME if time is None else epoch_millis(time)
    return time, NO_TIME if target_time is None else epoch_millis(target_time), packed


def checked_contexts(rows: int, times: Any, target_times: Any, features: Any) -> tuple[Any, Any]:
    both = Times.zeros(rows)
    for field, column in (("time", times), ("target_time", target_times)):
        millis, is_bad = time_column(column)
        if is_bad.any() or millis.shape not in ((), (rows,)):
            raise InputError(f"{field}s must be a time for each prediction, in the years 1 to 9999")
        both[field] = millis
    if features is not None:
        _require_names(features)
    return both, feature_columns({} if features is None else features, rows)


def _require_names(features: Any) -> None:
    if not hasattr(features, "items"):
        raise InputError(f"features must be given by name, as in a dict, not as {features!r:.60}")


def forecast_problem(prediction: Any, scale: Any, quantiles: Any) -> str | None:
    try:
        low, high = (prediction, prediction) if quantiles is None else quantiles
    except (TypeError, ValueError):
        return f"quantiles must be a pair of numbers, not {quantiles!r:.60}"
    scale = 1.0 if scale is None else scale
    named = ("prediction", prediction), ("scale", scale), ("quantile", low), ("quantile", high)
    for name, value in named:
        if problem := _number_problem(name, value):
            return problem
    return f"scale must be positive, not {scale}" if float(scale) < 1 / MAX_MAGNITUDE else None


def label_problem(plan: Plan, actual: Any) -> str:
    return _number_problem("actual", actual) or (
        f"actual {actual} is outside the limits, {plan['minimum']} to {plan['maximum']}"
    )


def _number_problem(name: str, value: Any) -> str | None:
    try:
        if abs(float(value)) <= MAX_MAGNITUDE:
            return None
    except (TypeError, ValueError, OverflowError):
        pass
    return f"{name} must be a finite number of size at most {MAX_MAGNITUDE:g}, not {value!s:.60}"
