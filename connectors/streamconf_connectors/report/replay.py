"""The report of a replay."""

from collections.abc import Iterable

import numpy as np

from streamconf_connectors.files.database import Database
from streamconf_connectors.replay.summary import Summary
from streamconf_connectors.report.alerts import TITLES
from streamconf_connectors.report.axes import Axis, position_axis, value_axis, without_outliers
from streamconf_connectors.report.charts import Chart
from streamconf_connectors.report.figures import percent
from streamconf_connectors.report.page import render_page
from streamconf_connectors.report.series import (
    Band,
    Rolling,
    Spans,
    alert_spans,
    band_near,
    rolling_figures,
)
from streamconf_connectors.report.timeline import timeline_chart

_STRIP = 0.035  # of a chart's height


def replay_report(database: Database, summary: Summary) -> str:
    settings, has_time = summary.job.settings, bool(summary.job.time)
    episode = next(iter(summary.episodes), None)
    band = band_near(database, has_time, episode)
    rolling = rolling_figures(database, has_time, settings.side)
    near = position_axis(band.at[0], band.at[-1], has_time)
    whole = position_axis(rolling.first, rolling.at[-1], has_time)
    spans = alert_spans(database, whole)
    # Growing errors show in the width, and all else in the coverage.
    of_width = [each for each in spans if each.alert == "error_growth"]
    of_coverage = [each for each in spans if each.alert != "error_growth"]
    comparison = summary.comparison
    return render_page(
        "replay.html",
        summary=summary,
        job=summary.job,
        episode=episode,
        band=band,
        rolling=rolling,
        band_chart=_band_chart(band, near, alert_spans(database, near, [band.key])),
        coverage_chart=_coverage_chart(rolling, settings.levels[0], whole, of_coverage),
        width_chart=_width_chart(rolling, whole, of_width),
        comparison=comparison,
        timeline=comparison and timeline_chart(database, summary.job, comparison.standings, whole),
    )


def _band_chart(band: Band, x: Axis, spans: Iterable[Spans]) -> Chart:
    chart = Chart(x, value_axis(without_outliers([band.lower, band.upper, band.actual])))
    _mark_alerts(chart, spans, "this key")
    chart.band("interval", "Interval", band.at, band.lower, band.upper)
    is_missed = (band.actual < band.lower) | (band.actual > band.upper)
    chart.dots("covered", "Actual, covered", band.at[~is_missed], band.actual[~is_missed])
    chart.dots("missed", "Actual, missed", band.at[is_missed], band.actual[is_missed])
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
            label, top = f"{TITLES[alert]}: {keys}", -_STRIP * strips
            chart.spans(f"strip {alert}", label, starts, ends, top, top + 0.8 * _STRIP)
        else:
            chart.spans(f"shade {alert}", f"{TITLES[alert]}: whole stream", starts, ends, 0, 1)
