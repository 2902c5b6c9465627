"""Interval settings in the form that kernels read: one plan for each confidence level."""

import math

import numpy as np

from streamconf.compiled import Record, Records, kernel, record_type
from streamconf.intervals.settings import MAX_MAGNITUDE, METHODS, IntervalSettings, exact_level
from streamconf.intervals.window import nodes_for_window

ADAPTIVE, ACI = METHODS.index("adaptive"), METHODS.index("aci")

PLAN = record_type(
    method="i8",
    window="i8",
    level_numerator="i8",
    level_denominator="i8",
    alpha="f8",  # the share of labels that may be missed
    tail="f8",  # that share for each bounded side
    has_lower="i8",
    has_upper="i8",
    sides="i8",
    minimum="f8",
    maximum="f8",
    aci_step="f8",
)


def make_plans(settings: IntervalSettings) -> Records:
    plans = np.zeros(len(settings.levels), PLAN)
    for plan, level in zip(plans, settings.levels, strict=True):
        exact = exact_level(level)
        plan["level_numerator"], plan["level_denominator"] = exact.as_integer_ratio()
        plan["alpha"] = float(1 - exact)
        # The default method has nothing to tune, so it keeps as many scores as the level needs.
        needed = math.ceil(exact / (1 - exact)) if settings.method == "adaptive" else 1
        plan["window"] = max(settings.window, needed)
    plans["method"], plans["aci_step"] = METHODS.index(settings.method), settings.aci_step
    plans["has_lower"] = settings.side != "upper"
    plans["has_upper"] = settings.side != "lower"
    plans["sides"] = plans["has_lower"] + plans["has_upper"]
    plans["tail"] = plans["alpha"] / plans["sides"]
    plans["minimum"] = -np.inf if settings.minimum is None else settings.minimum
    plans["maximum"] = np.inf if settings.maximum is None else settings.maximum
    return plans


def nodes_for_plans(plans: Records) -> int:
    """The most nodes that one stream's windows take from an arena."""
    return sum(map(nodes_for_window, plans["window"].tolist()))


@kernel
def conformal_rank(plan: Record, count: int) -> int:
    """The ceiling of (count + 1) * level, in integers: floats are sometimes one too high."""
    return int(((count + 1) * plan.level_numerator - 1) // plan.level_denominator + 1)


@kernel
def is_usable(value: float) -> bool:
    return abs(value) <= MAX_MAGNITUDE  # false for NaN


@kernel
def is_possible(plan: Record, actual: float) -> bool:
    return bool(plan.minimum <= actual <= plan.maximum)
