"""The confidence set and the champion of one key, or of the whole stream."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamconf.arrays import Floats, Records
from streamconf.monitor.records import ModelSet
from streamconf.monitor.settings import MAX_MODELS, MonitorSettings
from streamconf.selection.rolling import RollingCVC


class ModelComparison:
    def __init__(self, rolling: RollingCVC) -> None:
        self.rolling = rolling
        self._silent_for = dict.fromkeys(rolling.names, 0)  # labels
        self._announced: tuple[str, ...] = ()
        self._tests_reviewed = self.champion_changes = 0
        self.champion: str | None = None

    def take(self, names: Sequence[str], losses: Floats) -> None:
        """Add rows, no more than are left until the next test. A model joins at its first loss."""
        is_known = ~np.isnan(losses)
        firsts, has_loss = is_known.argmax(axis=0).tolist(), is_known.sum(axis=0).tolist()
        joining = [
            (first, column)
            for column, first in enumerate(firsts)
            if has_loss[column] and names[column] not in self._silent_for
        ]
        start = 0
        for first, column in sorted(joining)[: MAX_MODELS - len(self._silent_for)]:
            self._update(names, losses[start:first])
            self.rolling.add(names[column])
            self._silent_for[names[column]], start = 0, first
        self._update(names, losses[start:])
        trailing = is_known[::-1].argmax(axis=0).tolist()
        gaps = {name: gap for name, gap, was in zip(names, trailing, has_loss, strict=True) if was}
        for name, silence in self._silent_for.items():
            self._silent_for[name] = gaps.get(name, silence + len(losses))

    def review(self, settings: MonitorSettings, incumbent: str) -> ModelSet | None:
        """After a test: drop silent models, choose the champion, and describe any change."""
        if self.rolling.tests == self._tests_reviewed:
            return None
        self._tests_reviewed = self.rolling.tests
        for name, silence in list(self._silent_for.items()):
            if silence >= settings.model_window and len(self._silent_for) > 1:
                self.rolling.remove(name)
                del self._silent_for[name]
        members, before = self._members(settings), self._announced
        holder = self.champion or incumbent
        self.champion = holder if holder in members else members[0]
        if settings.pin in self._silent_for:
            self.champion = settings.pin
        self._announced, is_replaced = members, self.champion != holder
        self.champion_changes += is_replaced
        if set(members) == set(before) and not is_replaced:
            return None
        model_set = self.model_set(settings)
        model_set.added = tuple(name for name in members if name not in before)
        model_set.removed = tuple(name for name in before if name not in members)
        model_set.previous_champion = holder if is_replaced else None
        return model_set

    def model_set(self, settings: MonitorSettings) -> ModelSet:
        names = self.rolling.names
        return ModelSet(
            time=None,
            key=None,
            members=self._members(settings),
            added=(),
            removed=(),
            champion=str(self.champion),
            previous_champion=None,
            pvalues=dict(zip(names, self.rolling.pvalues.tolist(), strict=True)),
            mean_losses=dict(zip(names, self.rolling.mean_losses.tolist(), strict=True)),
        )

    def stored(self) -> tuple[dict[str, Any], dict[str, Records]]:
        facts, arrays = self.rolling.stored()
        return {
            "rolling": facts,
            "silent_for": self._silent_for,
            "announced": self._announced,
            "champion": self.champion,
            "champion_changes": self.champion_changes,
        }, arrays

    @classmethod
    def from_stored(cls, facts: Mapping[str, Any], arrays: dict[str, Records]) -> Self:
        comparison = cls(RollingCVC.from_stored(facts["rolling"], arrays))
        comparison._silent_for, comparison._announced = (
            facts["silent_for"],
            tuple(facts["announced"]),
        )
        comparison.champion, comparison.champion_changes = (
            facts["champion"],
            facts["champion_changes"],
        )
        comparison._tests_reviewed = comparison.rolling.tests
        return comparison

    def _update(self, names: Sequence[str], losses: Floats) -> None:
        compared = list(self.rolling.names)
        if compared != names:
            columns = [names.index(name) if name in names else -1 for name in compared]
            losses = np.column_stack([losses, np.full(len(losses), np.nan)])[:, columns]
        if len(losses):
            self.rolling.update(losses)

    def _members(self, settings: MonitorSettings) -> tuple[str, ...]:
        """The simplest first, and among equals the least loss."""
        losses = dict(zip(self.rolling.names, self.rolling.mean_losses.tolist(), strict=True))

        def preference(name: str) -> tuple[float, float]:
            return settings.complexity.get(name, math.inf), losses[name]

        return tuple(sorted(self.rolling.members, key=preference))
