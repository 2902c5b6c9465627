"""What leaving out each feature showed."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from streamconf.arrays import Floats
from streamconf.errors import SettingsError
from streamconf.inference import importance_plots


class FeatureSummary(NamedTuple):
    """How much the absolute error grows without the feature, in the target's units."""

    feature: Any
    estimate: float
    lower: float
    upper: float
    important: bool
    """Whether the whole interval is above zero."""


def feature_summaries(features: Iterable[Any], intervals: Floats) -> list[FeatureSummary]:
    return [
        FeatureSummary(feature, estimate, lower, upper, lower > 0)
        for feature, (estimate, lower, upper) in zip(features, intervals.T.tolist(), strict=True)
    ]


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
        return importance_plots.plot_summary(ranked, self.statistic, self.confidence_level, axes)

    def plot_rows(self, feature: Any, against: ArrayLike | None = None, axes: Any = None) -> Any:
        """One feature's interval in each row, by a value of the row such as the feature's own."""
        if feature not in self.features:
            raise SettingsError(f"there is no feature {feature!r} among {self.features!r:.200}")
        column = self.features.index(feature)
        lower, upper = self.lower[:, column], self.upper[:, column]
        return importance_plots.plot_rows(str(feature), lower, upper, against, axes)
