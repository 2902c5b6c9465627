"""The report of a replay: its charts, from series that are already cut down to size."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from streamconf.arrays import Floats, Records
from streamconf_connectors.report.axes import Axis, value_axis, without_outliers
from streamconf_connectors.report.charts import Chart
from streamconf_connectors.report.figures import percent, printable, shortened
from streamconf_connectors.report.findings import ALERT_TITLES, ModelFigures, Summary
from streamconf_connectors.report.page import render_page

MOST_MODELS = 20
_STRIP = 0.035  # of a chart's height
_LONGEST_LABEL = 34  # what a phone has room for
# Heights in a model's row of the timeline, from its foot. The model's name goes above them.
_SERVED_TOP, _SET_FOOT, _SET_TOP = 0.36, 0.41, 0.55


class CloseUp(NamedTuple):
    """Successive predictions of one key. Averages would hide how often an actual is outside."""

    key: str | None
    at: Records
    lower: Floats
    upper: Floats
    actual: Floats


class Rolling(NamedTuple):
    span: int
    """How many predictions each point looks back over."""
    first: int
    at: Records
    coverage: Floats
    width: Floats


class Spans(NamedTuple):
    """When one kind of alert was firing."""

    alert: str
    is_of_key: bool
    starts: list[int]
    ends: list[float]


class Timeline(NamedTuple):
    sets: dict[int, list[str]]
    """The members of the whole stream's model set, by when it began."""
    starts: Floats
    shares: Floats
    """For each model in the log's order, its share of the predictions from each start on."""


def replay_page(
    title: str,
    summary: Summary,
    near: tuple[CloseUp, Axis, list[Spans]],
    whole: tuple[Rolling, Axis, list[Spans]],
    timeline: Timeline | None,
) -> str:
    """Each series comes with its x axis and the alerts along it."""
    (rolling, x, spans), comparison = whole, summary.comparison
    # Growing errors show in the width, and all else in the coverage.
    of_width = [each for each in spans if each.alert == "error_growth"]
    of_coverage = [each for each in spans if each.alert != "error_growth"]
    names = summary.log.prediction
    return render_page(
        "replay.html",
        title=title,
        summary=summary,
        close_up=near[0],
        rolling=rolling,
        close_up_chart=_close_up_chart(*near),
        coverage_chart=_coverage_chart(rolling, summary.settings.levels[0], x, of_coverage),
        width_chart=_width_chart(rolling, x, of_width),
        timeline=timeline and comparison and _timeline_chart(timeline, names, comparison.models, x),
    )


def _close_up_chart(close_up: CloseUp, x: Axis, spans: Iterable[Spans]) -> Chart:
    _, at, lower, upper, actual = close_up
    chart = Chart(x, value_axis(without_outliers([lower, upper, actual])))
    _mark_alerts(chart, spans, "this key")
    chart.band("interval", "Interval", at, lower, upper)
    is_missed = (actual < lower) | (actual > upper)
    chart.dots("covered", "Actual, covered", at[~is_missed], actual[~is_missed])
    chart.dots("missed", "Actual, missed", at[is_missed], actual[is_missed])
    return chart


def _coverage_chart(rolling: Rolling, level: float, x: Axis, spans: Iterable[Spans]) -> Chart:
    # The axis always has some room around the target, so that noise does not look like drift.
    room = min(level, 1 - level) / 2
    y = value_axis(np.append(rolling.coverage, [level - room, level + room]), percent)
    chart = Chart(x, y)
    _mark_alerts(chart, spans, "some key")
    chart.line("target", "Target", [x.low, x.high], [level, level])
    chart.line("measured", "Coverage", rolling.at, rolling.coverage)
    return chart


def _width_chart(rolling: Rolling, x: Axis, spans: Iterable[Spans]) -> Chart:
    chart = Chart(x, value_axis(np.append(rolling.width, 0)))
    _mark_alerts(chart, spans, "some key")
    chart.line("measured", "Mean width", rolling.at, rolling.width)
    return chart


def _mark_alerts(chart: Chart, spans: Iterable[Spans], keys: str) -> None:
    """The whole stream's alerts shade the chart. Those of keys are strips above it, one a kind."""
    strips = 0
    for alert, is_of_key, starts, ends in spans:
        if is_of_key:
            strips += 1
            label, top = f"{ALERT_TITLES[alert]}: {keys}", -_STRIP * strips
            chart.spans(f"strip {alert}", label, starts, ends, top, top + 0.8 * _STRIP)
        else:
            chart.spans(
                f"shade {alert}", f"{ALERT_TITLES[alert]}: whole stream", starts, ends, 0, 1
            )


def _timeline_chart(
    timeline: Timeline, names: Sequence[str], models: Sequence[ModelFigures], x: Axis
) -> Chart:
    """Of too many models, it shows the champion, those that served most, and the best others."""
    chief = sorted(models, key=lambda each: (not each.is_champion, -each.served))[:MOST_MODELS]
    shown = [each.name for each in models if each in chief]
    feet = dict(zip(reversed(shown), range(len(shown)), strict=True))
    labels = {feet[name] + _SET_TOP: shortened(printable(name), _LONGEST_LABEL) for name in shown}
    chart, changes = Chart(x, Axis(0, len(shown), labels)), list(timeline.sets)
    for name, foot in feet.items():
        served = _SERVED_TOP * timeline.shares[names.index(name)]
        chart.steps("served", "Share of predictions served", timeline.starts, foot, served)
        is_in = np.array([name in members for members in timeline.sets.values()], bool)
        for style, label, drawn in (("out", "Out", ~is_in), ("member", "In the set", is_in)):
            chart.steps(style, label, changes, foot + _SET_FOOT, (_SET_TOP - _SET_FOOT) * drawn)
    return chart
