"""A window of scores and its conformal quantile: what every method keeps at each level."""

import math

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.plan import Plan, conformal_rank
from streamconf.intervals.window import (
    Arena,
    Node,
    Window,
    add_score,
    clear_window,
    replace_score,
    select_rank,
)
from streamconf.structs import Array, Struct


class Calibration(Struct):
    """All zeros is one with no score."""

    window: Window
    rank: int  # the conformal rank of the level
    radius: float
    aci_shift: float  # ACI's working miss rate, less the target
    lower_debt: float  # the adaptive method's misses, less those allowed
    upper_debt: float


class Pool(Struct):
    """The scores of all keys, for those that have too few of their own."""

    raw: Calibration
    sized: Calibration  # each score is divided by the usual error at its prediction's size


@kernel
def reset(calibration: Calibration) -> None:
    clear_window(calibration.window)
    calibration.rank = 0
    calibration.radius = calibration.aci_shift = 0.0
    calibration.lower_debt = calibration.upper_debt = 0.0


@kernel
def is_warm(calibration: Calibration) -> bool:
    """Whether there are enough scores to bound an interval at the level."""
    return 0 < calibration.rank <= calibration.window.count


@kernel
def note_score(plan: Plan, calibration: Calibration, arena: Arena, score: float) -> int:
    """Returns the score's number, for `correct_score`."""
    window = calibration.window
    was_filling = window.count < plan.window
    add_score(window, arena, plan.window, score)
    if was_filling:
        calibration.rank = conformal_rank(plan, window.count)
    _set_radius(plan, calibration, arena.nodes)
    return window.added - 1


@kernel
def correct_score(
    plan: Plan, calibration: Calibration, nodes: Array[Node], number: int, score: float
) -> None:
    if number >= 0:
        replace_score(calibration.window, nodes, number, score)
        _set_radius(plan, calibration, nodes)


@kernel
def _set_radius(plan: Plan, calibration: Calibration, nodes: Array[Node]) -> None:
    window, rank = calibration.window, calibration.rank
    if calibration.aci_shift != 0:
        rank = math.ceil((window.count + 1) * (1 - plan.alpha - calibration.aci_shift))
    calibration.radius = select_rank(window, nodes, rank) if rank > 0 else -np.inf
