"""How long a label stays provisional, on a stream whose labels are often corrected.

Tallies and windows take a label at once, since they can be corrected exactly. What cannot unlearn
(the adaptive method, alerts, model comparisons, hosted learners) waits until it should be final.
"""

from streamconf.compiled import kernel
from streamconf.structs import Struct

_OFTEN = 0.015  # fewer wrong labels do less harm than waiting would
_MATERIAL = 0.1  # of the interval's width
_SHORTEST_MEMORY = 500  # labels
_MARGIN, _RISE, _FALL = 1.1, 0.5, 0.01  # so that the wait covers all but a few corrections


class Corrections(Struct):
    """Ages are counted in predictions and labels."""

    count: int
    labels: int
    share: float  # of recent labels that had a material correction
    wait: float


@kernel
def note_label(corrections: Corrections) -> None:
    corrections.labels += 1
    if corrections.share:
        corrections.share *= 1 - _rate(corrections)


@kernel
def note_correction(corrections: Corrections, change: float, width: float, age: int) -> None:
    if abs(change) > _MATERIAL * width:
        shortfall = _MARGIN * age - corrections.wait
        pace = 1.0 if corrections.wait == 0 else _RISE if shortfall > 0 else _FALL
        corrections.wait += pace * shortfall
        corrections.share += _rate(corrections)


@kernel
def is_final(corrections: Corrections, age: int) -> bool:
    return corrections.share < _OFTEN or age > corrections.wait


@kernel
def _rate(corrections: Corrections) -> float:
    return 1 / max(2 * corrections.wait, _SHORTEST_MEMORY)
