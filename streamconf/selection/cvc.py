"""`cvc`: cross-validation with confidence, from a table of held-out losses."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamconf.arrays import Flags, Floats
from streamconf.errors import InputError, SettingsError
from streamconf.selection import series, tables
from streamconf.selection.result import CVCResult
from streamconf.settings import whole_number

FEWEST_ROWS = 10
MOST_MODELS, MOST_MODELS_IN_TIME = 2_000, 300
_MOST_NORMALS = 20_000_000
_RESOLUTION = 1e-7  # a smaller share of two variances is mostly rounding
_JITTER = 1e-11  # lets identical columns through the Cholesky factorisation
_CHUNK_VALUES = 2**17


def cvc(
    losses: ArrayLike,
    alpha: float = 0.05,
    folds: ArrayLike | None = None,
    seed: int = 0,
    *,
    time_ordered: bool = False,
    names: Iterable[str] | None = None,
    complexities: ArrayLike | None = None,
    draws: int = 10_000,
    screen: bool = True,
) -> CVCResult:
    """The models that held-out losses (rows by models) do not show to be worse than another.

    >>> import numpy as np
    >>> errors = np.random.default_rng(0).normal(size=(500, 3)) * [1.5, 1, 1]
    >>> cvc(errors**2).members.tolist()
    [1, 2]

    `folds` gives each row's fold in V-fold cross-validation. With `time_ordered`, rows may depend
    on their neighbours. `screen` leaves far worse rivals out of a model's test, which adds power.
    NaN or an infinity stands for a missing prediction.

    J. Lei, "Cross-Validation with Confidence", JASA 115 (2020).
    """
    table = tables.as_numbers(losses)
    most = MOST_MODELS_IN_TIME if time_ordered else MOST_MODELS
    if table.ndim != 2 or not 1 <= table.shape[1] <= most:
        raise InputError(
            f"losses must have one row per observation and 1 to {most:,} columns, one per model, "
            f"but the shape given is {table.shape}"
        )
    models = table.shape[1]
    alpha, seed = tables.checked_alpha(alpha), whole_number("seed", seed, 0, 2**63 - 1)
    draws = whole_number("draws", draws, 100, _MOST_NORMALS // max(models, series.BLOCKS))
    headings = [str(column) for column in getattr(losses, "columns", range(models))]
    names = headings if names is None else tables.checked_names(names, MOST_MODELS)
    if len(names) != models:
        raise SettingsError(f"there are {len(names)} names for {models} models")
    if complexities is not None:
        complexities = tables.checked_complexities("complexities", complexities, models)
    fold_of_row = _fold_numbers(folds, len(table))

    missing = np.zeros(models, np.intp)
    if len(table) and not tables.is_complete(table):
        table, gaps = tables.fill_missing(table)
        answered = ~gaps.all(1)
        table, fold_of_row, missing = table[answered], fold_of_row[answered], gaps[answered].sum(0)
    if len(table) < FEWEST_ROWS:
        raise InputError(
            f"too few rows: the test needs {FEWEST_ROWS} with a loss, and there are {len(table)}"
        )
    means, margin = np.einsum("ij->j", table) / len(table), np.zeros((models, models))
    absent = tables.too_absent(missing / len(table), len(table))
    if missing.any():
        margin = tables.margins(missing / len(table), means, table.max(0))
        means = np.where(missing < len(table), tables.charged_means(means, margin, absent), np.inf)
    if absent.any():
        table, margin = table[:, ~absent], margin[~absent][:, ~absent]

    cutoff = series.screening_score(alpha, table.shape[1]) if screen else -np.inf
    pvalues = np.zeros(models)
    if time_ordered:
        pvalues[~absent] = _in_time(table, margin, cutoff, series.shared_normals(seed, draws))
    else:
        normals = np.random.default_rng(seed).standard_normal((draws, table.shape[1]))
        pvalues[~absent] = _independent_pvalues(
            *_by_fold(table, fold_of_row), margin, cutoff, normals
        )
    # Means that are equal to the last digit can hide a difference that the test has seen.
    winner = int(np.lexsort((-pvalues, means, absent))[0])
    return CVCResult(names, pvalues, means, missing, complexities, winner, alpha, len(table))


def _in_time(table: Floats, margin: Floats, cutoff: float, normals: Floats) -> Floats:
    count = min(series.BLOCKS, len(table))
    edges = np.arange(count + 1) * len(table) // count
    sums = np.add.reduceat(table - table.min(1, keepdims=True), edges[:-1])
    # Blocks differ in length by a row, which must add no variance and shift no mean.
    lengths = np.diff(edges)[:, None]
    means = sums.sum(0) / len(table)
    pairs = series.differences((means + (sums - lengths * means) / lengths.mean()).T)
    score = series.scores(pairs, margin)
    return series.pvalues(score, pairs, score > cutoff, normals)


def _by_fold(table: Floats, fold_of_row: NDArray[np.intp]) -> tuple[Floats, NDArray[np.intp]]:
    """The rows grouped by fold, and where each group starts and ends."""
    edges = np.unique(np.append(0, np.bincount(fold_of_row).cumsum()))
    if 2 * (len(edges) - 1) > len(table):
        raise InputError(
            f"too few rows: {len(edges) - 1:,} folds need two each on average, "
            f"and there are {len(table):,}"
        )
    is_grouped = (np.diff(fold_of_row) >= 0).all()
    return table if is_grouped else table[np.argsort(fold_of_row, kind="stable")], edges


def _fold_numbers(folds: ArrayLike | None, rows: int) -> NDArray[np.intp]:
    if folds is None:
        return np.zeros(rows, np.intp)
    try:
        labels = np.asarray(folds)
        if labels.shape == (rows,):
            return np.unique(labels, return_inverse=True)[1]
    except (TypeError, ValueError):
        pass  # ragged, or of kinds that cannot be sorted
    raise InputError(f"folds must hold one label for each of the {rows:,} rows, all of one kind")


def _independent_pvalues(
    losses: Floats,
    fold_edges: NDArray[np.intp],
    margin: Floats | float,
    screen: float,
    normals: Floats,
) -> Floats:
    """Lei's test for independent rows. They are grouped by fold, and `normals` is draws by models.

    Given the data, the bootstrap's sums of multipliers times centred losses are exactly normal with
    the losses' covariance. So they are drawn directly, at a cost that does not depend on the rows.
    """
    result = np.ones(losses.shape[1])
    pending = np.ones(losses.shape[1], bool)
    # Losses are taken relative to one model, which keeps every digit for those that are near it.
    # Near-twins far from that model get a pass of their own.
    while pending.any():
        means, covariance = _moments(losses, fold_edges, int(pending.argmax()))
        both = np.add.outer(covariance.diagonal(), covariance.diagonal())
        variance = both - 2 * covariance
        is_precise = variance >= _RESOLUTION * both
        np.fill_diagonal(is_precise, True)
        ready = pending & is_precise.all(1)
        excess = np.sqrt(len(losses)) * (np.subtract.outer(means, means) - margin)[ready]
        deviation = np.sqrt(variance[ready])
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            score = excess / deviation  # NaN for identical models, which are no rivals
        null = _draw(covariance, normals)
        result[ready] = _exceedance(null, np.flatnonzero(ready), score, deviation, score > screen)
        pending &= ~ready
    return result


def _moments(losses: Floats, fold_edges: NDArray[np.intp], base: int) -> tuple[Floats, Floats]:
    """Means and within-fold covariance of the losses less those of one model."""
    rows, models = losses.shape
    total, products = np.zeros(models), np.zeros((models, models))
    chunk = max(_CHUNK_VALUES // models, 4 * models)
    for start, stop in pairwise(fold_edges):
        centre, remainder = None, np.zeros(models)
        for first in range(start, stop, chunk):
            part = losses[first : min(first + chunk, stop)]
            part = part - part[:, base, None]
            # The first chunk's mean is near enough to the fold's for one pass to lose no digits.
            centre = part.mean(0) if centre is None else centre
            part -= centre
            remainder += np.ones(len(part)) @ part
            products += part.T @ part
        products -= np.outer(remainder, remainder / (stop - start))
        total += remainder + (stop - start) * np.asarray(centre)
    np.fill_diagonal(products, products.diagonal().clip(0))
    return total / rows, products / (rows - len(fold_edges) + 1)


def _draw(covariance: Floats, normals: Floats) -> Floats:
    scale = np.sqrt(covariance.diagonal())
    divisor = np.where(scale > 0, scale, 1.0)
    correlation = covariance / np.outer(divisor, divisor)
    np.fill_diagonal(correlation, 1 + _JITTER)
    null: Floats = normals @ (np.linalg.cholesky(correlation).T * scale)
    return null


def _exceedance(
    null: Floats, models: NDArray[np.intp], score: Floats, deviation: Floats, rivals: Flags
) -> Floats:
    """The share of draws in which a model trails some rival by more than its largest score."""
    largest = np.where(rivals, score, -np.inf).max(1)
    result = np.where(largest > 0, 0.0, 1.0)  # stands for an infinite score, or no rival
    best, lowest = null.argmin(1), null.min(1)
    for row in np.flatnonzero(np.isfinite(largest)):
        thresholds = np.where(rivals[row], largest[row] * deviation[row], np.inf)
        own = null[:, models[row]]
        # Each draw's best model settles most draws, one way or the other.
        gap = own - lowest
        beyond = gap > thresholds[best]
        unsure = np.flatnonzero(~beyond & (gap > thresholds.min()))
        others = null[unsure]
        others += thresholds
        count = np.count_nonzero(beyond) + np.count_nonzero(own[unsure] > others.min(1))
        result[row] = count / len(null)
    return result
