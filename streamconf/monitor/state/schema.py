"""The arrays of a snapshot: which are stored, and what is checked before a kernel trusts them.

Facts are kept exactly from release to release. What the adaptive method has learned is stored with
its revision, and another revision rebuilds it from the facts.
"""

from operator import attrgetter
from typing import Any

import numpy as np

from streamconf.arrays import resized
from streamconf.intervals.adaptive.state import LONG_SEASON, SHORT_SEASON, SIGNALS_PER_PHASE
from streamconf.intervals.calibration import Calibration
from streamconf.intervals.plan import ADAPTIVE
from streamconf.intervals.recent import forget_regressions, new_scratch, passes_for, restore_trust
from streamconf.intervals.window import nodes_for_window, require_windows
from streamconf.monitor.calibration.memory import State
from streamconf.monitor.calibration.streams import BLANK, KEYS_WITH_LONG_SEASONS, relearn_all
from streamconf.monitor.join.table import indexed_table, require_table, slots_in_use
from streamconf.monitor.join.waiting import CORRECTABLE, PROVISIONAL, WAITING
from streamconf.monitor.outcomes import NO_MODEL
from streamconf.snapshots import Arrays, require_arrays, require_within

_HEADS = (
    *("models.head", "join.head", "join.ids.queues", "join.ids.use"),
    *("keys.head", "keys.table.queues", "keys.table.use", "streams.head", "streams.arena.use"),
)
_LEARNED = (
    *("join.estimates", "join.advice", "streams.shared", "streams.shared_levels"),
    *("streams.summaries", "streams.key_models", "streams.key_levels"),
    *("streams.phases", "streams.signals"),
)


def stored_arrays(state: State) -> Arrays:
    """The parts of the state that are in use and cannot be derived, by their path in `State`."""
    shapes = _shapes(state, len(state.models.rows))
    return {path: attrgetter(path)(state)[: shape[0]] for path, shape in shapes.items()}


def loaded_state(blank: State, stored: Arrays, models: int, is_same_revision: bool) -> State:
    """The state that `stored_arrays` described. `blank` is a new one under the same settings."""
    heads = {path: attrgetter(path)(blank) for path in _HEADS}
    require_arrays(stored, {path: (head.dtype, head.shape) for path, head in heads.items()})
    shapes = _shapes(_with_arrays(blank, {path: stored[path] for path in _HEADS}), models)
    for path in () if is_same_revision else _LEARNED:
        stored[path] = np.zeros(shapes[path], attrgetter(path)(blank).dtype)
    expected = {path: (attrgetter(path)(blank).dtype, shape) for path, shape in shapes.items()}
    require_arrays(stored, expected)
    loaded: State = _with_arrays(blank, {path: stored[path] for path in shapes})
    _require_indices(loaded)
    join, keys = loaded.join, loaded.keys
    join = join._replace(
        spare_rows=resized(join.spare_rows, len(join.served)),
        spare_advice_rows=resized(join.spare_advice_rows, len(join.advice)),
    )
    state = loaded._replace(
        join=join._replace(ids=indexed_table(*join.ids[:3])),
        keys=keys._replace(table=indexed_table(*keys.table[:3])),
    )
    is_adaptive = state.plans["method"][0] == ADAPTIVE
    return _rebuilt(state) if is_adaptive and not is_same_revision else state


def _rebuilt(state: State) -> State:
    """Learn again from each key's recent labels. The windows and the debts are facts, and stay."""
    streams, scratch, windows = state.streams, new_scratch(len(state.plans)), state.plans["window"]
    room = len(state.models.rows) * sum(map(nodes_for_window, windows.tolist()))
    nodes = resized(streams.arena.nodes, len(streams.arena.nodes) + room)
    streams = streams._replace(arena=streams.arena._replace(nodes=nodes))
    state.join.issued["has_advice"] = False
    calibrations = streams.calibrations, streams.pools.view(Calibration.dtype)
    debts = [each[["lower_debt", "upper_debt"]].copy() for each in calibrations]
    is_keyless = state.keys.rows["is_keyless"].copy()
    labels = streams.allotments["recent"]["count"].sum(0).max(initial=0)
    for left in reversed(range(passes_for(int(labels)))):
        forget_regressions(streams.shared, streams.key_models)
        relearn_all(state.plans, streams, is_keyless, scratch, left == 0)
    for each, owed in zip(calibrations, debts, strict=True):
        each[["lower_debt", "upper_debt"]] = owed
    restore_trust(streams.shared_levels, streams.pools["raw"])
    streams.summaries["issued"] += state.keys.rows["waiting"][:, None]
    return state._replace(streams=streams)


