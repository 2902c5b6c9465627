"""Marks as SVG paths, which `chart.html` draws. A mark's `style` is a class in `style.css`."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from streamconf_connectors.report.axes import Axis

# The page stretches this square to the chart's size, and leaves text and strokes as they are.
_SIDE = 1_000
_THINNEST_SPAN = 4


@dataclass
class Chart:
    x: Axis
    y: Axis
    marks: list[tuple[str, str]] = field(default_factory=list)
    """Each one's style and path, from back to front."""
    legend: dict[str, str] = field(default_factory=dict)

    def line(self, style: str, label: str, x: ArrayLike, y: ArrayLike) -> None:
        """A NaN leaves a gap."""
        runs = "".join(f"L{point}" if point else "|" for point in self._points(x, y)).split("|")
        self._add(f"line {style}", label, "".join(f"M{run[1:]}h0" for run in runs if run))

    def dots(self, style: str, label: str, x: ArrayLike, y: ArrayLike) -> None:
        path = "".join(f"M{point}h0" for point in self._points(x, y) if point)
        self._add(f"dots {style}", label, path)

    def band(
        self, style: str, label: str, x: ArrayLike, lower: ArrayLike, upper: ArrayLike
    ) -> None:
        """In steps, each of which reaches halfway to its neighbours."""
        at = np.asarray(x, float)
        edges = np.repeat([self.x.low, *(at[:-1] + at[1:]) / 2, self.x.high], 2)[1:-1]
        top, bottom = (self._points(edges, np.repeat(side, 2)) for side in (upper, lower))
        self._add(f"area {style}", label, f"M{'L'.join([*top, *reversed(bottom)])}Z")

    def spans(
        self, style: str, label: str, starts: ArrayLike, ends: ArrayLike, top: float, bottom: float
    ) -> None:
        """Stretches of the x axis. `top` and `bottom` are shares of the height, from above."""
        lefts = np.minimum(_SIDE * self.x.share(starts), _SIDE - _THINNEST_SPAN)
        rights = np.maximum(_SIDE * self.x.share(ends), lefts + _THINNEST_SPAN)
        path = "".join(
            f"M{left:.1f} {_SIDE * top:.0f}H{right:.1f}V{_SIDE * bottom:.0f}H{left:.1f}Z"
            for left, right in zip(lefts, rights, strict=True)
        )
        self._add(f"area {style}", label, path)

    def steps(self, style: str, label: str, x: ArrayLike, foot: float, heights: ArrayLike) -> None:
        """An area that stands on `foot`. Each height holds from its x to the next, or the end."""
        base = round(_SIDE * (1 - float(self.y.share(foot))), 1)
        tops = (base - _SIDE * np.asarray(heights, float) / (self.y.high - self.y.low)).round(1)
        lefts = np.minimum(_SIDE * self.x.share(x), _SIDE - _THINNEST_SPAN)
        changes = np.flatnonzero(np.diff(tops, prepend=base))
        outline = "".join(f"H{lefts[each]:.1f}V{tops[each]:g}" for each in changes)
        self._add(f"area {style}", label, outline and f"M0 {base:g}{outline}H{_SIDE}V{base:g}Z")

    def _points(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        """Empty where there is no value."""
        pairs = zip(_SIDE * self.x.share(x), _SIDE * (1 - self.y.share(y)), strict=True)
        return ["" if np.isnan(down) else f"{across:.1f} {down:.0f}" for across, down in pairs]

    def _add(self, style: str, label: str, path: str) -> None:
        if path:
            self.marks.append((style, path))
            self.legend[style] = label
