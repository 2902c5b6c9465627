"""Intervals for the output of statsforecast's `cross_validation`, taken as it is.

That table has the columns `unique_id`, `ds`, `cutoff` and `y`, and one for each model. Rows for
the coming months, which have no `y` yet, get their intervals in the same call.

Usage: python examples/cross_validation.py    (needs `pip install statsforecast`)
"""

import numpy as np
import pandas as pd

import streamconf

SERIES, MONTHS, HORIZON, WINDOWS = 40, 96, 3, 48


def monthly_sales():
    rng = np.random.default_rng(0)
    series, month = np.indices((SERIES, MONTHS)).reshape(2, -1)
    season = 10 + 3 * np.sin(2 * np.pi * month / 12) + rng.normal(size=len(month))
    return pd.DataFrame(
        {
            "unique_id": pd.Categorical(series),
            "ds": pd.date_range("2016-01-01", periods=MONTHS, freq="MS")[month],
            "y": rng.lognormal(3, 1, SERIES)[series] * season,
        }
    )


def with_intervals(past, future):
    """`past` is from `cross_validation`, and `future` from `forecast`."""
    table = pd.concat([past, future.assign(cutoff=past["ds"].max())], ignore_index=True)
    return streamconf.backtest(
        table,
        prediction=["SeasonalNaive", "Naive"],
        actual="y",
        key="unique_id",
        time="cutoff",
        target_time="ds",
    )


def main():
    from statsforecast import StatsForecast
    from statsforecast.models import Naive, SeasonalNaive

    sales, models = monthly_sales(), StatsForecast([SeasonalNaive(12), Naive()], freq="MS")
    past = models.cross_validation(df=sales, h=HORIZON, n_windows=WINDOWS)
    result = with_intervals(past, models.forecast(df=sales, h=HORIZON))
    print(result)
    print(result.intervals.tail(HORIZON).to_string())


if __name__ == "__main__":
    main()
