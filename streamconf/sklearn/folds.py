"""Which rows each fit learns from and is judged on."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import KFold, TimeSeriesSplit, check_cv
from sklearn.utils import _safe_indexing

from streamconf.arrays import Floats, Rows
from streamconf.errors import InputError
from streamconf.settings import whole_number
from streamconf.sklearn.inputs import group_numbers, one_per_row
from streamconf.times import epoch_millis


@dataclass(frozen=True)
class Folds:
    """Rows go by their place in the input."""

    trains: list[Rows]
    tests: list[Rows]
    order: Rows
    """All rows: by time if there is one."""
    time_ordered: bool
    groups: Rows | None
    """Each row's group, as a number."""


def make_folds(
    cv: Any, X: Any, y: Floats, time: ArrayLike | None, groups: ArrayLike | None, seed: int
) -> Folds:
    """A count gives shuffled folds, of whole groups if there are any, or forward folds in time.

    A splitter sees the rows in time order. A list of splits refers to them as they were given.
    """
    times = None if time is None else _times(one_per_row("time", time, len(y)))
    order = np.arange(len(y)) if times is None else np.argsort(times, kind="stable")
    numbers = None if groups is None else group_numbers("groups", groups, len(y))
    if hasattr(cv, "split") and not isinstance(cv, str):
        ordered = X if times is None else _safe_indexing(X, order)
        found = cv.split(ordered, y[order], None if groups is None else np.asarray(groups)[order])
        splits = [(order[train], order[test]) for train, test in found]
    elif np.iterable(cv) and not isinstance(cv, str):
        splits = [(np.arange(len(y))[a], np.arange(len(y))[b]) for a, b in check_cv(cv).split()]
    elif times is None:
        splits = _shuffled(whole_number("cv", cv, 2, 10_000), len(y), numbers, seed)
    else:
        splits = _forward(whole_number("cv", cv, 2, 10_000), order, times[order])
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise InputError("cv must give at least one split, with rows on both sides of each")
    time_ordered = times is not None or isinstance(cv, TimeSeriesSplit)
    return Folds([a for a, _ in splits], [b for _, b in splits], order, time_ordered, numbers)


def _shuffled(count: int, rows: int, groups: Rows | None, seed: int) -> list[tuple[Rows, Rows]]:
    units, kind = (rows, "rows") if groups is None else (int(groups.max()) + 1, "groups")
    if units < count:
        raise InputError(f"too few {kind}: {count} folds cannot be made of {units}")
    splits = KFold(count, shuffle=True, random_state=seed).split(np.empty(units))
    if groups is None:
        return list(splits)
    held_out = (np.isin(groups, test) for _, test in splits)
    return [(np.flatnonzero(~held), np.flatnonzero(held)) for held in held_out]


def _forward(count: int, order: Rows, times: NDArray[Any]) -> list[tuple[Rows, Rows]]:
    """Each of the last `count` of `count + 1` spans is predicted from all that came before it."""
    changes = np.flatnonzero(times[1:] != times[:-1]) + 1  # rows of one time stay together
    if not len(changes):
        raise InputError("time is the same in every row, so there is no past to learn from")
    wanted = np.arange(1, count + 1) * len(order) // (count + 1)
    starts = np.unique(changes[np.searchsorted(changes, wanted).clip(max=len(changes) - 1)])
    return [(order[:start], order[start:stop]) for start, stop in pairwise([*starts, len(order)])]


def _times(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind not in "iufMm":
        return np.array([epoch_millis(value) for value in values.tolist()])
    if not (known := np.isfinite(values)).all():
        raise InputError(f"time is missing in row {known.argmin():,}")
    return values
