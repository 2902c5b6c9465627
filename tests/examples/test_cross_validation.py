"""statsforecast is large, so its two tables are made here, with the columns and types of 2.1."""

import numpy as np
import pandas as pd


def forecasts(sales, cutoffs, horizon):
    history = sales.pivot(index="ds", columns="unique_id", values="y")
    months = pd.date_range(history.index[0], periods=len(history) + horizon, freq="MS", unit="ns")
    rows = [
        (series, months[due], months[cutoff], y.get(months[due]), y.iloc[due - 12], y.iloc[cutoff])
        for series, y in history.items()
        for cutoff in cutoffs
        for due in range(cutoff + 1, cutoff + horizon + 1)
    ]
    table = pd.DataFrame(rows, columns=["unique_id", "ds", "cutoff", "y", "SeasonalNaive", "Naive"])
    return table.astype({"unique_id": "category"})


def test_past_and_coming_months_get_intervals():
    import cross_validation as example

    sales, last = example.monthly_sales(), example.MONTHS - example.HORIZON
    past = forecasts(sales, range(last - example.WINDOWS, last), example.HORIZON)
    future = forecasts(sales, [example.MONTHS - 1], example.HORIZON).drop(columns=["cutoff", "y"])
    result = example.with_intervals(past, future)
    assert result.tallies[0].labels == len(past)
    assert 0.87 < result.tallies[0].coverage < 0.93
    assert result.horizons["horizon"].tolist() == ["P1M", "P2M", "P3M"]
    assert np.isfinite(result.intervals["upper"].tail(len(future))).all()
