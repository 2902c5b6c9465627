"""The `replay` and `demo` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamconf.monitor.settings import MonitorSettings
from streamconf.settings import load_settings
from streamconf_connectors.cli.options import with_monitor_flags

_OUT = typer.Option(metavar="DIR", help="Folder for the results.")


def _column(text: str, metavar: str = "COL") -> Any:
    return typer.Option(metavar=metavar, help=text)


@with_monitor_flags
def replay(
    *,
    file: Annotated[Path, typer.Argument(help="CSV or JSON Lines (also gzipped), or Parquet.")],
    prediction: Annotated[list[str], _column("The model's prediction.")],
    actual: Annotated[str, _column("The true value; blank if it never came.")],
    out: Annotated[Path, _OUT],
    id: Annotated[str | None, _column("A unique id.  [default: the row's number]")] = None,
    key: Annotated[list[str] | None, _column("Calibrate each value apart. Repeatable.")] = None,
    time: Annotated[str | None, _column("When it was predicted.  [default: file order]")] = None,
    label_time: Annotated[str | None, _column("When the true value became known.")] = None,
    delay: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How late every label is, such as 24h.")
    ] = None,
    scale: Annotated[str | None, _column("The model's own estimate of its error.")] = None,
    quantiles: Annotated[
        tuple[str, str] | None, _column("The model's own quantiles.", "LOW HIGH")
    ] = None,
    time_format: Annotated[
        str | None, typer.Option(help="A pattern such as '%d/%m/%Y %H:%M', or s, ms, us or ns.")
    ] = None,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark: '.' or ','.")] = None,
    encoding: Annotated[str | None, typer.Option(help="Such as cp1252.  [default: UTF-8]")] = None,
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
