"""`backtest` gives back the user's own frame, with what a replay would have found."""

import gc
import json
import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from panels import COLUMNS, FLAGS, panel
from streamconf import InputError, SettingsError, backtest
from streamconf_connectors.backtest import run

ADDED = ["lower", "upper", "basis", "model"]
KINDS = {"pandas": lambda frame: frame, "polars": pl.from_pandas, "arrow": pa.Table.from_pandas}


def uppers(forecasts, actuals=None, **options):
    return np.array(backtest(forecasts, actuals, **COLUMNS | options).intervals["upper"]).tolist()


def test_it_saves_what_replay_writes(replay, tmp_path):
    forecasts, actuals = panel()
    forecasts["q"] = 2 * forecasts["p"]
    actuals.to_csv("actuals.csv", index=False)
    done = replay(forecasts.to_csv(index=False), f"{FLAGS} --actuals actuals.csv --prediction q")
    result = backtest(forecasts, actuals, **COLUMNS | {"prediction": ["p", "q"]}, method="split")
    result.save(tmp_path / "saved")
    for name in ("intervals.csv", "alerts.jsonl", "model_sets.jsonl", "rejected.jsonl"):
        assert (tmp_path / "saved" / name).read_bytes() == (done.out / name).read_bytes()
    saved = (tmp_path / "saved/report.html").read_text(encoding="utf-8")
    assert saved == done.report.replace("log.csv", "a data frame")
    written = pd.read_csv(done.out / "intervals.csv")
    assert result.intervals["upper"].tolist() == written.sort_values("id")["upper"].tolist()
    assert result.model_sets["champion"].tolist() == ["p"]


def test_a_pandas_frame_keeps_its_rows_index_and_types():
    forecasts, actuals = panel()
    forecasts = forecasts.astype({"k": "category", "p": "float32"}).sample(frac=1, random_state=0)
    forecasts[7], forecasts.index = pd.array([None] * len(forecasts), "Int8"), forecasts.index // 2
    before = forecasts.copy()
    found = backtest(forecasts, actuals, **COLUMNS, confidence_level=[0.9, 0.5]).intervals
    levels = [f"{name}_{level}" for level in (0.9, 0.5) for name in ("lower", "upper", "basis")]
    assert list(found) == [*before, *ADDED, *levels]
    pd.testing.assert_frame_equal(found[list(before)], before)
    pd.testing.assert_frame_equal(forecasts, before)
    indexed = forecasts.set_index(["k", "cutoff"])
    assert uppers(indexed, actuals, confidence_level=[0.9, 0.5]) == found["upper"].tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_frame_comes_back_as_it_went_in(kind):
    forecasts, actuals = panel()
    forecasts.loc[5, "p"] = np.nan
    actuals.loc[actuals["month"] > "2013-03", "y"] *= 30
    forecasts["q"] = 2 * forecasts["p"]
    given, options = KINDS[kind](forecasts), COLUMNS | {"prediction": ["p", "q"]}
    result = backtest(given, KINDS[kind](actuals), **options)
    tables = result.intervals, result.rejected, result.horizons, result.alerts, result.model_sets
    assert {type(each) for each in tables} == {type(given)}
    intervals, rejected, horizons, alerts, sets = (pa.table(each).to_pylist() for each in tables)
    assert [intervals[5][name] for name in ADDED] == [None] * 4
    assert [row["upper"] for row in intervals[6:]] == uppers(forecasts, actuals, **options)[6:]
    assert [(row["row"], row["reason"]) for row in rejected] == [(6, "bad_number")]
    assert [(row["horizon"], row["labels"]) for row in horizons] == [
        ("P1M", 240),
        ("P2M", 239),
        ("P3M", 240),
        ("P4M", 240),
    ]
    assert "under_coverage" in {row["alert"] for row in alerts}
    assert sets[0]["members"][0] == "p"


@pytest.mark.parametrize("kind", KINDS)
def test_rows_with_no_actual_yet_get_intervals(kind):
    frame = KINDS[kind](pd.DataFrame({"p": [0.0, 0.0, 5.0], "y": [1.0, np.nan, np.nan]}))
    frame = frame.fill_null(np.nan) if kind == "polars" else frame
    result = backtest(frame, prediction="p", actual="y", method="split", confidence_level=0.5)
    assert np.array(result.intervals["upper"]).tolist() == [np.inf, 1, 6]
    assert [len(each) for each in (result.rejected, result.alerts, result.horizons)] == [0, 0, 0]
    assert "assumes that each actual was known before the next row" in repr(result)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda k: k, lambda k: k.astype(float)),
        (lambda k: k.astype(float), lambda k: k.astype(str)),
        (lambda k: k.map("{:03}".format), lambda k: k),
        (lambda k: k.astype("category"), lambda k: k.astype(str).astype("category")),
    ],
)
def test_keys_of_different_types_match(ours, theirs):
    forecasts, actuals = panel(3)
    expected = uppers(forecasts, actuals)
    for table, change in ((forecasts, ours), (actuals, theirs)):
        table["k"] = change(table["k"].str[1:].astype(int))
    assert uppers(forecasts, actuals) == expected


