"""LOCO: how much worse a prediction is without a feature, for one row and on average.

`full` has a prediction for each row, and `reduced` a column of them for each feature left out.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from streamconf.arrays import Floats, Rows
from streamconf.errors import InputError, SettingsError
from streamconf.extras import needs_extra

FEWEST_UNITS = 10
"""With fewer rows, or groups of rows, the normal approximation to a mean is a guess."""
_ROUNDING = 1e-12
_ABOVE_ZERO, _OTHER = "#1f5fa8", "#a9b1ba"


class FeatureSummary(NamedTuple):
    """How much the absolute error grows without the feature, in the target's units."""

    feature: Any
    estimate: float
    lower: float
    upper: float
    important: bool
    """Whether the whole interval is above zero."""


@dataclass(frozen=True, eq=False)
class Importance:
    """Arrays have a row for each row of the sample, and a column for each feature or group."""

    lower: Floats = field(repr=False)
    upper: Floats = field(repr=False)
    """Bounds on the excess error for a fresh label of the row."""
    observed: Floats = field(repr=False)
    """The excess error for the row's own label."""
    summary: list[FeatureSummary]
    statistic: str
    confidence_level: float
    has_row_groups: bool = field(repr=False)

    @property
    def features(self) -> list[Any]:
        return [each.feature for each in self.summary]

    @property
    def important(self) -> list[Any]:
        return [each.feature for each in self.summary if each.important]

    @property
    def assumptions(self) -> str:
        units = "groups of rows" if self.has_row_groups else "rows"
        needs = (
            "It rests on the normal approximation, so heavy tails or few rows can break it."
            if self.statistic == "mean"
            else "It holds at any sample size, for any distribution."
        )
        return (
            f"With {100 * self.confidence_level:g}% confidence, every feature's interval holds its "
            f"{self.statistic} excess error on new rows, averaged over the fits to the two halves, "
            f"if {units} are independent and alike. {needs} It describes these fits, not a cause: "
            "features that can stand in for each other all look unimportant."
        )

    def plot(self, axes: Any = None, most: int = 30) -> Any:
        """The summary of the `most` features with the largest estimates. Returns the axes."""
        ranked = sorted(self.summary, key=lambda each: -each.estimate)[:most]
        axes = axes or _new_axes(1.5 + 0.22 * len(ranked))
        for place, (_, estimate, lower, upper, important) in enumerate(ranked):
            colour = _ABOVE_ZERO if important else _OTHER
            if np.isfinite(upper - lower):
                axes.hlines(place, lower, upper, colour)
            else:
                axes.axhline(place, color=colour, linestyle=":")
            axes.plot(estimate, place, "o", color=colour, markersize=4)
        axes.axvline(0, color="black", linewidth=0.6)
        names = [str(each.feature) for each in ranked]
        axes.set_yticks(range(len(ranked)), names, parse_math=False)
        axes.set_ylim(len(ranked) - 0.5, -0.5)
        axes.set_xlabel(f"{self.statistic} excess error (joint {100 * self.confidence_level:g}%)")
        return axes

    def plot_rows(self, feature: Any, against: ArrayLike | None = None, axes: Any = None) -> Any:
        """One feature's interval in each row, by a value of the row such as the feature's own."""
        if feature not in self.features:
            raise SettingsError(f"there is no feature {feature!r} among {self.features!r:.200}")
        column = self.features.index(feature)
        lower, upper = self.lower[:, column], self.upper[:, column]
        places = np.arange(len(lower)) if against is None else np.asarray(against)
        if places.shape != lower.shape:
            raise InputError(
                f"against needs a value for each of {len(lower)} rows, not {places.shape}"
            )
        axes = axes or _new_axes(4)
        axes.vlines(places, lower, upper, np.where(lower > 0, _ABOVE_ZERO, _OTHER), linewidth=0.7)
        axes.axhline(0, color="black", linewidth=0.6)
        axes.set_title(f"without {feature!s}", parse_math=False)
        axes.set_ylabel("excess error")
        return axes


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
        reach = -special.stdtrit(count - 1, alpha / 2) * errors
    return np.array([means, means - reach, means + reach])


def median_interval(values: Floats, alpha: float) -> Floats:
    """The same from the sign test, which is exact for independent rows of any distribution."""
    from scipy import stats  # slow to import

    count, unbounded = len(values), np.full(values.shape[1], np.inf)
    rank = int(np.searchsorted(stats.binom.cdf(np.arange(count), count, 0.5), alpha / 2, "right"))
    ordered = np.vstack([-unbounded, np.sort(values, axis=0), unbounded])
    return np.array([np.median(values, axis=0), ordered[rank], ordered[-1 - rank]])


def summarise(
    names: list[Any], excess: Floats, parts: list[Rows], units: Rows, statistic: str, level: float
) -> list[FeatureSummary]:
    """Estimates and bounds that hold for all features together.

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
    averaged = zip(names, np.mean(intervals, axis=0).T.tolist(), strict=True)
    return [FeatureSummary(name, mid, low, high, low > 0) for name, (mid, low, high) in averaged]


def _new_axes(height: float) -> Any:
    """matplotlib loads only when a plot is asked for."""
    with needs_extra("examples"):
        from matplotlib import pyplot
    return pyplot.subplots(figsize=(6, height), layout="constrained")[1]
