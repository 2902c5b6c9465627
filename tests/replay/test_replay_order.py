"""Replay gives what the Monitor gives for the same events, and never looks ahead."""

import random

import numpy as np
import pytest

from streamconf import Label, Monitor, Prediction

START = 1_600_000_000_000
MINUTE = 60_000


def random_rows(count=600):
    """Out of order, with tied times, awkward keys, and labels that are early, late or missing."""
    rng = random.Random(0)
    rows = []
    for number in range(count):
        time, p = START + rng.randrange(200) * MINUTE, rng.gauss(0, 100)
        rows.append(
            {
                "id": f"r{number}",
                "a": rng.choice(["x", "x|y", "x\\", ""]),
                "b": rng.choice(["007", "7"]),
                "t": time,
                "lt": time + rng.choice([-3, 0, 0, 1, 5, 40]) * MINUTE,
                "p": p,
                "y": "" if rng.random() < 0.1 else p + rng.gauss(0, 5),
                "s": rng.uniform(1, 3),
                "lo": p - rng.random(),
                "hi": p + rng.random(),
            }
        )
    return rows


def as_csv(rows):
    return "\n".join([",".join(rows[0]), *(",".join(map(str, row.values())) for row in rows)])


def monitor_answers(rows, label_time, extras=lambda row: {}, **settings):
    """`label_time` is None for a replay without times."""
    events, end = [], max(row["t"] for row in rows) + 1
    for index, row in enumerate(rows):
        time, late = (row["t"], label_time(row)) if label_time else (None, None)
        late = end if label_time and late < time else late
        prediction = Prediction(row["id"], row["p"], (row["a"], row["b"]), time, **extras(row))
        events.append((time or index, 0, index, prediction))
        if row["y"] != "":
            events.append((late or index, 1, index, Label(row["id"], row["y"], late)))
    outputs = Monitor(method="split", **settings).process(event[3] for event in sorted(events))
    return [output for output in outputs if hasattr(output, "lower")]


def assert_same(run, answers):
    assert [
        (row["id"], row["key"], float(row["lower"]), float(row["upper"]), row["basis"])
        for row in run.intervals
    ] == [(each.id, each.key, each.lower, each.upper, each.basis) for each in answers]


KEYED = "--id id --key a --key b"


@pytest.mark.parametrize(
    ("flags", "label_time"),
    [
        ("", None),
        ("--time t --delay 0", lambda row: row["t"]),
        ("--time t --delay 7m", lambda row: row["t"] + 7 * MINUTE),
        ("--time t --label-time lt", lambda row: row["lt"]),
    ],
)
def test_equals_the_monitor(replay, monkeypatch, flags, label_time):
    monkeypatch.setattr("streamconf_connectors.replay.rows.CHUNK_ROWS", 250)
    rows = random_rows()
    run = replay(as_csv(rows), f"{KEYED} --window 30 {flags}")
    assert_same(run, monitor_answers(rows, label_time, window=30))
    assert {row["id"]: (row["prediction"], row["actual"]) for row in run.intervals} == {
        row["id"]: (str(row["p"]), str(row["y"])) for row in rows
    }
    assert f"Labels missing: {sum(row['y'] == '' for row in rows)}\n" in run.printed


@pytest.mark.parametrize(("labelled", "lateness"), [(1, 0), (1, 500), (20, 3)])
def test_labels_merge_into_a_sorted_log_across_chunks(replay, monkeypatch, labelled, lateness):
    monkeypatch.setattr("streamconf_connectors.replay.rows.CHUNK_ROWS", 37)
    rows = sorted(random_rows(), key=lambda row: row["t"])
    for number, row in enumerate(rows):
        row["lt"] += lateness * MINUTE
        row["y"] = "" if number % labelled else row["y"]
    run = replay(as_csv(rows), f"{KEYED} --window 30 --time t --label-time lt")
    assert_same(run, monitor_answers(rows, lambda row: row["lt"], window=30))


def test_equals_the_monitor_when_predictions_expire(replay):
    rows = random_rows()
    run = replay(as_csv(rows), f"{KEYED} --time t --label-time lt --max-wait 25m")
    assert_same(run, monitor_answers(rows, lambda row: row["lt"], max_wait="25m"))
    assert {each["reason"] for each in run.rejected} == {"late_label"}


def test_equals_the_monitor_with_scale_quantiles_and_levels(replay):
    rows = random_rows()
    flags = "--scale s --quantiles lo hi --confidence-level 0.9 --confidence-level 0.5"
    run = replay(as_csv(rows), f"{KEYED} {flags}")
    answers = monitor_answers(
        rows,
        None,
        lambda row: {"scale": row["s"], "quantiles": (row["lo"], row["hi"])},
        confidence_level=(0.9, 0.5),
    )
    assert_same(run, answers)
    assert list(map(float, run.column("lower_0.5"))) == [each.bands[1].lower for each in answers]
    assert run.column("upper_0.9") == run.column("upper")


def test_changing_labels_changes_no_interval_issued_before_they_arrived(replay):
    rows, cut = random_rows(), START + 100 * MINUTE
    changed = [row | {"y": 1e6} if row["lt"] >= cut else row for row in rows]
    flags = f"{KEYED} --time t --label-time lt"
    before, after = (replay(as_csv(each), flags).column("upper") for each in (rows, changed))
    issued = sum(row["t"] <= cut for row in rows)
    assert before[:issued] == after[:issued]
    assert before[issued:] != after[issued:]


def test_a_label_dated_before_its_prediction_shapes_no_interval(replay):
    log = "t,lt,p,y\n10,10,0,1\n30,20,0,500\n40,40,0,1\n"
    run = replay(log, "--time t --label-time lt --confidence-level 0.5 --window 1")
    assert run.column("upper") == ["inf", "1.0", "1.0"]
    assert run.column("actual") == ["1.0", "500.0", "1.0"]
    assert "Labels dated before their prediction" in run.printed


def test_a_file_that_takes_several_threads_stays_in_order(replay):
    """Each error is its row's number, so with a window of 1 a bound names the row before it."""
    count = 300_000
    log = "id,k,p,y\n" + "".join(f"{row},a,0,{row}\n" for row in range(count))
    run = replay(log, "--id id --key k --window 1 --confidence-level 0.5")
    columns = np.loadtxt(run.out / "intervals.csv", delimiter=",", skiprows=2, usecols=(0, 6))
    np.testing.assert_array_equal(columns.T, [np.arange(1, count), np.arange(count - 1)])
