"""The name of the key in each slot. Within one batch, a slot can pass from key to key."""

from streamconf.compiled import Records
from streamconf.monitor.batch import Batch


class KeyNames:
    """The names during one batch. It brings `held` up to the end of that batch."""

    def __init__(self, held: dict[int, str | None], batch: Batch, outcomes: Records) -> None:
        self._held = held
        self._replaced: dict[int, list[tuple[int, str | None]]] = {}
        [rows] = outcomes["is_new_key"].nonzero()
        if not len(rows):
            return
        names = [batch.keys[code] for code in batch.events["key"][rows].tolist()]
        outcomes["has_key"][rows] = [name is not None for name in names]
        slots = outcomes["key_slot"][rows].tolist()
        for row, slot, name in zip(rows.tolist(), slots, names, strict=True):
            if slot in held:
                self._replaced.setdefault(slot, []).append((row, held[slot]))
            held[slot] = name

    def before(self, row: int, slot: int) -> str | None:
        """The slot's key just before this row."""
        former = (name for end, name in self._replaced.get(slot, ()) if end >= row)
        return next(former, self._held.get(slot))
