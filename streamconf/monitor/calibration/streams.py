"""Where a `Monitor` keeps the calibration of each key and model, and how it makes a `Stream`.

A key's larger parts are allotted once it has a few labels, so a key that is seen once stays small.
"""

from typing import NamedTuple

from streamconf.compiled import entry_kernel, kernel, view_kernel, zero_out
from streamconf.intervals.adaptive.state import (
    LABELS_TO_EQUIP,
    LONG_SEASON,
    SHORT_SEASON,
    SIGNALS_PER_PHASE,
    KeyLevel,
    KeyModel,
    KeyState,
    KeySummary,
    Phase,
    SharedLevel,
    SharedModel,
)
from streamconf.intervals.calibration import Calibration, Pool, reset
from streamconf.intervals.issued import Issued
from streamconf.intervals.plan import ADAPTIVE, Plan
from streamconf.intervals.recent import RecentLabel, RecentUse, Scratch, note_recent, relearn
from streamconf.intervals.sizes import SizeLaw
from streamconf.intervals.stream import Stream
from streamconf.intervals.window import Arena
from streamconf.monitor.outcomes import WHOLE_STREAM
from streamconf.structs import Array, Float32, Struct

BLANK = 0  # the row that a key reads until it has its own
KEYS_WITH_LONG_SEASONS = 8


class Allotment(Struct):
    row: int  # in `key_models` and `key_levels`
    start: int  # in `recent` and `phases`
    recent: RecentUse


class StreamsHead(Struct):
    rows: int  # how many are allotted
    phases: int


class Streams(NamedTuple):
    head: Array[StreamsHead]
    arena: Arena
    calibrations: Array[Array[Array[Calibration]]]  # by key slot, model slot and level
    allotments: Array[Array[Allotment]]  # by key slot and model slot
    recent: Array[RecentLabel]
    pools: Array[Array[Pool]]  # by model slot and level
    laws: Array[SizeLaw]  # by model slot
    # The rest is what the adaptive method learns.
    shared: Array[SharedModel]  # by model slot; empty for another method
    shared_levels: Array[Array[SharedLevel]]
    summaries: Array[Array[KeySummary]]  # by key slot and model slot
    key_models: Array[KeyModel]
    key_levels: Array[Array[KeyLevel]]
    phases: Array[Phase]
    signals: Array[Float32]


@kernel
def season_length(slot: int) -> int:
    return LONG_SEASON if slot <= KEYS_WITH_LONG_SEASONS else SHORT_SEASON


@view_kernel
def stream_of(
    plans: Array[Plan], streams: Streams, slot: int, model: int, is_keyless: int, has_seasons: bool
) -> Stream:
    """A key that found no room has the whole stream's slot, which is kept blank."""
    allotment, summary = streams.allotments[slot][model], streams.summaries[slot][model]
    if slot == WHOLE_STREAM:
        zero_out(streams.summaries[slot, model : model + 1])
    law, row, start = streams.laws[model], allotment.row, allotment.start
    key = KeyState(
        law=law,
        shared=streams.shared[model],
        summary=summary,
        own=streams.key_models[row],
        has_key=not is_keyless or law.by_size.count > 0,
        is_equipped=row != BLANK,
        phases=streams.phases[start : start + season_length(slot) * (row != BLANK) * has_seasons],
        signals=streams.signals[SIGNALS_PER_PHASE * start :],
    )
    return Stream(
        plans=plans,
        own=streams.calibrations[slot][model],
        pools=streams.pools[model],
        has_own=slot != WHOLE_STREAM,
        has_pool=True,
        key=key,
        key_levels=streams.key_levels[row],
        shared_levels=streams.shared_levels[model],
    )


@kernel
def keep_recent(
    plan: Plan, streams: Streams, slot: int, model: int, issued: Issued, actual: float
) -> None:
    """After a label: allot the key its larger parts when that is due, and keep the label."""
    allotment, summary = streams.allotments[slot][model], streams.summaries[slot][model]
    if plan.method != ADAPTIVE or summary.labels < LABELS_TO_EQUIP:
        return
    if allotment.row == BLANK:
        head = streams.head[0]
        allotment.row, allotment.start = head.rows, head.phases
        head.rows, head.phases = head.rows + 1, head.phases + season_length(slot)
    ring = streams.recent[allotment.start : allotment.start + season_length(slot)]
    note_recent(allotment.recent, ring, issued, summary.lag, actual)


@kernel
def reset_key(streams: Streams, slot: int, model: int) -> None:
    """Forget what was learned, and keep the allotment for the slot's next key."""
    allotment = streams.allotments[slot][model]
    for calibration in streams.calibrations[slot][model]:
        reset(calibration)
    zero_out(streams.summaries[slot, model : model + 1])
    if allotment.row != BLANK:
        start, end = allotment.start, allotment.start + season_length(slot)
        allotment.recent.count = 0
        zero_out(streams.key_models[allotment.row : allotment.row + 1])
        zero_out(streams.key_levels[allotment.row])
        zero_out(streams.phases[start:end])
        zero_out(streams.signals[SIGNALS_PER_PHASE * start : SIGNALS_PER_PHASE * end])


@entry_kernel
def reset_model(streams: Streams, model: int) -> None:
    """Forget what a model slot has learned."""
    for slot in range(len(streams.calibrations)):
        reset_key(streams, slot, model)
    for pool in streams.pools[model]:
        reset(pool.raw)
        reset(pool.sized)
    zero_out(streams.laws[model : model + 1])
    if model < len(streams.shared):
        zero_out(streams.shared[model : model + 1])
        zero_out(streams.shared_levels[model])


@entry_kernel
def relearn_all(
    plans: Array[Plan], streams: Streams, is_keyless: Array[int], scratch: Scratch, is_last: bool
) -> None:
    """Only the last pass has seasons, or the passes themselves would be taken for one."""
    for slot in range(len(streams.allotments)):
        for model in range(streams.allotments.shape[1]):
            allotment = streams.allotments[slot][model]
            if allotment.row != BLANK:
                stream = stream_of(plans, streams, slot, model, is_keyless[slot], is_last)
                ring = streams.recent[allotment.start : allotment.start + season_length(slot)]
                relearn(stream, streams.arena, allotment.recent, ring, scratch)
