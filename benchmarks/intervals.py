"""Speed of `Calibrator` beside its peers. Usage: python benchmarks/intervals.py"""

import io
from contextlib import redirect_stderr, redirect_stdout
from functools import partial

import numpy as np
import pandas as pd
from conformalopt import ConformalPredictor
from river import conf

from given_prediction import GivenPrediction
from streamconf import Calibrator
from timing import compare, print_header


def stream(events, seed):
    rng = np.random.default_rng(seed)
    predictions = rng.normal(100, 10, events)
    return predictions, predictions + rng.standard_t(5, events)


def as_pairs(predictions, actuals):
    return list(zip(predictions.tolist(), actuals.tolist(), strict=True))


def ours_per_event(method, window, pairs):
    calibrator = Calibrator(method=method, window=window)
    calibrator.run(*stream(window, seed=1))

    def work():
        for prediction, actual in pairs:
            calibrator.update(calibrator.predict_interval(prediction), actual)

    return work


def river_per_event(window, pairs):
    model = conf.RegressionJackknife(GivenPrediction(), confidence_level=0.9, window_size=window)
    for prediction, actual in as_pairs(*stream(window, seed=1)):
        model.learn_one(prediction, actual)

    def work():
        for prediction, actual in pairs:
            model.predict_one(prediction, with_interval=True)
            model.learn_one(prediction, actual)

    return work


def conformalopt_per_event(pairs):
    predictor = ConformalPredictor(alpha=0.1)
    warm_up = stream(100, seed=1)
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # it prints as it tunes
        predictor.fit(np.abs(warm_up[1] - warm_up[0]))

    def work():
        for prediction, actual in pairs:
            radius = predictor.predict()
            predictor.step(radius, abs(actual - prediction))

    return work


def ours_in_batch(method, window, predictions, actuals):
    return partial(Calibrator(method=method, window=window).run, predictions, actuals)


def pandas_in_batch(window, predictions, actuals):
    def work():
        errors = pd.Series(np.abs(actuals - predictions))
        radius = errors.rolling(window, min_periods=1).quantile(0.9, "higher").shift().to_numpy()
        return predictions - radius, predictions + radius

    return work


def main():
    pairs = as_pairs(*stream(100_000, seed=0))
    arrays = stream(1_000_000, seed=0)
    print_header()
    for window in (1_000, 100_000):
        compare(
            f"split, per event, window {window:,}",
            len(pairs),
            partial(ours_per_event, "split", window, pairs),
            "river `RegressionJackknife`",
            partial(river_per_event, window, pairs),
        )
        compare(
            f"split, `run`, window {window:,}",
            len(arrays[0]),
            partial(ours_in_batch, "split", window, *arrays),
            "pandas rolling quantile",
            partial(pandas_in_batch, window, *arrays),
        )
    peer = "conformalopt", partial(conformalopt_per_event, pairs)
    compare(
        "adaptive, per event", len(pairs), partial(ours_per_event, "adaptive", 500, pairs), *peer
    )
    in_batch = partial(ours_in_batch, "adaptive", 500, *stream(len(pairs), seed=0))
    compare("adaptive, `run`", len(pairs), in_batch, *peer)


if __name__ == "__main__":
    main()
