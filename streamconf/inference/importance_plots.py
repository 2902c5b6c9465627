"""Importance drawn with matplotlib, which loads only when a plot is asked for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamconf.arrays import Floats
from streamconf.errors import InputError
from streamconf.extras import needs_extra

_ABOVE_ZERO, _OTHER = "#1f5fa8", "#a9b1ba"


def plot_summary(
    summary: Sequence[tuple[Any, float, float, float, bool]],
    statistic: str,
    level: float,
    axes: Any,
) -> Any:
    axes = axes or _new_axes(1.5 + 0.22 * len(summary))
    for place, (_, estimate, lower, upper, important) in enumerate(summary):
        colour = _ABOVE_ZERO if important else _OTHER
        if np.isfinite(upper - lower):
            axes.hlines(place, lower, upper, colour)
        else:
            axes.axhline(place, color=colour, linestyle=":")
        axes.plot(estimate, place, "o", color=colour, markersize=4)
    axes.axvline(0, color="black", linewidth=0.6)
    axes.set_yticks(range(len(summary)), [str(each[0]) for each in summary], parse_math=False)
    axes.set_ylim(len(summary) - 0.5, -0.5)
    axes.set_xlabel(f"{statistic} excess error (joint {100 * level:g}%)")
    return axes


def plot_rows(name: str, lower: Floats, upper: Floats, against: ArrayLike | None, axes: Any) -> Any:
    places = np.arange(len(lower)) if against is None else np.asarray(against)
    if places.shape != lower.shape:
        raise InputError(f"against needs a value for each of {len(lower)} rows, not {places.shape}")
    axes = axes or _new_axes(4)
    axes.vlines(places, lower, upper, np.where(lower > 0, _ABOVE_ZERO, _OTHER), linewidth=0.7)
    axes.axhline(0, color="black", linewidth=0.6)
    axes.set_title(f"without {name}", parse_math=False)
    axes.set_ylabel("excess error")
    return axes


def _new_axes(height: float) -> Any:
    with needs_extra("examples"):
        from matplotlib import pyplot
    return pyplot.subplots(figsize=(6, height), layout="constrained")[1]
