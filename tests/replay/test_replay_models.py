"""Several models in a replay: the files, the terminal and the report's timeline."""

import re

import msgspec
import numpy as np
import pytest

from streamconf import Label, Monitor, Prediction
from streamconf.monitor import IntervalRecord, ModelSet

ROWS, TURN = 3_000, 1_500
COMPARE = "--prediction q --model-window 400"


def rivals():
    """Rows of key, time, p, q and actual. `q` is the worse model up to the turn, and then `p`."""
    noise = np.random.default_rng(0).normal(size=(ROWS, 3))
    noise[:TURN, 1] *= 3
    noise[TURN:, 0] *= 3
    rows = [["ab"[n % 2], 1_700_000_000_000 + 60_000 * n, *noise[n].tolist()] for n in range(ROWS)]
    for row in rows[700::100]:
        row[2] = None
    return rows


def as_log(rows):
    lines = (",".join("" if cell is None else str(cell) for cell in row) for row in rows)
    return "k,t,p,q,y\n" + "\n".join(lines)


def model_table(report):
    [body] = re.findall(r'<table id="models".*?<tbody>(.*?)</tbody>', report, re.DOTALL)
    return [re.findall(r">([^<>\n]+)<", row) for row in body.split("</tr>")[:-1]]


def stretches(report, style):
    """For each lane from the top that has any, where a mark is over half its greatest height."""
    lanes = []
    for foot, outline in re.findall(rf'class="area {style}" d="M0 ([\d.]+)(.*?)Z"', report):
        lefts, tops = np.array(re.findall(r"H([\d.]+)V([\d.]+)", outline), float).T
        heights = float(foot) - tops
        is_edge = np.diff(heights > 0.5 * heights.max(), prepend=False)
        lanes.insert(0, lefts[is_edge].tolist())
    return lanes


@pytest.mark.parametrize("per_key", [False, True])
def test_intervals_and_sets_are_the_monitors(replay, monkeypatch, per_key):
    monitor = Monitor(method="split", model_window=400, per_key_models=per_key)
    sets, intervals = [], []
    for row, (key, time, p, q, actual) in enumerate(rivals(), 1):
        prediction = Prediction(row, key=key, time=time, predictions={"p": p, "q": q})
        for each in monitor.process([prediction, Label(row, actual, time)]):
            if isinstance(each, ModelSet):
                sets.append(msgspec.json.decode(msgspec.json.encode(each)) | {"row": row})
            elif isinstance(each, IntervalRecord):
                intervals.append((each.model, each.prediction, each.lower, each.upper))
    monkeypatch.setattr("streamconf_connectors.replay.rows.CHUNK_ROWS", 2_503)
    run = replay(
        as_log(rivals()), f"{COMPARE} --key k --time t --delay 0" + " --per-key-models" * per_key
    )
    assert run.records("model_sets.jsonl") == sets
    assert intervals == [
        (row["model"], *(float(row[name]) for name in ("prediction", "lower", "upper")))
        for row in run.intervals
    ]
    assert {each["key"] for each in sets} == ({None, "a", "b"} if per_key else {None})
    assert ("Single keys changed their champion 2 times" in run.printed) == per_key


def test_the_summary_and_the_timeline_show_the_switch(replay):
    run = replay(as_log(rivals()), COMPARE)
    sets = run.records("model_sets.jsonl")
    [switch] = (each for each in sets if each.get("previous_champion"))
    assert TURN < switch["row"] < TURN + 400
    for text in (run.printed, run.report):
        assert "The champion is q. The confidence set holds 1 of 2 models." in text
        assert f"At row {switch['row']:,}, q took over from p" in text
    q, p = model_table(run.report)
    served = [f"{run.column('model').count(name):,}" for name in "qp"]
    assert [q[:2], q[4:]] == [["q", "champion"], [served[0], "0"]]
    assert [p[:2], p[4:]] == [["p", "out"], [served[1], "23"]]
    assert (float(q[3]), float(p[3])) == pytest.approx((2, 10), rel=0.25)

    def across(row):
        return pytest.approx(1_000 * row / ROWS, abs=3)

    moment, start, end = across(switch["row"]), across(0), across(ROWS)
    assert stretches(run.report, "served")[1][-1] == moment
    assert stretches(run.report, "served")[1][0] == start
    assert stretches(run.report, "served")[0][-2:] == [moment, end]
    assert stretches(run.report, "member")[1] == [across(sets[0]["row"]), moment]
    assert stretches(run.report, "out")[1] == [moment, end]


def test_a_pinned_champion_serves_from_outside_the_set(replay):
    run = replay(as_log(rivals()), f"{COMPARE} --pin p")
    assert run.column("model") == ["q" if row[2] is None else "p" for row in rivals()]
    assert "The champion is p, which is pinned and outside the set." in run.printed
    assert [row[:2] for row in model_table(run.report)] == [
        ["p", "pinned, out"],
        ["q", "in the set"],
    ]


def test_a_row_needs_one_usable_prediction(replay):
    run = replay("p,=q,y\n1,2,0\n,3,0\noops,4,0\n1e200,5,0\n6,NA,0\n,inf,0\n", "--prediction =q")
    assert run.column("model") == ["p", "'=q", "'=q", "'=q", "p"]
    assert run.column("prediction") == ["1.0", "3.0", "4.0", "5.0", "6.0"]
    assert [(each["row"], each["reason"]) for each in run.rejected] == [(6, "bad_number")]
    assert "each taken as missing: 2\n" in run.printed
    assert "Too few labels to compare the 2 models." in run.printed
    assert [row[-2:] for row in model_table(run.report)] == [["2", "3"], ["3", "1"]]
    assert run.records("model_sets.jsonl") == []


def test_the_models_share_a_scale(replay):
    log = "p,q,s,y\n0,0,1,2\n,10,3,0\n"
    run = replay(log, "--prediction q --scale s --confidence-level 0.5")
    assert (run.column("lower")[1], run.column("upper")[1]) == ("4.0", "16.0")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--prediction q --pin r", "--pin names 'r', which is no --prediction: 'p', 'q'"),
        ("--prediction q --complexity r=1", "--complexity names 'r'"),
        ("--prediction p", "'p' is given twice"),
        ("--prediction " + "m" * 1_000, "must have 1 to"),
        (" ".join(f"--prediction m{n}" for n in range(100)), "--prediction takes 1 to 100 columns"),
    ],
    ids=["pin", "complexity", "twice", "long", "many"],
)
def test_wrong_names_fail_before_the_file_is_read(replay, flags, message):
    assert message in replay(b"\xff", flags).error
