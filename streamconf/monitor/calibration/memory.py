"""The arrays that hold a `Monitor`'s state. They grow with use, since kernels allocate nothing."""

from typing import Any, NamedTuple

import numpy as np

from streamconf.arrays import Records, resized
from streamconf.compiled import kernel
from streamconf.intervals.adaptive.method import AdaptiveState, Advice
from streamconf.intervals.calibration import Calibration, RecentLabels
from streamconf.intervals.issued import Issued
from streamconf.intervals.plan import Plan, make_plans
from streamconf.intervals.window import GROWTH, Arena, ArenaUse, Node
from streamconf.monitor.calibration.keys import (
    KEY_QUEUES,
    KeyRow,
    Keys,
    KeysHead,
    TallySums,
    reset_model,
)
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


class State(NamedTuple):
    plans: Array[Plan]
    join: Join
    keys: Keys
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
        advice=Advice.zeros(0, 0, levels),
    )
    reset_head(join.head)
    keys = Keys(
        head=KeysHead.zeros(1),
        table=new_table(KEY_QUEUES),
        rows=KeyRow.zeros(1),
        calibrations=Calibration.zeros(1, 0, levels),
        tallies=TallySums.zeros(1, levels),
        adaptive=AdaptiveState.zeros(1),
        recent=RecentLabels.zeros(1),
        arena=Arena(Node.zeros(0), ArenaUse.zeros(1)),
    )
    keys.head[["adaptive_rows", "recent_rows"]] = 1
    keys.rows["champion"], keys.arena.use["longest_due"] = NO_MODEL, GROWTH
    models = Models(ModelsHead.zeros(1), ModelRow.zeros(0))
    state = State(make_plans(settings), join, keys, models, np.zeros(len(Status), np.int64))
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
    join, keys, use = state.join, state.keys, state.keys.arena.use[0]
    streams = 2 * len(state.models.rows)  # a label bears on its key's and on the pool's
    windows = streams * len(state.plans)
    return (
        has_room(join.ids)
        and has_room(keys.table)
        and join.head[0].rows.used < len(join.served)
        and join.head[0].advice_rows.used < len(join.advice)
        and use.used + windows * use.longest_due <= len(keys.arena.nodes)
        and keys.head[0].adaptive_rows + windows <= len(keys.adaptive)
        and keys.head[0].recent_rows + streams <= len(keys.recent)
    )


def with_room(state: State) -> State:
    """The same state, in arrays long enough for any next step."""
    join, keys = state.join, state.keys
    streams = 2 * len(state.models.rows)
    windows, head, use = streams * len(state.plans), keys.head[0], keys.arena.use[0]
    join = _with_length(join, slots_in_use(join.ids) + SPARE_SLOTS, "entries")
    rows, advice_rows = (join.head[name]["used"][0] + 1 for name in ("rows", "advice_rows"))
    join = _with_length(join, rows, "spare_rows", "served", "issued")
    join = _with_length(join, advice_rows, "spare_advice_rows", "advice")
    keys = _with_length(
        keys, slots_in_use(keys.table) + SPARE_SLOTS, "rows", "calibrations", "tallies"
    )
    keys = _with_length(keys, head["adaptive_rows"] + windows, "adaptive")
    keys = _with_length(keys, head["recent_rows"] + streams, "recent")
    arena = keys.arena
    if (needed := use["used"] + windows * use["longest_due"]) > len(arena.nodes):
        arena = _with_length(arena._replace(nodes=arena.nodes[: use["used"]]), needed, "nodes")
    return state._replace(
        join=join._replace(ids=resized_table(join.ids, len(join.entries))),
        keys=keys._replace(table=resized_table(keys.table, len(keys.rows)), arena=arena),
    )


def with_blank_models(state: State, slots: list[int]) -> State:
    """The same state, with nothing known of the models in these slots, which may be new ones."""
    join, keys, models = state.join, state.keys, state.models
    if (count := max(slots, default=0) + 1) > len(models.rows):
        join = join._replace(issued=_wider(join.issued, count), advice=_wider(join.advice, count))
        keys = keys._replace(calibrations=_wider(keys.calibrations, count))
        models = models._replace(rows=resized(models.rows, count))
    for slot in slots:
        if slot < len(state.models.rows):
            join.issued["is_issued"][: join.head["rows"]["used"][0], slot] = False
        reset_model(keys, slot)
        keys.rows["champion"][keys.rows["champion"] == slot] = NO_MODEL
        models.rows[slot] = 0
        models.rows["last_seen"][slot] = models.head["predictions"][0]
    return state._replace(join=join, keys=keys, models=models)


def _with_length(arrays: Any, least: int, *names: str) -> Any:
    if len(getattr(arrays, names[0])) >= least:
        return arrays
    length = least + least // 2 + 16
    return arrays._replace(**{name: resized(getattr(arrays, name), length) for name in names})


def _wider(array: Records, models: int) -> Any:
    wider = np.zeros((len(array), models, array.shape[2]), array.dtype)
    opaque = f"V{array.itemsize}"  # NumPy would copy field by field
    wider.view(opaque)[:, : array.shape[1]] = array.view(opaque)
    return wider
