"""The name of the key in each slot. Within one batch, a slot can pass from key to key."""

from collections import deque

import numpy as np

from streamconf.compiled import Records
from streamconf.monitor.batch import Batch


class KeyNames:
    def __init__(self, held: dict[int, str | None]) -> None:
        self.held = held
        self._arrivals: deque[tuple[int, int, str | None]] = deque()

    def expect(self, batch: Batch, outcomes: Records) -> None:
        """Note the keys that a batch has brought."""
        rows = np.flatnonzero(outcomes["is_new_key"])
        names = [batch.keys[code] for code in batch.events["key"][rows].tolist()]
        outcomes["has_key"][rows] = [name is not None for name in names]
        slots = outcomes["key_slot"][rows].tolist()
        self._arrivals.extend(zip(rows.tolist(), slots, names, strict=True))

    def before(self, row: int, slot: int) -> str | None:
        """The slot's key just before this row. Ask in order of rows."""
        self.advance(row)
        return self.held[slot]

    def advance(self, row: int) -> None:
        while self._arrivals and self._arrivals[0][0] < row:
            _, slot, name = self._arrivals.popleft()
            self.held[slot] = name
