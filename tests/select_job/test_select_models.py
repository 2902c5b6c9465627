import io
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from prometheus_client.parser import text_string_to_metric_families

from sales import sales
from streamconf import Prediction, cvc
from streamconf_connectors.hosting import Host
from streamconf_connectors.select import design, run
from streamconf_connectors.select.job import SEARCHES

FRAME = sales()


def hosted(model_file, frame):
    rows = json.loads(frame.to_json(orient="records"))
    records = [Prediction(number, features=row) for number, row in enumerate(rows)]
    host = Host(1)
    host.add("model", model_file)
    host.fill(records)
    return [record.predictions["model"] for record in records]


@pytest.mark.parametrize(
    ("method", "search"), [(method, each) for method in SEARCHES for each in SEARCHES[method]]
)
def test_each_search_finds_the_model(select, method, search):
    result = select(sales(2_000), f"--method {method} --search {search} --time day")
    slopes, cities = result.model["coefficients"], result.model["categories"]["city"]
    assert [slopes["price"], slopes["size"]] == pytest.approx([3, -2], abs=0.3)
    assert cities["007"] - cities["Bern"] == pytest.approx(4, abs=0.5)
    selection = result.selection
    assert selection["held_out_rmse"] < 1.2
    assert selection["chosen"] in selection["members"]
    for each in selection["candidates"]:
        assert (each["pvalue"] > 0.05) == (each["name"] in selection["members"])
        assert "price" in each["features"] or each["pvalue"] < 0.01


def test_gcv_and_its_set_agree_with_refitting(select):
    frame = FRAME.dropna().drop(columns="city").reset_index(drop=True)[:500]
    selection = select(frame.assign(day=frame.index), "--time day").selection
    losses = []
    for each in selection["candidates"]:
        X, y = frame[each["features"]].assign(one=1.0).to_numpy(), frame.y.to_numpy()
        squares = (X @ np.linalg.lstsq(X[:400], y[:400])[0] - y) ** 2
        k = X.shape[1]
        assert each["risk"] == pytest.approx(squares[:400].sum() / (400 - k) * 400 / (401 - k))
        losses.append(squares[400:])
    expected = cvc(np.transpose(losses), time_ordered=True).pvalues
    assert [each["pvalue"] for each in selection["candidates"]] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("method", SEARCHES)
def test_the_hosted_model_gives_the_published_calibration_exactly(select, monkeypatch, method):
    published = []
    monkeypatch.setattr(run, "publish_model", lambda _, *sent: published.append(sent))
    frame = FRAME.assign(day=FRAME.index, open=FRAME.noise > 0, shop=FRAME.index % 2, side="a|b")
    frame["y"] += 5 * frame.open
    frame.loc[590:594, "city"] = ["unseen", "NA", "None", None, "bern"]
    frame.loc[595, "price"] = 1e200
    flags = f"--method {method} --time day --key shop --key side --publish --name s"
    result = select(frame, flags, "--bootstrap-servers", "127.0.0.1:1")
    [(name, file, history)] = published
    assert (name, file) == (result.selection["model"], result.model_file)
    assert [each.predictions[name] for each in history] == hosted(file, frame[480:])
    assert [each.actual for each in history] == frame.y[480:].tolist()
    assert [each.key for each in history[:2]] == [("0", "a|b"), ("1", "a|b")]


@pytest.mark.parametrize("method", SEARCHES)
def test_the_held_out_rows_play_no_part_in_the_model(select, method):
    changed = FRAME.copy()
    changed.loc[480:, ["price", "size", "city", "y"]] = [50.0, 60.0, "Chur", -70.0]
    flags = f"--method {method} --time day"
    before, after = select(FRAME, flags), select(changed, flags)
    assert after.model_file == before.model_file
    assert after.selection["held_out_rmse"] > 10 * before.selection["held_out_rmse"]


def test_an_unseen_category_gets_the_average_effect(select):
    known = FRAME[FRAME.city != ""]
    file = select(known, "--holdout 0").model_file
    assert np.mean(hosted(file, known.assign(city="Chur"))) == pytest.approx(known.y.mean())


def test_more_features_than_rows(select):
    values = np.random.default_rng(0).normal(size=(60, 70))
    values[:, 0] += 5 * values[:, 7]
    frame = pd.DataFrame(values).add_prefix("x").rename(columns={"x0": "y"})
    assert list(select(frame, "--method cvc").model["coefficients"]) == ["x7"]
    assert "exact" in select(frame, "--search exact").error


def test_warnings(select):
    assert "gives the target away" in select(FRAME.assign(total=2 * FRAME.y)).printed
    assert "a constant." in select(FRAME[["noise", "y"]], "--method cvc").printed.splitlines()[3]


def test_the_summary_can_go_to_a_stream_without_an_encoding(select):
    with redirect_stdout(io.StringIO()) as printed:
        assert select(FRAME.rename(columns={"price": "coût"})).code == 0
    assert "Features: city, coût" in printed.getvalue()


def test_the_report_marks_the_set_and_keeps_text_as_text(select):
    frame = FRAME.replace("Bern", "<script>x</script>").rename(columns={"price": "<img src=x>'\""})
    result = select(frame, "--method cvc")
    page = result.files["report.html"].decode()
    assert "<script>x" not in page
    assert "<img" not in page
    assert "&lt;script&gt;x" in page
    dots = page.partition('<path class="dots in-set" d="')[2].partition('"')[0]
    assert dots.count("M") == len(result.selection["members"]) > 1


def test_another_process_with_other_threads_writes_the_same_bytes(select):
    first = select(sales(5_000))
    command = [Path(sys.executable).with_name("streamconf"), "select", "data.csv", "--target", "y"]
    threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    subprocess.run(
        [*command, "--method", "gcv", "--out", "again"], env=os.environ | threads, check=True
    )
    assert {path.name: path.read_bytes() for path in Path("again").iterdir()} == first.files


def test_a_job_that_is_stopped_leaves_nothing(select, monkeypatch):
    monkeypatch.setattr(run, "select_report", lambda _: signal.raise_signal(signal.SIGTERM))
    assert select(FRAME).code == 128 + signal.SIGTERM
    assert not Path("out").exists()


def test_only_success_is_recorded_and_failure_changes_nothing(select, monkeypatch):
    start, flags = time.time(), "--metrics-file job.prom"
    good, metrics = select(FRAME, flags), Path("job.prom").read_text()
    values = {each.name: each.samples[0].value for each in text_string_to_metric_families(metrics)}
    assert start <= values["streamconf_select_last_success_timestamp_seconds"] <= time.time()
    assert values["streamconf_select_rows"] == 600

    few = select(FRAME[:29], flags)
    assert (few.code, few.files) == (3, good.files)
    assert "too few rows: 30 are needed, and data.csv has 29" in few.error
    monkeypatch.setattr(design, "_MAX_TERMS", 3)
    assert select(sales(seed=1), flags).files == good.files
    assert Path("job.prom").read_text() == metrics
