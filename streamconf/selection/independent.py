"""Lei's test for independent rows, from the covariance of the losses.

Given the data, the bootstrap's sums of multipliers times centred losses are exactly normal with
that covariance. So they are drawn directly, at a cost that does not depend on the row count.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from streamconf.arrays import Flags, Floats

_RESOLUTION = 1e-7  # a smaller share of two variances is mostly rounding
_JITTER = 1e-11  # lets identical columns through the Cholesky factorisation
_CHUNK_VALUES = 2**17


def pvalues(
    losses: Floats,
    fold_edges: NDArray[np.intp],
    handicap: Floats | float,
    screen: float,
    normals: Floats,
) -> Floats:
    """One p-value per column. Rows are grouped by fold, and `normals` is draws by models."""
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
        excess = np.sqrt(len(losses)) * (np.subtract.outer(means, means) - handicap)[ready]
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
        margins = np.where(rivals[row], largest[row] * deviation[row], np.inf)
        own = null[:, models[row]]
        # Each draw's best model settles most draws, one way or the other.
        gap = own - lowest
        beyond = gap > margins[best]
        unsure = np.flatnonzero(~beyond & (gap > margins.min()))
        others = null[unsure]
        others += margins
        count = np.count_nonzero(beyond) + np.count_nonzero(own[unsure] > others.min(1))
        result[row] = count / len(null)
    return result
