"""The kernels behind `Calibrator`: all the levels of one stream, per event or in batch.

Each array passed from Python costs about as much as an event, so the per-event kernels take few.
They hold the interpreter's lock and share no scratch, so threads need no other lock for them.
"""

from enum import IntEnum
from typing import Annotated

import numpy as np

from streamconf.arrays import Floats, Records
from streamconf.compiled import entry_kernel, kernel, structs_in
from streamconf.intervals.adaptive.method import AdaptiveState, Advice
from streamconf.intervals.calibration import (
    Calibration,
    RecentLabels,
    issue,
    learn,
    note_recent,
    note_score,
    rebuild,
)
from streamconf.intervals.issued import Forecast, Issued, is_usable_forecast, nest
from streamconf.intervals.plan import Plan, is_possible, is_usable
from streamconf.intervals.window import Arena, ArenaUse, Node
from streamconf.structs import Array, Struct, UInt32

NOT_A_BOUND = float("nan")
UPDATES_REMEMBERED = 4_096


class Origin(Struct):
    """Where an interval came from."""

    calibrator: int
    revision: int  # a hash of the adaptive method's
    serial: int


class Level(Struct):
    plan: Plan
    calibration: Calibration
    adaptive: AdaptiveState
    latest: Origin  # of the latest interval; kept by the first level


class Stream(ArenaUse):
    recent: RecentLabels
    updated: Annotated[Array[UInt32], UPDATES_REMEMBERED]  # fingerprints, by serial


class IntervalFacts(Struct):
    origin: Origin  # kept by the first level
    issued: Issued


class IntervalState(IntervalFacts):
    """What an `Interval` carries for each level."""

    advice: Advice


_INTERVAL = IntervalState.dtype
_INTERVAL_BYTES = _INTERVAL.itemsize


class Update(IntEnum):
    LEARNED = 0
    BAD_LABEL = 1
    REPEATED = 2
    OTHER_ORIGIN = 3


@entry_kernel
def issue_one(
    levels: Array[Level],
    state: bytearray,
    prediction: float,
    low: float,
    high: float,
    scale: float,
) -> tuple[float, float]:
    """Fill an interval's `state` and return the first level's bounds: NaN for a bad forecast."""
    interval: Array[IntervalState] = structs_in(state, _INTERVAL)
    first, origin, latest = interval[0].issued, interval[0].origin, levels[0].latest
    forecast = first.forecast
    forecast.prediction, forecast.low, forecast.high, forecast.scale = prediction, low, high, scale
    if not is_usable_forecast(forecast):
        return NOT_A_BOUND, NOT_A_BOUND
    latest.serial += 1
    origin.calibrator, origin.revision = latest.calibrator, latest.revision
    origin.serial = latest.serial
    _issue_levels(levels, forecast, interval)
    return first.lower, first.upper


@entry_kernel
def issue_point(levels: Array[Level], state: bytearray, prediction: float) -> tuple[float, float]:
    return issue_one(levels, state, prediction, prediction, prediction, 1.0)


@entry_kernel
def learn_one(
    levels: Array[Level],
    stream: Array[Stream],
    nodes: Array[Node],
    state: bytearray,
    actual: float,
) -> int:
    if len(state) != len(levels) * _INTERVAL_BYTES:
        return Update.OTHER_ORIGIN.value
    interval: Array[IntervalState] = structs_in(state, _INTERVAL)
    origin, latest = interval[0].origin, levels[0].latest
    if origin.calibrator != latest.calibrator or origin.revision != latest.revision:
        return Update.OTHER_ORIGIN.value
    if not _is_usable_label(levels, actual):
        return Update.BAD_LABEL.value
    if origin.serial:
        # A restored calibrator uses serials again that it had given out after its snapshot.
        lap, place = divmod(origin.serial, UPDATES_REMEMBERED)
        content = np.float64(interval[0].issued.forecast.prediction).view(np.int64) % 65_521
        fingerprint = (lap % 2**15 + 1) * 2**16 + content
        if stream[0].updated[place] == fingerprint:
            return Update.REPEATED.value
        stream[0].updated[place] = fingerprint
    _learn_levels(levels, stream, nodes, interval, actual)
    return Update.LEARNED.value


@entry_kernel
def run_batch(
    levels: Array[Level],
    stream: Array[Stream],
    nodes: Array[Node],
    forecasts: Array[Forecast],
    actuals: Floats,
    queue: Array[Array[IntervalState]],
    delay: int,
    lower: Floats,
    upper: Floats,
) -> int:
    """Answer each forecast, and learn from each label `delay` forecasts after its own.

    `queue` is a ring of intervals. Labels left from an earlier batch lead `actuals`, and their
    intervals lead the ring. Returns the first row that is unusable, having changed nothing, or -1.
    """
    waiting = len(actuals) - len(forecasts)
    for row in range(len(forecasts)):
        actual = actuals[waiting + row]
        if not (is_usable_forecast(forecasts[row]) and _is_usable_label(levels, actual)):
            return row
    learned, head, tail = 0, 0, waiting
    for row in range(len(forecasts)):
        interval = queue[tail]
        _issue_levels(levels, forecasts[row], interval)
        for level in range(len(interval)):
            issued = interval[level].issued
            lower[row, level], upper[row, level] = issued.lower, issued.upper
        tail = tail + 1 if tail + 1 < len(queue) else 0
        while waiting + row - learned >= delay:
            _learn_levels(levels, stream, nodes, queue[head], actuals[learned])
            head = head + 1 if head + 1 < len(queue) else 0
            learned += 1
    return -1


@entry_kernel
def copy_at_once(sources: tuple[Records, ...], copies: tuple[Records, ...]) -> None:
    """Copy arrays of bytes, with no other thread's event between them."""
    for index in range(len(sources)):
        source, copy = sources[index], copies[index]
        for place in range(len(source)):
            copy[place] = source[place]


@entry_kernel
def rebuild_levels(
    levels: Array[Level], stream: Array[Stream], issued: Array[Issued], advice: Array[Advice]
) -> None:
    for index in range(len(levels)):
        level = levels[index]
        rebuild(level.plan, level.calibration, level.adaptive, stream[0].recent, issued, advice)


@kernel
def _is_usable_label(levels: Array[Level], actual: float) -> bool:
    return is_usable(actual) and is_possible(levels[0].plan, actual)


@kernel
def _issue_levels(levels: Array[Level], forecast: Forecast, interval: Array[IntervalState]) -> None:
    for index in range(len(levels)):
        level, own = levels[index], interval[index]
        issue(level.plan, level.calibration, level.adaptive, forecast, own.issued, own.advice)
    if len(levels) > 1:
        nest(levels["plan"], interval["issued"])


@kernel
def _learn_levels(
    levels: Array[Level],
    stream: Array[Stream],
    nodes: Array[Node],
    interval: Array[IntervalState],
    actual: float,
) -> None:
    arena = Arena(nodes, stream)  # type: ignore[arg-type]
    for index in range(len(levels)):
        level, own = levels[index], interval[index]
        learn(level.plan, level.calibration, level.adaptive, own.issued, own.advice, actual)
        note_score(level.plan, level.calibration, arena, own.issued.forecast, actual)
    if levels[0].adaptive.summary.labels:
        note_recent(stream[0].recent, levels[0].adaptive, interval[0].issued.forecast, actual)
