"""A `Monitor`'s choice of model: it feeds losses to the contests, and ranks models by them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamconf.arrays import Floats
from streamconf.compiled import Records
from streamconf.monitor.contest import Contest
from streamconf.monitor.keys import WHOLE_STREAM
from streamconf.monitor.models import NO_MODEL
from streamconf.monitor.records import ModelSet
from streamconf.monitor.settings import LOSSES, MAX_MODELS, MonitorSettings
from streamconf.monitor.step import State
from streamconf.selection.rolling import RollingCVC

_NEVER = 2**62


class Choosing:
    def __init__(self, settings: MonitorSettings) -> None:
        self.settings = settings
        self.names: list[str] = []
        """Of the model in each slot."""
        self._preferred: list[str] = []
        self._contests: dict[int, Contest] = {}  # by key slot
        self._serials: dict[int, int] = {}  # of the key that each contest is about

    def publish(self, state: State) -> None:
        """Tell the kernel the settings, whom to serve, and when to stop for the next test."""
        settings, head = self.settings, state.models.head
        head["loss"], head["quantile"] = LOSSES.index(settings.loss), settings.quantile
        head["is_per_key"], head["is_pinned"] = settings.per_key_models, settings.pin in self.names
        stream = self._contests.get(WHOLE_STREAM)
        until_test = stream.rolling.rows_until_test if stream else 1
        head["until_test"] = until_test if settings.is_leader else _NEVER
        order = dict.fromkeys([settings.pin, *self._preferred, *self.names])
        ranks = {name: rank for rank, name in enumerate(order)}
        state.models.rows["rank"] = [ranks[name] for name in self.names]

    def take(self, state: State, outcomes: Records, losses: Floats) -> list[tuple[int, ModelSet]]:
        """Take the rows up to a stop of the kernel. Returns changes, each with its key's slot."""
        [rows], changes = outcomes["has_losses"].nonzero(), []
        if not len(rows):
            return []
        if self.settings.is_leader:
            changes += [(WHOLE_STREAM, each) for each in self.hear(self.names, losses[rows])]
            self.publish(state)
        if self.settings.per_key_models:
            by_key = defaultdict(list)
            keys = outcomes[["key_slot", "key_serial"]][rows].tolist()
            for row, key in zip(rows.tolist(), keys, strict=True):
                by_key[key].append(row)
            for (slot, serial), own in by_key.items():
                if slot != WHOLE_STREAM and serial == state.keys.rows["serial"][slot]:
                    changes += [(slot, each) for each in self._take_key(state, slot, losses[own])]
        return changes

    def hear(self, names: Sequence[str], losses: Floats) -> Iterator[ModelSet]:
        """Take losses for the whole stream, from this partition or another."""
        for change in self._run(WHOLE_STREAM, names, losses):
            self.follow(change)
            yield change

    def follow(self, model_set: ModelSet) -> None:
        # Earlier champions come next, so that withdrawing a model brings back the one before.
        preferred = dict.fromkeys([model_set.champion, *model_set.members, *self._preferred])
        self._preferred = list(preferred)[:MAX_MODELS]

    def standing(self, state: State, slot: int) -> ModelSet | None:
        contest = self._contests.get(slot)
        is_current = self._serials.get(slot, 0) == state.keys.rows["serial"][slot]
        return (
            contest.standing(self.settings) if contest and contest.champion and is_current else None
        )

    def champions(self) -> set[str]:
        of_keys = (contest.champion for contest in self._contests.values())
        return set(
            filter(None, [self.settings.pin, *(self._preferred or self.names)[:1], *of_keys])
        )

    @property
    def champion_changes(self) -> int:
        return stream.champion_changes if (stream := self._contests.get(WHOLE_STREAM)) else 0

    def stored(self) -> tuple[dict[str, Any], dict[str, Records]]:
        contests = []
        arrays: dict[str, Records] = {}
        for slot, contest in sorted(self._contests.items()):
            facts, own = contest.stored()
            contests.append([slot, self._serials.get(slot, 0), facts, list(own)])
            arrays |= {f"contest/{slot}/{name}": array for name, array in own.items()}
        return {"names": self.names, "preferred": self._preferred, "contests": contests}, arrays

    def load(self, facts: Mapping[str, Any], arrays: Mapping[str, Records]) -> None:
        self.names, self._preferred = facts["names"], facts["preferred"]
        for slot, serial, stored, names in facts["contests"]:
            own = {name: arrays[f"contest/{slot}/{name}"] for name in names}
            self._contests[slot], self._serials[slot] = Contest.from_stored(stored, own), serial

    def _take_key(self, state: State, slot: int, losses: Floats) -> list[ModelSet]:
        key = state.keys.rows[slot]
        if self._serials.get(slot) != key["serial"]:
            self._contests.pop(slot, None)
            self._serials[slot] = int(key["serial"])
        changes = list(self._run(slot, self.names, losses))
        contest = self._contests[slot]
        key["until_test"] = contest.rolling.rows_until_test
        champion = contest.champion
        key["champion"] = self.names.index(champion) if champion in self.names else NO_MODEL
        return changes

    def _run(self, slot: int, names: Sequence[str], losses: Floats) -> Iterator[ModelSet]:
        settings = self.settings
        if slot not in self._contests:
            rolling = RollingCVC(list(names), settings.model_window, settings.model_alpha)
            self._contests[slot] = Contest(rolling)
        contest = self._contests[slot]
        while len(losses):
            due = contest.rolling.rows_until_test
            contest.take(names, losses[:due])
            losses = losses[due:]
            incumbent = next(name for name in (*self._preferred, *self.names, *names))
            if change := contest.review(settings, incumbent):
                yield change
