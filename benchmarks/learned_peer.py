"""A learned peer: ridge, then quantile forests, refitted as labels gather, and conformalised.

Each row is described only by labels that had arrived when it was predicted.
"""

import numpy as np
import pandas as pd
from quantile_forest import ExtraTreesQuantileRegressor
from scipy.signal import correlate
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from logs import arrivals

LEVEL = 0.9
FIRST_FIT = 250  # labels
REFIT_GROWTH = 1.15
TRAINING_ROWS = 20_000
CALIBRATION_ROWS = 500
LAGS = (1, 2, 3, 4, 6, 12, 24)
HALF_LIVES = (2, 10, 50, 250)


def interval_scores(bounds, actuals):
    (lower, upper), actuals = bounds, np.asarray(actuals)
    outside = np.maximum(np.maximum(lower - actuals, actuals - upper), 0)
    return upper - lower + 2 / (1 - LEVEL) * outside


class History:
    """A log's labels in order of arrival, and how many of them each row may use."""

    def __init__(self, log):
        predicted, labelled = arrivals(log)
        order = np.argsort(labelled, kind="stable")
        self.rows = order[log.actual.notna().to_numpy()[order]]
        self.known = np.searchsorted(labelled[self.rows], predicted)

    def latest(self, values, lag=1):
        """For each row, the lag-th last value known. `values` are in order of arrival."""
        return np.r_[0.0, values][np.maximum(self.known + 1 - lag, 0)]

    def running_mean(self, values, half_life):
        in_order = pd.Series(np.asarray(values)[self.rows])
        return self.latest(in_order.ewm(halflife=half_life).mean())


def running_errors(log):
    """The mean error and the mean size of the error, at several speeds."""
    history, errors = History(log), log.actual - log.prediction
    means = [history.running_mean(of, life) for of in (errors, errors.abs()) for life in HALF_LIVES]
    return pd.DataFrame(np.transpose(means), log.index)


def find_period(actuals):
    """The lag with the highest autocovariance after its first dip."""
    centred = actuals - actuals.mean()
    covariance = correlate(centred, centred)[len(centred) - 1 :][: len(centred) // 3]
    dip = np.argmax(np.diff(covariance) > 0)
    return max(2, dip + np.argmax(covariance[dip:]))


def describe(log, features, groups, has_clock):
    """The inputs that do not depend on the period."""
    columns = [log.prediction, running_errors(log)]
    for name in groups:
        each = [running_errors(rows) for _, rows in log.groupby(name)]
        columns.append(pd.concat(each).sort_index())
    if features:
        columns.append(pd.get_dummies(log[list(features)], dtype=float))
    if has_clock:
        moment = pd.to_datetime(log.get("target_time", log.time), unit="ms").dt
        columns += [moment.hour, moment.weekday, *waves(moment.hour / 24)]
        columns += waves(moment.weekday / 7)
    return np.column_stack(columns)


def waves(phase):
    return [wave(2 * np.pi * turns * phase) for wave in (np.sin, np.cos) for turns in (1, 2)]


def lagged(log, history, period):
    actuals, errors = (
        of.to_numpy()[history.rows] for of in (log.actual, log.actual - log.prediction)
    )
    lags = (*LAGS, period - 1, period, period + 1, 2 * period)
    phase = np.arange(len(log)) % period / period
    past = [history.latest(of, lag) for of in (errors, actuals) for lag in lags]
    return np.column_stack([*past, phase, *waves(phase)])


def forest_bounds(inputs, actuals, centre, scale, train, test):
    forest = ExtraTreesQuantileRegressor(
        60, min_samples_leaf=10, max_features=0.33, max_samples_leaf=None, random_state=0
    )
    forest.fit(inputs[train], ((actuals - centre) / scale)[train])
    tails = forest.predict(inputs[test], quantiles=[(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return centre[test] + scale[test] * tails.T


def candidate_bounds(log, history, fixed):
    """Two forests: of the ridge's residual over the recent size of errors, and of the actual."""
    actuals, predictions = log.actual.to_numpy(float), log.prediction.to_numpy(float)
    errors, ones = actuals - predictions, np.ones(len(log))
    recent = history.running_mean(np.abs(errors), 50)
    bounds, labels = np.full((2, 2, len(log)), np.nan), FIRST_FIT
    while labels <= history.known.max():
        until = int(labels * REFIT_GROWTH)
        train = history.rows[:labels][-TRAINING_ROWS:]
        test = np.flatnonzero((labels <= history.known) & (history.known < until))
        labels = until
        if not len(test):
            continue
        inputs = np.c_[fixed, lagged(log, history, find_period(actuals[train]))]
        # Clipped, so that one meter spike does not own the least squares.
        clipped = np.clip(inputs, *np.quantile(inputs[train], [0.001, 0.999], axis=0))
        target = np.clip(errors[train], *np.quantile(errors[train], [0.005, 0.995]))
        ridge = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-1, 5, 13)))
        shift = ridge.fit(clipped[train], target).predict(clipped)
        centre, scale = predictions + shift, recent + (np.abs(errors[train]).mean() or 1) / 2
        inputs = np.c_[inputs, shift, centre]
        bounds[0][:, test] = forest_bounds(inputs, actuals, centre, scale, train, test)
        bounds[1][:, test] = forest_bounds(inputs, actuals, 0 * ones, ones, train, test)
    return bounds


def learned_bounds(log, features=(), groups=(), has_clock=True):
    """Lower and upper bounds, NaN before the first fit. Each of `groups` has running errors."""
    log = log.reset_index(drop=True)
    history, actuals = History(log), log.actual.to_numpy(float)
    candidates = candidate_bounds(log, history, describe(log, features, groups, has_clock))

    # The forests are blended by their recent scores.
    first, second = (
        np.nan_to_num(history.running_mean(interval_scores(each, actuals), 250)) + 1e-12
        for each in candidates
    )
    share = 1 / (1 + (first / second) ** 8)
    lower, upper = share * candidates[0] + (1 - share) * candidates[1]

    # Conformalised quantile regression, on a window of scores from rows that no fit had seen.
    width = np.maximum(upper - lower, 1e-9)
    scores = pd.Series((np.maximum(lower - actuals, actuals - upper) / width)[history.rows])
    quantile = scores.rolling(CALIBRATION_ROWS, min_periods=50).quantile(LEVEL, "higher")
    margin = width * history.latest(quantile.fillna(0).clip(-0.5, 10))
    return np.array([lower - margin, upper + margin])
