"""Wrong times give away no label, and leave the other rows as they were."""

import numpy as np
import pandas as pd
import pytest

from streamconf import InputError, backtest

ROWS, RUN = 12_000, slice(6_000, 7_000)
HOUR, START, YEAR_2099 = 3_600_000, 1_700_000_000_000, 4_070_908_800_000
FAULTS = {
    "zero": lambda times: 0 * times,
    "seconds": lambda times: times // 1_000,
    "microseconds": lambda times: times * 1_000,
    "2099": lambda times: times - START + YEAR_2099,
}
ARRIVALS = [{"delay": "24h"}, {"label_time": "due"}, {"target_time": "due"}]


def log():
    rng, time = np.random.default_rng(0), START + HOUR * (np.arange(ROWS) // 4)
    columns = {"k": np.arange(ROWS) % 4, "t": time, "due": time + 24 * HOUR}
    return pd.DataFrame(columns | {"p": 0.0, "y": rng.normal(size=ROWS)})


def run(table, **options):
    return backtest(table, prediction="p", actual="y", key="k", time="t", **options)


def spoiled(table, column, fault):
    table = table.copy()
    table.loc[table.index[RUN], column] = fault(table[column].iloc[RUN])
    return table


def assert_harmless(table, **options):
    """The run's labels shape no interval that was due before them."""
    result, is_other = run(table, **options), ~table.index.isin(table.index[RUN])
    loud = run(spoiled(table, "y", lambda y: y + 1e6), **options).intervals
    is_earlier = table.index < table.index[RUN].min()
    assert loud["upper"][is_earlier].equals(result.intervals["upper"][is_earlier])
    clean = run(log().loc[table.index], **options).intervals
    found, expected = (
        each["y"].between(each["lower"], each["upper"])[is_other].mean()
        for each in (result.intervals, clean)
    )
    assert abs(found - expected) < 0.01
    return result


@pytest.mark.parametrize("options", ARRIVALS, ids=str)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_run_of_wrong_times_is_rejected(fault, options):
    result = assert_harmless(spoiled(log(), "t", FAULTS[fault]), **options)
    assert result.rejected["row"].tolist() == list(range(RUN.start + 1, RUN.stop + 1))
    assert "1,000 bad_time" in repr(result)


@pytest.mark.parametrize("arrival", ["label_time", "target_time"])
@pytest.mark.parametrize("fault", ["seconds", "2099"])
def test_a_run_of_wrongly_dated_labels_is_harmless(fault, arrival):
    result = assert_harmless(spoiled(log(), "due", FAULTS[fault]), **{arrival: "due"})
    assert "time" in repr(result).partition("Labels missing")[2]


@pytest.mark.parametrize("order", ["key", "shuffled"])
def test_wrong_times_are_found_in_any_order(order):
    table = spoiled(log(), "t", FAULTS["seconds"])
    table = (
        table.sort_values("k", kind="stable")
        if order == "key"
        else table.sample(frac=1, random_state=0)
    )
    assert len(run(table, delay="24h").rejected) == 1_000


def test_a_run_in_a_plausible_year_is_found_amid_ordered_rows():
    table = spoiled(log(), "t", lambda times: times - 20 * 365 * 24 * HOUR)
    assert len(assert_harmless(table, delay="24h").rejected) == 1_000


@pytest.mark.parametrize("order", ["time", "key", "shuffled"])
def test_a_gap_of_years_is_no_fault(order):
    table = log()
    table.loc[(table.index < 1_000) | (table["k"] == 1), "t"] -= 30 * 365 * 24 * HOUR
    by = {"time": "t", "key": ["k", "t"]}.get(order)
    table = table.sort_values(by) if by else table.sample(frac=1, random_state=0)
    assert run(table, delay="24h").tallies[0].labels == ROWS


def test_labels_that_are_mostly_early_stop_the_run():
    with pytest.raises(InputError, match=r"12,000 of 12,000 labels are dated before.*time zone"):
        run(log().eval("due = t - 1"), label_time="due")
