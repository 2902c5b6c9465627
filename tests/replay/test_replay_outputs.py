"""What a replay rejects, refuses, writes and prints."""

import re
import shlex
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import pytest

from streamconf_connectors.demo import FLIGHTS

PAGE = Path(__file__).parents[2] / "docs" / "replay.md"


def test_bad_rows_and_labels_are_rejected_once_each(replay):
    log = f"""id,k,t,lt,p,y
a,k,1,1,NaN,1
a,k,2,2,1,2
a,k,3,3,1,900
,k,4,4,1,2
b,k,soon,5,1,2
c,{"k" * 513},6,6,1,2
d,k,7,7,1,oops
e,k,8,,1,900
f,k,9,9,1,-900
g,k,10,,1,
"""
    run = replay(log, "--id id --key k --time t --label-time lt --minimum 0 --confidence-level 0.5")
    assert [(each["row"], each["rejected"], each["reason"]) for each in run.rejected] == [
        (1, "row", "bad_number"),
        (3, "row", "repeated_prediction"),
        (4, "row", "bad_id"),
        (5, "row", "bad_time"),
        (6, "row", "bad_key"),
        (7, "label", "bad_number"),
        (8, "label", "bad_time"),
        (9, "label", "outside_limits"),
    ]
    assert run.rejected[5]["original"]["y"] == "oops"
    assert run.column("id") == ["a", "d", "e", "f", "g"]
    assert run.column("actual") == ["2.0", "", "", "", ""]
    assert run.column("upper") == ["inf", "2.0", "2.0", "2.0", "2.0"]
    assert "Labels missing: 1\nRows rejected: 5\n" in run.printed
    assert "Labels rejected: 3\n" in run.printed


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--key shop", "no column is named 'shop'. The file has: 't', 'p', 'y'"),
        ("--confidence-level 90", "between 0 and 1"),
        ("--delay 1h", "--delay needs --time"),
        ("--time t --delay 100d --max-wait 90d", "longer than --max-wait"),
        ("--time t --delay 1h --label-time t", "not both"),
        ("--time t", "does not say when the actuals became known"),
        ("--time t --delay 0 --time-format %Q", "--time-format"),
        ("--encoding runes", "--encoding"),
    ],
)
def test_a_failed_run_names_the_cause_and_leaves_earlier_results(replay, flags, message):
    out = replay("t,p,y\n1,2,3\n").out
    earlier = {path.name: path.read_bytes() for path in out.iterdir()}
    assert len(earlier) == 5
    assert message in replay("t,p,y\n4,5,6\n", flags).error
    assert {path.name: path.read_bytes() for path in out.iterdir()} == earlier


def test_a_failure_while_writing_leaves_earlier_results(replay, monkeypatch):
    def fail(*_):
        raise OSError("disk full")

    first = replay("p,y\n1,2\n")
    monkeypatch.setattr("streamconf_connectors.replay.run.replay_report", fail)
    assert "disk full" in replay("p,y\n3,4\n").error
    assert first.column("prediction") == ["1.0"]


def test_served_bounds_are_scored_as_given(replay):
    log = "p,y,lo,hi\n0,1,-2,2\n0,3,-2,2\n0,5,,\n0,7,-1,\n0,9,-inf,8\n0,1,oops,2\n0,1,2,-2\n"
    run = replay(log, "--served lo hi --confidence-level 0.5")
    assert [(row["lower"], row["upper"], row["basis"]) for row in run.intervals] == [
        ("-2.0", "2.0", "served"),
        ("-2.0", "2.0", "served"),
        ("-3.0", "3.0", "key"),
        ("-1.0", "inf", "served"),
        ("-inf", "8.0", "served"),
    ]
    assert [(each["row"], each["reason"]) for each in run.rejected] == [
        (6, "bad_served"),
        (7, "bad_served"),
    ]
    assert "40.0%" in run.printed
    assert replay("p,y,lo,hi\n0,1,,\n", "--served lo hi").column("basis") == ["warming_up"]


def test_the_input_is_never_replaced(replay):
    assert "is the input" in replay("p,y\n1,2\n", name="intervals.csv", out=".").error
    assert Path("intervals.csv").read_text() == "p,y\n1,2\n"


KEYS = ["=1+1", "'quoted", "<script>", "[red]:smile:", "\x1b[2J", "007", "-5", "NA"]


def test_keys_stay_text_everywhere(replay):
    log = "k,p,y\n" + "".join(f"{key},1,2\n" for key in KEYS)
    run = replay(log, "--key k --id k")
    assert run.column("key") == run.column("id") == ["'=1+1", "''quoted", *KEYS[2:]]
    assert "[red]:smile:" in run.printed
    assert "\\x1b[2J" in run.printed
    assert "&lt;script&gt;" in run.report
    assert replay(log, "--key k --verbatim").column("key") == KEYS


@pytest.mark.parametrize(
    ("actuals", "verdict"),
    [(range(300), "too narrow"), (range(300, 0, -1), "more than asked"), ([1], "Too little")],
)
def test_verdict(replay, actuals, verdict):
    run = replay("p,y\n" + "".join(f"0,{actual}\n" for actual in actuals))
    assert verdict in run.printed.splitlines()[0]
    assert verdict in run.report


def test_demo(command):
    run = command("demo", out="streamconf-demo")
    rows = run.intervals
    scored = [
        [float(row[name]) for name in ("lower", "actual", "upper")] for row in rows if row["actual"]
    ]
    coverage = sum(lower <= actual <= upper for lower, actual, upper in scored) / len(scored)
    assert len(rows) == 51_670
    assert 0.89 < coverage < 0.92
    assert run.column("basis").count("warming_up") < 0.005 * len(rows)
    assert re.search(f"On target[^:]*: {coverage:.1%} covered", run.printed)
    reigns = [(model, next(own)["time"]) for model, own in groupby(rows, itemgetter("model"))]
    assert [(model, start[:7]) for model, start in reigns] == [
        ("dep_delay", "2013-02"),
        ("linear", "2013-02"),
        ("dep_delay", "2013-03"),
    ]
    assert "linear took over from dep_delay" in run.printed
    assert FLIGHTS.stat().st_size < 1_000_000
    assert len(run.report) < 400_000
    assert not re.search(r'(src|href)="[^#]', run.report)


def test_the_manual_shows_what_its_example_gives(command):
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    log, expected = (text for kind, text in blocks if kind == "csv")
    [line] = (text for kind, text in blocks if kind == "sh" and "sales.csv" in text)
    Path("sales.csv").write_text(log)
    run = command(*shlex.split(line.replace("\\\n", ""))[1:], out="results")
    assert (run.out / "intervals.csv").read_text() == expected
