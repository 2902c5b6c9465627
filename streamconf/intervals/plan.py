"""Interval settings in the form that kernels read: one plan for each confidence level."""

import math

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.settings import MAX_MAGNITUDE, METHODS, IntervalSettings, exact_level
from streamconf.intervals.window import nodes_for_window
from streamconf.structs import Array, Struct

ADAPTIVE, ACI = METHODS.index("adaptive"), METHODS.index("aci")


class Plan(Struct):
    method: int
    window: int
    level_numerator: int
    level_denominator: int
    alpha: float  # the share of labels that may be missed
    tail: float  # that share for each bounded side
    has_lower: int
    has_upper: int
    sides: int
    minimum: float
    maximum: float
    is_integer: int
    aci_step: float


def make_plans(settings: IntervalSettings) -> Array[Plan]:
    plans: Array[Plan] = Plan.zeros(len(settings.levels))
    for plan, level in zip(plans, settings.levels, strict=True):
        exact = exact_level(level)
        plan["level_numerator"], plan["level_denominator"] = exact.as_integer_ratio()
        plan["alpha"] = float(1 - exact)
        # The default method has nothing to tune, so it keeps as many scores as the level needs.
        needed = math.ceil(exact / (1 - exact)) if settings.method == "adaptive" else 1
        plan["window"] = max(settings.window, needed)
    plans["method"], plans["aci_step"] = METHODS.index(settings.method), settings.aci_step
    plans["is_integer"] = settings.integer
    plans["has_lower"] = settings.side != "upper"
    plans["has_upper"] = settings.side != "lower"
    plans["sides"] = plans["has_lower"] + plans["has_upper"]
    plans["tail"] = plans["alpha"] / plans["sides"]
    plans["minimum"] = -np.inf if settings.minimum is None else settings.minimum
    plans["maximum"] = np.inf if settings.maximum is None else settings.maximum
    return plans


def nodes_for_plans(plans: Array[Plan]) -> int:
    """The most nodes that one stream's windows take from an arena."""
    return sum(map(nodes_for_window, plans["window"].tolist()))


@kernel
def conformal_rank(plan: Plan, count: int) -> int:
    """The ceiling of (count + 1) * level, in integers: floats are sometimes one too high."""
    return int(((count + 1) * plan.level_numerator - 1) // plan.level_denominator + 1)


@kernel
def is_usable(value: float) -> bool:
    return abs(value) <= MAX_MAGNITUDE  # false for NaN


@kernel
def is_possible(plan: Plan, actual: float) -> bool:
    return bool(plan.minimum <= actual <= plan.maximum)
