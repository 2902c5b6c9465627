"""The kernels behind `Calibrator`: all the levels of one stream, per event or in batch."""

from typing import NamedTuple

from streamconf.compiled import Floats, Record, Records, entry_kernel, kernel
from streamconf.intervals.lane import is_usable_forecast, issue, learn, nest, reset_lane
from streamconf.intervals.plan import is_possible, is_usable
from streamconf.intervals.window import Arena

NOT_A_BOUND = float("nan")


class Stream(NamedTuple):
    plans: Records
    lanes: Records
    arena: Arena
    tickets: Records  # those of the event at hand


@entry_kernel
def reset_stream(stream: Stream) -> None:
    for level in range(len(stream.plans)):
        reset_lane(stream.lanes[level])


@entry_kernel
def issue_one(
    stream: Stream, prediction: float, low: float, high: float, scale: float
) -> tuple[float, float]:
    """Fill the stream's tickets and return the first level's bounds: NaN for a bad forecast."""
    first = stream.tickets[0]
    forecast = first.forecast
    forecast.prediction, forecast.low, forecast.high, forecast.scale = prediction, low, high, scale
    if not is_usable_forecast(forecast):
        return NOT_A_BOUND, NOT_A_BOUND
    _issue_levels(stream, forecast, stream.tickets)
    return first.lower, first.upper


@entry_kernel
def learn_one(stream: Stream, actual: float) -> bool:
    """Learn from the stream's tickets. False for a bad label."""
    if not _is_usable_label(stream, actual):
        return False
    _learn_levels(stream, stream.tickets, actual)
    return True


@entry_kernel
def run_batch(
    stream: Stream,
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
        if not (
            is_usable_forecast(forecasts[row]) and _is_usable_label(stream, actuals[waiting + row])
        ):
            return row
    learned, head, tail = 0, 0, waiting
    for row in range(len(forecasts)):
        tickets = queue[tail]
        _issue_levels(stream, forecasts[row], tickets)
        for level in range(len(tickets)):
            lower[row, level], upper[row, level] = tickets[level].lower, tickets[level].upper
        tail = tail + 1 if tail + 1 < len(queue) else 0
        while waiting + row - learned >= delay:
            _learn_levels(stream, queue[head], actuals[learned])
            head = head + 1 if head + 1 < len(queue) else 0
            learned += 1
    return -1


@kernel
def _is_usable_label(stream: Stream, actual: float) -> bool:
    return is_usable(actual) and is_possible(stream.plans[0], actual)


@kernel
def _issue_levels(stream: Stream, forecast: Record, tickets: Records) -> None:
    for level in range(len(tickets)):
        issue(stream.plans[level], stream.lanes[level], forecast, tickets[level])
    if len(tickets) > 1:
        nest(stream.plans, tickets)


@kernel
def _learn_levels(stream: Stream, tickets: Records, actual: float) -> None:
    for level in range(len(tickets)):
        learn(stream.plans[level], stream.lanes[level], stream.arena, tickets[level], actual)
