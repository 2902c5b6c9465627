"""A sliding window of losses, kept as sums over blocks of rows, and the test on it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streamconf.arrays import Flags, Floats
from streamconf.selection import series
from streamconf.selection.losses import charged_means, fill_missing, handicaps, is_complete

_STRICTNESS = 5_000  # the test is repeated without end, so leaving takes alpha over this
_RETURN_SCORE = 1.5
_RETURN_DEFICIT = 0.1  # losing 55 blocks in 100


@dataclass(slots=True)
class Blocks:
    """Blocks run along the last axis, oldest first. The others have one line per model."""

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
        if is_complete(losses):
            missing, rows = np.zeros(shape[:2], np.int32), np.full(shape[1], length, np.int32)
        else:
            losses, gaps = fill_missing(losses)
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
        return Blocks(
            self.sums[kept], self.peaks[kept], self.missing[kept], self.rows[-span:], ages
        )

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
            handicap = part._handicaps() * part.rows.mean() if part.missing.any() else 0.0
            where = np.s_[:] if part is self else np.ix_(present, present)
            score[where] = series.scores(pairs, handicap)
            deficit[where] = np.sign(pairs).sum(2) / span
        return score, deficit

    def recent_scores(self, models: Flags, pairs: Flags, span: int) -> Floats:
        """Scores on the last `span` blocks for those of `pairs` in which one lost them all."""
        routed = pairs & (series.differences(self.sums[:, -span:]).min(2) > 0)
        if not routed.any():
            return np.zeros(routed.shape)
        return np.where(routed, self.part(np.ones_like(models), span).compare(models)[0], 0.0)

    def mean_losses(self, absent: Flags) -> Floats:
        """A younger model's is the best older one's, plus their difference on the rows shared."""
        means = np.full(len(self.ages), np.inf)
        for span in sorted(set(self.ages[self.ages > 0].tolist()), reverse=True):
            present = self.ages >= span
            part = self.part(present, span)
            plain = part.sums.sum(1) / max(int(part.rows.sum()), 1)
            recent = charged_means(plain, part._handicaps(), absent[present])
            known = means[present]
            if np.isfinite(known).any():
                recent += known.min() - recent[known.argmin()]
            means[present] = np.where(np.isfinite(known), known, recent)
        return means

    def _handicaps(self) -> Floats:
        used = self.rows > 0
        if not self.missing.any():
            return np.zeros((len(self.ages), len(self.ages)))
        usual = np.sort(self.sums[:, used] / self.rows[used])[:, used.sum() // 2]
        peaks = np.sort(self.peaks[:, used])
        high = peaks[:, -min(1 + self._spikes(), int(used.sum()))]
        worst = np.minimum(peaks[:, -1], high + (high - usual))  # a spike is capped here too
        return handicaps(self.missing.sum(1) / self.rows.sum(), usual, worst)

    def _spikes(self) -> int:
        """How many blocks at each extreme may be freaks."""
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
