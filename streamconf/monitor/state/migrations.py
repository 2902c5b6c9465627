"""A `Monitor`'s snapshot of format version 1, in the form of version 2."""

from typing import Any

import numpy as np

from streamconf.arrays import Records, resized
from streamconf.compiled import entry_kernel
from streamconf.intervals import migrations as intervals
from streamconf.intervals.adaptive.state import LONG_SEASON, SHORT_SEASON
from streamconf.intervals.calibration import Pool
from streamconf.intervals.recent import RecentLabel
from streamconf.intervals.sizes import SizeLaw
from streamconf.intervals.window import GROWTH, ArenaUse
from streamconf.monitor.alerts.kernel import AlertsHead, AlertTests
from streamconf.monitor.calibration.keys import KeyRow, KeysHead, TallySums
from streamconf.monitor.calibration.memory import State, reset_head
from streamconf.monitor.calibration.streams import (
    BLANK,
    KEYS_WITH_LONG_SEASONS,
    Allotment,
    StreamsHead,
)
from streamconf.monitor.events import Basis, Bounds, Status, key_hashes
from streamconf.monitor.join.sampling import draw
from streamconf.monitor.join.table import indexed_table
from streamconf.monitor.join.waiting import ID_QUEUES, WAITING, JoinEntry, JoinHead
from streamconf.monitor.outcomes import WHOLE_STREAM
from streamconf.monitor.records import key_fields
from streamconf.snapshots import Arrays, Migrations, converted
from streamconf.times import NO_TIME

_UNCHANGED = {
    "models.head": "models_head",
    "models.rows": "models",
    "join.ids.slots": "id_slots",
    "join.ids.use": "id_use",
    "join.spare_rows": "spare_rows",
    "keys.table.slots": "key_slots",
    "keys.table.queues": "key_queues",
    "keys.table.use": "key_use",
    "streams.arena.nodes": "nodes",
}
_RENAMED = {"row": "ticket_row", "advice_row": "ticket_row"}


def _from_version_1(facts: Any, old: Arrays) -> tuple[Any, Arrays]:
    new = {name: old[former] for name, former in _UNCHANGED.items()}
    if facts["settings"]["max_wait"] == "90d":  # the default then, which lost later labels
        facts["settings"]["max_wait"] = None
    new["statuses"] = resized(old["statuses"], len(Status))
    new["alerts.head"] = converted(old["watch_head"], AlertsHead.dtype)
    new["alerts.rows"] = converted(old["watches"], AlertTests.dtype)
    new |= _join(old, facts["settings"]["method"]) | _keys(old, facts["key_names"]) | _streams(old)
    for name in (name for name in old if name.startswith("contest/")):
        new[name.replace("contest", "comparison", 1)] = old[name]
    facts["models"]["comparisons"] = facts["models"].pop("contests")
    facts["revision"], facts["is_migrated"] = intervals.VERSION_1_REVISION, True
    facts["ambiguous_keys"] = [name for _, name in facts["key_names"] if name and "|" in name]
    return facts, new


def _join(old: Arrays, method: str) -> Arrays:
    issued, has_advice = intervals.issued(old.pop("tickets")), method == "adaptive"
    entries = converted(old["entries"], JoinEntry.dtype, _RENAMED)
    waiting = entries[old["id_slots"]["queue"] == WAITING]
    chosen, served = issued[waiting["row"], waiting["model"]], Bounds.zeros(*issued.shape[::2])
    source = np.where(chosen["is_pooled"], Basis.POOLED, Basis.KEY)
    served["basis"][waiting["row"]] = np.where(chosen["is_bounded"], source, Basis.WARMING_UP)
    for field in ("lower", "upper", "is_bounded"):
        served[field][waiting["row"]] = chosen[field]
    entries["advice_row"] *= has_advice
    entries["key_serial"] = old["keys"]["serial"][entries["key_slot"]]
    _draw_all(old["id_slots"]["digest"].copy(), entries)
    return {
        "join.head": _join_head(old["join_head"], has_advice),
        "join.ids.queues": resized(old["id_queues"], ID_QUEUES),
        "join.spare_advice_rows": old["spare_rows"].copy() if has_advice else old["spare_rows"][:0],
        "join.entries": entries,
        "join.served": served,
        "join.issued": issued,
    }


