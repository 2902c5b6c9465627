"""Arithmetic on blocks of 16 single floats, and quick logarithms.

The order of every sum is fixed, so each processor gives the same bits, as `fastmath` would not.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic

from streamconf.compiled import kernel

BLOCK = 16
_VECTOR, _INDEX = ir.VectorType(ir.FloatType(), BLOCK), ir.IntType(32)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1_023
_MANTISSA_ONE = 2**_MANTISSA_BITS


def _block(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def _pick(builder: Any, vector: Any, places: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INDEX, len(places)), places)
    return builder.shuffle_vector(vector, vector, mask)


def _dot_block(_: Any, left: Any, right: Any, start: Any) -> Any:
    """The sum of left * right over the block at `start`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = _block(context, builder, left, values[0], values[2])
        second = _block(context, builder, right, values[1], values[2])
        total = builder.fmul(builder.load(first, align=4), builder.load(second, align=4))
        for half in (8, 4, 2, 1):
            halves = (_pick(builder, total, [*range(at, at + half)]) for at in (0, half))
            total = builder.fadd(*halves)
        return builder.extract_element(total, _INDEX(0))

    return numba.float32(left, right, numba.int64), generate


def _add_block(_: Any, target: Any, at: Any, factor: Any, source: Any, start: Any) -> Any:
    """Add factor * the block of `source` at `start` to the block of `target` at `at`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        sums = _block(context, builder, target, values[0], values[1])
        terms = builder.load(_block(context, builder, source, values[3], values[4]), align=4)
        single = builder.insert_element(_VECTOR(None), values[2], _INDEX(0))
        product = builder.fmul(_pick(builder, single, [0] * BLOCK), terms)
        builder.store(builder.fadd(builder.load(sums, align=4), product), sums, align=4)
        return context.get_dummy_value()

    return numba.void(target, numba.int64, numba.float32, source, numba.int64), generate


dot_block, add_block = intrinsic(_dot_block), intrinsic(_add_block)


@kernel
def log2(ratio: float) -> float:
    """Within 0.008. It is given only ratios, so the unit of measurement does not matter."""
    bits = np.float64(ratio).view(np.int64)
    fraction = (bits & (_MANTISSA_ONE - 1)) * (1 / _MANTISSA_ONE)
    whole = (bits >> _MANTISSA_BITS) - _EXPONENT_BIAS
    return float(whole + fraction * (1.3466 - 0.3466 * fraction))


@kernel
def exp2(power: float) -> float:
    """Within 0.3%."""
    bits = np.int64((clip(power, 1_000.0) + _EXPONENT_BIAS) * _MANTISSA_ONE)
    fraction = (bits & (_MANTISSA_ONE - 1)) * (1 / _MANTISSA_ONE)
    whole = np.int64(bits & -_MANTISSA_ONE).view(np.float64)
    return float(whole * (1 + fraction * (0.6602 + 0.3398 * fraction)))


@kernel
def log_ratio(ratio: float, floor: float) -> float:
    """0 at a ratio of 1. The floor keeps it finite at 0."""
    return min(log2((ratio + floor) * (1 / (1 + floor))), 5.0)


@kernel
def clip(value: float, reach: float) -> float:
    return min(max(value, -reach), reach)


@kernel
def mean_rate(rate: float, count: int) -> float:
    """The rate of a running mean, in which at first every value counts alike."""
    return rate if rate * count >= 1 else 1 / count


@kernel
def mix(first: int, second: int) -> int:
    """A hash of two numbers."""
    both = np.uint64(first) + np.uint64(second) * np.uint64(0xD6E8FEB86659FD93)
    mixed = both * np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ (mixed >> np.uint64(32))  # type: ignore[return-value]
