"""How errors grow with the size of the prediction: a power law, fitted over all keys."""

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.adaptive.vectors import exp2, log2
from streamconf.structs import Struct

_MEMORY = 2_000.0  # labels
_RIDGE = 5.0
_MEAN_OF_LOG = 0.5  # log2 of an error's mean size, less the mean of its log2
_VARIANCE_OF_LOG = 2.6  # of a Gaussian error's size
_LEAST_EFFECT, _LEAST_T = 0.5, 4.0  # the first is a deviation of the unit's log2


class Line(Struct):
    """Running least squares: means, and mean products about them."""

    count: float
    x: float
    y: float
    xx: float
    xy: float


class SizeLaw(Struct):
    reference: float  # the first error, which makes sizes ratios
    by_size: Line
    sizeless: Line  # of predictions that are 0


@kernel
def add_point(line: Line, x: float, y: float) -> None:
    line.count = min(line.count + 1, _MEMORY)
    rate, dx, dy = 1 / line.count, x - line.x, y - line.y
    line.x += rate * dx
    line.y += rate * dy
    line.xx = (1 - rate) * (line.xx + rate * dx * dx)
    line.xy = (1 - rate) * (line.xy + rate * dx * dy)


@kernel
def exponent(line: Line, prior: float, ridge: float) -> float:
    """The slope of a line through logarithms. Errors neither shrink with size nor outgrow it."""
    slope = (line.count * line.xy + ridge * prior) / (line.count * line.xx + ridge)
    return min(max(slope, 0.0), 1.0)


@kernel
def note_error(law: SizeLaw, size: float, error: float, has_key: bool) -> None:
    if law.reference == 0:
        law.reference = abs(error)
    if error != 0 and has_key:
        log_error = log2(abs(error) / law.reference)
        if size > 0:
            add_point(law.by_size, log2(size / law.reference), log_error)
        else:
            add_point(law.sizeless, 0.0, log_error)


@kernel
def usual_error(law: SizeLaw, size: float) -> float:
    """Of a prediction of this size. 0 if nothing is known."""
    line = law.by_size
    if law.sizeless.count > 0 and (size == 0 or line.count == 0):
        return law.reference * exp2(law.sizeless.y + _MEAN_OF_LOG)
    if line.count == 0:
        return 0.0
    gap = log2(size / law.reference) - line.x if size > 0 else -3 * np.sqrt(line.xx)
    return law.reference * exp2(line.y + _MEAN_OF_LOG + exponent(line, 1.0, _RIDGE) * gap)


@kernel
def size_matters(law: SizeLaw) -> bool:
    """Whether errors differ with size by more than chance would give, and by enough to count."""
    line = law.by_size
    explained = line.xy * line.xy / line.xx if line.xy > 0 else 0.0
    return explained > max(_LEAST_EFFECT**2, _LEAST_T**2 * _VARIANCE_OF_LOG / max(line.count, 1))
