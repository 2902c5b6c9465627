"""The kernels behind `Calibrator`, per event or in batch.

Each array passed from Python costs time, so the state is packed into three. The kernels hold the
interpreter's lock and share no scratch between calls, so threads need no other lock for them.
"""

from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np

from streamconf.arrays import Floats, Records
from streamconf.compiled import entry_kernel, kernel, structs_in, view_kernel
from streamconf.intervals.adaptive.state import (
    LABELS_TO_EQUIP,
    LONG_SEASON,
    SIGNALS_PER_PHASE,
    Advice,
    Estimate,
    KeyLevel,
    KeyModel,
    KeyState,
    KeySummary,
    Phase,
    SharedLevel,
    SharedModel,
)
from streamconf.intervals.calibration import Calibration, Pool
from streamconf.intervals.context import Context, Feature, KeyFields
from streamconf.intervals.issued import Forecast, Issued, is_usable_forecast
from streamconf.intervals.plan import ADAPTIVE, Plan, is_possible, is_usable
from streamconf.intervals.recent import RecentLabel, RecentUse, Scratch, note_recent, relearn
from streamconf.intervals.sizes import SizeLaw
from streamconf.intervals.stream import Stream, issue, learn, score
from streamconf.intervals.window import Arena, ArenaUse, Node
from streamconf.structs import Array, Float32, Struct, UInt32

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
    pool: Pool  # stays empty
    key_level: KeyLevel
    shared_level: SharedLevel


class Learned(Struct):
    law: SizeLaw
    summary: KeySummary
    own: KeyModel
    shared: SharedModel
    phases: Annotated[Array[Phase], LONG_SEASON]
    signals: Annotated[Array[Float32], SIGNALS_PER_PHASE * LONG_SEASON]


class Head(ArenaUse):
    latest: Origin  # of the latest interval
    interval_bytes: int
    no_fields: KeyFields
    recent_use: RecentUse
    recent: Annotated[Array[RecentLabel], LONG_SEASON]
    updated: Annotated[Array[UInt32], UPDATES_REMEMBERED]  # fingerprints, by serial
    learned: Learned


class Times(Struct):
    time: int
    target_time: int


class Intervals(NamedTuple):
    """Those that await their labels in a batch."""

    issued: Array[Array[Issued]]
    estimates: Array[Estimate]
    advice: Array[Array[Advice]]


class Update(IntEnum):
    LEARNED = 0
    BAD_LABEL = 1
    REPEATED = 2
    OTHER_ORIGIN = 3


# An `Interval` carries these in turn. The first two are facts, and only `adaptive` has the others.
_ORIGIN, _ISSUED, _ESTIMATE, _ADVICE = Origin.dtype, Issued.dtype, Estimate.dtype, Advice.dtype
ORIGIN_BYTES, ISSUED_BYTES = _ORIGIN.itemsize, _ISSUED.itemsize
ESTIMATE_BYTES, ADVICE_BYTES = _ESTIMATE.itemsize, _ADVICE.itemsize
_FEATURE, _FEATURE_BYTES = Feature.dtype, Feature.dtype.itemsize


