"""What the CVC estimators share: the folds, and from their predictions the set and a choice."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import KFold, TimeSeriesSplit, check_cv
from sklearn.utils import _safe_indexing

from streamconf.arrays import Floats, Rows
from streamconf.errors import InputError, SettingsError
from streamconf.selection.cvc import FEWEST_ROWS, MOST_MODELS, MOST_MODELS_IN_TIME, cvc
from streamconf.selection.tables import LARGEST_LOSS, checked_alpha
from streamconf.settings import require_choice, whole_number
from streamconf.sklearn.base import checked_rows, checked_seed, group_numbers, one_per_row
from streamconf.times import epoch_millis

Loss: TypeAlias = str | Callable[[Floats, Floats], ArrayLike]
Predict: TypeAlias = Callable[[int, slice], Floats]
"""From a fold and some candidates, a new array of their predictions for its held-out rows."""

MOST_LOSSES = 250_000_000  # 2 GB
_LOSSES = {"squared_error": np.square, "absolute_error": np.abs}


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


@dataclass(eq=False, repr=False, kw_only=True)
class Selector(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    cv: Any = 5
    alpha: float = 0.05
    refit: str = "simplest"
    loss: Loss = "squared_error"
    draws: int = 2_000
    seed: int = 0

    def _prepare(
        self, X: Any, y: Any, time: ArrayLike | None, groups: ArrayLike | None, refits: list[str]
    ) -> tuple[Floats, Folds]:
        checked_alpha(self.alpha)
        whole_number("draws", self.draws, 100, 200_000)
        require_choice("refit", self.refit, refits)
        if not callable(self.loss):
            require_choice("loss", self.loss, list(_LOSSES))
        X, target = checked_rows(X, y, FEWEST_ROWS, LARGEST_LOSS**0.5)
        return target, make_folds(self.cv, X, target, time, groups, checked_seed(self.seed))

    def _test(
        self, y: Floats, folds: Folds, names: list[str], complexities: Floats, predict: Predict
    ) -> None:
        losses, labels = self._loss_table(y, folds, len(names), predict)
        self.result_ = cvc(
            losses,
            self.alpha,
            labels,
            self.seed,
            time_ordered=folds.time_ordered,
            names=names,
            complexities=complexities,
            draws=self.draws,
        )
        self.candidates_, self.complexities_ = names, complexities
        self.best_index_ = self.result_.winner if self.refit == "best" else self.result_.simplest

    def _keep_held_out(self, folds: Folds, predict: Predict) -> None:
        """A row held out several times keeps its first prediction: a mean would flatter it."""
        self.held_out_predictions_ = np.full(len(folds.order), np.nan)
        chosen = slice(self.best_index_, self.best_index_ + 1)
        for fold, test in reversed(list(enumerate(folds.tests))):
            self.held_out_predictions_[test] = predict(fold, chosen)[:, 0]

    def _loss_table(
        self, y: Floats, folds: Folds, models: int, predict: Predict
    ) -> tuple[Floats, Rows | None]:
        """One line for each unit of evidence, and the lines' folds if the test can use them."""
        rows = np.concatenate(folds.tests)
        counts = np.bincount(rows, minlength=len(y))
        is_partition = counts.max() == 1
        if folds.time_ordered or not is_partition:
            rows = folds.order[counts[folds.order] > 0]
        line = np.empty(len(y), np.intp)
        line[rows] = np.arange(len(rows))
        table = np.zeros((len(rows), models))
        for fold, test in enumerate(folds.tests):
            losses = self._losses(y[test], predict(fold, slice(None)))
            if is_partition:
                table[line[test]] = losses
            else:  # a row is one piece of evidence, however often it is held out
                np.add.at(table, line[test], losses / counts[test, None])
        if folds.time_ordered:
            return table, None
        if folds.groups is not None:
            return _by_group(table, folds.groups[rows]), None
        if not is_partition or 2 * len(folds.tests) > len(rows):
            return table, None
        return table, np.repeat(np.arange(len(folds.tests)), [len(test) for test in folds.tests])

    def _losses(self, y: Floats, predictions: Floats) -> Floats:
        if not callable(self.loss):
            predictions -= y[:, None]
            _LOSSES[self.loss](predictions, out=predictions)
            return predictions
        for column in predictions.T:
            if not np.isnan(column).any():
                losses = np.asarray(self.loss(y, column))
                if losses.shape != y.shape:
                    raise SettingsError("loss must return one number for each row, not their mean")
                column[:] = losses
        return predictions


def require_room(candidates: int, folds: Folds) -> None:
    """Refuse, before any fitting, what the test could not take."""
    most = MOST_MODELS_IN_TIME if folds.time_ordered else MOST_MODELS
    if not 1 <= candidates <= most:
        raise SettingsError(f"there must be 1 to {most:,} candidates, not {candidates:,}")
    if (size := candidates * sum(map(len, folds.tests))) > MOST_LOSSES:
        raise InputError(f"held-out rows times candidates is {size:,}, over {MOST_LOSSES:,}")


def _by_group(table: Floats, groups: Rows) -> Floats:
    """Rows of a group may depend on each other, so each group makes one line."""
    _, line, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < FEWEST_ROWS:
        warnings.warn(
            f"{len(sizes)} groups are too few to test on, so rows are taken to be independent. "
            "The set may be too small.",
            stacklevel=5,
        )
        return table
    means, sums = table.mean(0), np.zeros((len(sizes), table.shape[1]))
    np.add.at(sums, line, table - means)
    lines: Floats = means + sums / sizes.mean()
    return lines
