"""Slow, literal versions of the tests, and made-up losses."""

import numpy as np
from scipy import stats
from scipy.signal import lfilter


def bootstrap_pvalues(losses, folds=None, draws=8_000):
    """Lei's algorithm as published, with one multiplier per row and draw, and no screening."""
    rows, models = losses.shape
    folds = np.zeros(rows) if folds is None else np.asarray(folds)
    multipliers = np.random.default_rng(99).normal(size=(draws, rows))
    pvalues = []
    for model in range(models):
        gaps = losses[:, [model]] - np.delete(losses, model, 1)
        centred = gaps.copy()
        for fold in set(folds.tolist()):
            centred[folds == fold] -= gaps[folds == fold].mean(0)
        deviation = centred.std(0, ddof=1)
        statistic = (np.sqrt(rows) * gaps.mean(0) / deviation).max()
        null = (multipliers @ (centred / deviation)).max(1) / np.sqrt(rows)
        pvalues.append((null > statistic).mean())
    return np.array(pvalues)


def cosine_pvalue(gaps, waves):
    """The one-sided t-test of a series' mean against its slowest cosine waves."""
    times = (np.arange(len(gaps)) + 0.5) / len(gaps)
    power = [2 * (gaps @ np.cos(np.pi * k * times)) ** 2 / len(gaps) for k in range(1, waves + 1)]
    return stats.t.sf(gaps.mean() * np.sqrt(len(gaps) / np.mean(power)), waves)


def squared_errors(seed, rows, variances):
    return np.random.default_rng(seed).normal(size=(rows, len(variances))) ** 2 * variances


def autoregressive(seed, rows, correlation, models=5):
    shocks = np.random.default_rng(seed).normal(size=(rows + 200, models))
    return lfilter([1], [1, -correlation], shocks, axis=0)[200:]


def with_gaps(kind, seed, rows, share):
    """Two equally good models with heavy-tailed losses. The first misses a share of the rows."""
    rng = np.random.default_rng(seed)
    hardness = rng.lognormal(size=rows)
    losses = rng.normal(size=(rows, 2)) ** 2 * hardness[:, None]
    reason = {"worst": losses[:, 0], "hard": hardness, "random": rng.random(rows)}[kind]
    losses[reason > np.quantile(reason, 1 - share), 0] = np.nan
    return losses
