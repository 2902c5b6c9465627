"""A replay as the terminal shows it."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from streamconf.monitor.statistics import Tally
from streamconf_connectors.progress import progress_bar
from streamconf_connectors.replay.comparison import Standing
from streamconf_connectors.replay.job import ReplayJob
from streamconf_connectors.replay.outputs import ALERTS, INTERVALS, MODEL_SETS, REJECTED, REPORT
from streamconf_connectors.replay.run import run_replay
from streamconf_connectors.replay.summary import Summary
from streamconf_connectors.report import models
from streamconf_connectors.report.alerts import TITLES, describe
from streamconf_connectors.report.figures import (
    TALLY_HEADINGS,
    percent,
    printable,
    short_key_name,
    shortened,
    tally_cells,
)

_FIRING_SHOWN = 5
_MODELS_SHOWN = 10
_STYLES = {"good": "bold green", "unsure": "bold yellow", "bad": "bold red"}


def replay_in_terminal(job: ReplayJob) -> None:
    with progress_bar() as progress:
        summary = run_replay(job, progress)
    # Users' text is never markup.
    _print_summary(Console(markup=False, emoji=False, highlight=False), summary)


def _print_summary(console: Console, summary: Summary) -> None:
    def say(text: str, style: str | None = None) -> None:
        console.print(printable(text, console.encoding), style=style, soft_wrap=True)

    say(summary.verdict.headline, _STYLES[summary.verdict.grade])
    say(summary.verdict.detail)
    levels = [(percent(tally.confidence_level), tally) for tally in summary.tallies]
    console.print(_tally_table("Level", levels))
    if summary.worst_keys:
        worst = summary.worst_keys
        say(f"Worst coverage, allowing for chance ({len(worst)} of {summary.key_count:,} keys):")
        keys = [
            (printable(short_key_name(key), console.encoding), tally) for key, tally, _ in worst
        ]
        console.print(_tally_table("Key", keys))
    if comparison := summary.comparison:
        say(models.headline(comparison), "bold")
        for line in models.history(comparison):
            say(line)
        console.print(_model_table(comparison.standings, console.encoding))
    for line in _alert_lines(summary):
        say(line)
    say(f"Labels missing: {summary.missing_labels:,}")
    for kind in ("row", "label"):
        groups = [group for group in summary.rejections if group.rejected == kind]
        if groups or kind == "row":
            say(f"{kind.title()}s rejected: {sum(group.total for group in groups):,}")
        for group in groups:
            say(f"  {group.total:,} {group.reason}: {group.detail}", "yellow")
            say(f"    first at {group.example}")
    for note in summary.notes:
        say(note, "yellow")
    out = summary.job.out
    say(f"Intervals: {out / INTERVALS}")
    if summary.alerts:
        say(f"Alerts:    {out / ALERTS}")
    if comparison and comparison.latest:
        say(f"Models:    {out / MODEL_SETS}")
    if summary.rejections:
        say(f"Rejected:  {out / REJECTED}")
    say(f"Report:    {out / REPORT}")


def _alert_lines(summary: Summary) -> Iterator[str]:
    for alert, count in summary.alerts.items():
        yield f"{TITLES[alert]}: {count.fired:,} fired, {count.firing:,} still firing"
        firing = [each for each in summary.episodes if each.fired.alert == alert and not each.ended]
        shown = firing[:_FIRING_SHOWN]
        yield from (f"  {describe(each)}" for each in shown)
        if shown and count.firing > len(shown):
            yield f"  and {count.firing - len(shown):,} more"
    if summary.alerts:
        yield ""


def _tally_table(subject: str, rows: Sequence[tuple[str, Tally]]) -> Table:
    table = _table([subject], TALLY_HEADINGS)
    for name, tally in rows:
        table.add_row(name, *(text for text, _ in tally_cells(tally)))
    return table


def _model_table(standings: Sequence[Standing], encoding: str) -> Table:
    table = _table(models.HEADINGS[:2], models.HEADINGS[2:])
    for each in standings[:_MODELS_SHOWN]:
        figures = (text for text, _ in models.standing_cells(each))
        table.add_row(printable(shortened(each.name), encoding), models.status(each), *figures)
    if standings[_MODELS_SHOWN:]:
        table.add_row(f"and {len(standings) - _MODELS_SHOWN} more")
    return table


def _table(texts: Iterable[str], numbers: Iterable[str]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for heading in texts:
        table.add_column(heading, overflow="fold")
    for heading in numbers:
        table.add_column(heading, justify="right", overflow="fold")
    return table
