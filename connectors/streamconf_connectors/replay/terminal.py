"""A replay as the terminal shows it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box, table
from rich.console import Console

from streamconf.monitor import Tally
from streamconf_connectors.progress import progress_bar
from streamconf_connectors.replay.log_file import LogFile
from streamconf_connectors.replay.outputs import ALERTS, MODEL_SETS, REJECTED, REPORT, Layout
from streamconf_connectors.replay.run import run_replay
from streamconf_connectors.report import figures, findings
from streamconf_connectors.report.figures import percent, printable, short_key_name, shortened
from streamconf_connectors.report.findings import ALERT_TITLES, Summary, describe_episode

_FIRING_SHOWN = 5
_MODELS_SHOWN = 10
_STYLES = {"good": "bold green", "unsure": "bold yellow", "bad": "bold red"}


def replay_in_terminal(
    log: LogFile, settings: Mapping[str, Any], out: Path, layout: Layout
) -> None:
    with progress_bar() as progress:
        summary = run_replay(log, settings, out, layout, progress)
    files = [f"Intervals: {out / layout.intervals}"]
    if summary.alerts:
        files.append(f"Alerts:    {out / ALERTS}")
    if summary.comparison and summary.comparison.latest:
        files.append(f"Models:    {out / MODEL_SETS}")
    if summary.rejections:
        files.append(f"Rejected:  {out / REJECTED}")
    print_summary(summary, [*files, f"Report:    {out / REPORT}"])


def print_summary(summary: Summary, last_lines: Iterable[str], **console_options: Any) -> None:
    # Users' text is never markup.
    console = Console(markup=False, emoji=False, highlight=False, **console_options)

    def say(text: str, style: str | None = None) -> None:
        console.print(printable(text, console.encoding), style=style, soft_wrap=True)

    say(summary.verdict.headline, _STYLES[summary.verdict.grade])
    say(summary.verdict.detail)
    levels = [(percent(tally.confidence_level), tally) for tally in summary.tallies]
    console.print(_tally_table("Level", levels))
    if summary.horizons:
        headings, rows = findings.HORIZON_HEADINGS, map(findings.horizon_cells, summary.horizons)
        console.print(_table(headings[:1], headings[1:], rows))
    if summary.worst_keys:
        worst = summary.worst_keys
        say(f"Worst coverage, allowing for chance ({len(worst)} of {summary.key_count:,} keys):")
        keys = [
            (printable(short_key_name(key), console.encoding), tally) for key, tally, _ in worst
        ]
        console.print(_tally_table("Key", keys))
    if comparison := summary.comparison:
        say(findings.comparison_headline(comparison), "bold")
        for line in findings.switch_lines(comparison):
            say(line)
        console.print(_model_table(comparison.models, console.encoding))
    for line in _alert_lines(summary):
        say(line)
    if summary.features:
        say(findings.features_line(summary.features))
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
    for line in last_lines:
        say(line)


def _alert_lines(summary: Summary) -> Iterator[str]:
    for alert, count in summary.alerts.items():
        yield f"{ALERT_TITLES[alert]}: {count.fired:,} fired, {count.firing:,} still firing"
        firing = [each for each in summary.episodes if each.fired.alert == alert and not each.ended]
        shown = firing[:_FIRING_SHOWN]
        yield from (f"  {describe_episode(each)}" for each in shown)
        if shown and count.firing > len(shown):
            yield f"  and {count.firing - len(shown):,} more"
    if summary.alerts:
        yield ""


def _tally_table(subject: str, rows: Sequence[tuple[str, Tally]]) -> table.Table:
    cells = ([name, *(text for text, _ in figures.tally_cells(tally))] for name, tally in rows)
    return _table([subject], figures.TALLY_HEADINGS, cells)


def _model_table(ranked: Sequence[findings.ModelFigures], encoding: str) -> table.Table:
    rows = [
        [printable(shortened(each.name), encoding), findings.model_status(each)]
        + [text for text, _ in findings.model_cells(each)]
        for each in ranked[:_MODELS_SHOWN]
    ]
    if ranked[_MODELS_SHOWN:]:
        rows.append([f"and {len(ranked) - _MODELS_SHOWN} more"])
    return _table(findings.MODEL_HEADINGS[:2], findings.MODEL_HEADINGS[2:], rows)


def _table(texts: Iterable[str], numbers: Iterable[str], rows: Iterable[list[str]]) -> table.Table:
    columns = [table.Column(heading, overflow="fold") for heading in texts]
    columns += [table.Column(heading, justify="right", overflow="fold") for heading in numbers]
    drawn = table.Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, pad_edge=False)
    for row in rows:
        drawn.add_row(*row)
    return drawn
