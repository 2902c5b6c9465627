"""Making, growing, saving and loading the arrays that hold a `Monitor`'s state."""

from collections.abc import Mapping

import numpy as np

from streamconf.compiled import Records, grown, resized
from streamconf.intervals.adaptive.learner import LEARNER
from streamconf.intervals.plan import make_plans, nodes_for_plans
from streamconf.intervals.ticket import TICKET
from streamconf.intervals.window import new_arena
from streamconf.monitor.batch import Status
from streamconf.monitor.join import ENTRY, ID_QUEUES, JOIN_HEAD, Join
from streamconf.monitor.keys import CELL, KEY, KEY_QUEUES, KEYS_HEAD, TALLY, Keys, reset_cells
from streamconf.monitor.models import MODEL, MODELS_HEAD, NO_MODEL, Models
from streamconf.monitor.settings import MonitorSettings
from streamconf.monitor.step import State
from streamconf.monitor.table import Table, indexed_table, new_table, resized_table, slots_in_use
from streamconf.times import NO_TIME


def new_state(settings: MonitorSettings) -> State:
    plans, levels = make_plans(settings), len(settings.levels)
    join = Join(
        head=np.zeros(1, JOIN_HEAD),
        ids=new_table(ID_QUEUES),
        entries=np.zeros(1, ENTRY),
        tickets=np.zeros((0, 0, levels), TICKET),
        spare_rows=np.zeros(0, np.int32),
    )
    join.head["clock"] = join.head["recent_times"] = NO_TIME
    keys = Keys(
        head=np.zeros(1, KEYS_HEAD),
        table=new_table(KEY_QUEUES),
        rows=np.zeros(1, KEY),
        cells=np.zeros((1, 0, levels), CELL),
        tallies=np.zeros((1, levels), TALLY),
        learners=np.zeros(1, LEARNER),
        arena=new_arena(0),
    )
    keys.head["key_nodes"], keys.head["learners"] = nodes_for_plans(plans), len(keys.learners)
    keys.rows["champion"] = NO_MODEL
    models = Models(np.zeros(1, MODELS_HEAD), np.zeros(0, MODEL))
    state = State(plans, join, keys, models, np.zeros(len(Status), np.int64))
    set_limits(state, settings)
    return state


def set_limits(state: State, settings: MonitorSettings) -> None:
    state.join.head["max_wait"] = settings.max_wait_millis
    state.join.head["max_waiting"] = settings.max_waiting
    state.keys.head["max_keys"] = settings.max_keys


def with_room(state: State) -> State:
    """The same state, in arrays long enough for any next event."""
    join, keys = state.join, state.keys
    if slots_in_use(join.ids) == len(join.entries):
        size = grown(len(join.entries))
        join = join._replace(ids=resized_table(join.ids, size), entries=resized(join.entries, size))
    if join.head["ticket_rows"][0] == len(join.tickets):
        size = grown(len(join.tickets))
        join = join._replace(
            tickets=resized(join.tickets, size), spare_rows=resized(join.spare_rows, size)
        )
    if slots_in_use(keys.table) == len(keys.rows):
        size = grown(len(keys.rows))
        keys = keys._replace(
            table=resized_table(keys.table, size),
            rows=resized(keys.rows, size),
            cells=resized(keys.cells, size),
            tallies=resized(keys.tallies, size),
        )
    windows = 2 * len(state.models.rows)
    needed = int(keys.head["learners"][0]) + windows * len(state.plans)
    if needed > len(keys.learners):
        keys = keys._replace(learners=resized(keys.learners, grown(needed)))
    used = int(keys.arena.use["used"][0])
    needed = used + windows * int(keys.head["key_nodes"][0])
    if needed > len(keys.arena.nodes):
        nodes = resized(keys.arena.nodes[:used], grown(needed))
        keys = keys._replace(arena=keys.arena._replace(nodes=nodes))
    return state._replace(join=join, keys=keys)


def with_blank_model(state: State, slot: int) -> State:
    """The same state, with nothing known of the model in this slot, which may be the next one."""
    join, keys, models = state.join, state.keys, state.models
    if slot == len(models.rows):
        join = join._replace(tickets=_widened(join.tickets))
        keys = keys._replace(cells=_widened(keys.cells))
        models = models._replace(rows=resized(models.rows, slot + 1))
    join.tickets["is_issued"][: join.head["ticket_rows"][0], slot] = False
    reset_cells(keys, slot)
    keys.rows["champion"][keys.rows["champion"] == slot] = NO_MODEL
    models.rows[slot] = 0
    models.rows["last_seen"][slot] = models.head["predictions"][0]
    return state._replace(join=join, keys=keys, models=models)


def _widened(array: Records) -> Records:
    rows, models, levels = array.shape
    wider = np.zeros((rows, models + 1, levels), array.dtype)
    wider[:, :models] = array
    return wider


def stored_arrays(state: State) -> dict[str, Records]:
    """The parts of the state that are in use and cannot be derived."""
    join, keys = state.join, state.keys
    id_slots, key_slots = slots_in_use(join.ids), slots_in_use(keys.table)
    return {
        "statuses": state.statuses,
        "models_head": state.models.head,
        "models": state.models.rows,
        "join_head": join.head,
        **_stored_table("id", join.ids),
        "entries": join.entries[:id_slots],
        "tickets": join.tickets[: join.head["ticket_rows"][0]],
        "spare_rows": join.spare_rows[: join.head["spare_count"][0]],
        "keys_head": keys.head,
        **_stored_table("key", keys.table),
        "keys": keys.rows[:key_slots],
        "cells": keys.cells[:key_slots],
        "learners": keys.learners[: keys.head["learners"][0]],
        "tallies": keys.tallies[:key_slots],
        "nodes": keys.arena.nodes[: keys.arena.use["used"][0]],
    }


def loaded_state(settings: MonitorSettings, stored: Mapping[str, Records]) -> State:
    """The state that `stored_arrays` described."""
    join = Join(
        head=stored["join_head"],
        ids=_loaded_table("id", stored),
        entries=stored["entries"],
        tickets=stored["tickets"],
        spare_rows=resized(stored["spare_rows"], len(stored["tickets"])),
    )
    arena = new_arena(0)._replace(nodes=stored["nodes"])
    arena.use["used"] = len(arena.nodes)
    keys = Keys(
        head=stored["keys_head"],
        table=_loaded_table("key", stored),
        rows=stored["keys"],
        cells=stored["cells"],
        learners=stored["learners"],
        tallies=stored["tallies"],
        arena=arena,
    )
    models = Models(stored["models_head"], stored["models"])
    return State(make_plans(settings), join, keys, models, stored["statuses"])


def _stored_table(name: str, table: Table) -> dict[str, Records]:
    slots = table.slots[: slots_in_use(table)]
    return {f"{name}_slots": slots, f"{name}_queues": table.queues, f"{name}_use": table.use}


def _loaded_table(name: str, stored: Mapping[str, Records]) -> Table:
    return indexed_table(stored[f"{name}_slots"], stored[f"{name}_queues"], stored[f"{name}_use"])
