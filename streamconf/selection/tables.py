"""Tables of losses, rows by models: their checks, and what a missing loss counts as.

Nobody knows what a missing loss would have been, so the doubt goes against the model that missed.
When that model is tested, the row counts as the best other model's. When another is tested against
it, the row counts as about the worst that either has suffered: the test gets a margin.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from streamconf.arrays import Flags, Floats
from streamconf.errors import InputError, SettingsError
from streamconf.settings import require_range

LARGEST_LOSS = 1e120  # sums of squares stay finite
MOST_MISSING = 0.1
_SPARE_ROWS = 3  # so that a few rows cannot decide by chance


def as_numbers(losses: ArrayLike) -> Floats:
    try:
        return np.asarray(losses, np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"losses must be numbers, one per model in each row: {error}") from None


def checked_names(names: Iterable[str], most: int) -> list[str]:
    if isinstance(names, str):
        raise SettingsError(f"names must be a list of names, not the one text {names!r:.60}")
    if isinstance(names, set | frozenset):
        raise SettingsError("names must be a list in the order of the columns, and a set has none")
    names = list(names)
    require_range("the number of models", len(names), 1, most)
    if not all(isinstance(name, str) for name in names):
        raise SettingsError("the names of models must be text")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise SettingsError(f"two models are named {name!r:.60}")
    return [str(name) for name in names]


def checked_alpha(alpha: float) -> float:
    if not (isinstance(alpha, Real) and 1e-6 <= alpha <= 0.5):
        raise SettingsError(f"alpha must be above 0 and at most 0.5 (0.05 means 5%), not {alpha!r}")
    return float(alpha)


def checked_complexities(name: str, given: ArrayLike, models: int) -> Floats:
    with suppress(ValueError):  # ragged
        values = np.asarray(given)
        if values.shape == (models,) and values.dtype.kind in "iuf" and not np.isnan(values).any():
            return values.astype(np.float64)
    raise SettingsError(f"{name} must give a number for each of {models:,} models")


def is_complete(losses: Floats) -> bool:
    """Whether no loss is missing or too large to square."""
    return bool(losses.min() >= -LARGEST_LOSS and losses.max() <= LARGEST_LOSS)


def fill_missing(losses: Floats) -> tuple[Floats, Flags]:
    """The rows with each gap filled by the best model that answered, and where the gaps were.

    A row that no model answered becomes zeros.
    """
    missing = ~np.isfinite(losses)
    known = np.where(missing, 0.0, losses.clip(-LARGEST_LOSS, LARGEST_LOSS))
    ranking = np.argsort(known.sum(0) / np.maximum((~missing).sum(0), 1), kind="stable")
    stand_in = ranking[missing[:, ranking].argmin(1)]
    return np.where(missing, known[np.arange(len(known)), stand_in, None], known), missing


def margins(shares: Floats, usual: Floats, worst: Floats) -> Floats:
    """At [m, j], what j's missing rows add to its mean loss when m is tested against it."""
    return shares * np.maximum(np.maximum.outer(worst, worst) - usual, 0.0)


def charged_means(means: Floats, margin: Floats, absent: Flags) -> Floats:
    """Mean losses in which a missing row costs the margin against the best other model."""
    leaders = np.lexsort((means, absent))[:2]
    models = np.arange(len(means))
    best_other = np.where(models == leaders[0], leaders[-1], leaders[0])
    charged: Floats = means + margin[best_other, models]
    return charged


def too_absent(shares: Floats, rows: ArrayLike, limit: ArrayLike = MOST_MISSING) -> Flags:
    """Which models miss too many rows, beyond those of the one that misses fewest."""
    absent: Flags = shares - shares.min() > np.add(limit, _SPARE_ROWS / np.maximum(rows, 1))
    return absent
