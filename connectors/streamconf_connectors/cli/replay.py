"""The `replay` and `demo` commands."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from streamconf.errors import SettingsError
from streamconf_connectors.cli.columns import with_log_options
from streamconf_connectors.cli.options import with_monitor_flags

_OUT = typer.Option(metavar="DIR", help="Folder for the results.")
_VERBATIM = typer.Option("--verbatim", help="Put no ' before ids and keys such as =1+1.")
_KEEP = typer.Option("--keep-columns", help="Write the input's rows and columns, with the bounds.")
_PREFIX = typer.Option(help="With --keep-columns, text to put before the added columns' names.")
_PARQUET = typer.Option("--parquet", help="Write intervals.parquet in place of intervals.csv.")


@with_monitor_flags
@with_log_options()
def replay(
    *,
    log: Any,
    out: Annotated[Path, _OUT],
    verbatim: Annotated[bool, _VERBATIM] = False,
    keep_columns: Annotated[bool, _KEEP] = False,
    prefix: Annotated[str, _PREFIX] = "",
    parquet: Annotated[bool, _PARQUET] = False,
    settings: dict[str, Any],
) -> None:
    """Show what intervals a log of predictions would have had."""
    from streamconf_connectors.replay.outputs import Layout
    from streamconf_connectors.replay.terminal import replay_in_terminal

    if prefix and not keep_columns:
        raise SettingsError("--prefix needs --keep-columns")
    layout = Layout(verbatim=verbatim, parquet=parquet, keep_columns=keep_columns, prefix=prefix)
    replay_in_terminal(replace(log, keep_columns=keep_columns), settings, out, layout)


def demo(out: Annotated[Path, _OUT] = Path("streamconf-demo")) -> None:
    """Replay real flight delays that come with the package."""
    from streamconf_connectors.demo import INTRODUCTION, LOG
    from streamconf_connectors.replay.outputs import Layout
    from streamconf_connectors.replay.terminal import replay_in_terminal

    typer.echo(INTRODUCTION)
    replay_in_terminal(LOG, {}, out, Layout())
