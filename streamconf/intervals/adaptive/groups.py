"""Groups: predictions that share a horizon, a size, an hour, a key's field or a feature's value.

Each group keeps the mean errors of its labels. Those are inputs to the shared regressions, which
learn how far to believe each grouping, so a useless one costs next to nothing.
"""

from enum import IntEnum, auto

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.adaptive.state import (
    FIXED_POINT,
    GROUPINGS,
    GROUPS,
    PER_POINT,
    SHIFTS_PER_GROUP,
    Estimate,
    Group,
    SharedModel,
)
from streamconf.intervals.adaptive.vectors import BLOCK, clip, exp2, log2, log_ratio, mix
from streamconf.intervals.context import Context

NUMBER_INPUT = 0.3  # a standardised number, as an input among mean errors
SPREAD_FLOOR = 0.02
_PRIOR, _FRESH_PRIOR = 5.0, 2.0  # in labels
_SLOW, _FAST = 0.001, 0.06
_TAG_SHIFT = 32 - GROUPS.bit_length() + 1
_OCTAVE_OFFSET = 1_100.3  # makes a logarithm positive, and keeps powers of two off the edges


class By(IntEnum):
    """The names of the groupings that are no feature."""

    HORIZON = auto()
    SIZE = auto()
    STREAM = auto()
    HOUR = auto()
    WEEKDAY = auto()
    MONTH = auto()
    KEY_AGE = auto()
    FIELD = auto()  # and one more for each further field


@kernel
def find_group(model: SharedModel, tag: int) -> int:
    """Of the tag's two places, its own, or else the one with less to lose."""
    place = np.int64(tag >> _TAG_SHIFT)
    first, second = model.groups[place], model.groups[place ^ 1]
    is_first = first.tag == tag or (second.tag != tag and first.count <= second.count)
    return int(place if is_first else place ^ 1)


@kernel
def join_groups(
    model: SharedModel, reference: float, horizon: int, context: Context, estimate: Estimate
) -> None:
    """`reference` is the size that others are measured by."""
    fields, whole_key = context.fields, 0
    if horizon > 0:
        join(model, estimate, By.HORIZON.value, int(2 * log2(float(horizon))), True)
    if reference > 0:
        octave = int(log2(estimate.size / reference) + _OCTAVE_OFFSET)
        join(model, estimate, By.SIZE.value, 2 * octave + (estimate.forecast.prediction < 0), True)
    for place in range(fields.count):
        whole_key = _signed(mix(whole_key, fields.hashes[place]))
        if fields.count > 1:
            join(model, estimate, By.FIELD.value + place, _signed(fields.hashes[place]), False)
    if fields.count:
        join(model, estimate, By.STREAM.value, 0, False)
        age = int(min(log2(1.0 + estimate.key_labels), 7.0))
        join(model, estimate, By.KEY_AGE.value, age, False)
    for feature in context.features:
        if feature.name and feature.number == feature.number:
            _join_by_number(model, estimate, _signed(feature.name), feature.number)
        elif feature.name:
            join(model, estimate, _signed(feature.name), _signed(feature.category), True)
    for feature in context.features:  # last, so that these are the first to find no room
        if fields.count and feature.name and feature.number != feature.number:
            name, category = mix(feature.name, 1), mix(whole_key, feature.category)
            join(model, estimate, _signed(name), _signed(category), False)


@kernel
def join(
    model: SharedModel, estimate: Estimate, name: int, category: int, is_controlled: bool
) -> None:
    slot = _find_grouping(model, name, is_controlled)
    if slot < GROUPINGS:
        _read_group(model, slot, category, estimate)


@kernel
def load_group_inputs(model: SharedModel, estimate: Estimate, with_shifts: bool) -> None:
    """Put the groups' inputs after the key's. The shifts need the rough spread."""
    step = np.float32(estimate.rough_spread * PER_POINT)
    for slot in range(model.grouping_count):
        group, is_member = estimate.groups[slot], np.float32(slot < estimate.group_count)
        model.spreads[BLOCK + slot] = group.spread * PER_POINT * is_member
        if with_shifts:
            first, factor = BLOCK + SHIFTS_PER_GROUP * slot, step * is_member
            model.shifts[first] = np.float32(group.shift) * factor
            model.shifts[first + 1] = np.float32(group.recent_shift) * factor
            model.shifts[first + 2] = np.float32(group.fresh_shift) * factor


