"""The calibration of one stream at one confidence level, by any of the methods.

Every method keeps the window of scores. The adaptive method's state is stored apart, so that a
stream with few labels stays small. It is neither read nor written until the calibration is warm.
"""

import math
from typing import Annotated

import numpy as np

from streamconf.compiled import kernel
from streamconf.intervals.adaptive.method import AdaptiveState, Advice, advise, amend, review
from streamconf.intervals.adaptive.summary import summarise
from streamconf.intervals.issued import (
    Forecast,
    Issued,
    conformity_score,
    is_usable_forecast,
    set_bounds,
)
from streamconf.intervals.plan import ACI, ADAPTIVE, Plan, conformal_rank
from streamconf.intervals.window import (
    Arena,
    Node,
    Window,
    add_score,
    clear_window,
    replace_score,
    select_rank,
)
from streamconf.structs import Array, Int32, Struct

RECENT_LABELS = 100


class Calibration(Struct):
    window: Window
    rank: int  # the conformal rank of the level
    radius: float
    aci_shift: float  # ACI's working miss rate, less the target
    adaptive_row: Int32  # where a Monitor keeps the adaptive state
    recent_row: Int32  # and, for the first level, the recent labels


class LabelledForecast(Struct):
    forecast: Forecast
    actual: float


class RecentLabels(Struct):
    """The facts from which another revision of the adaptive method rebuilds its state."""

    count: int
    lag: float  # the mean number of labels that arrive while one is awaited
    ring: Annotated[Array[LabelledForecast], RECENT_LABELS]


@kernel
def reset(calibration: Calibration) -> None:
    clear_window(calibration.window)
    calibration.rank, calibration.radius, calibration.aci_shift = 1, np.inf, 0.0


@kernel
def is_warm(calibration: Calibration) -> bool:
    """Whether there are enough labels to bound an interval at the level."""
    return calibration.rank <= calibration.window.count


@kernel
def issue(
    plan: Plan,
    calibration: Calibration,
    adaptive: AdaptiveState,
    forecast: Forecast,
    issued: Issued,
    advice: Advice,
) -> None:
    held, radius = issued.forecast, calibration.radius
    held.prediction, held.scale = forecast.prediction, forecast.scale
    held.low, held.high = min(forecast.low, forecast.high), max(forecast.low, forecast.high)
    issued.is_warm, issued.is_empty = is_warm(calibration), radius == -np.inf
    issued.has_advice = plan.method == ADAPTIVE and issued.is_warm
    if issued.has_advice:
        lower, upper = advise(plan, adaptive, radius, issued, advice)
    elif issued.is_empty:
        lower = upper = held.prediction
    else:
        lower, upper = held.low - radius * held.scale, held.high + radius * held.scale
    set_bounds(plan, issued, lower, upper)


@kernel
def learn(
    plan: Plan,
    calibration: Calibration,
    adaptive: AdaptiveState,
    issued: Issued,
    advice: Advice,
    actual: float,
) -> None:
    """Learn how an interval of this calibration did. `note_score` comes next."""
    if issued.has_advice:
        review(plan, adaptive, issued, advice, actual)
        return
    if plan.method == ACI and issued.is_warm:
        calibration.aci_shift += plan.aci_step * (plan.alpha - _is_aci_miss(issued, actual))
    observe(plan, calibration, adaptive, issued.forecast, actual)


@kernel
def observe(
    plan: Plan, calibration: Calibration, adaptive: AdaptiveState, forecast: Forecast, actual: float
) -> None:
    """Learn from a label of this stream whose bounds say nothing about this calibration."""
    if plan.method == ADAPTIVE and is_warm(calibration):
        summarise(adaptive.summary, forecast, 0.0, actual)


@kernel
def relearn(
    plan: Plan,
    calibration: Calibration,
    adaptive: AdaptiveState,
    issued: Issued,
    former: float,
    actual: float,
) -> None:
    """Correct the count of misses, on which the guarantees of coverage rest."""
    if issued.has_advice:
        amend(plan, adaptive, issued, former, actual)
    elif plan.method == ACI and issued.is_warm:
        change = int(_is_aci_miss(issued, actual)) - int(_is_aci_miss(issued, former))
        calibration.aci_shift -= plan.aci_step * change


@kernel
def note_score(
    plan: Plan, calibration: Calibration, arena: Arena, forecast: Forecast, actual: float
) -> None:
    window = calibration.window
    was_filling = window.count < plan.window
    add_score(window, arena, plan.window, conformity_score(plan, forecast, actual))
    if was_filling:
        calibration.rank = conformal_rank(plan, window.count)
    _set_radius(plan, calibration, arena.nodes)


@kernel
def correct_score(
    plan: Plan, calibration: Calibration, nodes: Array[Node], number: int, score: float
) -> None:
    replace_score(calibration.window, nodes, number, score)
    _set_radius(plan, calibration, nodes)


@kernel
def _set_radius(plan: Plan, calibration: Calibration, nodes: Array[Node]) -> None:
    window, rank = calibration.window, calibration.rank
    if calibration.aci_shift != 0:
        rank = math.ceil((window.count + 1) * (1 - plan.alpha - calibration.aci_shift))
    calibration.radius = select_rank(window, nodes, rank) if rank > 0 else -np.inf


@kernel
def _is_aci_miss(issued: Issued, actual: float) -> bool:
    return issued.is_empty or not issued.lower <= actual <= issued.upper


@kernel
def note_recent(
    recent: RecentLabels, adaptive: AdaptiveState, forecast: Forecast, actual: float
) -> None:
    label = recent.ring[recent.count % RECENT_LABELS]
    held, label.actual = label.forecast, actual
    held.prediction, held.scale = forecast.prediction, forecast.scale
    held.low, held.high = forecast.low, forecast.high
    recent.count, recent.lag = recent.count + 1, adaptive.summary.lag


@kernel
def rebuild(
    plan: Plan,
    calibration: Calibration,
    adaptive: AdaptiveState,
    recent: RecentLabels,
    issued: Array[Issued],
    advice: Array[Advice],
) -> None:
    """Teach a blank state the recent labels, as late as they came. The arrays are scratch."""
    count = min(recent.count, RECENT_LABELS)
    first, lag = recent.count - count, min(int(recent.lag + 0.5), count)
    for step in range(count + lag):
        if step < count:
            label = recent.ring[(first + step) % RECENT_LABELS]
            issue(plan, calibration, adaptive, label.forecast, issued[step], advice[step])
        due = step - lag
        if due >= 0 and issued[due].has_advice and is_usable_forecast(issued[due].forecast):
            actual = recent.ring[(first + due) % RECENT_LABELS].actual
            review(plan, adaptive, issued[due], advice[due], actual)
    adaptive.summary.lag = recent.lag
    adaptive.lower.debt = adaptive.upper.debt = 0.0  # nobody was given these intervals
