"""A `Monitor`'s running totals, as plain values."""

import math

import msgspec
import numpy as np

from streamconf.arrays import Records
from streamconf.monitor.calibration.keys import IN_USE
from streamconf.monitor.calibration.memory import State
from streamconf.monitor.events import Status
from streamconf.monitor.join.waiting import EARLY, WAITING


class Tally(msgspec.Struct, frozen=True):
    """How the intervals of one key, or of the whole stream, did at one level.

    >>> from streamconf import Monitor, Prediction
    >>> monitor = Monitor()
    >>> _ = monitor.process([Prediction(1, 0.0, actual=1.0, served=(-2, 2))])
    >>> monitor.tallies()[0].mean_width
    4.0
    """

    confidence_level: float
    predictions: int
    pooled: int
    unbounded: int
    labels: int
    missed_below: int
    missed_above: int
    width_sum: float
    bounded_labels: int
    score_sum: float

    @property
    def coverage(self) -> float:
        """The share of labels inside their interval. An unbounded interval covers."""
        return 1 - _ratio(self.missed_below + self.missed_above, self.labels)

    @property
    def mean_width(self) -> float:
        """Over bounded intervals."""
        return _ratio(self.width_sum, self.predictions - self.unbounded)

    @property
    def mean_score(self) -> float:
        """The interval score, over bounded intervals that have a label. Lower is better."""
        return _ratio(self.score_sum, self.bounded_labels)


class Counts(msgspec.Struct, frozen=True):
    """What the join and the table of keys hold now, and what they have turned away so far.

    >>> from streamconf import Monitor
    >>> Monitor().counts().waiting_predictions
    0
    """

    waiting_predictions: int
    early_labels: int
    keys: int
    expired_predictions: int
    expired_labels: int
    corrected_labels: int
    unsampled_predictions: int
    """Those that did not keep waiting, past `max_waiting`."""
    unsampled_labels: int
    wrong_times: int
    """Predictions whose time was far out of line with those before and after."""
    evicted_keys: int
    refused_keys: int
    """Predictions answered from the pool because there was no room for their key."""
    rejected: dict[str, int]
    served: dict[str, int]
    """By model."""
    missing: dict[str, int]
    """Predictions for which a model had no usable forecast."""
    champion_changes: int


def read_tallies(levels: tuple[float, ...], row: Records) -> tuple[Tally, ...]:
    sums = [(*counts, score + rounding) for *counts, score, rounding in row.tolist()]
    return tuple(Tally(level, *each) for level, each in zip(levels, sums, strict=True))


def read_counts(state: State, models: list[str], champion_changes: int) -> Counts:
    join, keys = state.join, state.keys
    lengths = join.ids.queues["length"].tolist()
    rejections = (Status(status) for status in np.flatnonzero(state.statuses).tolist())
    return Counts(
        waiting_predictions=lengths[WAITING],
        early_labels=lengths[EARLY],
        keys=int(keys.table.queues["length"][IN_USE]),
        expired_predictions=int(join.head["expired_predictions"][0]),
        expired_labels=int(join.head["expired_labels"][0]),
        corrected_labels=int(join.head["corrections"]["count"][0]),
        unsampled_predictions=int(join.head["sample"]["unsampled_predictions"][0]),
        unsampled_labels=int(join.head["sample"]["unsampled_labels"][0]),
        wrong_times=int(join.head["clock"]["wrong_times"][0]),
        evicted_keys=int(keys.head["evicted"][0]),
        refused_keys=int(keys.head["refused"][0]),
        rejected={
            status.reason: int(state.statuses[status])
            for status in rejections
            if status != Status.ACCEPTED
        },
        served=dict(zip(models, state.models.rows["served"].tolist(), strict=True)),
        missing=dict(zip(models, state.models.rows["missing"].tolist(), strict=True)),
        champion_changes=champion_changes,
    )


def _ratio(total: float, count: int) -> float:
    return total / count if count else math.nan
