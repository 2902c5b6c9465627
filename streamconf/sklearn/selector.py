"""What the CVC estimators share: from each fold's predictions to the set and a choice."""

import warnings
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin

from streamconf.arrays import Floats, Rows
from streamconf.errors import InputError, SettingsError
from streamconf.selection.cvc import FEWEST_ROWS, MOST_MODELS, MOST_MODELS_IN_TIME, cvc
from streamconf.selection.losses import LARGEST_LOSS, checked_alpha
from streamconf.settings import require_choice, whole_number
from streamconf.sklearn.folds import Folds, make_folds
from streamconf.sklearn.inputs import checked_seed, checked_target

Loss: TypeAlias = str | Callable[[Floats, Floats], ArrayLike]
Predict: TypeAlias = Callable[[int, slice], Floats]
"""From a fold and some candidates, a new array of their predictions for its held-out rows."""

MOST_LOSSES = 250_000_000  # 2 GB
_LOSSES = {"squared_error": np.square, "absolute_error": np.abs}


class Selector(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    cv: Any
    alpha: float
    refit: str
    loss: Loss
    draws: int
    seed: int

    def _prepare(
        self, X: Any, y: Any, time: ArrayLike | None, groups: ArrayLike | None, refits: list[str]
    ) -> tuple[Floats, Folds]:
        checked_alpha(self.alpha)
        whole_number("draws", self.draws, 100, 200_000)
        require_choice("refit", self.refit, refits)
        if not callable(self.loss):
            require_choice("loss", self.loss, list(_LOSSES))
        target = _checked_target(X, y)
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


def _checked_target(X: Any, y: Any) -> Floats:
    target = checked_target(X, y)
    if len(target) < FEWEST_ROWS:
        raise InputError(f"too few rows: the test needs {FEWEST_ROWS}, and n_samples={len(target)}")
    if np.abs(target).max() > LARGEST_LOSS**0.5:
        raise InputError(f"the target holds values beyond {LARGEST_LOSS**0.5:g}")
    return target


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
