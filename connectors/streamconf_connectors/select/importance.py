"""The chosen model's features, each left out in turn and judged on the held-out rows.

Swapping halves, as `loco` does, would judge features on the rows that chose them, and would
predict the past from the future.
"""

import numpy as np

from streamconf.arrays import Flags, Floats
from streamconf.inference.importance import FeatureSummary, feature_summaries
from streamconf.selection.paths_moments import Moments, Standardised
from streamconf_connectors.select.design import Design
from streamconf_connectors.select.job import SelectJob
from streamconf_connectors.select.search import Choice

MOST_FEATURES = 50
_TIME_BLOCKS = 10  # few and long, so that neighbours hardly depend on each other


def measure_importance(
    design: Design, choice: Choice, fitted_rows: int, job: SelectJob
) -> list[FeatureSummary]:
    """The most important first."""
    from streamconf.inference.loco import excess_errors, summarise  # scipy.stats is slow to import

    used = choice.coefficients != 0
    if not used.any():
        return []
    fitting, held_out = slice(fitted_rows), slice(fitted_rows, None)
    owners, slopes = np.array(design.owners, object)[used], choice.coefficients[used]
    actuals = design.sample.actuals
    moments = Moments.of(design.matrix(fitting)[:, used], actuals[fitting], np.arange(fitted_rows))
    features = _most_influential(owners, slopes, moments)
    matrix = design.matrix(held_out)[:, used]
    refits = (_refit(moments, owners != name, choice.penalty, job.search_name) for name in features)
    reduced = np.column_stack([matrix @ slope + intercept for slope, intercept in refits])
    excess = excess_errors(actuals[held_out], matrix @ slopes + choice.intercept, reduced)

    rows = np.arange(len(excess))
    units = rows if design.sample.times is None else rows * _TIME_BLOCKS // len(rows)
    intervals = summarise(excess, (rows,), units, "mean", 1 - job.alpha)
    return sorted(feature_summaries(features, intervals), key=lambda each: -each.estimate)


def _most_influential(owners: np.ndarray, slopes: Floats, moments: Moments) -> list[str]:
    """By the variance that each adds to the fit. The held-out rows must have no say in this."""

    def variance(name: str) -> float:
        own = np.flatnonzero(owners == name)
        return float(slopes[own] @ moments.products[np.ix_(own, own)] @ slopes[own])

    return sorted(dict.fromkeys(owners), key=variance, reverse=True)[:MOST_FEATURES]


def _refit(moments: Moments, kept: Flags, penalty: float, search: str) -> tuple[Floats, float]:
    """Slopes and intercept, by the chosen model's own kind of fit."""
    from streamconf.selection import paths  # scikit-learn takes a second to import

    places = np.flatnonzero([*kept, True])  # the target comes last
    products = moments.products[np.ix_(places, places)]
    problem = Standardised(Moments(moments.rows, moments.means[places], products))
    fit = paths.lasso if search == "lasso" else paths.ridge  # with no penalty, least squares
    found, intercepts = problem.in_input_units(fit(problem, np.array([penalty])))
    slopes = np.zeros(len(kept))
    slopes[kept] = found[0]
    return slopes, float(intercepts[0])
