"""The kernels behind `Calibrator`: all the levels of one stream, per event or in batch.

Each array passed from Python costs about as much as an event, so the per-event kernels take few.
"""

from streamconf.arrays import Floats
from streamconf.compiled import Record, Records, entry_kernel, kernel, record_type
from streamconf.intervals.adaptive.learner import LEARNER
from streamconf.intervals.lane import LANE, issue, learn, reset_lane
from streamconf.intervals.plan import PLAN, is_possible, is_usable
from streamconf.intervals.ticket import is_usable_forecast, nest
from streamconf.intervals.window import Arena

LEVEL = record_type(plan=PLAN, lane=LANE, learner=LEARNER)
NOT_A_BOUND = float("nan")


@entry_kernel
def reset_levels(levels: Records) -> None:
    for level in range(len(levels)):
        reset_lane(levels[level].lane)


@entry_kernel
def issue_one(
    levels: Records, tickets: Records, prediction: float, low: float, high: float, scale: float
) -> tuple[float, float]:
    """Fill the tickets and return the first level's bounds: NaN for a bad forecast."""
    first = tickets[0]
    forecast = first.forecast
    forecast.prediction, forecast.low, forecast.high, forecast.scale = prediction, low, high, scale
    if not is_usable_forecast(forecast):
        return NOT_A_BOUND, NOT_A_BOUND
    _issue_levels(levels, forecast, tickets)
    return first.lower, first.upper


@entry_kernel
def issue_point(levels: Records, tickets: Records, prediction: float) -> tuple[float, float]:
    return issue_one(levels, tickets, prediction, prediction, prediction, 1.0)


@entry_kernel
def learn_one(levels: Records, arena: Arena, tickets: Records, actual: float) -> bool:
    """False for a bad label."""
    if not _is_usable_label(levels, actual):
        return False
    _learn_levels(levels, arena, tickets, actual)
    return True


@entry_kernel
def run_batch(
    levels: Records,
    arena: Arena,
    forecasts: Records,
    actuals: Floats,
    queue: Records,
    delay: int,
    lower: Floats,
    upper: Floats,
) -> int:
    """Answer each forecast, and learn from each label `delay` forecasts after its own.

    `queue` is a ring of tickets. Labels left from an earlier batch lead `actuals`, and their
    tickets lead the ring. Returns the first row that is unusable, having changed nothing, or -1.
    """
    waiting = len(actuals) - len(forecasts)
    for row in range(len(forecasts)):
        actual = actuals[waiting + row]
        if not (is_usable_forecast(forecasts[row]) and _is_usable_label(levels, actual)):
            return row
    learned, head, tail = 0, 0, waiting
    for row in range(len(forecasts)):
        tickets = queue[tail]
        _issue_levels(levels, forecasts[row], tickets)
        for level in range(len(tickets)):
            lower[row, level], upper[row, level] = tickets[level].lower, tickets[level].upper
        tail = tail + 1 if tail + 1 < len(queue) else 0
        while waiting + row - learned >= delay:
            _learn_levels(levels, arena, queue[head], actuals[learned])
            head = head + 1 if head + 1 < len(queue) else 0
            learned += 1
    return -1


@kernel
def _is_usable_label(levels: Records, actual: float) -> bool:
    return is_usable(actual) and is_possible(levels[0].plan, actual)


@kernel
def _issue_levels(levels: Records, forecast: Record, tickets: Records) -> None:
    for index in range(len(levels)):
        level = levels[index]
        issue(level.plan, level.lane, level.learner, forecast, tickets[index])
    if len(levels) > 1:
        nest(levels["plan"], tickets)


@kernel
def _learn_levels(levels: Records, arena: Arena, tickets: Records, actual: float) -> None:
    for index in range(len(levels)):
        level = levels[index]
        learn(level.plan, level.lane, level.learner, arena, tickets[index], actual)
