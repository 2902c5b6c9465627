"""The test for losses that depend on their neighbours in time, from sums over blocks of rows.

The variance of a mean is estimated from the slowest cosine waves in the series: the stronger
the dependence, the fewer waves. That gives a Student t, which is turned into a normal score.

Lazarus, Lewis, Stock and Watson, "HAR Inference: Recommendations for Practice" (2018).
"""

from functools import lru_cache
from statistics import NormalDist

import numpy as np

from streamconf.arrays import Flags, Floats

BLOCKS = 100
FEWEST_BLOCKS = 10
_FEWEST_WAVES = 4
_WAVES_PER_BLOCK = 0.14  # an AR(1) spectrum falls by about 6% on average over that many waves
_LARGEST_T = 1e100


def differences(blocks: Floats) -> Floats:
    """From models by blocks: at [m, j], the series of m's loss less j's."""
    return blocks[:, None] - blocks


def scores(series: Floats, margin: Floats | float = 0.0) -> Floats:
    """For each series, a score that is about standard normal if its true mean is `margin`."""
    count = series.shape[-1]
    mean = series.sum(-1) / count
    centred = series - mean[..., None]
    power = np.square(centred @ _cosines(count))
    waves = _wave_counts(centred, power.shape[-1])
    variance = np.vecdot(power, np.arange(power.shape[-1]) < waves[..., None]) / (waves * count)
    excess = mean - margin
    size = np.abs(excess)
    t = size / np.maximum(np.sqrt(variance), size / _LARGEST_T + 1e-300)
    # Wallace's (1959) normal approximation to Student's t.
    normal = (8 * waves + 1) / (8 * waves + 3) * np.sqrt(waves * np.log1p(t * t / waves))
    signed: Floats = np.copysign(normal, excess)
    return signed


def pvalues(score: Floats, series: Floats, rivals: Flags, normals: Floats) -> Floats:
    """For each model, how often the largest of its rivals' null scores exceeds the one seen."""
    loadings = (series - series.mean(-1, keepdims=True)) @ _cosines(series.shape[-1])
    lengths = np.linalg.norm(loadings, axis=-1)
    rivals = rivals & ((lengths > 0) | (score > 0))
    loadings /= np.where(lengths > 0, lengths, 1.0)[..., None]
    result = np.ones(len(score))
    for model in np.flatnonzero(rivals.any(1)):
        against = rivals[model]
        null = (loadings[model, against] @ normals[: loadings.shape[-1]]).max(0)
        result[model] = np.count_nonzero(null > score[model, against].max()) / len(null)
    return result


@lru_cache(maxsize=4)
def shared_normals(seed: int, draws: int) -> Floats:
    normals = np.random.default_rng(seed).standard_normal((_most_waves(BLOCKS), draws))
    normals.flags.writeable = False
    return normals


@lru_cache(maxsize=256)
def critical_score(level: float, models: int) -> float:
    """The score that some rival of one model reaches by chance with at most that probability."""
    return -NormalDist().inv_cdf(level / max(models - 1, 1))


def screening_score(alpha: float, models: int) -> float:
    """A rival with a score below this is so much worse that it need not be allowed for."""
    return -2 * critical_score(alpha / 10, models)


def _wave_counts(centred: Floats, most: int) -> Floats:
    count = centred.shape[-1]
    lagged = np.vecdot(centred[..., 1:], centred[..., :-1])
    correlation = lagged / (np.vecdot(centred, centred) + 1e-300)
    # The sample correlation of a short series is too low by about this much.
    correlation = np.maximum(correlation + (1 + 3 * correlation) / count, 1e-6)
    wanted = _WAVES_PER_BLOCK * count * (1 - correlation) / np.sqrt(correlation)
    # Without the floor a lasting change would pass for dependence, and hide itself.
    waves: Floats = np.minimum(np.maximum(np.rint(wanted), max(_FEWEST_WAVES, count // 12)), most)
    return waves


def _most_waves(count: int) -> int:
    return max(_FEWEST_WAVES, count * 2 // 5)


@lru_cache(maxsize=BLOCKS)
def _cosines(count: int) -> Floats:
    angles = np.outer(np.arange(count) + 0.5, np.arange(1, _most_waves(count) + 1))
    cosines: Floats = np.sqrt(2 / count) * np.cos(np.pi / count * angles)
    return cosines
