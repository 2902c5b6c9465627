"""The arrays that hold a `Monitor`'s state. They grow with use, since kernels allocate nothing."""

from typing import Any, NamedTuple

import numpy as np

from streamconf.arrays import Records, resized
from streamconf.compiled import kernel
from streamconf.intervals.adaptive import state as adaptive
from streamconf.intervals.adaptive.state import LONG_SEASON, SIGNALS_PER_PHASE
from streamconf.intervals.calibration import Calibration, Pool
from streamconf.intervals.issued import Issued
from streamconf.intervals.plan import ADAPTIVE, Plan, make_plans
from streamconf.intervals.recent import RecentLabel
from streamconf.intervals.sizes import SizeLaw
from streamconf.intervals.window import GROWTH, Arena, ArenaUse, Node
from streamconf.monitor.calibration.keys import KEY_QUEUES, KeyRow, Keys, KeysHead, TallySums
from streamconf.monitor.calibration.streams import Allotment, Streams, StreamsHead, reset_model
from streamconf.monitor.champion.models import ModelRow, Models, ModelsHead
from streamconf.monitor.events import Bounds, Status
from streamconf.monitor.join.table import (
    SPARE_SLOTS,
    has_room,
    new_table,
    resized_table,
    slots_in_use,
)
from streamconf.monitor.join.waiting import ID_QUEUES, Join, JoinEntry, JoinHead
from streamconf.monitor.outcomes import NO_MODEL
from streamconf.monitor.settings import MonitorSettings
from streamconf.structs import Array
from streamconf.times import NO_TIME

_WINDOWS_PER_LABEL = 3  # its key's and both pools'


class State(NamedTuple):
    plans: Array[Plan]
    join: Join
    keys: Keys
    streams: Streams
    models: Models
    statuses: Records  # how many events ended in each


def new_state(settings: MonitorSettings) -> State:
    levels = len(settings.levels)
    join = Join(
        head=JoinHead.zeros(1),
        ids=new_table(ID_QUEUES),
        entries=JoinEntry.zeros(1),
        spare_rows=np.zeros(0, np.int32),
        served=Bounds.zeros(0, levels),
        issued=Issued.zeros(0, 0, levels),
        spare_advice_rows=np.zeros(0, np.int32),
        estimates=adaptive.Estimate.zeros(0, 0),
        advice=adaptive.Advice.zeros(0, 0, levels),
    )
    reset_head(join.head)
    join.head["has_advice"] = settings.method == "adaptive"
    keys = Keys(
        head=KeysHead.zeros(1),
        table=new_table(KEY_QUEUES),
        rows=KeyRow.zeros(1),
        tallies=TallySums.zeros(1, levels),
    )
    streams = Streams(
        head=StreamsHead.zeros(1),
        arena=Arena(Node.zeros(0), ArenaUse.zeros(1)),
        calibrations=Calibration.zeros(1, 0, levels),
        allotments=Allotment.zeros(1, 0),
        recent=RecentLabel.zeros(0),
        pools=Pool.zeros(0, levels),
        laws=SizeLaw.zeros(0),
        shared=adaptive.SharedModel.zeros(0),
        shared_levels=adaptive.SharedLevel.zeros(0, levels),
        summaries=adaptive.KeySummary.zeros(1, 0),
        key_models=adaptive.KeyModel.zeros(1),
        key_levels=adaptive.KeyLevel.zeros(1, levels),
        phases=adaptive.Phase.zeros(0),
        signals=np.zeros(0, np.float32),  # type: ignore[arg-type]
    )
    keys.rows["champion"], streams.head["rows"] = NO_MODEL, 1
    streams.arena.use["longest_due"] = GROWTH
    models = Models(ModelsHead.zeros(1), ModelRow.zeros(0))
    state = State(
        make_plans(settings), join, keys, streams, models, np.zeros(len(Status), np.int64)
    )
    set_limits(state, settings)
    return state


def reset_head(head: Records) -> None:
    """Set the fields of the join's head that do not start at zero."""
    head["earliest_target"] = NO_TIME
    for field in ("now", "latest", "recent_claims"):
        head["clock"][field] = NO_TIME
    head["sample"][["share", "least_share", "sure_share"]] = 1


def set_limits(state: State, settings: MonitorSettings) -> None:
    state.join.head["max_wait"] = settings.max_wait_millis if settings.max_wait else NO_TIME
    state.join.head["max_waiting"] = settings.max_waiting
    state.keys.head["max_keys"] = settings.max_keys