def _shapes(state: State, models: int) -> dict[str, tuple[int, ...]]:
    """Those of the stored arrays, which follow from the heads."""
    join, keys, levels = state.join, state.keys, len(state.plans)
    ids, slots = slots_in_use(join.ids), slots_in_use(keys.table)
    (rows, spare), (advice_rows, spare_advice) = join.head[["rows", "advice_rows"]].item()
    allotted, phases = state.streams.head.item()
    shared = models if state.plans["method"][0] == ADAPTIVE else 0
    return {path: attrgetter(path)(state).shape for path in _HEADS} | {
        "statuses": state.statuses.shape,
        "models.rows": (models,),
        "join.ids.slots": (ids,),
        "join.entries": (ids,),
        "join.spare_rows": (spare,),
        "join.served": (rows, levels),
        "join.issued": (rows, models, levels),
        "join.spare_advice_rows": (spare_advice,),
        "join.estimates": (advice_rows, models),
        "join.advice": (advice_rows, models, levels),
        "keys.table.slots": (slots,),
        "keys.rows": (slots,),
        "keys.tallies": (slots, levels),
        "streams.arena.nodes": (state.streams.arena.use["used"].item(),),
        "streams.calibrations": (slots, models, levels),
        "streams.allotments": (slots, models),
        "streams.recent": (phases,),
        "streams.pools": (models, levels),
        "streams.laws": (models,),
        "streams.shared": (shared,),
        "streams.shared_levels": (shared, levels),
        "streams.summaries": (slots, models),
        "streams.key_models": (allotted,),
        "streams.key_levels": (allotted, levels),
        "streams.phases": (phases,),
        "streams.signals": (SIGNALS_PER_PHASE * phases,),
    }


def _with_arrays(parent: Any, arrays: Arrays) -> Any:
    for path, array in arrays.items():
        name, _, rest = path.partition(".")
        child = _with_arrays(getattr(parent, name), {rest: array}) if rest else array
        parent = parent._replace(**{name: child})
    return parent


def _require_indices(state: State) -> None:
    join, keys, models = state.join, state.keys, len(state.models.rows)
    require_table("ids", join.ids)
    require_table("keys", keys.table)
    is_unlearned = np.isin(join.ids.slots["queue"], (WAITING, PROVISIONAL))
    [waiting] = np.nonzero(is_unlearned | (join.ids.slots["queue"] == CORRECTABLE))
    advice_rows = len(join.advice) if join.head["has_advice"][0] else 1
    require_within("advice rows", join.entries["advice_row"][is_unlearned], advice_rows)
    require_within("spare advice rows", join.spare_advice_rows, len(join.advice))
    for field in ("earlier_forecast", "later_forecast"):
        require_within("moments", join.entries[field], len(join.entries))
    for field, end in (("row", len(join.served)), ("key_slot", len(keys.rows)), ("model", models)):
        require_within("waiting predictions", join.entries[field][waiting], end)
    require_within("spare rows", join.spare_rows, len(join.served))
    require_within("champions", keys.rows["champion"], models, NO_MODEL)
    streams, allotments = state.streams, state.streams.allotments
    require_within("allotments", allotments["row"], len(streams.key_models))
    is_long = np.arange(len(allotments))[:, None] <= KEYS_WITH_LONG_SEASONS
    lengths = np.where(is_long, LONG_SEASON, SHORT_SEASON) * (allotments["row"] != BLANK)
    require_within("allotments", allotments["start"], len(streams.phases) - lengths + 1)
    for calibrations in (streams.calibrations, streams.pools["raw"], streams.pools["sized"]):
        require_windows(calibrations["window"], state.plans["window"], len(streams.arena.nodes))
