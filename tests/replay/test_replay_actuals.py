"""Actuals by key and target time, in the same table or a second one."""

import numpy as np
import pandas as pd
import pytest

from panels import COLUMNS, FLAGS, panel
from streamconf import InputError, Label, Monitor, Prediction, backtest
from streamconf.monitor import IntervalRecord
from streamconf.times import arrival_position, epoch_millis
from streamconf_connectors.replay import arrivals
from streamconf_connectors.replay.log_file import LogFile
from streamconf_connectors.replay.warm_start import read_warm_start

DAY = pd.Timedelta(days=1)


@pytest.fixture
def replay_tables(replay):
    def run(forecasts, actuals, flags=""):
        actuals.to_csv("actuals.csv", index=False)
        return replay(forecasts.to_csv(index=False), f"{FLAGS} --actuals actuals.csv {flags}")

    return run


def revised(actuals):
    """A fifth are first wrong, and put right 45 days later. The later value comes first."""
    final = actuals.assign(known=actuals["month"] + 5 * DAY)
    first = final.iloc[::5].assign(y=lambda table: 3 * table["y"])
    final.loc[first.index, "known"] += 45 * DAY
    return pd.concat([final, first])


def monitor_uppers(forecasts, actuals):
    records = [
        Prediction(row.Index, row.p, row.k, row.cutoff, target_time=row.month)
        for row in forecasts.itertuples()
    ]
    records += [
        Label(None, row.y, row.known, row.k, row.month)
        for row in actuals.merge(forecasts[["k", "month"]].drop_duplicates()).itertuples()
    ]
    records.sort(
        key=lambda each: arrival_position(
            epoch_millis(each.time), epoch_millis(each.target_time), isinstance(each, Label)
        )
    )
    answers = [each for each in Monitor().process(records) if isinstance(each, IntervalRecord)]
    return [each.upper for each in sorted(answers, key=lambda each: each.id)]


@pytest.mark.parametrize("form", ["at once", "delay", "revisions"])
def test_it_equals_the_monitor(monkeypatch, form):
    monkeypatch.setattr("streamconf_connectors.replay.rows.CHUNK_ROWS", 170)
    forecasts, actuals = panel()
    forecasts["month"] -= pd.DateOffset(months=2)  # so that some are for their cutoff or before
    actuals, options = {
        "at once": (actuals.assign(known=actuals["month"]), {}),
        "delay": (actuals.assign(known=actuals["month"] + 40 * DAY), {"delay": "40d"}),
        "revisions": (revised(actuals), {"label_time": "known"}),
    }[form]
    found = backtest(forecasts, actuals, **COLUMNS, **options).intervals
    assert found["upper"].tolist() == monitor_uppers(forecasts, actuals)


def test_one_table_gives_what_two_do():
    forecasts, actuals = panel()
    one = forecasts.merge(actuals)
    one.loc[one.duplicated(["k", "month"]) & (one.index % 2 == 0), "y"] = np.nan
    joined, apart = backtest(one, **COLUMNS), backtest(forecasts, actuals, **COLUMNS)
    assert joined.intervals["upper"].tolist() == apart.intervals["upper"].tolist()
    assert joined.tallies[0].labels == len(forecasts)


def test_a_later_actual_changes_no_earlier_interval():
    forecasts, actuals = panel()
    changed = actuals.assign(y=actuals["y"].mask(actuals["month"] >= "2012-06-01", 1e6))
    before, after = (backtest(forecasts, each, **COLUMNS).intervals for each in (actuals, changed))
    moved = before["cutoff"][before["upper"] != after["upper"]]
    assert moved.min() == pd.Timestamp("2012-06-01")


