"""The arrays of a snapshot: which are stored, and what is checked before a kernel trusts them.

Facts are kept exactly from release to release. What the adaptive method has learned is stored with
its revision, and another revision rebuilds it from the facts.
"""

from operator import attrgetter
from typing import Any

import numpy as np

from streamconf.arrays import resized
from streamconf.intervals.adaptive.method import AdaptiveState, Advice
from streamconf.intervals.calibration import RECENT_LABELS
from streamconf.intervals.issued import Issued
from streamconf.intervals.window import require_windows
from streamconf.monitor.calibration.keys import rebuild_all
from streamconf.monitor.calibration.memory import State
from streamconf.monitor.join.table import indexed_table, require_table, slots_in_use
from streamconf.monitor.join.waiting import CORRECTABLE, PROVISIONAL, WAITING
from streamconf.monitor.outcomes import NO_MODEL
from streamconf.snapshots import Arrays, require_arrays, require_within

_HEADS = (
    *("models.head", "join.head", "join.ids.queues", "join.ids.use"),
    *("keys.head", "keys.table.queues", "keys.table.use", "keys.arena.use"),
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
    if not is_same_revision:
        stored["keys.adaptive"] = AdaptiveState.zeros(*shapes["keys.adaptive"])
        stored["join.advice"] = Advice.zeros(*shapes["join.advice"])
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
    if not is_same_revision:
        join.issued["has_advice"] = False
        scratch = Issued.zeros(RECENT_LABELS), Advice.zeros(RECENT_LABELS)
        rebuild_all(state.plans, state.keys, *scratch)
    return state


def _shapes(state: State, models: int) -> dict[str, tuple[int, ...]]:
    """Those of the stored arrays, which follow from the heads."""
    join, keys, levels = state.join, state.keys, len(state.plans)
    ids, slots = slots_in_use(join.ids), slots_in_use(keys.table)
    (rows, spare), (advice_rows, spare_advice) = join.head[["rows", "advice_rows"]].item()
    return {path: attrgetter(path)(state).shape for path in _HEADS} | {
        "statuses": state.statuses.shape,
        "models.rows": (models,),
        "join.ids.slots": (ids,),
        "join.entries": (ids,),
        "join.spare_rows": (spare,),
        "join.served": (rows, levels),
        "join.issued": (rows, models, levels),
        "join.spare_advice_rows": (spare_advice,),
        "join.advice": (advice_rows, models, levels),
        "keys.table.slots": (slots,),
        "keys.rows": (slots,),
        "keys.calibrations": (slots, models, levels),
        "keys.tallies": (slots, levels),
        "keys.adaptive": (keys.head["adaptive_rows"].item(),),
        "keys.recent": (keys.head["recent_rows"].item(),),
        "keys.arena.nodes": (keys.arena.use["used"].item(),),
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
    require_within("advice rows", join.entries["advice_row"][is_unlearned], len(join.advice))
    require_within("spare advice rows", join.spare_advice_rows, len(join.advice))
    for field in ("earlier_forecast", "later_forecast"):
        require_within("moments", join.entries[field], len(join.entries))
    for field, end in (("row", len(join.served)), ("key_slot", len(keys.rows)), ("model", models)):
        require_within("waiting predictions", join.entries[field][waiting], end)
    require_within("spare rows", join.spare_rows, len(join.served))
    require_within("champions", keys.rows["champion"], models, NO_MODEL)
    require_within("adaptive rows", keys.calibrations["adaptive_row"], len(keys.adaptive))
    require_within("recent labels", keys.calibrations["recent_row"], len(keys.recent))
    require_windows(keys.calibrations["window"], state.plans["window"], len(keys.arena.nodes))
