"""What a stream's recent labels say about its next error. Errors are in the forecast's scale."""

from streamconf.compiled import Record, kernel, record_type
from streamconf.intervals.adaptive.regression import FEATURES, REGRESSION, fit_row, regress

LONGEST_SEASON = 64
HISTORY = record_type(
    labels="i8",
    lag="f8",  # the mean number of labels that arrive while one is awaited
    peak_error="f8",
    mean_error="f8",
    mean_actual="f8",
    mean_size="f8",  # of the prediction
    typical_error="f8",
    recent_error="f8",
    recent_residual="f8",  # what the regression left of the error
    errors=("f8", LONGEST_SEASON),  # newest first
    actuals=("f8", LONGEST_SEASON),
    season_misfits=("f8", LONGEST_SEASON),  # how unlike errors are, for each distance between them
    season_index="i8",  # the past label that is one season before the next prediction
    regression=REGRESSION,
)
OUTLOOK = record_type(
    labels_seen="i8",
    features=("f8", FEATURES),
    expected_error="f8",
    last_actual="f8",
    typical_error="f8",
    error_spread="f8",
    residual_spread="f8",
    size="f8",
)
"""The history as one prediction saw it."""

_OUTLIER = 10.0  # an error is believed up to this multiple of the recent peak
_FEWEST_LABELS = 5
_FAST, _MEDIUM, _SLOW, _SEASONAL, _PEAK_DECAY = 0.4, 0.2, 0.015, 0.005, 0.002
_FLOOR = 0.1  # the share of a slow mean that keeps a fast one off zero
_HALF_PACE_LAG = 10.0
_SEASON_SEARCH_EVERY = 8


@kernel
def look_ahead(history: Record, forecast: Record, outlook: Record) -> None:
    prediction, per_scale, season = forecast.prediction, 1 / forecast.scale, history.season_index
    features = (
        history.errors[0],
        history.mean_error,
        history.errors[season],
        (history.actuals[0] - prediction) * per_scale,
        (history.mean_actual - prediction) * per_scale,
        (history.actuals[season] - prediction) * per_scale,
    )
    for feature in range(FEATURES):
        outlook.features[feature] = _clip(features[feature], _OUTLIER * history.peak_error)
    outlook.labels_seen, outlook.last_actual = history.labels, history.actuals[0]
    outlook.expected_error = regress(history.regression, outlook.features)
    outlook.typical_error = history.typical_error
    outlook.error_spread = history.recent_error + _FLOOR * history.typical_error
    outlook.residual_spread = history.recent_residual + _FLOOR * history.typical_error
    outlook.size = abs(prediction) + _FLOOR * history.mean_size


@kernel
def is_informed(outlook: Record) -> bool:
    return bool(outlook.labels_seen >= _FEWEST_LABELS)


@kernel
def learning_pace(history: Record) -> float:
    """Late feedback must be acted on slowly, or it is chased and overshot."""
    return float(1 / (1 + history.lag / _HALF_PACE_LAG))


@kernel
def believed_actual(history: Record, forecast: Record, actual: float) -> float:
    """The label, pulled in if it is a spike. A real jump is believed within a few labels."""
    reach = _OUTLIER * history.peak_error * forecast.scale
    return float(min(max(actual, forecast.prediction - reach), forecast.prediction + reach))


@kernel
def review_outlook(history: Record, forecast: Record, outlook: Record, believed: float) -> None:
    """Learn how late labels are, and how the features bear on the error."""
    rate = max(_SLOW, 1 / (outlook.labels_seen + 1))
    history.lag += rate * (history.labels - outlook.labels_seen - history.lag)
    if is_informed(outlook):
        error = (believed - forecast.prediction) / forecast.scale
        residual, pace = error - outlook.expected_error, learning_pace(history)
        fit_row(history.regression, outlook.features, error, outlook.typical_error, residual, pace)


@kernel
def remember(history: Record, forecast: Record, expected_error: float, actual: float) -> None:
    believed = believed_actual(history, forecast, actual)
    error = (believed - forecast.prediction) / forecast.scale
    reach = _OUTLIER * history.peak_error
    if believed != actual and history.labels > 0:
        # Either number may be the spike, so trust the label as far as it is near the last one.
        believed = history.actuals[0] + _clip(actual - history.actuals[0], reach * forecast.scale)
    else:
        believed = actual
    if history.peak_error > 0:
        history.peak_error = max(history.peak_error * (1 - _PEAK_DECAY), abs(error))
    else:
        history.peak_error = abs(actual - forecast.prediction) / forecast.scale

    history.labels += 1
    even = 1 / history.labels  # at first, every label counts alike
    fast, slow = max(_FAST, even), max(_SLOW, even)
    residual = min(abs(error - expected_error), 2 * reach)
    history.mean_error += max(_MEDIUM, even) * (error - history.mean_error)
    history.mean_actual += slow * (believed - history.mean_actual)
    history.mean_size += slow * (abs(forecast.prediction) - history.mean_size)
    history.typical_error += slow * (abs(error) - history.typical_error)
    history.recent_error += fast * (abs(error) - history.recent_error)
    history.recent_residual += fast * (residual - history.recent_residual)
    _follow_seasons(history, error, believed)


@kernel
def _follow_seasons(history: Record, error: float, actual: float) -> None:
    errors, actuals, misfits = history.errors, history.actuals, history.season_misfits
    for back in range(LONGEST_SEASON):
        misfits[back] += _SEASONAL * (abs(error - errors[back]) - misfits[back])
    for back in range(LONGEST_SEASON):
        errors[back], error = error, errors[back]
        actuals[back], actual = actual, actuals[back]
    if history.labels % _SEASON_SEARCH_EVERY == 0:
        # A season must reach past the labels still awaited, and past the newest one.
        awaited = int(history.lag + 0.5)
        history.season_index, least = 0, 1e308
        for back in range(awaited + 1, min(LONGEST_SEASON, history.labels // 2)):
            if misfits[back] < least:
                history.season_index, least = back - awaited, misfits[back]


@kernel
def _clip(value: float, reach: float) -> float:
    return min(max(value, -reach), reach)