def test_the_outputs_have_horizons_and_final_actuals(replay_tables):
    forecasts, actuals = panel(series=30)
    run = replay_tables(forecasts, revised(actuals), "--label-time known")
    found = pd.read_csv(run.out / "intervals.csv").sort_values("id")
    assert list(found)[:6] == ["id", "key", "time", "target_time", "horizon", "model"]
    assert found["actual"].tolist() == forecasts.merge(actuals)["y"].tolist()
    is_covered = found["actual"].between(found["lower"], found["upper"])
    assert f"{is_covered.mean():.1%} covered" in run.printed
    for horizon, coverage in is_covered.groupby(found["horizon"]).mean().items():
        assert f"{horizon} 900 900 {coverage:.1%}" in " ".join(run.printed.split())
        assert f"<td>{horizon}</td>" in run.report
    assert "Labels that corrected an earlier value" in run.printed
    assert (
        f"Actuals that no prediction is about: {(revised(actuals).month < '2011-02').sum()}\n"
        in run.printed
    )
    assert not [each for each in run.alerts if each["alert"].startswith("labels")]


def test_a_rejected_revision_leaves_the_value_before_it(replay_tables):
    forecasts, actuals = panel(1)
    actuals["known"] = actuals["month"]
    late = actuals.iloc[[20, 21]].assign(y=[1e9, np.inf], known=pd.Timestamp("2014-01-01"))
    run = replay_tables(forecasts, pd.concat([actuals, late]), "--label-time known --maximum 1e6")
    assert list(map(float, run.column("actual"))) == forecasts.merge(actuals)["y"].tolist()
    assert [(each["row"], each["rejected"], each["original"]["y"]) for each in run.rejected] == [
        (len(actuals) + 1, "label", "1000000000.0"),
        (len(actuals) + 2, "label", "inf"),
    ]


def test_a_second_table_joins_by_id(replay, tmp_path):
    (tmp_path / "a.csv").write_text("id,y\n2.0,5\nragged\n1.0,3\n9.0,1\n")
    run = replay("id,p\n1,0\n2,0\nx\n3,0\n", "--id id --actuals a.csv --confidence-level 0.5")
    assert run.column("actual") == ["3.0", "5.0", ""]
    assert run.column("upper") == ["inf", "3.0", "5.0"]
    assert [(each["line"], each["rejected"]) for each in run.rejected] == [(3, "label"), (4, "row")]


def test_a_time_format_may_be_for_just_one_of_the_tables(replay_tables):
    forecasts, actuals = panel(1)
    expected = replay_tables(forecasts, actuals).intervals
    actuals["month"] = actuals["month"].dt.strftime("%d/%m/%Y")
    assert "in the actuals: the time '01/02/2010'" in replay_tables(forecasts, actuals).error
    assert replay_tables(forecasts, actuals, "--time-format %d/%m/%Y").intervals == expected


def test_rows_with_ids_have_their_own_actuals(replay):
    log = "id,t,due,p,y\na,1,3,0,1\nb,1,3,0,2\nc,2,4,0,\nd,3,4,0,\n"
    run = replay(log, "--id id --time t --target-time due --confidence-level 0.5")
    assert run.column("upper") == ["inf", "inf", "inf", "2.0"]
    assert run.column("horizon") == ["2", "2", "2", "1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda f, a: (pd.concat([f, f.iloc[[1]]]), a),
            "repeated: rows 2 and 961 both have k 's0', cutoff '2011-01-01.*month '2011-03-01",
        ),
        (
            lambda f, a: (f, pd.concat([a, a.iloc[[20]].assign(y=-1.0)])),
            "disagree.* k 's0', month '2011-09-01.*row 21 has .* row 369 has -1.0.* label_time",
        ),
        (lambda f, a: (f.assign(y=f.index), None), "disagree.*row 2 has 1.0 and row 5 has 4.0"),
        (lambda f, a: (f, a.assign(k=a.k.str.upper())), "match nothing.*spelled.*'s0'.*'S0'"),
        (
            lambda f, a: (f, a.assign(k=a.k.where(a.k == "s0", a.k + "_"))),
            "almost nothing.*spelled.*'s1'.*'s1_'",
        ),
        (
            lambda f, a: (f, a.assign(month=a.month.dt.tz_localize("Asia/Tokyo"))),
            "time zone or offset seems to differ, by 9:00:00.*2011-01-31T15:00",
        ),
        (lambda f, a: (f, a.assign(month=a.month - DAY)), "by its start and the other by its end"),
        (lambda f, a: (f, a[a.month < "2010-02"]), "cover different times"),
        (lambda f, a: (f, a.drop(columns="k")), "in the actuals: no column is named 'k'"),
    ],
)
def test_tables_that_do_not_fit_stop_with_the_cause_and_a_row(change, message):
    with pytest.raises(InputError, match=message):
        backtest(*change(*panel()), **COLUMNS)


