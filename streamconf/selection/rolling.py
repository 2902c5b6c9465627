"""`RollingCVC`: a confidence set of models over the latest rows of a stream."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamconf import snapshots
from streamconf.arrays import Flags, Floats
from streamconf.errors import InputError, SettingsError
from streamconf.selection import series, tables
from streamconf.settings import whole_number

MOST_MODELS = 200
SMALLEST_WINDOW, LARGEST_WINDOW = 20, 1_000_000
_DRAWS = 1_000
_TESTS_PER_WINDOW = 20
_STRICTNESS = 5_000  # the test is repeated without end, so leaving takes alpha over this
_RETURN_SCORE = 1.5
_RETURN_DEFICIT = 0.1  # losing 55 blocks in 100


@dataclass(slots=True)
class Blocks:
    """A window of losses as sums over blocks of rows. Arrays are models by blocks, oldest first."""

    sums: Floats
    peaks: Floats
    missing: NDArray[np.int32]
    rows: NDArray[np.int32]
    """How many of each block's rows some model answered."""
    ages: NDArray[np.int64]
    """How many of the latest blocks each model has been present for."""

    @classmethod
    def empty(cls, models: int) -> Self:
        floats, counts = np.zeros((models, 0)), np.zeros((models, 0), np.int32)
        return cls(floats, floats, counts, counts[0], np.zeros(models, np.int64))

    def append(self, losses: Floats, length: int, most: int) -> bool:
        """Add rows as blocks of `length` and keep the last `most`. False if all rows are blank."""
        shape = (losses.shape[1], len(losses) // length, length)
        if tables.is_complete(losses):
            missing, rows = np.zeros(shape[:2], np.int32), np.full(shape[1], length, np.int32)
        else:
            losses, gaps = tables.fill_missing(losses)
            answered = ~gaps.all(1)
            if not answered.any():
                return False
            missing = (gaps.T & answered).reshape(shape).sum(2, np.int32)
            rows = answered.reshape(shape[1:]).sum(1, np.int32)
        by_block = np.ascontiguousarray(losses.T).reshape(shape)
        kept = np.s_[..., shape[1] - most :]
        self.sums = np.concatenate((self.sums[kept], by_block.sum(2)), -1)
        self.peaks = np.concatenate((self.peaks[kept], by_block.max(2)), -1)
        self.missing = np.concatenate((self.missing[kept], missing), -1)
        self.rows = np.concatenate((self.rows[kept], rows))
        self.ages = np.minimum(self.ages + shape[1], most)
        return True

    def add_model(self, age: int) -> None:
        line = ((0, 1), (0, 0))
        self.sums, self.peaks = np.pad(self.sums, line), np.pad(self.peaks, line)
        self.missing = np.pad(self.missing, line)
        self.ages = np.append(self.ages, age)

    def part(self, models: Flags, span: int = series.BLOCKS) -> "Blocks":
        """The last `span` blocks of some models."""
        if span >= len(self.rows) and models.all():
            return self
        kept = np.s_[models, -span:]
        ages = np.minimum(self.ages[models], span)
        rows = self.rows[-span:]
        return Blocks(self.sums[kept], self.peaks[kept], self.missing[kept], rows, ages)

    def missing_shares(self) -> tuple[Floats, NDArray[Any]]:
        """The share of its own rows that each model missed, and how many rows those are."""
        own = np.arange(len(self.rows), 0, -1) <= self.ages[:, None]
        rows = own @ self.rows
        return (own * self.missing).sum(1) / np.maximum(rows, 1), rows

    def differences(self) -> Floats:
        """Each pair's series of differences, with isolated spikes cut down to size."""
        pairs = series.differences(self.sums)
        ordered, spikes = np.sort(pairs), self._spikes()
        low, high = ordered[..., spikes, None], ordered[..., -1 - spikes, None]
        spread = high - low
        return np.minimum(np.maximum(pairs, low - spread, out=pairs), high + spread, out=pairs)

    def compare(self, models: Flags) -> tuple[Floats, Floats]:
        """At [m, j], the score for m being worse than j, and how much more often it loses than
        wins a block. Each pair is compared on the blocks that both were present for.
        """
        score, deficit = np.zeros((2, len(models), len(models)))
        for span in sorted(set(self.ages[models].tolist())):
            present = models & (self.ages >= span)
            part = self.part(present, span)
            pairs = part.differences()
            margin = part._margins() * part.rows.mean() if part.missing.any() else 0.0
            where = np.s_[:] if part is self else np.ix_(present, present)
            score[where] = series.scores(pairs, margin)
            deficit[where] = np.sign(pairs).sum(2) / span
        return score, deficit

    def recent_scores(self, models: Flags, pairs: Flags, span: int) -> Floats:
        """Scores on the last `span` blocks for those of `pairs` in which one lost them all."""
        lost_all = pairs & (series.differences(self.sums[:, -span:]).min(2) > 0)
        if not lost_all.any():
            return np.zeros(lost_all.shape)
        return np.where(lost_all, self.part(np.ones_like(models), span).compare(models)[0], 0.0)

    def mean_losses(self, absent: Flags) -> Floats:
        """A younger model's is the best older one's, plus their difference on the rows shared."""
        means = np.full(len(self.ages), np.inf)
        for span in sorted(set(self.ages[self.ages > 0].tolist()), reverse=True):
            present = self.ages >= span
            part = self.part(present, span)
            plain = part.sums.sum(1) / max(int(part.rows.sum()), 1)
            recent = tables.charged_means(plain, part._margins(), absent[present])
            known = means[present]
            if np.isfinite(known).any():
                recent += known.min() - recent[known.argmin()]
            means[present] = np.where(np.isfinite(known), known, recent)
        return means

    def _margins(self) -> Floats:
        used = self.rows > 0
        if not self.missing.any():
            return np.zeros((len(self.ages), len(self.ages)))
        usual = np.sort(self.sums[:, used] / self.rows[used])[:, used.sum() // 2]
        peaks = np.sort(self.peaks[:, used])
        high = peaks[:, -min(1 + self._spikes(), int(used.sum()))]
        worst = np.minimum(peaks[:, -1], high + (high - usual))  # a spike is capped here too
        return tables.margins(self.missing.sum(1) / self.rows.sum(), usual, worst)

    def _spikes(self) -> int:
        """How many blocks at each extreme may be outliers."""
        return max(1, len(self.rows) // 40)


def announced_set(
    blocks: Blocks, tested: Flags, was_member: Flags, alpha: float, recent_span: int
) -> Flags:
    """Which of the `tested` models are members now. It may be none."""
    score, deficit = blocks.compare(tested)
    limit = series.critical_score(alpha / _STRICTNESS, int(np.count_nonzero(tested)))
    # Over the whole window a sudden collapse is slow to show, as it raises the variance too.
    suspects = (score > 0) & (score.max(1, keepdims=True) <= limit)
    worst = np.maximum(score, blocks.recent_scores(tested, suspects, recent_span)).max(1)
    # A burst of large losses weakens every score, which is no reason to take a model back.
    trails = ((score > 0) & (deficit > _RETURN_DEFICIT)).any(1)
    returns = (worst < _RETURN_SCORE) & ~trails
    is_member: Flags = tested & np.where(was_member, worst <= limit, returns)
    return is_member


class RollingCVC:
    """The models that the last `window` rows of losses do not show to be worse than another.

    >>> import numpy as np
    >>> rolling = RollingCVC(["a", "b", "c"])
    >>> errors = np.random.default_rng(0).normal(size=(2_000, 3)) * [1, 1, 1.5]
    >>> rolling.update(errors**2)
    >>> rolling.members
    ['a', 'b']

    Losses may depend on earlier ones. NaN or an infinity stands for a missing prediction.

    J. Lei, "Cross-Validation with Confidence", JASA 115 (2020), with the variance estimate of
    Lazarus, Lewis, Stock and Watson, "HAR Inference: Recommendations for Practice" (2018).
    """

    def __init__(
        self, names: Iterable[str], window: int = 2000, alpha: float = 0.05, seed: int = 0
    ) -> None:
        self._names = tables.checked_names(names, MOST_MODELS)
        self.window = whole_number("window", window, SMALLEST_WINDOW, LARGEST_WINDOW)
        self.alpha = tables.checked_alpha(alpha)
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
        # A frame's columns are read by place, so one model would get another's losses.
        names, labels = self._names, list(losses.keys()) if hasattr(losses, "keys") else []
        if labels and labels != names and set(labels) == set(names):
            raise InputError(f"losses must be in the order {names!s:.200}, not {labels!s:.200}")
        rows = tables.as_numbers(losses)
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
        self._names = tables.checked_names([*self._names, name], MOST_MODELS)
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
        self._note_absences(self._testable())
        self._keep_one()

    def stored(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """All state, as plain values and arrays, for `from_stored`."""
        settings = {"window": self.window, "alpha": self.alpha, "seed": self.seed}
        arrays = {name: getattr(self._blocks, name) for name in Blocks.__slots__}
        arrays["buffer"] = self._buffer[: self._buffered]
        arrays["is_member"], arrays["is_absent"] = self._is_member, self._is_absent
        facts = {"names": self.names, "tests": self.tests, "buffered": self._buffered, **settings}
        return facts, {name: array.copy() for name, array in arrays.items()}

    @classmethod
    def from_stored(cls, facts: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> Self:
        rolling = cls(facts["names"], facts["window"], facts["alpha"], facts["seed"])
        rolling.tests, models, blocks = facts["tests"], len(rolling.names), len(arrays["rows"])
        expected = {name: (each.dtype, each.shape) for name, each in rolling.stored()[1].items()}
        for name in ("sums", "peaks", "missing"):
            expected[name] = expected[name][0], (models, blocks)
        expected["rows"] = expected["rows"][0], (blocks,)
        expected["buffer"] = expected["buffer"][0], (facts.get("buffered"), models)
        snapshots.require_arrays(arrays, expected)
        rolling._blocks = Blocks(*(arrays[name].copy() for name in Blocks.__slots__))
        rolling._is_member = arrays["is_member"].copy()
        rolling._is_absent = arrays["is_absent"].copy()
        rolling.update(arrays["buffer"])
        return rolling

    def snapshot(self) -> bytes:
        return snapshots.pack("RollingCVC", *self.stored())

    @classmethod
    def restore(cls, snapshot: snapshots.Source) -> Self:
        return cls.from_stored(*snapshots.unpack("RollingCVC", snapshot))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)

    def _testable(self) -> Flags:
        return self._blocks.ages >= self._quarter

    def _test(self) -> None:
        testable = self._testable()
        if not testable.any():
            return
        self.tests += 1
        self._pvalues = None
        self._note_absences(testable)
        tested = testable & ~self._is_absent
        self._is_member = announced_set(
            self._blocks, tested, self._is_member, self.alpha, self._quarter
        )
        self._keep_one()

    def _note_absences(self, testable: Flags) -> None:
        was_absent, self._is_absent = self._is_absent, np.zeros(len(testable), bool)
        if self._blocks.missing.any() and testable.any():
            shares, rows = self._blocks.part(testable).missing_shares()
            limits = np.where(was_absent[testable], tables.MOST_MISSING / 2, tables.MOST_MISSING)
            self._is_absent[testable] = tables.too_absent(shares, rows, limits)

    def _keep_one(self) -> None:
        if not self._is_member.any():
            order = np.lexsort((self.mean_losses, self._is_absent, ~self._testable()))
            self._is_member[order[0]] = True

    def _bootstrap(self) -> Floats:
        pvalues = np.where(self._is_absent, 0.0, 1.0)
        tested = self._testable() & ~self._is_absent
        if tested.any():
            score = self._blocks.compare(tested)[0][tested][:, tested]
            shared = self._blocks.part(tested, int(self._blocks.ages[tested].min())).differences()
            rivals = score > series.screening_score(self.alpha, len(score))
            normals = series.shared_normals(self.seed, _DRAWS)
            pvalues[tested] = series.pvalues(score, shared, rivals, normals)
        return pvalues
