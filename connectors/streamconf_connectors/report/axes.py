"""A chart's axes: where a value goes, and round values to label."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamconf.arrays import Floats

_MOST_TICKS = 7
# Each unit of time with its round steps. Days go on until months give enough ticks.
_TIME_STEPS = {
    "s": (1, 2, 5, 15, 30),
    "m": (1, 2, 5, 15, 30),
    "h": (1, 2, 3, 6, 12),
    "D": (1, 2, 4, 7, 14),
    "M": (1, 2, 3, 6),
    "Y": (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000),
}


class Axis(NamedTuple):
    low: float
    high: float
    ticks: dict[float, str]

    def share(self, values: ArrayLike) -> Floats:
        """How far along each value is, from 0 to 1. An infinite one is at the edge."""
        shares: Floats = (np.asarray(values, float) - self.low) / (self.high - self.low)
        return shares.clip(0, 1)


def value_axis(values: ArrayLike, label: Callable[[float], str] = "{:,.12g}".format) -> Axis:
    """With a margin around the finite values, though none that crosses zero."""
    finite = np.extract(np.isfinite(values), values)
    least, most = (float(finite.min()), float(finite.max())) if len(finite) else (0, 0)
    # A range that is empty, or lost in rounding, still needs distinct ticks.
    is_flat = most - least <= max(1e-9 * abs(most), 1e-300)
    margin = 0.05 * (max(abs(most), 1) if is_flat else most - least)
    low, high = max(least - margin, 0) if least >= 0 else least - margin, most + margin
    return Axis(low, high, {tick: label(tick) for tick in _round_numbers(low, high)})


def without_outliers(values: ArrayLike) -> Floats:
    """The finite values, less the few that are so far out that they would flatten the rest."""
    finite: Floats = np.extract(np.isfinite(values), values)
    if not len(finite):
        return finite
    low, high = np.quantile(finite, [0.02, 0.98])
    reach = high - low or np.inf
    return finite.compress((finite >= low - reach) & (finite <= high + reach))


def position_axis(first: int, last: int, has_time: bool) -> Axis:
    """Of epoch milliseconds, or of rows."""
    if first == last:
        first, last = first - 1, last + 1
    if has_time:
        return Axis(first, last, _round_times(first, last))
    rows = (row for row in _round_numbers(first, last) if row % 1 == 0)
    return Axis(first, last, {row: f"{row:,.0f}" for row in rows})


def _round_numbers(low: float, high: float) -> list[float]:
    least_step = (high - low) / (_MOST_TICKS - 1)
    power = math.floor(math.log10(least_step))
    step = min(each for digit in (1, 2, 5, 10) if (each := digit * 10.0**power) >= least_step)
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    return [round(multiple * step, -power) for multiple in multiples]


def _round_times(first: int, last: int) -> dict[float, str]:
    for unit, steps in _TIME_STEPS.items():
        kind = f"datetime64[{unit}]"
        before, end = np.array([first - 1, last], "datetime64[ms]").astype(kind).astype(int)
        for step in steps:
            origin = -1970 if unit == "Y" else 0
            counts = range(before + step - (before - origin) % step, end + 1, step)
            if len(counts) <= _MOST_TICKS:
                times = np.array(counts).astype(kind)
                texts = np.datetime_as_string(
                    times.astype("datetime64[m]") if unit == "h" else times
                )
                labels = (text.replace("T", " ") for text in texts)
                return dict(zip(times.astype("datetime64[ms]").astype(float), labels, strict=True))
    return {}
