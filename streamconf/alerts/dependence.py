"""The long-run variance of a series, learned as it goes. It is large when values cluster.

Values are summed in blocks of 4, 16, 64 and so on, and each length gives an estimate. They use
differences of successive blocks, so that a lasting change counts once and cannot hide itself.
"""

import math
from typing import Annotated

from streamconf.compiled import kernel
from streamconf.structs import Array, Struct

_FAN = 4
_MEMORY = 20_000  # values


class _Scale(Struct):
    open_sum: float
    last_sum: float
    blocks: int
    variance: float
    discounted: float


class Dependence(Struct):
    count: int
    variance: float
    scales: Annotated[Array[_Scale], 5]


@kernel
def note_value(dependence: Dependence, value: float, fade: float) -> None:
    """Each length past 16 counts `fade` times the one before. At 1, any slow swing is normal."""
    dependence.count += 1
    length = 1
    for index in range(len(dependence.scales)):
        scale = dependence.scales[index]
        scale.open_sum += value
        length *= _FAN
        if dependence.count & (length - 1):
            break
        value, scale.open_sum = scale.open_sum, 0.0
        _note_block(scale, length, value)
    if dependence.count % _FAN == 0:
        variance, weight = dependence.scales[0].discounted, 1.0
        for index in range(1, len(dependence.scales)):
            variance = max(variance, weight * dependence.scales[index].discounted)
            weight *= fade
        dependence.variance = variance


@kernel
def caution(dependence: Dependence) -> float:
    """A factor for thresholds while too few values have been seen to know their dependence."""
    return float(1 + (200 / max(dependence.count, 1)) ** 2)


@kernel
def _note_block(scale: _Scale, length: int, total: float) -> None:
    if scale.blocks:
        rate = max(1 / scale.blocks, length / _MEMORY)
        scale.variance += rate * ((total - scale.last_sum) ** 2 / (2 * length) - scale.variance)
        # The largest of several noisy estimates is too large, so each is marked down by its noise.
        noise = 2 / math.sqrt(min(scale.blocks, 2 * _MEMORY / length))
        scale.discounted = scale.variance / (1 + noise)
    scale.last_sum = total
    scale.blocks += 1
