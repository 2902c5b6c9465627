"""The report's charts and size."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from streamconf import Monitor
from streamconf.monitor import MAX_MODEL_NAME, MAX_MODELS, Alert, ModelSet
from streamconf_connectors.report.axes import position_axis, value_axis, without_outliers
from streamconf_connectors.report.findings import ALERT_TITLES


@pytest.fixture
def announce(monkeypatch):
    """Have the engine give these notices, in place of its own."""
    run = Monitor.run

    def announce(notices):
        monkeypatch.setattr(Monitor, "run", lambda *given: replace(run(*given), notices=notices))

    return announce


def alert(kind, state, key):
    return Alert(kind, state, key, None, None, 9, 0.5, 0.9, "both")


def switch(old, new):
    return ModelSet(None, None, new, new, old, new[0], old[0], {}, {})


def test_alerts_are_marked_where_they_fired(replay, announce):
    changes = [
        (250, alert("under_coverage", "firing", None)),
        (300, alert("error_growth", "firing", "a")),
        (500, alert("under_coverage", "resolved", None)),
    ]
    announce([(2 * index, each) for index, each in changes])  # a row is two events
    report = replay("k,p,y\n" + "a,0,1\n" * 1_001, "--key k").report

    def last_span(style):
        pattern = rf'class="area {style}" d="M(\S+) \S+H([\d.]+)V[^M]+"'
        return tuple(map(float, re.findall(pattern, report)[-1]))

    assert last_span("shade under_coverage") == (250, 500)
    assert last_span("strip error_growth") == (300, 1_000)


def test_size_is_bounded_with_the_most_of_everything(replay, announce):
    # No character takes more room than one that is spelled as a ten-character escape.
    keys = [f"{index:04}" + "\U000e0001" * 508 for index in range(1_000)]
    models = ["p", *(f"{n:02}".ljust(MAX_MODEL_NAME, "\U000e0001") for n in range(MAX_MODELS - 1))]
    alerts = [
        (2 * row + (state == "resolved"), alert(kind, state, key))
        for row in range(len(keys))
        for kind in ALERT_TITLES
        for key, state in ((None, "firing"), (None, "resolved"), (keys[row], "firing"))
    ]
    halves = [tuple(models[:20:2]), tuple(models[1:20:2])]
    announce(
        alerts + [(2 * row, switch(*halves[:: (-1) ** (row // 2)])) for row in range(len(keys))]
    )
    # Each row has another model's prediction, so that the one that serves keeps changing.
    rows = [f"{key},1,{',' * (n % 100)}0{',' * (99 - n % 100)}" for n, key in enumerate(keys)]
    log = "\n".join([f"k,y,{','.join(models)}", *rows])
    run = replay(log, "--key k", *(f"--prediction={name}" for name in models[1:]))
    assert "The champion changed 1,000 times" in run.report
    assert "Only 20 are drawn" in run.report
    assert "5,000 alerts still firing" in run.printed
    assert len(run.printed) < 60_000
    assert "12,000 alerts, of which 200 are listed" in run.report
    assert "1,000 keys, of which 500 are listed" in run.report
    assert (run.out / "report.html").stat().st_size < 5_000_000


@pytest.mark.parametrize(
    "rows",
    ["2020-01-01,1,\n", "0001-01-01,1e100,-1e100\n9999-12-31,5,5\n", "2020-01-01,0,5e-324\n" * 30],
    ids=["one", "extreme", "tiny"],
)
@pytest.mark.filterwarnings("error")
def test_charts_of_awkward_logs(replay, rows):
    report = replay("t,p,y\n" + rows, "--time t --delay 0 --side upper").report
    charts = re.findall(r'<svg class="chart".*?</figure>', report, re.DOTALL)
    assert len(charts) == 3
    assert not re.search(r"nan|inf", "".join(charts))


@pytest.mark.parametrize(
    ("first", "last", "labels"),
    [
        ("2015-07-02", "2020-07-01", ["2016", "2017", "2018", "2019", "2020"]),
        ("1969-10-15", "1970-02-01", ["1969-11", "1969-12", "1970-01", "1970-02"]),
        ("2024-03-01T00:00", "2024-03-01T00:00:01", ["2024-03-01 00:00:00", "2024-03-01 00:00:01"]),
    ],
)
def test_times_are_labelled_at_round_moments(first, last, labels):
    ends = (datetime.fromisoformat(end).replace(tzinfo=UTC).timestamp() for end in (first, last))
    ticks = position_axis(*(int(1000 * end) for end in ends), has_time=True).ticks
    assert list(ticks.values()) == labels
    assert list(ticks) == np.array(labels, "datetime64[ms]").astype(int).tolist()


def test_one_wild_value_does_not_set_the_scale():
    axis = value_axis(without_outliers([*np.linspace(0, 0.3, 100), 1e9, np.inf, np.nan]))
    assert list(axis.ticks.values()) == ["0", "0.1", "0.2", "0.3"]
