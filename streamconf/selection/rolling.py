"""`RollingCVC`: a confidence set of models over the latest rows of a stream."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamconf.arrays import Flags, Floats
from streamconf.errors import InputError, SettingsError
from streamconf.selection import series
from streamconf.selection.blocks import Blocks, announced_set
from streamconf.selection.losses import (
    MOST_MISSING,
    as_numbers,
    checked_alpha,
    checked_names,
    too_absent,
)
from streamconf.settings import whole_number

MOST_MODELS = 200
SMALLEST_WINDOW, LARGEST_WINDOW = 20, 1_000_000
_DRAWS = 1_000
_TESTS_PER_WINDOW = 20


class RollingCVC:
    """The models that the last `window` rows of losses do not show to be worse than another.

    >>> rolling = RollingCVC(["a", "b", "c"])
    >>> errors = np.random.default_rng(0).normal(size=(2_000, 3)) * [1, 1, 1.5]
    >>> rolling.update(errors**2)
    >>> rolling.members
    ['a', 'b']

    Losses may depend on earlier ones. NaN or an infinity stands for a missing prediction.
    """

    def __init__(
        self, names: Iterable[str], window: int = 2000, alpha: float = 0.05, seed: int = 0
    ) -> None:
        self._names = checked_names(names, MOST_MODELS)
        self.window = whole_number("window", window, SMALLEST_WINDOW, LARGEST_WINDOW)
        self.alpha = checked_alpha(alpha)
        self.seed = whole_number("seed", seed, 0, 2**63 - 1)
        self.tests = 0
        """How many tests have been run. It is 0 while there are too few rows."""
        self._block_length = -(-self.window // series.BLOCKS)
        self._span = round(self.window / self._block_length)
        self._step = round(self._span / _TESTS_PER_WINDOW)
        self._quarter = max(self._span // 4, series.FEWEST_BLOCKS)
        self._blocks = Blocks.empty(len(self._names))
        self._buffer = np.empty((self._step * self._block_length, len(self._names)))
        self._buffered = 0
        self._is_member = np.ones(len(self._names), bool)
        self._is_absent = np.zeros(len(self._names), bool)
        self._pvalues: Floats | None = None

    @property
    def names(self) -> list[str]:
        return list(self._names)

    @property
    def members(self) -> list[str]:
        """The announced set, in name order. It is never empty."""
        return [name for name, kept in zip(self._names, self._is_member, strict=True) if kept]

    @property
    def pvalues(self) -> Floats:
        """The latest raw p-values, in name order: 1 for a model with too few rows to test."""
        if self._pvalues is None:  # the announced set does without them
            self._pvalues = self._bootstrap()
        return self._pvalues.copy()

    @property
    def mean_losses(self) -> Floats:
        """In name order, with missing rows charged. Infinite for a model with no block yet."""
        return self._blocks.mean_losses(self._is_absent)

    @property
    def rows_until_test(self) -> int:
        """How many more rows it takes before `members` or `pvalues` can change."""
        return len(self._buffer) - self._buffered

    def update(self, losses: ArrayLike) -> None:
        """Take one row of losses in name order, or many rows."""
        if hasattr(losses, "keys"):
            self._require_name_order(list(losses.keys()))
        rows = as_numbers(losses)
        if rows.ndim not in (1, 2) or rows.shape[-1] != len(self._names):
            if rows.shape == (0,):
                return
            raise InputError(
                f"each row needs {len(self._names)} losses, one per model, "
                f"but the shape given is {rows.shape}"
            )
        if rows.ndim == 1:
            rows = rows[None]
        while len(rows) >= (room := len(self._buffer) - self._buffered):
            self._buffer[self._buffered :] = rows[:room]
            self._buffered, rows = 0, rows[room:]
            if self._blocks.append(self._buffer, self._block_length, self._span):
                self._test()
        self._buffer[self._buffered : self._buffered + len(rows)] = rows
        self._buffered += len(rows)

    def add(self, name: str) -> None:
        """Add a last column. For a quarter of a window it neither joins nor pushes anyone out."""
        self._names = checked_names([*self._names, name], MOST_MODELS)
        self._blocks.add_model(age=-self._step if self._buffered else 0)
        self._buffer = np.pad(self._buffer, ((0, 0), (0, 1)), constant_values=np.nan)
        self._is_member = np.append(self._is_member, False)
        self._is_absent = np.append(self._is_absent, False)
        self._pvalues = None

    def remove(self, name: str) -> None:
        """Drop a column. If it was the only member, the best of the rest takes its place."""
        if name not in self._names:
            raise SettingsError(f"there is no model named {name!r:.60}")
        if len(self._names) == 1:
            raise SettingsError(f"{name!r:.60} is the only model, so it cannot be removed")
        kept = np.arange(len(self._names)) != self._names.index(name)
        self._names.remove(name)
        self._blocks = self._blocks.part(kept)
        self._buffer = np.ascontiguousarray(self._buffer[:, kept])
        self._is_member, self._is_absent = self._is_member[kept], self._is_absent[kept]
        self._pvalues = None
        self._note_absences(self._seasoned())
        self._keep_one()

    def stored(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """All state, as plain values and arrays, for `from_stored`."""
        settings = {"window": self.window, "alpha": self.alpha, "seed": self.seed}
        arrays = {name: getattr(self._blocks, name) for name in Blocks.__slots__}
        arrays["buffer"] = self._buffer[: self._buffered]
        arrays["is_member"], arrays["is_absent"] = self._is_member, self._is_absent
        facts = {"names": self.names, "tests": self.tests, **settings}
        return facts, {name: array.copy() for name, array in arrays.items()}

    @classmethod
    def from_stored(cls, facts: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Self:
        rolling = cls(facts["names"], facts["window"], facts["alpha"], facts["seed"])
        rolling.tests = facts["tests"]
        rolling._blocks = Blocks(*(arrays[name].copy() for name in Blocks.__slots__))
        rolling._is_member = arrays["is_member"].copy()
        rolling._is_absent = arrays["is_absent"].copy()
        rolling.update(arrays["buffer"])
        return rolling

    def snapshot(self) -> bytes:
        from streamconf import snapshots  # it loads numba

        return snapshots.pack("RollingCVC", *self.stored())

    @classmethod
    def restore(cls, snapshot: bytes) -> Self:
        from streamconf import snapshots

        return cls.from_stored(*snapshots.unpack("RollingCVC", snapshot))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)

    def _require_name_order(self, labels: list[Any]) -> None:
        """A frame's columns are read by place, so one model would get another's losses."""
        if labels != self._names and set(labels) == set(self._names):
            raise InputError(
                f"losses must be in the order {self._names!s:.200}, not {labels!s:.200}"
            )

    def _seasoned(self) -> Flags:
        return self._blocks.ages >= self._quarter

    def _test(self) -> None:
        seasoned = self._seasoned()
        if not seasoned.any():
            return
        self.tests += 1
        self._pvalues = None
        self._note_absences(seasoned)
        tested = seasoned & ~self._is_absent
        self._is_member = announced_set(
            self._blocks, tested, self._is_member, self.alpha, self._quarter
        )
        self._keep_one()

    def _note_absences(self, seasoned: Flags) -> None:
        was_absent, self._is_absent = self._is_absent, np.zeros(len(seasoned), bool)
        if self._blocks.missing.any() and seasoned.any():
            shares, rows = self._blocks.part(seasoned).missing_shares()
            limits = np.where(was_absent[seasoned], MOST_MISSING / 2, MOST_MISSING)
            self._is_absent[seasoned] = too_absent(shares, rows, limits)

    def _keep_one(self) -> None:
        if not self._is_member.any():
            order = np.lexsort((self.mean_losses, self._is_absent, ~self._seasoned()))
            self._is_member[order[0]] = True

    def _bootstrap(self) -> Floats:
        pvalues = np.where(self._is_absent, 0.0, 1.0)
        tested = self._seasoned() & ~self._is_absent
        if tested.any():
            score = self._blocks.compare(tested)[0][tested][:, tested]
            shared = self._blocks.part(tested, int(self._blocks.ages[tested].min())).differences()
            rivals = score > series.screening_score(self.alpha, len(score))
            normals = series.shared_normals(self.seed, _DRAWS)
            pvalues[tested] = series.pvalues(score, shared, rivals, normals)
        return pvalues