@kernel
def has_room_for_any_step(state: State) -> bool:
    join, streams, use = state.join, state.streams, state.streams.arena.use[0]
    models = len(state.models.rows)
    windows = _WINDOWS_PER_LABEL * models * len(state.plans)
    return (
        has_room(join.ids)
        and has_room(state.keys.table)
        and join.head[0].rows.used < len(join.served)
        and join.head[0].advice_rows.used < len(join.advice)
        and use.used + windows * use.longest_due <= len(streams.arena.nodes)
        and streams.head[0].rows + models <= len(streams.key_models)
        and streams.head[0].phases + len(streams.shared) * LONG_SEASON <= len(streams.phases)
    )


def with_room(state: State) -> State:
    """The same state, in arrays long enough for any next step."""
    join, keys, streams, models = state.join, state.keys, state.streams, len(state.models.rows)
    join = _with_length(join, slots_in_use(join.ids) + SPARE_SLOTS, "entries")
    rows, advice_rows = (join.head[name]["used"][0] + 1 for name in ("rows", "advice_rows"))
    join = _with_length(join, rows, "spare_rows", "served", "issued")
    join = _with_length(join, advice_rows, "spare_advice_rows", "estimates", "advice")
    slots, head = slots_in_use(keys.table) + SPARE_SLOTS, streams.head[0]
    keys = _with_length(keys, slots, "rows", "tallies")
    streams = _with_length(streams, slots, "calibrations", "allotments", "summaries")
    streams = _with_length(streams, head["rows"] + models, "key_models", "key_levels")
    phases = head["phases"] + len(streams.shared) * LONG_SEASON
    streams = _with_length(streams, phases, "recent", "phases")
    if len(streams.signals) < SIGNALS_PER_PHASE * len(streams.phases):
        signals = resized(streams.signals, SIGNALS_PER_PHASE * len(streams.phases))
        streams = streams._replace(signals=signals)
    arena, use = streams.arena, streams.arena.use[0]
    needed = use["used"] + _WINDOWS_PER_LABEL * models * len(state.plans) * use["longest_due"]
    if needed > len(arena.nodes):
        arena = _with_length(arena._replace(nodes=arena.nodes[: use["used"]]), needed, "nodes")
    return state._replace(
        join=join._replace(ids=resized_table(join.ids, len(join.entries))),
        keys=keys._replace(table=resized_table(keys.table, len(keys.rows))),
        streams=streams._replace(arena=arena),
    )


def with_blank_models(state: State, slots: list[int]) -> State:
    """The same state, with nothing known of the models in these slots, which may be new ones."""
    join, keys, streams, models = state.join, state.keys, state.streams, state.models
    if (count := max(slots, default=-1) + 1) > len(models.rows):
        join = _with_models(join, count, "issued", "estimates", "advice")
        streams = _with_models(streams, count, "calibrations", "allotments", "summaries")
        by_model = ["pools", "laws"]
        by_model += ["shared", "shared_levels"] * bool(state.plans["method"][0] == ADAPTIVE)
        longer = {name: resized(getattr(streams, name), count) for name in by_model}
        streams, models = (
            streams._replace(**longer),
            models._replace(rows=resized(models.rows, count)),
        )
    for slot in slots:
        if slot < len(state.models.rows):
            join.issued["is_issued"][: join.head["rows"]["used"][0], slot] = False
            reset_model(streams, slot)
        keys.rows["champion"][keys.rows["champion"] == slot] = NO_MODEL
        models.rows[slot] = 0
        models.rows["last_seen"][slot] = models.head["predictions"][0]
    return state._replace(join=join, streams=streams, models=models)


def _with_length(arrays: Any, least: int, *names: str) -> Any:
    if len(getattr(arrays, names[0])) >= least:
        return arrays
    length = least + least // 2 + 16
    return arrays._replace(**{name: resized(getattr(arrays, name), length) for name in names})


def _with_models(arrays: Any, models: int, *names: str) -> Any:
    for name in names:
        array = getattr(arrays, name)
        wider = np.zeros((len(array), models, *array.shape[2:]), array.dtype)
        opaque = f"V{array.itemsize}"  # NumPy would copy field by field
        wider.view(opaque)[:, : array.shape[1]] = array.view(opaque)
        arrays = arrays._replace(**{name: wider})
    return arrays
