"""The `replay` and `demo` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamconf.monitor import MonitorSettings
from streamconf.settings import load_settings
from streamconf_connectors.cli.columns import with_log_options
from streamconf_connectors.cli.options import with_monitor_flags

_OUT = typer.Option(metavar="DIR", help="Folder for the results.")
_VERBATIM = typer.Option("--verbatim", help="Put no ' before ids and keys such as =1+1.")


@with_monitor_flags
@with_log_options()
def replay(
    *,
    log: Any,
    out: Annotated[Path, _OUT],
    verbatim: Annotated[bool, _VERBATIM] = False,
    settings: dict[str, Any],
) -> None:
    """Show what intervals a log of predictions would have had."""
    from streamconf_connectors.replay.terminal import replay_in_terminal

    replay_in_terminal(log, load_settings(MonitorSettings, settings), out, verbatim)


def demo(out: Annotated[Path, _OUT] = Path("streamconf-demo")) -> None:
    """Replay real flight delays that come with the package."""
    from streamconf_connectors.demo import INTRODUCTION, LOG
    from streamconf_connectors.replay.terminal import replay_in_terminal

    typer.echo(INTRODUCTION)
    replay_in_terminal(LOG, MonitorSettings(), out, verbatim=False)
