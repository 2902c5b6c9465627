"""The `replay` and `demo` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamconf.monitor.settings import MonitorSettings
from streamconf.settings import load_settings
from streamconf_connectors.cli import columns
from streamconf_connectors.cli.options import with_monitor_flags

_OUT = typer.Option(metavar="DIR", help="Folder for the results.")


@with_monitor_flags
def replay(
    *,
    file: columns.LogFile,
    prediction: Annotated[
        list[str], columns.option("A model's prediction. Repeat it to compare; the first starts.")
    ],
    actual: columns.Actual,
    out: Annotated[Path, _OUT],
    id: Annotated[str | None, columns.option("A unique id.  [default: the row's number]")] = None,
    key: columns.Keys = None,
    time: columns.Time = None,
    label_time: Annotated[str | None, columns.option("When the true value became known.")] = None,
    delay: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How late every label is, such as 24h.")
    ] = None,
    scale: columns.Scale = None,
    quantiles: columns.Quantiles = None,
    time_format: columns.TimeFormat = None,
    decimal: columns.Decimal = None,
    encoding: columns.Encoding = None,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Put no ' before ids and keys such as =1+1.")
    ] = False,
    settings: dict[str, Any],
) -> None:
    """Show what intervals a log of predictions would have had."""
    from streamconf_connectors.replay.job import ReplayJob

    job = ReplayJob(
        file=file,
        out=out,
        predictions=tuple(prediction),
        actual=actual,
        id=id,
        keys=tuple(key or ()),
        time=time,
        label_time=label_time,
        scale=scale,
        quantiles=quantiles,
        delay=delay,
        time_format=time_format,
        decimal=decimal,
        encoding=encoding,
        verbatim=verbatim,
        settings=load_settings(MonitorSettings, settings),
    )
    from streamconf_connectors.replay.terminal import replay_in_terminal

    replay_in_terminal(job)


def demo(out: Annotated[Path, _OUT] = Path("streamconf-demo")) -> None:
    """Replay real flight delays that come with the package."""
    from streamconf_connectors.demo import INTRODUCTION, demo_job
    from streamconf_connectors.replay.terminal import replay_in_terminal

    typer.echo(INTRODUCTION)
    replay_in_terminal(demo_job(out))
