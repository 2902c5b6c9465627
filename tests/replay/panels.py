"""Forecasts and actuals as forecasters keep them."""

import numpy as np
import pandas as pd

COLUMNS = {"prediction": "p", "actual": "y", "key": "k", "time": "cutoff", "target_time": "month"}
FLAGS = "--key k --time cutoff --target-time month"


def panel(series=8, cutoffs=30, horizons=4):
    """Sorted by series. The actuals start a year before the forecasts."""
    rng = np.random.default_rng(0)
    months = pd.date_range("2010-01-01", periods=12 + cutoffs + horizons, freq="MS")
    sizes = rng.lognormal(2, 1, (series, 1))
    values = (sizes * rng.normal(10, 1, (series, len(months)))).round(2)
    key, cutoff, step = np.indices((series, cutoffs, horizons)).reshape(3, -1)
    names = np.array([f"s{each}" for each in range(series)])
    forecasts = {
        "k": names[key],
        "cutoff": months[12 + cutoff],
        "month": months[13 + cutoff + step],
    }
    forecasts["p"] = (sizes[key, 0] * rng.normal(10, 0.3, len(key))).round(2)
    key, month = np.indices(values.shape).reshape(2, -1)
    actuals = {"k": names[key], "month": months[month], "y": values.ravel()}
    return pd.DataFrame(forecasts), pd.DataFrame(actuals)
