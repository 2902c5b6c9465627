"""The report of a replay."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from streamconf_connectors.files.database import Database
from streamconf_connectors.replay.summary import Summary
from streamconf_connectors.report.charts import BLUE, GREY, PALE_BLUE, RED, chart
from streamconf_connectors.report.page import render_page
from streamconf_connectors.report.series import Band, Rolling, busiest_band, rolling_figures


def replay_report(database: Database, summary: Summary) -> str:
    settings, has_time = summary.job.settings, bool(summary.job.time)
    band = busiest_band(database, has_time)
    rolling = rolling_figures(database, has_time, settings.side)
    return render_page(
        "replay.html",
        summary=summary,
        job=summary.job,
        band=band,
        rolling=rolling,
        band_chart=chart(partial(_draw_band, band), 3.4),
        coverage_chart=chart(partial(_draw_coverage, rolling, settings.levels[0]), 2.4),
        width_chart=chart(partial(_draw_width, rolling), 2.1),
    )


def _draw_band(band: Band, axes: Axes) -> None:
    is_missed = (band.actual < band.lower) | (band.actual > band.upper)
    for chosen, marker, colour, size, label in (
        (~is_missed, "o", BLUE, 2.2, "actual, covered"),
        (is_missed, "x", RED, 4.5, "actual, missed"),
    ):
        axes.plot(
            band.at[chosen],
            band.actual[chosen],
            marker,
            color=colour,
            ms=size,
            label=label,
            clip_on=False,
        )
    # An unbounded side runs to the edge of the chart.
    values = np.concatenate([band.lower, band.upper, band.actual])
    finite = values[np.isfinite(values)]
    least, most = (finite.min(), finite.max()) if len(finite) else (0, 0)
    margin = 0.05 * (most - least or abs(most) or 1)
    edges = (least - margin, most + margin)
    lower, upper = np.clip([band.lower, band.upper], *edges)
    axes.fill_between(band.at, lower, upper, step="mid", color=PALE_BLUE, lw=0.5, label="interval")
    axes.set_ylim(edges)


def _draw_coverage(rolling: Rolling, level: float, axes: Axes) -> None:
    axes.plot(rolling.at, rolling.coverage, color=BLUE, lw=1.3, label="coverage")
    axes.axhline(level, color=GREY, lw=1, ls="--", label="target")
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _draw_width(rolling: Rolling, axes: Axes) -> None:
    axes.plot(rolling.at, rolling.width, color=BLUE, lw=1.3)
    axes.update_datalim([(0, 0)], updatex=False)
    axes.autoscale_view()
