"""Sets for any estimator and score, found by refitting at trial labels."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from streamconf.arrays import Floats
from streamconf.inference.full.sets import union

_FARTHER = (100, 1e3, 1e4, 1e5, 1e6)
_PRECISION = 1e-6


@dataclass(frozen=True)
class SearchTrial:
    """A part of the set, or a gap in it, can be missed if no grid point falls in it."""

    rivals: Callable[[float], int]
    centre: float
    y: Floats
    typical_error: float
    grid_size: int

    def labels_with(self, rivals: int) -> Floats:
        """Ends are rounded outwards. A side is unbounded if its farthest label is accepted."""
        reach = float(np.abs(self.y - self.centre).max()) or abs(self.centre) or 1.0
        unit = max(self.typical_error, 1e-4 * reach)
        # Evenly spaced on the scale of the errors, then ever wider.
        near = unit * np.sinh(np.linspace(0, np.arcsinh(3 * reach / unit), self.grid_size // 2))
        offsets = np.append(near[1:], 10 * reach)
        grid = self.centre + np.concatenate((-offsets[::-1], [0], offsets))
        accepted = {label: self.rivals(label) >= rivals for label in grid}
        # Only while labels are accepted: far out, a solver's own error swamps the residuals.
        for side, label in ((-1, grid[0]), (1, grid[-1])):
            for times in _FARTHER:
                if accepted[label]:
                    label = self.centre + side * times * reach
                    accepted[label] = self.rivals(label) >= rivals
        labels, inside = zip(*sorted(accepted.items()), strict=True)

        def end(within: float, beyond: float) -> float:
            for _ in range(int(np.log2(max(abs(beyond - within) / (_PRECISION * unit), 1))) + 1):
                middle = (within + beyond) / 2
                if self.rivals(middle) >= rivals:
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