@entry_kernel
def issue_one(
    levels: Array[Level],
    head: Array[Head],
    state: bytearray,
    prediction: float,
    low: float,
    high: float,
    scale: float,
    time: int,
    target_time: int,
    features: bytes,
) -> tuple[float, float]:
    """Fill an interval's `state` and return the first level's bounds: NaN for a bad forecast."""
    count, latest, origin = len(levels), head[0].latest, structs_in(state, _ORIGIN, 1, 0)[0]
    issued, facts = structs_in(state, _ISSUED, count, ORIGIN_BYTES), facts_bytes(count)
    forecast = issued[0].forecast
    forecast.prediction, forecast.low, forecast.high, forecast.scale = prediction, low, high, scale
    if not is_usable_forecast(forecast):
        return NOT_A_BOUND, NOT_A_BOUND
    origin.calibrator, origin.revision = latest.calibrator, latest.revision
    origin.serial = latest.serial = latest.serial + 1
    given = structs_in(features, _FEATURE, len(features) // _FEATURE_BYTES, 0)
    estimate = structs_in(state, _ESTIMATE, 1, facts)[0]
    advice = structs_in(state, _ADVICE, count, facts + ESTIMATE_BYTES)
    _issue(levels, head[0], forecast, time, target_time, given, estimate, issued, advice)
    return issued[0].lower, issued[0].upper


@entry_kernel
def learn_one(
    levels: Array[Level], head: Array[Head], nodes: Array[Node], state: bytearray, actual: float
) -> int:
    if len(state) != head[0].interval_bytes:
        return Update.OTHER_ORIGIN.value
    count, latest, origin = len(levels), head[0].latest, structs_in(state, _ORIGIN, 1, 0)[0]
    if origin.calibrator != latest.calibrator or origin.revision != latest.revision:
        return Update.OTHER_ORIGIN.value
    if not _is_usable_label(levels, actual):
        return Update.BAD_LABEL.value
    issued, facts = structs_in(state, _ISSUED, count, ORIGIN_BYTES), facts_bytes(count)
    if origin.serial:
        # A restored calibrator uses serials again that it had given out after its snapshot.
        lap, place = divmod(origin.serial, UPDATES_REMEMBERED)
        content = np.float64(issued[0].forecast.prediction).view(np.int64) % 65_521
        fingerprint = (lap % 2**15 + 1) * 2**16 + content
        if head[0].updated[place] == fingerprint:
            return Update.REPEATED.value
        head[0].updated[place] = fingerprint
    estimate = structs_in(state, _ESTIMATE, 1, facts)[0]
    advice = structs_in(state, _ADVICE, count, facts + ESTIMATE_BYTES)
    _learn(levels, head, nodes, estimate, issued, advice, actual)
    return Update.LEARNED.value


@entry_kernel
def run_batch(
    levels: Array[Level],
    head: Array[Head],
    nodes: Array[Node],
    forecasts: Array[Forecast],
    times: Array[Times],
    features: Array[Array[Feature]],
    actuals: Floats,
    queue: Intervals,
    delay: int,
    lower: Floats,
    upper: Floats,
) -> int:
    """Answer each forecast, and learn from each label `delay` forecasts after its own.

    `queue` is a ring. Labels left from an earlier batch lead `actuals`, and their intervals lead
    the ring. Returns the first row that is unusable, having changed nothing, or -1.
    """
    waiting, (issued, estimates, advice) = len(actuals) - len(forecasts), queue
    for row in range(len(forecasts)):
        actual = actuals[waiting + row]
        if not (is_usable_forecast(forecasts[row]) and _is_usable_label(levels, actual)):
            return row
    learned, due, free = 0, 0, waiting
    for row in range(len(forecasts) + 1):
        while learned < waiting + row - delay and (row or not len(forecasts)):
            _learn(levels, head, nodes, estimates[due], issued[due], advice[due], actuals[learned])
            learned, due = learned + 1, due + 1 if due + 1 < len(issued) else 0
        if row < len(forecasts):
            forecast, time, target_time = forecasts[row], times[row].time, times[row].target_time
            known, estimate, own = features[row], estimates[free], issued[free]
            _issue(levels, head[0], forecast, time, target_time, known, estimate, own, advice[free])
            for level in range(len(own)):
                lower[row, level], upper[row, level] = own[level].lower, own[level].upper
            free = free + 1 if free + 1 < len(issued) else 0
    return -1


@entry_kernel
def copy_at_once(sources: tuple[Records, ...], copies: tuple[Records, ...]) -> None:
    """Copy arrays of bytes, with no other thread's event between them."""
    for index in range(len(sources)):
        source, copy = sources[index], copies[index]
        for place in range(len(source)):
            copy[place] = source[place]


@entry_kernel
def relearn_recent(
    levels: Array[Level], head: Array[Head], nodes: Array[Node], scratch: Scratch, is_last: bool
) -> None:
    """Only the last pass has seasons, or the passes themselves would be taken for one."""
    stream, arena = _stream(levels, head[0], True, is_last), Arena(nodes, head)  # type: ignore[arg-type]
    relearn(stream, arena, head[0].recent_use, head[0].recent, scratch)


@kernel
def facts_bytes(levels: int) -> int:
    return ORIGIN_BYTES + levels * ISSUED_BYTES


@kernel
def _is_usable_label(levels: Array[Level], actual: float) -> bool:
    return is_usable(actual) and is_possible(levels[0].plan, actual)


@view_kernel
def _stream(levels: Array[Level], head: Head, is_rebuild: bool, has_seasons: bool) -> Stream:
    learned = head.learned
    key = KeyState(
        law=learned.law,
        shared=learned.shared,
        summary=learned.summary,
        own=learned.own,
        has_key=False,
        is_equipped=learned.summary.labels >= LABELS_TO_EQUIP or is_rebuild,
        phases=learned.phases[: LONG_SEASON if has_seasons else 0],
        signals=learned.signals[:],
    )
    return Stream(
        plans=levels["plan"],
        own=levels["calibration"],
        pools=levels["pool"],
        has_own=True,
        has_pool=False,
        key=key,
        key_levels=levels["key_level"],
        shared_levels=levels["shared_level"],
    )


@kernel
def _issue(
    levels: Array[Level],
    head: Head,
    forecast: Forecast,
    time: int,
    target_time: int,
    features: Array[Feature],
    estimate: Estimate,
    issued: Array[Issued],
    advice: Array[Advice],
) -> None:
    context = Context(time, target_time, head.no_fields, features)
    issue(_stream(levels, head, False, True), forecast, context, estimate, issued, advice)


@kernel
def _learn(
    levels: Array[Level],
    head: Array[Head],
    nodes: Array[Node],
    estimate: Estimate,
    issued: Array[Issued],
    advice: Array[Advice],
    actual: float,
) -> None:
    stream = _stream(levels, head[0], False, True)
    learn(stream, estimate, issued, advice, actual)
    score(stream, Arena(nodes, head), issued, actual)  # type: ignore[arg-type]
    if levels[0].plan.method == ADAPTIVE:
        note_recent(head[0].recent_use, head[0].recent, issued[0], stream.key.summary.lag, actual)
