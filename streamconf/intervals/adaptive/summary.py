"""What a stream's recent labels say about its next error. Errors are in the forecast's scale."""

from typing import Annotated

from streamconf.arrays import Floats
from streamconf.compiled import kernel
from streamconf.intervals.adaptive.regression import FEATURES, Regression, fit_row, regress
from streamconf.intervals.issued import Forecast
from streamconf.structs import Struct

LONGEST_SEASON = 64


class ErrorSummary(Struct):
    labels: int
    lag: float  # the mean number of labels that arrive while one is awaited
    peak_error: float
    mean_error: float
    mean_actual: float
    mean_size: float  # of the prediction
    typical_error: float
    recent_error: float
    recent_residual: float  # what the regression left of the error
    errors: Annotated[Floats, LONGEST_SEASON]  # newest first
    actuals: Annotated[Floats, LONGEST_SEASON]
    season_misfits: Annotated[
        Floats, LONGEST_SEASON
    ]  # how unlike errors are, for each distance between them
    season_index: int  # the past label that is one season before the next prediction
    regression: Regression


class Context(Struct):
    """The summary as one prediction saw it."""

    labels_seen: int
    features: Annotated[Floats, FEATURES]
    expected_error: float
    last_actual: float
    typical_error: float
    error_spread: float
    residual_spread: float
    size: float


_OUTLIER = 10.0  # an error counts up to this multiple of the recent peak
_FEWEST_LABELS = 5
_FAST, _MEDIUM, _SLOW, _SEASONAL, _PEAK_DECAY = 0.4, 0.2, 0.015, 0.005, 0.002
_FLOOR = 0.1  # the share of a slow mean that keeps a fast one off zero
_HALF_PACE_LAG = 10.0
_SEASON_SEARCH_EVERY = 8


@kernel
def read_context(summary: ErrorSummary, forecast: Forecast, context: Context) -> None:
    prediction, per_scale, season = forecast.prediction, 1 / forecast.scale, summary.season_index
    features = (
        summary.errors[0],
        summary.mean_error,
        summary.errors[season],
        (summary.actuals[0] - prediction) * per_scale,
        (summary.mean_actual - prediction) * per_scale,
        (summary.actuals[season] - prediction) * per_scale,
    )
    for feature in range(FEATURES):
        context.features[feature] = _clip(features[feature], _OUTLIER * summary.peak_error)
    context.labels_seen, context.last_actual = summary.labels, summary.actuals[0]
    context.expected_error = regress(summary.regression, context.features)
    context.typical_error = summary.typical_error
    context.error_spread = summary.recent_error + _FLOOR * summary.typical_error
    context.residual_spread = summary.recent_residual + _FLOOR * summary.typical_error
    context.size = abs(prediction) + _FLOOR * summary.mean_size


@kernel
def is_informed(context: Context) -> bool:
    return bool(context.labels_seen >= _FEWEST_LABELS)


@kernel
def learning_pace(summary: ErrorSummary) -> float:
    """Late feedback must be acted on slowly, or it is chased and overshot."""
    return float(1 / (1 + summary.lag / _HALF_PACE_LAG))


@kernel
def clipped_actual(summary: ErrorSummary, forecast: Forecast, actual: float) -> float:
    """The label, pulled in if it is a spike. A real jump counts in full within a few labels."""
    reach = _OUTLIER * summary.peak_error * forecast.scale
    return float(min(max(actual, forecast.prediction - reach), forecast.prediction + reach))


@kernel
def review_context(
    summary: ErrorSummary, forecast: Forecast, context: Context, clipped: float
) -> None:
    """Learn how late labels are, and how the features bear on the error."""
    rate = max(_SLOW, 1 / (context.labels_seen + 1))
    summary.lag += rate * (summary.labels - context.labels_seen - summary.lag)
    if is_informed(context):
        error = (clipped - forecast.prediction) / forecast.scale
        residual, pace = error - context.expected_error, learning_pace(summary)
        fit_row(summary.regression, context.features, error, context.typical_error, residual, pace)


@kernel
def summarise(
    summary: ErrorSummary, forecast: Forecast, expected_error: float, actual: float
) -> None:
    clipped = clipped_actual(summary, forecast, actual)
    error = (clipped - forecast.prediction) / forecast.scale
    reach = _OUTLIER * summary.peak_error
    if clipped != actual and summary.labels > 0:
        # Either number may be the spike, so trust the label as far as it is near the last one.
        clipped = summary.actuals[0] + _clip(actual - summary.actuals[0], reach * forecast.scale)
    else:
        clipped = actual
    if summary.peak_error > 0:
        summary.peak_error = max(summary.peak_error * (1 - _PEAK_DECAY), abs(error))
    else:
        summary.peak_error = abs(actual - forecast.prediction) / forecast.scale

    summary.labels += 1
    even = 1 / summary.labels  # at first, every label counts alike
    fast, slow = max(_FAST, even), max(_SLOW, even)
    residual = min(abs(error - expected_error), 2 * reach)
    summary.mean_error += max(_MEDIUM, even) * (error - summary.mean_error)
    summary.mean_actual += slow * (clipped - summary.mean_actual)
    summary.mean_size += slow * (abs(forecast.prediction) - summary.mean_size)
    summary.typical_error += slow * (abs(error) - summary.typical_error)
    summary.recent_error += fast * (abs(error) - summary.recent_error)
    summary.recent_residual += fast * (residual - summary.recent_residual)
    _follow_seasons(summary, error, clipped)


@kernel
def _follow_seasons(summary: ErrorSummary, error: float, actual: float) -> None:
    errors, actuals, misfits = summary.errors, summary.actuals, summary.season_misfits
    for back in range(LONGEST_SEASON):
        misfits[back] += _SEASONAL * (abs(error - errors[back]) - misfits[back])
    for back in range(LONGEST_SEASON):
        errors[back], error = error, errors[back]
        actuals[back], actual = actual, actuals[back]
    if summary.labels % _SEASON_SEARCH_EVERY == 0:
        # A season must reach past the labels still awaited, and past the newest one.
        awaited = int(summary.lag + 0.5)
        summary.season_index, least = 0, 1e308
        for back in range(awaited + 1, min(LONGEST_SEASON, summary.labels // 2)):
            if misfits[back] < least:
                summary.season_index, least = back - awaited, misfits[back]


@kernel
def _clip(value: float, reach: float) -> float:
    return min(max(value, -reach), reach)