def month_number(times):
    return 12 * (times.dt.year - 2010) + times.dt.month


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda t: t.dt.as_unit("ns"), lambda t: t.dt.date),
        (lambda t: t.dt.to_period("M"), lambda t: t.dt.strftime("%Y-%m-%d")),
        (lambda t: t.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), lambda t: t),
        (month_number, month_number),
        (lambda t: 1980 + month_number(t), lambda t: 1980.0 + month_number(t)),
    ],
)
def test_times_of_different_types_match(ours, theirs):
    forecasts, actuals = panel(3)
    expected = uppers(forecasts, actuals, method="split")
    forecasts = forecasts.assign(cutoff=ours(forecasts["cutoff"]), month=ours(forecasts["month"]))
    actuals["month"] = theirs(actuals["month"])
    assert uppers(forecasts, actuals, method="split") == expected


def test_whole_number_times_count_steps():
    forecasts, actuals = panel(3)
    dated = uppers(forecasts, actuals, method="split", delay=timedelta(days=40))
    forecasts["cutoff"] = month_number(forecasts["cutoff"])
    for table in (forecasts, actuals):
        table["month"] = month_number(table["month"])
    result = backtest(forecasts, actuals, **COLUMNS, method="split", delay=2)
    assert result.intervals["upper"].tolist() == dated
    assert result.horizons["horizon"].tolist() == [1, 2, 3, 4]
    with pytest.raises(SettingsError, match="a number of steps"):
        backtest(forecasts, actuals, **COLUMNS, delay="24h")


def test_a_clash_of_names_is_refused_until_a_prefix_parts_them():
    frame = pd.DataFrame({"p": [1.0], "y": [2.0], "model": ["mine"]})
    with pytest.raises(InputError, match=r"already has a column 'model'.* give prefix"):
        backtest(frame, prediction="p", actual="y")
    found = backtest(frame, prediction="p", actual="y", prefix="c_").intervals
    assert found[["model", "c_model"]].to_numpy().tolist() == [["mine", "p"]]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda f: pl.from_pandas(f).lazy(), {}, "Collect a lazy frame"),
        (lambda f: f.head(0), {}, "no rows"),
        (lambda f: f, {"key": "shop"}, "no column is named 'shop'. The table has: 'k'"),
        (lambda f: f, {"target_time": None}, "^time does not say when .* Give target_time"),
        (lambda f: f, {"delay": 3}, "such as '24h'"),
        (lambda f: f, {"windw": 3}, "did you mean 'window'"),
        (lambda f: pl.from_pandas(f).with_columns(p=None), {}, "column 'p' is empty"),
    ],
)
def test_bad_calls_name_their_cause(change, options, message):
    with pytest.raises((InputError, SettingsError), match=message):
        backtest(change(pd.merge(*panel(1))), **COLUMNS | options)


def test_the_summary_shows_horizons_and_keeps_keys_as_text():
    result = backtest(pd.merge(*panel(1)).assign(k="<b>[red]"), **COLUMNS)
    assert "P4M" in repr(result)
    assert "<b>[red]" in repr(result)
    assert "<td>P4M</td>" in result._repr_html_()
    assert "<td>&lt;b&gt;[red]</td>" in result._repr_html_()


@pytest.mark.parametrize(("quiet_seconds", "is_shown"), [(1e9, False), (-1, True)])
def test_only_a_long_run_shows_progress(monkeypatch, capsys, quiet_seconds, is_shown):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(run, "_QUIET_SECONDS", quiet_seconds)
    backtest(*panel(1), **COLUMNS)
    assert ("Replaying" in capsys.readouterr().err) == is_shown


def test_no_scratch_folder_outlives_the_result(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    result = backtest(*panel(1), **COLUMNS)
    assert list(tmp_path.iterdir())
    del result
    gc.collect()
    assert not list(tmp_path.iterdir())


def growing_errors_by_step(count=1_500):
    errors = np.random.default_rng(0).normal(0, np.where(np.arange(count) < 1_200, 1, 30))
    log = pd.DataFrame({"t": range(count), "old": 5.0, "new": 0.0, "y": errors})
    log.loc[7, "y"] = 1e300
    return log, {"prediction": ["old", "new"], "actual": "y", "time": "t", "delay": 0}


def test_alerts_and_model_sets_tell_of_steps_where_times_are_steps(tmp_path):
    log, columns = growing_errors_by_step()
    result = backtest(log, **columns)
    result.save(tmp_path)
    alert = json.loads((tmp_path / "alerts.jsonl").read_text().splitlines()[-1])
    assert alert["time"] == alert["row"] - 1 == result.alerts["time"].iloc[-1]
    assert "At step " in repr(result)
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "since step 1" in report
    for text in (repr(result), report, (tmp_path / "model_sets.jsonl").read_text()):
        assert "1970-" not in text


@pytest.mark.parametrize("kind", KINDS)
def test_a_pickled_result_can_do_all_that_the_original_can(kind, tmp_path):
    log, columns = growing_errors_by_step()
    result = backtest(KINDS[kind](log), **columns, confidence_level=[0.9, 0.5])
    copy = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(result))))
    result.save(tmp_path / "original")
    tables = ("intervals", "alerts", "model_sets", "rejected", "horizons")
    shown = [repr(result), *(repr(getattr(result, name)) for name in tables)]
    del result
    gc.collect()
    copy.save(tmp_path / "copy")
    assert [repr(copy), *(repr(getattr(copy, name)) for name in tables)] == shown
    for file in (tmp_path / "original").iterdir():
        assert (tmp_path / "copy" / file.name).read_bytes() == file.read_bytes()