@entry_kernel
def _draw_all(digests: Records, entries: Records) -> None:
    for slot in range(len(entries)):
        entries[slot].draw = draw(digests[slot])


def _join_head(old: Records, has_advice: bool) -> Records:
    head: Records = JoinHead.zeros(1)
    reset_head(head)
    for field in ("expired_predictions", "expired_labels"):
        head[field] = old[field]
    head["rows"], head["has_advice"] = (old["ticket_rows"][0], old["spare_count"][0]), has_advice
    head["advice_rows"] = head["rows"] if has_advice else 0
    clock = head["clock"]
    clock["now"] = clock["latest"] = old["clock"]
    clock["recent_claims"], clock["claims"] = old["recent_times"], old["timed_predictions"]
    clock["support"] = old["timed_predictions"]
    if old["clock"][0] != NO_TIME:
        clock["longest_gap"] = np.clip(np.median(old["recent_times"]) - old["clock"], 0, None)
    return head


def _keys(old: Arrays, names: list[Any]) -> Arrays:
    rows = converted(old["keys"], KeyRow.dtype)
    rows["is_keyless"][[slot for slot, name in names if name is None]] = True
    return {
        "keys.head": converted(old["keys_head"], KeysHead.dtype),
        "keys.rows": rows,
        "keys.tallies": converted(old["tallies"], TallySums.dtype),
    }


def _streams(old: Arrays) -> Arrays:
    """The pool was the calibration of the whole stream's slot."""
    cells = old["cells"]
    calibrations = intervals.calibrations(cells["lane"], old["learners"][cells["learner"]])
    pools, use = Pool.zeros(*cells.shape[1:]), ArenaUse.zeros(1)
    longest = calibrations["window"]["capacity"].max(initial=1)
    use["used"], use["longest_due"] = len(old["nodes"]), GROWTH * (longest + 1)
    pools["raw"], calibrations[WHOLE_STREAM] = calibrations[WHOLE_STREAM], 0
    learners = cells["learner"][..., 0].copy()
    learners[WHOLE_STREAM] = BLANK
    slots, models = learners.nonzero()
    uses, rings = intervals.recent_labels(old["learners"]["history"][learners[slots, models]])
    lengths = np.where(slots <= KEYS_WITH_LONG_SEASONS, LONG_SEASON, SHORT_SEASON)
    starts, recent = np.cumsum(lengths) - lengths, RecentLabel.zeros(lengths.sum())
    recent[starts[:, None] + np.arange(rings.shape[1])] = rings
    allotments = Allotment.zeros(*learners.shape)
    for field, values in (("row", 1 + np.arange(len(slots))), ("start", starts), ("recent", uses)):
        allotments[field][slots, models] = values
    return {
        "streams.head": np.array([(len(slots) + 1, len(recent))], StreamsHead.dtype),
        "streams.arena.use": use,
        "streams.calibrations": calibrations,
        "streams.allotments": allotments,
        "streams.recent": recent,
        "streams.pools": pools,
        "streams.laws": SizeLaw.zeros(len(pools)),
    }


def claim_keys(
    state: State, names: dict[int, str | None], ambiguous: set[str], arriving: list[str | None]
) -> State:
    """Version 1 spelled "a|b" like ("a", "b"). Such a key goes to whichever comes for it first."""
    respelled = {}
    for text in filter(None, arriving):
        first, *others = key_fields(text)
        former = text if others else first
        if former in ambiguous:
            ambiguous.remove(former)
            respelled[former] = text
    if all(former == text for former, text in respelled.items()):
        return state
    table = state.keys.table
    for slot, name in names.items():
        if name in respelled:
            names[slot] = respelled[name]
            table.slots["digest"][slot] = key_hashes([names[slot]])["digest"][0]
    return state._replace(keys=state.keys._replace(table=indexed_table(*table[:3])))


MONITOR_MIGRATIONS: Migrations = {1: _from_version_1}
