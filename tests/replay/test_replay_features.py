"""Feature columns: how they are read, what they gain, and which are refused."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from streamconf import Monitor, Prediction, SettingsError, backtest
from streamconf_connectors.replay import rows
from streamconf_connectors.replay.log_file import LogFile
from streamconf_connectors.replay.warm_start import read_warm_start

NAMES = ["size", "sky", "busy", "zone"]
FLAGS = "--method adaptive " + " ".join(f"--feature {name}" for name in NAMES)


def table(count=1_500):
    """Errors are four times as large in rain, and grow with the size."""
    rng = np.random.default_rng(0)
    size, sky = rng.uniform(1, 3, count).round(2), rng.choice(["sun", "rain"], count, p=[0.8, 0.2])
    error = rng.normal(0, size * np.where(sky == "rain", 4, 1)).round(2)
    found = pd.DataFrame({"p": 0.0, "y": error, "size": size, "sky": sky})
    found["busy"], found["zone"] = rng.random(count) < 0.5, rng.choice(["007", "NA", "x"], count)
    found.loc[::13, "size"], found.loc[::17, "sky"], found.loc[count - 5 :, "sky"] = (
        None,
        None,
        "hail",
    )
    return found


def by_library(log):
    records = [
        Prediction(n, row["p"], actual=row["y"], features={name: row[name] for name in NAMES})
        for n, row in enumerate(log.to_dict("records"))
    ]
    return [each.upper for each in Monitor().process(records) if hasattr(each, "upper")]


def uppers(done):
    return list(map(float, done.column("upper")))


@pytest.mark.parametrize("name", ["log.csv", "comma.csv", "log.jsonl", "log.parquet"])
def test_each_kind_of_file_gives_what_the_library_gives(replay, name, monkeypatch):
    monkeypatch.setattr(rows, "CHUNK_ROWS", 400)
    log = table()
    if name != "log.csv" and name != "comma.csv":
        log["zone"] = log["zone"].replace({"NA": "1", "x": "2"})  # marked as text, so it stays so
    log.to_csv("log.csv", index=False)
    log.to_csv("comma.csv", index=False, sep=";", decimal=",")
    log.to_json("log.jsonl", orient="records", lines=True)
    log.to_parquet("log.parquet")
    done = replay(Path(name), FLAGS)
    assert uppers(done) == by_library(log)
    read = (
        "size (numbers, 116 missing), sky (3 categories, 88 missing), busy (2 categories), zone (3"
    )
    assert read in done.printed
    assert read in done.report


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_each_kind_of_frame_gives_what_the_library_gives(kind):
    log = table().assign(zone=lambda log: log["zone"].replace({"NA": "1", "x": "2"}))
    frame = kind(log.astype({"sky": "category"}))
    result = backtest(frame, prediction="p", actual="y", features=NAMES)
    assert np.array(result.intervals["upper"]).tolist() == by_library(log)


def test_a_categorical_column_of_numbers_is_a_category():
    log = table().assign(zone=lambda log: pd.Categorical(np.arange(len(log)) % 3))
    assert "zone (3 categories)" in repr(backtest(log, prediction="p", actual="y", features="zone"))


def test_a_few_words_among_numbers_are_missing_and_counted(replay):
    log = table()
    saved = log.astype({"size": object})
    saved.loc[:130:13, "size"] = "unknown"
    done = replay(saved.to_csv(index=False), FLAGS)
    assert uppers(done) == by_library(log)
    assert (
        "'size' that are neither blank nor a usable number, each taken as missing: 11"
        in done.printed
    )
    saved.loc[::3, "size"] = "unknown"
    assert "size (numbers" not in replay(saved.to_csv(index=False), FLAGS).printed


def test_features_mend_the_coverage_of_a_noisy_category():
    log = table(6_000)
    plain, informed = (backtest(log, prediction="p", actual="y", features=f) for f in ([], NAMES))

    def in_rain(result):
        return result.intervals.query("sky == 'rain'").eval("lower <= y <= upper").mean()

    assert in_rain(plain) < 0.7
    assert in_rain(informed) == pytest.approx(0.9, abs=0.04)
    assert informed.tallies[0].mean_score < 0.8 * plain.tallies[0].mean_score


@pytest.mark.parametrize(
    ("flags", "error"),
    [
        ("--feature y", "--feature 'y' is the --actual column"),
        ("--feature Y", "--feature 'Y' is the --actual column"),
        ("--feature known --time t --label-time known", "is the --label-time column"),
        ("--feature x --feature X", "--feature 'x' is given twice"),
        ("--feature z", "'z'"),
        (" ".join(f"--feature f{n}" for n in range(21)), "--feature takes at most 20 columns"),
    ],
)
def test_a_feature_that_cannot_be_used_is_refused(replay, flags, error):
    assert error in replay("p,y,x,t,known\n1,2,3,2024-01-01,2024-01-02\n", flags).error


def test_backtest_names_its_own_keywords():
    with pytest.raises(SettingsError, match="features 'y' is the actual column"):
        backtest(table(), prediction="p", actual="y", features="y")


def test_features_that_can_teach_nothing_are_mentioned(replay):
    printed = replay("p,y,x\n1,2,\n", "--feature x").printed
    assert "No row has a value of the feature 'x'" in printed
    assert "--method split does not learn from them" in printed


def test_a_warm_start_has_the_features(tmp_path):
    (tmp_path / "log.csv").write_text("p,y,size,sky\n1,2,3.5,rain\n1,2,,sun\n")
    log = LogFile(file=tmp_path / "log.csv", prediction=["p"], actual="y", features=["size", "sky"])
    records, _ = read_warm_start(log, ["m"], 10, 10)
    expected = [{"size": 3.5, "sky": "rain"}, {"size": None, "sky": "sun"}]
    assert [each.features for each in records] == expected
