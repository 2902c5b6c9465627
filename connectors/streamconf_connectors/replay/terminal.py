"""A replay as the terminal shows it."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn
from rich.table import Table

from streamconf.monitor.statistics import Tally
from streamconf_connectors.replay.job import ReplayJob
from streamconf_connectors.replay.outputs import INTERVALS, REJECTED, REPORT
from streamconf_connectors.replay.run import run_replay
from streamconf_connectors.replay.summary import Summary
from streamconf_connectors.report.figures import (
    TALLY_HEADINGS,
    key_name,
    level_name,
    printable,
    tally_cells,
)

_KEYS_SHOWN = 5
_STYLES = {"good": "bold green", "unsure": "bold yellow", "bad": "bold red"}


def replay_in_terminal(job: ReplayJob) -> None:
    errors = Console(stderr=True)
    columns = (BarColumn(), TimeElapsedColumn(), "{task.description}")
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("", total=1)
        summary = run_replay(
            job, lambda step, done: bar.update(task, description=step, completed=done)
        )
    # Users' text is never markup.
    _print_summary(Console(markup=False, emoji=False, highlight=False), summary)


def _print_summary(console: Console, summary: Summary) -> None:
    def say(text: str, style: str | None = None) -> None:
        console.print(printable(text, console.encoding), style=style, soft_wrap=True)

    say(summary.verdict.headline, _STYLES[summary.verdict.grade])
    levels = [(level_name(tally), tally) for tally in summary.tallies]
    console.print(_tally_table("Level", levels))
    if summary.worst_keys:
        worst = summary.worst_keys[:_KEYS_SHOWN]
        say(f"Worst coverage, allowing for chance ({len(worst)} of {summary.key_count:,} keys):")
        keys = [(printable(key_name(key), console.encoding), tally) for key, tally in worst]
        console.print(_tally_table("Key", keys))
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
    if summary.rejections:
        say(f"Rejected:  {out / REJECTED}")
    say(f"Report:    {out / REPORT}")


def _tally_table(subject: str, rows: Sequence[tuple[str, Tally]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    table.add_column(subject, overflow="fold")
    for heading in TALLY_HEADINGS:
        table.add_column(heading, justify="right", overflow="fold")
    for name, tally in rows:
        table.add_row(name, *tally_cells(tally))
    return table