@kernel
def teach_groups(model: SharedModel, estimate: Estimate, shift: float, spread: float) -> None:
    for slot in range(estimate.group_count):
        tag = estimate.groups[slot].tag
        if tag == 0:
            continue
        group = model.groups[find_group(model, tag)]
        if group.tag != tag:
            group.count -= 1  # so that a rare value cannot evict a common one
            if group.count > 0:
                continue
            group.tag, group.count, group.freshness = tag, 0, 0
            group.shift = group.recent_shift = group.fresh_shift = group.spread = 0
        group.count = min(group.count + 1, 1e4)
        slow = max(1 / (group.count + _PRIOR), _SLOW)
        group.freshness, group.stamp = group.freshness * _fading(model, group) + 1, model.labels
        group.fresh_shift += (shift - group.shift - group.fresh_shift) / group.freshness
        group.recent_shift += _FAST * (shift - group.recent_shift)
        group.shift += slow * (shift - group.shift)
        group.spread += slow * (spread - 1 - group.spread)


@kernel
def _join_by_number(model: SharedModel, estimate: Estimate, name: int, number: float) -> None:
    """Its group is half a standard deviation wide. The number itself is an input too."""
    slot = _find_grouping(model, name, True)
    if slot == GROUPINGS:
        return
    grouping = model.groupings[slot]
    grouping.count += 1
    rate, gap = 1 / grouping.count, number - grouping.mean
    if grouping.count > 10 and grouping.variance > 0:
        gap = clip(gap, 10 * np.sqrt(grouping.variance))
    grouping.mean += rate * gap
    grouping.variance = (1 - rate) * (grouping.variance + rate * gap * gap)
    standard = clip(gap / np.sqrt(grouping.variance), 4.0) if grouping.variance > 0 else 0.0
    _read_group(model, slot, int(2 * standard + 8.5), estimate)
    estimate.groups[slot].recent_shift = int(FIXED_POINT * NUMBER_INPUT * standard)


@kernel
def _find_grouping(model: SharedModel, name: int, is_controlled: bool) -> int:
    """`GROUPINGS` if there is no room for it."""
    slot = 0
    while slot < model.grouping_count and model.groupings[slot].name != name:
        slot += 1
    if slot == model.grouping_count and slot < GROUPINGS:
        model.groupings[slot].name, model.groupings[slot].is_controlled = name, is_controlled
        model.grouping_count += 1
    return slot


@kernel
def _read_group(model: SharedModel, slot: int, category: int, estimate: Estimate) -> None:
    while estimate.group_count <= slot:  # a grouping that this prediction lacks says nothing
        blank = estimate.groups[estimate.group_count]
        blank.tag = blank.shift = blank.recent_shift = blank.fresh_shift = blank.spread = 0
        estimate.group_count += 1
    member = estimate.groups[slot]
    member.tag = (_signed(mix(category, slot + 1)) >> 32) | 1
    group = model.groups[find_group(model, member.tag)]
    if group.tag == member.tag:
        weight = group.freshness * _fading(model, group)
        member.shift = int(FIXED_POINT * group.shift)
        member.recent_shift = int(FIXED_POINT * group.recent_shift)
        member.fresh_shift = int(FIXED_POINT * group.fresh_shift * weight / (weight + _FRESH_PRIOR))
        member.spread = int(FIXED_POINT * log_ratio(1 + group.spread, SPREAD_FLOOR))


@kernel
def _fading(model: SharedModel, group: Group) -> float:
    """News lasts about as long as a label takes to arrive."""
    age = np.float64(np.uint32(model.labels - group.stamp))
    return exp2(-min(age / (model.lag + 10), 20.0))


@kernel
def _signed(bits: int) -> int:
    """numba would mix unsigned and signed integers as floats."""
    return int(np.int64(bits))
