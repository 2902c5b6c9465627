"""How much worse a prediction is without a feature: for one row, and on average.

`full` has a prediction for each row, and `reduced` a column of them for each feature left out.
"""

import numpy as np
from scipy import stats

from streamconf.arrays import Floats, Rows

FEWEST_UNITS = 10
"""With fewer rows, or groups of rows, the normal approximation to a mean is a guess."""
_ROUNDING = 1e-12


def excess_errors(actuals: Floats, full: Floats, reduced: Floats) -> Floats:
    """|y - reduced| - |y - full|. An infinite y gives the limit.

    >>> excess_errors(np.array([0.5, np.inf]), np.zeros(2), np.full((2, 1), 3.0)).tolist()
    [[2.0], [-3.0]]
    """
    gaps = reduced - full[:, None]
    # A redundant feature changes the last digits only, and that must not count as evidence.
    gaps[np.abs(gaps) <= _ROUNDING * np.abs(full)[:, None]] = 0
    # The excess is constant beyond the two predictions.
    errors = np.clip((actuals - full)[:, None], np.minimum(gaps, 0), np.maximum(gaps, 0))
    excess: Floats = np.abs(errors - gaps) - np.abs(errors)
    return excess


def excess_bounds(
    lower: Floats, upper: Floats, full: Floats, reduced: Floats
) -> tuple[Floats, Floats]:
    """The excess is monotone in y, so the ends of y's interval give its range."""
    ends = excess_errors(lower, full, reduced), excess_errors(upper, full, reduced)
    return np.minimum(*ends), np.maximum(*ends)


def mean_interval(values: Floats, alpha: float, units: Rows) -> Floats:
    """Estimates, lower bounds and upper bounds, by Student's t. Only units need be independent."""
    means, (_, unit) = values.mean(0), np.unique(units, return_inverse=True)
    count, reach = int(unit.max()) + 1, np.inf
    if count >= FEWEST_UNITS:
        sums = np.zeros((count, values.shape[1]))
        np.add.at(sums, unit, values - means)
        errors = np.sqrt((sums**2).sum(0) * count / (count - 1)) / len(values)
        reach = stats.t.isf(alpha / 2, count - 1) * errors
    return np.array([means, means - reach, means + reach])


def median_interval(values: Floats, alpha: float) -> Floats:
    """The same from the sign test, which is exact for independent rows of any distribution."""
    count, unbounded = len(values), np.full(values.shape[1], np.inf)
    rank = int(np.searchsorted(stats.binom.cdf(np.arange(count), count, 0.5), alpha / 2, "right"))
    ordered = np.vstack([-unbounded, np.sort(values, axis=0), unbounded])
    return np.array([np.median(values, axis=0), ordered[rank], ordered[-1 - rank]])


def summarise(
    excess: Floats, parts: tuple[Rows, ...], units: Rows, statistic: str, level: float
) -> Floats:
    """Estimates, lower bounds and upper bounds that hold for all features together.

    Each part was judged by fits to other rows. Those may be another part's, so the parts depend
    on each other, and pooling them would be too narrow. If each part's interval holds, their
    average holds for the average, so alpha is shared among parts as it is among features.
    """
    alpha = (1 - level) / (len(parts) * excess.shape[1])
    intervals = [
        mean_interval(excess[rows], alpha, units[rows])
        if statistic == "mean"
        else median_interval(excess[rows], alpha)
        for rows in parts
    ]
    averaged: Floats = np.mean(intervals, axis=0)
    return averaged
