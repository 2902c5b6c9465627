"""An online elastic net that forgets old rows. `width` is how many of its inputs are in use."""

import numpy as np

from streamconf.arrays import Records
from streamconf.compiled import kernel
from streamconf.intervals.adaptive.state import Regression
from streamconf.intervals.adaptive.vectors import BLOCK, add_block, clip, dot_block

_EAGER_ROWS = 1_000
_FORGET_EVERY = 64


@kernel
def regress(regression: Regression, inputs: Records, start: int, stop: int) -> float:
    total = np.float32(0)
    for block in range(start, stop, BLOCK):
        total += dot_block(regression.coefficients, inputs, block)
    return np.float64(total)


@kernel
def add_row(
    regression: Regression, inputs: Records, width: int, residual: float, weight: float
) -> None:
    stride, single = len(regression.coefficients), np.float32(weight)
    for block in range(0, width, BLOCK):
        add_block(regression.unexplained, block, weight * residual, inputs, block)
        for row in range(width):
            factor = single * inputs[np.uint64(row)]
            add_block(regression.gram, row * stride + block, factor, inputs, block)
    regression.rows += 1


@kernel
def descend(regression: Regression, width: int, ridge: float, lasso: float) -> None:
    """Coordinate descent: a whole sweep while young, and then one step for each block."""
    gram, unexplained = regression.gram, regression.unexplained
    coefficients = regression.coefficients
    for _ in range(width if regression.rows < _EAGER_ROWS else width // BLOCK):
        row = regression.turn = regression.turn + 1 if regression.turn + 1 < width else 0
        start = row * len(coefficients)
        mass = gram[start + row]
        pull = unexplained[row] + mass * coefficients[row]
        best = (pull - clip(pull, lasso * np.sqrt(mass))) / (mass + ridge)
        move = np.float32(best - coefficients[row])
        coefficients[row] += move
        for block in range(0, width, BLOCK):
            add_block(unexplained, block, -move, gram, start + block)


@kernel
def forget(regression: Regression, width: int, rate: float) -> None:
    """Call it after each row. It acts on many at once."""
    if regression.rows % _FORGET_EVERY:
        return
    gram, unexplained, loss = regression.gram, regression.unexplained, -_FORGET_EVERY * rate
    for block in range(0, width, BLOCK):
        add_block(unexplained, block, loss, unexplained, block)
    for row in range(width):
        start = row * len(unexplained)
        if gram[start + row] > 1e-6:  # an idle input must not decay into slow subnormal numbers
            for block in range(start, start + width, BLOCK):
                add_block(gram, block, loss, gram, block)