def test_few_matches_on_one_side_are_no_fault():
    forecasts, actuals = panel()
    assert backtest(forecasts, actuals[actuals.k == "s0"], **COLUMNS).tallies[0].labels == 120
    assert backtest(forecasts.head(4), actuals.head(14), **COLUMNS).tallies[0].labels == 1


def test_a_year_ahead_is_scored_and_quarterly_labels_raise_no_alert(replay):
    forecasts, actuals = panel(series=12, cutoffs=30, horizons=12)
    rows = forecasts.merge(actuals)
    run = replay(rows.iloc[11::12].to_csv(), "--time cutoff --label-time month")
    assert "90% 360 360" in " ".join(run.printed.split())
    quarterly = rows.iloc[::36].to_csv()
    assert replay(quarterly, "--key k --time cutoff --delay 92d").alerts == []


def test_there_is_room_for_every_label_unless_a_cap_is_given(replay, monkeypatch):
    monkeypatch.setattr(arrivals, "_LEAST_ROOM", 1)
    log = pd.merge(*panel()).to_csv()
    assert "90% 960 960" in " ".join(replay(log, FLAGS).printed.split())
    assert "only a sample of predictions" in replay(log, f"{FLAGS} --max-waiting 30").printed


def test_calibrate_takes_the_final_actuals(tmp_path):
    forecasts, actuals = panel(1)
    files = {"file": tmp_path / "f.csv", "actuals": tmp_path / "a.csv"}
    forecasts.to_csv(files["file"])
    revised(actuals).to_csv(files["actuals"])
    log = LogFile(**files, **COLUMNS | {"prediction": ["p"], "key": ["k"]}, label_time="known")
    records, unusable = read_warm_start(log, ["m"], window=1_000, most=1_000)
    expected = forecasts.merge(actuals).sort_values("month")["y"].tolist()
    assert ([each.actual for each in records], unusable) == (expected, 0)


@pytest.mark.parametrize("parquet", [False, True])
def test_the_inputs_columns_can_be_kept(replay_tables, parquet):
    forecasts, actuals = panel(2)
    forecasts.insert(0, "note", "=1+1")
    forecasts.loc[3, "p"] = np.nan
    run = replay_tables(forecasts, actuals, "--keep-columns" + " --parquet" * parquet)
    [file] = run.out.glob("intervals.*")
    found = pd.read_parquet(file) if parquet else pd.read_csv(file)
    expected = backtest(forecasts, actuals, **COLUMNS, method="split").intervals
    assert list(found) == [*expected, "y"]
    assert set(found["note"]) == {"=1+1" if parquet else "'=1+1"}
    np.testing.assert_array_equal(found["upper"], expected["upper"])
    clash = replay_tables(forecasts.assign(Lower=1), actuals, "--keep-columns")
    assert "give --prefix" in clash.error


def test_parquet_has_typed_times(replay_tables):
    found = pd.read_parquet(replay_tables(*panel(1), "--parquet").out / "intervals.parquet")
    assert found["target_time"][0] == pd.Timestamp("2011-02-01", tz="UTC")
