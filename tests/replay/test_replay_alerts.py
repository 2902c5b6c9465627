"""Alerts in a replay: the file, the verdict and the terminal."""

import msgspec
import numpy as np
import pytest

from streamconf import Label, Monitor, Prediction
from streamconf.monitor import Alert, Tally
from streamconf_connectors.report.findings import AlertCount, judge


def drifting(calm_again):
    """Rows of key, time and actual. From row 3,001, the errors of key `b` grow steadily."""
    rows = np.arange(4_000 + calm_again)
    growth = np.where((rows % 2 == 1) & (rows >= 3_000) & (rows < 4_000), rows - 2_990, 1)
    actuals = np.random.default_rng(0).normal(size=len(rows)) * growth
    return [
        ("ab"[row % 2], 1_700_000_000_000 + 60_000 * row, y)
        for row, y in enumerate(actuals.tolist())
    ]


def as_log(rows):
    return "k,t,p,y\n" + "".join(f"{key},{time},0,{actual}\n" for key, time, actual in rows)


@pytest.mark.parametrize("has_time", [True, False])
def test_alerts_are_the_monitors_with_the_row_that_caused_each(replay, monkeypatch, has_time):
    rows, monitor, expected = drifting(2_000), Monitor(method="split"), []
    for row, (key, time, actual) in enumerate(rows, 1):
        at = time if has_time else None
        outputs = monitor.process([Prediction(row, 0.0, key, at), Label(row, actual, at)])
        expected += [
            msgspec.to_builtins(each) | {"row": row} for each in outputs if isinstance(each, Alert)
        ]
    assert {each["state"] for each in expected} == {"firing", "resolved"}
    monkeypatch.setattr("streamconf_connectors.replay.rows.CHUNK_ROWS", 2_501)
    # The first row is rejected, so a row's number differs from its place among the events.
    run = replay(
        as_log(rows).replace("\n", "\na,1,,\n", 1), "--key k" + " --time t --delay 0" * has_time
    )
    assert run.alerts == [each | {"row": each["row"] + 1} for each in expected]


def test_what_still_fires_is_named_with_its_evidence(replay):
    run = replay(as_log(drifting(0)), "--key k")
    [alert] = (each for each in run.alerts if (each["alert"], each["key"]) == ("error_growth", "b"))
    words = (
        f"for key b, fired at row {alert['row']:,}. Errors were {alert['error_ratio']:.1f} times "
        f"their usual size over the last {alert['count']} labels."
    )
    assert words in run.printed
    assert f"over the last {alert['count']} labels" in run.report
    states = [each["state"] for each in run.alerts if each["alert"] == "error_growth"]
    fired, firing = states.count("firing"), states.count("firing") - states.count("resolved")
    assert f"Errors have grown: {fired} fired, {firing} still firing" in run.printed


def test_labels_that_stop_spoil_a_verdict_that_coverage_would_pass(replay):
    rows = [(key, time, "") for key, time, _ in drifting(0)[3_000:]]
    run = replay(as_log(drifting(0)[:3_000] + rows), "--time t --delay 0")
    assert run.printed.startswith("Needs attention: 1 alert still firing")
    assert "On target over the whole log" in run.printed
    assert "No label came during" in run.report


@pytest.mark.parametrize(
    ("misses", "alerts", "grade", "words"),
    [
        (100, {}, "good", "No alert fired."),
        (100, {"over_coverage": (1, 1)}, "good", "No serious alert fired. There was 1 mild signal"),
        (100, {"error_growth": (2, 0)}, "unsure", "2 alerts fired and ended"),
        (100, {"error_growth": (3, 1)}, "bad", "2 other alerts fired and ended"),
        (300, {"under_coverage": (1, 0)}, "bad", "None is still firing"),
        (300, {"under_coverage": (1, 1)}, "bad", "1 alert still firing"),
    ],
)
def test_the_verdict_weighs_alerts(misses, alerts, grade, words):
    tally = Tally(0.9, 1_000, 0, 0, 1_000, misses, 0, 1.0, 1_000, 1.0)
    verdict = judge(tally, {alert: AlertCount(*counts) for alert, counts in alerts.items()})
    assert verdict.grade == grade
    assert words in verdict.detail
