"""A small, robust, forgetful ridge regression that forecasts the next error."""

from typing import Annotated

from streamconf.arrays import Floats
from streamconf.compiled import kernel
from streamconf.structs import Struct

FEATURES = 6


class Regression(Struct):
    gram: Annotated[Floats, (FEATURES, FEATURES)]
    moments: Annotated[Floats, FEATURES]
    coefficients: Annotated[Floats, FEATURES]


_FORGETTING = 0.003
_RIDGE = 5.0  # in labels: a feature must prove itself over about this many
_LEVERAGE = 0.03  # how much a row with large features is held back


@kernel
def regress(regression: Regression, features: Floats) -> float:
    total = 0.0
    for feature in range(FEATURES):
        total += regression.coefficients[feature] * features[feature]
    return total


@kernel
def fit_row(
    regression: Regression,
    features: Floats,
    error: float,
    typical: float,
    residual: float,
    pace: float,
) -> None:
    """Add a row with Huber's weight, and take one Gauss-Seidel sweep towards the new solution."""
    variance = typical * max(typical, abs(residual))
    for feature in range(FEATURES):
        variance += _LEVERAGE * features[feature] ** 2
    if not 1e-300 < variance < 1e300:
        return
    kept, weight = 1 - _FORGETTING * pace, 1 / variance
    gram, moments, coefficients = regression.gram, regression.moments, regression.coefficients
    for row in range(FEATURES):
        weighted = weight * features[row]
        moments[row] = kept * moments[row] + weighted * error
        unexplained = moments[row] - _RIDGE * coefficients[row]
        for column in range(FEATURES):
            gram[row, column] = kept * gram[row, column] + weighted * features[column]
            unexplained -= gram[row, column] * coefficients[column]
        coefficients[row] += unexplained * (1 / (gram[row, row] + _RIDGE))
