"""A `Monitor`'s choice of model: it passes losses to the comparisons, and ranks models by them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from streamconf.arrays import Floats, Records
from streamconf.monitor.champion.comparison import ModelComparison
from streamconf.monitor.champion.models import Models
from streamconf.monitor.outcomes import NO_MODEL, WHOLE_STREAM
from streamconf.monitor.records import ModelSet
from streamconf.monitor.settings import LOSSES, MAX_MODELS, MonitorSettings
from streamconf.selection.rolling import RollingCVC

_NEVER = 2**62


class ModelSelector:
    def __init__(self, settings: MonitorSettings) -> None:
        self.settings = settings
        self.names: list[str] = []
        """Of the model in each slot."""
        self._preferred: list[str] = []
        self._comparisons: dict[int, ModelComparison] = {}  # by key slot
        self._serials: dict[int, int] = {}  # of the key that each comparison is about

    def publish(self, models: Models) -> None:
        """Tell the kernel the settings, whom to serve, and when to stop for the next test."""
        settings, head = self.settings, models.head
        head["loss"], head["quantile"] = LOSSES.index(settings.loss), settings.quantile
        head["is_per_key"], head["is_pinned"] = settings.per_key_models, settings.pin in self.names
        stream = self._comparisons.get(WHOLE_STREAM)
        until_test = stream.rolling.rows_until_test if stream else 1
        head["until_test"] = until_test if settings.is_leader else _NEVER
        order = dict.fromkeys([settings.pin, *self._preferred, *self.names])
        ranks = {name: rank for rank, name in enumerate(order)}
        models.rows["rank"] = [ranks[name] for name in self.names]

    def take(
        self, models: Models, keys: Records, outcomes: Records, losses: Floats
    ) -> list[tuple[int, ModelSet]]:
        """Take the rows up to a stop of the kernel. Returns changes, each with its key's slot."""
        [rows], changes = outcomes["has_losses"].nonzero(), []
        if not len(rows):
            return []
        if self.settings.is_leader:
            changes += [(WHOLE_STREAM, each) for each in self.compare(self.names, losses[rows])]
            self.publish(models)
        if self.settings.per_key_models:
            by_key = defaultdict(list)
            owners = outcomes[["key_slot", "key_serial"]][rows].tolist()
            for row, key in zip(rows.tolist(), owners, strict=True):
                by_key[key].append(row)
            for (slot, serial), own in by_key.items():
                if slot != WHOLE_STREAM and serial == keys["serial"][slot]:
                    changes += [(slot, each) for each in self._take_key(keys, slot, losses[own])]
        return changes

    def compare(self, names: Sequence[str], losses: Floats) -> Iterator[ModelSet]:
        """Take losses for the whole stream, from this shard or another."""
        for change in self._run(WHOLE_STREAM, names, losses):
            self.follow(change)
            yield change

    def follow(self, model_set: ModelSet) -> None:
        # Earlier champions come next, so that withdrawing a model brings back the one before.
        preferred = dict.fromkeys([model_set.champion, *model_set.members, *self._preferred])
        self._preferred = list(preferred)[:MAX_MODELS]

    def model_set(self, keys: Records, slot: int) -> ModelSet | None:
        comparison = self._comparisons.get(slot)
        is_current = self._serials.get(slot, 0) == keys["serial"][slot]
        return (
            comparison.model_set(self.settings)
            if comparison and comparison.champion and is_current
            else None
        )

    def champions(self) -> set[str]:
        of_keys = (comparison.champion for comparison in self._comparisons.values())
        return set(
            filter(None, [self.settings.pin, *(self._preferred or self.names)[:1], *of_keys])
        )

    @property
    def champion_changes(self) -> int:
        return stream.champion_changes if (stream := self._comparisons.get(WHOLE_STREAM)) else 0

    def stored(self) -> tuple[dict[str, Any], dict[str, Records]]:
        comparisons = []
        arrays: dict[str, Records] = {}
        for slot, comparison in sorted(self._comparisons.items()):
            facts, own = comparison.stored()
            comparisons.append([slot, self._serials.get(slot, 0), facts, list(own)])
            arrays |= {f"comparison/{slot}/{name}": array for name, array in own.items()}
        return {
            "names": self.names,
            "preferred": self._preferred,
            "comparisons": comparisons,
        }, arrays

    def load(self, facts: Mapping[str, Any], arrays: Mapping[str, Records]) -> None:
        self.names, self._preferred = facts["names"], facts["preferred"]
        for slot, serial, stored, names in facts["comparisons"]:
            own = {name: arrays[f"comparison/{slot}/{name}"] for name in names}
            self._comparisons[slot], self._serials[slot] = (
                ModelComparison.from_stored(stored, own),
                serial,
            )

    def _take_key(self, keys: Records, slot: int, losses: Floats) -> list[ModelSet]:
        key = keys[slot]
        if self._serials.get(slot) != key["serial"]:
            self._comparisons.pop(slot, None)
            self._serials[slot] = int(key["serial"])
        changes = list(self._run(slot, self.names, losses))
        comparison = self._comparisons[slot]
        key["until_test"] = comparison.rolling.rows_until_test
        champion = comparison.champion
        key["champion"] = self.names.index(champion) if champion in self.names else NO_MODEL
        return changes

    def _run(self, slot: int, names: Sequence[str], losses: Floats) -> Iterator[ModelSet]:
        settings = self.settings
        if slot not in self._comparisons:
            rolling = RollingCVC(list(names), settings.model_window, settings.model_alpha)
            self._comparisons[slot] = ModelComparison(rolling)
        comparison = self._comparisons[slot]
        while len(losses):
            due = comparison.rolling.rows_until_test
            comparison.take(names, losses[:due])
            losses = losses[due:]
            incumbent = next(name for name in (*self._preferred, *self.names, *names))
            if change := comparison.review(settings, incumbent):
                yield change
