"""A lane calibrates one stream at one confidence level, by any of the methods.

Every method keeps the window of scores. The adaptive one also has a learner, which is stored apart
so that a lane with few labels stays small. It is neither read nor written until the lane is warm.
"""

import math

import numpy as np

from streamconf.compiled import Record, kernel, record_type
from streamconf.intervals.adaptive.history import remember
from streamconf.intervals.adaptive.learner import advise, review
from streamconf.intervals.plan import ACI, ADAPTIVE, conformal_rank
from streamconf.intervals.ticket import conformity_score, set_bounds
from streamconf.intervals.window import WINDOW, Arena, add_score, clear_window, select_rank

LANE = record_type(
    window=WINDOW,
    rank="i8",  # the conformal rank of the level
    radius="f8",
    aci_shift="f8",  # ACI's working miss rate, less the target
)


@kernel
def reset_lane(lane: Record) -> None:
    clear_window(lane.window)
    lane.rank, lane.radius, lane.aci_shift = 1, np.inf, 0.0


@kernel
def is_warm(lane: Record) -> bool:
    """Whether the lane has enough labels to bound an interval at its level."""
    return bool(lane.rank <= lane.window.count)


@kernel
def issue(plan: Record, lane: Record, learner: Record, forecast: Record, ticket: Record) -> None:
    held = ticket.forecast
    held.prediction, held.scale = forecast.prediction, forecast.scale
    held.low, held.high = min(forecast.low, forecast.high), max(forecast.low, forecast.high)
    ticket.is_warm, ticket.is_empty = is_warm(lane), lane.radius == -np.inf
    if plan.method == ADAPTIVE and ticket.is_warm:
        lower, upper = advise(plan, learner, lane.radius, ticket)
    elif ticket.is_empty:
        lower = upper = held.prediction
    else:
        lower, upper = held.low - lane.radius * held.scale, held.high + lane.radius * held.scale
    set_bounds(plan, ticket, lower, upper)


@kernel
def learn(
    plan: Record, lane: Record, learner: Record, arena: Arena, ticket: Record, actual: float
) -> None:
    """Learn from the label of a ticket that this lane issued."""
    if plan.method == ADAPTIVE and ticket.is_warm:
        review(plan, learner, ticket, actual)
        note_score(plan, lane, arena, ticket, actual)
        return
    if plan.method == ACI and ticket.is_warm:
        is_miss = ticket.is_empty or not ticket.lower <= actual <= ticket.upper
        lane.aci_shift += plan.aci_step * (plan.alpha - is_miss)
    observe(plan, lane, learner, arena, ticket, actual)


@kernel
def observe(
    plan: Record, lane: Record, learner: Record, arena: Arena, ticket: Record, actual: float
) -> None:
    """Learn from a label of this stream whose bounds say nothing about this lane."""
    if plan.method == ADAPTIVE and is_warm(lane):
        remember(learner.history, ticket.forecast, 0.0, actual)
    note_score(plan, lane, arena, ticket, actual)


@kernel
def note_score(plan: Record, lane: Record, arena: Arena, ticket: Record, actual: float) -> None:
    was_filling = lane.window.count < plan.window
    add_score(lane.window, arena, plan.window, conformity_score(plan, ticket.forecast, actual))
    if was_filling:
        lane.rank = conformal_rank(plan, lane.window.count)
    rank = lane.rank
    if lane.aci_shift != 0:
        rank = math.ceil((lane.window.count + 1) * (1 - plan.alpha - lane.aci_shift))
    lane.radius = select_rank(lane.window, arena.nodes, rank) if rank > 0 else -np.inf
