"""What `Calibrator` is given. The kernels find bad numbers, and this says what is wrong."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamconf.arrays import Floats
from streamconf.errors import InputError
from streamconf.intervals.issued import Forecast
from streamconf.intervals.plan import Plan
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.structs import Array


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
