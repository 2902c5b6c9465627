"""Prediction sets, as arrays with a row (lower, upper) for each closed interval, in order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from streamconf.arrays import Floats

SAME_SLOPE = 1e-9
"""Residuals whose slopes differ by less than this share move in step."""
_FARTHER = (100, 1e3, 1e4, 1e5, 1e6)
_PRECISION = 1e-6


class Trial(Protocol):
    """One new row. Exceedances are the training rows that score at least as high as its label."""

    def exceedances(self, label: float) -> int: ...

    def labels_with(self, exceedances: int) -> Floats:
        """The set of labels that have at least so many exceedances, one or more."""


def whole_line() -> Floats:
    return np.array([[-np.inf, np.inf]])


def rounding_slack(y: Floats) -> float:
    """Ties favour the label, and with discrete targets rounding must not break them."""
    return float(1e-12 * np.ptp(y) + 1e-14 * np.abs(y).max())


def count_exceedances(residuals: Floats, own: float, slack: float) -> int:
    return int(np.count_nonzero(np.abs(residuals) >= abs(own) * (1 - SAME_SLOPE) - slack))


def spans_with(
    exceedances: int, residuals: Floats, slopes: Floats, length: float, slack: float
) -> list[tuple[float, float]]:
    """Where in [0, length] the new row has enough exceedances, as residuals move at these slopes.

    The new row comes last. Its residual is at least 0 and does not fall.
    """
    own, own_slope = residuals[-1], slopes[-1]
    # An exceedance is above `own` or below `-own`: two half-lines that meet only if `own` is 0.
    leads = np.concatenate((residuals[:-1], -residuals[:-1])) - own
    gains = np.concatenate((slopes[:-1], -slopes[:-1])) - own_slope
    gains[np.abs(gains) <= SAME_SLOPE * own_slope] = 0
    leads[np.abs(leads) <= slack] = 0
    ahead = leads >= 0
    turning = np.flatnonzero(np.where(ahead, gains < 0, gains > 0))
    times = -leads[turning] / gains[turning]
    in_reach = times <= length
    times, leaving = times[in_reach], ahead[turning[in_reach]]
    surplus = np.count_nonzero(ahead) - exceedances
    if surplus >= (leavers := np.count_nonzero(leaving)):
        return [(0.0, length)]
    if surplus + len(times) - leavers < 0:
        return []
    order = np.lexsort((leaving, times))  # at one time arrivals go first: the spans are closed
    inside = np.cumsum(np.concatenate(([-1, int(surplus) + 1], 1 - 2 * leaving[order]))) >= 0
    starts = np.concatenate(([0.0], times[order]))
    edges = starts[inside[1:] != inside[:-1]].tolist() + [length] * bool(inside[-1])
    return list(zip(edges[::2], edges[1::2], strict=True))


def union(intervals: list[tuple[float, float]], slack: float) -> Floats:
    """Widen each interval by `slack`, and join those that touch."""
    joined: list[list[float]] = []
    for lower, upper in sorted(intervals):
        if joined and lower - slack <= joined[-1][1]:
            joined[-1][1] = max(joined[-1][1], upper + slack)
        else:
            joined.append([lower - slack, upper + slack])
    return np.array(joined, np.float64).reshape(-1, 2)


def around(
    centre: float, below: list[tuple[float, float]], above: list[tuple[float, float]], slack: float
) -> Floats:
    """The set made of spans that are given as distances from `centre`."""
    intervals = [(centre - far, centre - near) for near, far in below]
    return union(intervals + [(centre + near, centre + far) for near, far in above], slack)


@dataclass(frozen=True)
class SearchTrial:
    """For any estimator and score, by refitting. A part or a gap between grid points is missed."""

    exceedances: Callable[[float], int]
    centre: float
    y: Floats
    typical_error: float
    grid_size: int

    def labels_with(self, exceedances: int) -> Floats:
        """Ends are rounded outwards. A side is unbounded if its farthest label is accepted."""
        reach = float(np.abs(self.y - self.centre).max()) or abs(self.centre) or 1.0
        unit = max(self.typical_error, 1e-4 * reach)
        # Evenly spaced on the scale of the errors, then ever wider.
        near = unit * np.sinh(np.linspace(0, np.arcsinh(3 * reach / unit), self.grid_size // 2))
        offsets = np.append(near[1:], 10 * reach)
        grid = self.centre + np.concatenate((-offsets[::-1], [0], offsets))
        accepted = {label: self.exceedances(label) >= exceedances for label in grid}
        # Only while labels are accepted: far out, a solver's own error swamps the residuals.
        for side, label in ((-1, grid[0]), (1, grid[-1])):
            for times in _FARTHER:
                if accepted[label]:
                    label = self.centre + side * times * reach
                    accepted[label] = self.exceedances(label) >= exceedances
        labels, inside = zip(*sorted(accepted.items()), strict=True)

        def end(within: float, beyond: float) -> float:
            for _ in range(int(np.log2(max(abs(beyond - within) / (_PRECISION * unit), 1))) + 1):
                middle = (within + beyond) / 2
                if self.exceedances(middle) >= exceedances:
                    within = middle
                else:
                    beyond = middle
            return beyond

        ends = [-np.inf] * inside[0]
        for at in np.flatnonzero(np.diff(inside)):
            left, right = labels[at : at + 2]
            ends.append(end(left, right) if inside[at] else end(right, left))
        ends += [np.inf] * inside[-1]
        return union(list(zip(ends[::2], ends[1::2], strict=True)), 0.0)
