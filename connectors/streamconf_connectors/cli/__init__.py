"""The `streamconf` command. Commands import what they need when run, so that it starts fast."""

import sys

import typer

from streamconf.errors import StreamconfError
from streamconf_connectors.cli.publish import calibrate, publish, withdraw
from streamconf_connectors.cli.replay import demo, replay
from streamconf_connectors.cli.select import select
from streamconf_connectors.cli.serve import serve
from streamconf_connectors.cli.sign import sign

app = typer.Typer(
    help="Prediction intervals, drift alerts and the best models, for regression in production.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (demo, replay, serve, select, calibrate, publish, withdraw, sign):
    app.command()(command)


def main() -> None:
    try:
        app()
    except (StreamconfError, OSError) as error:
        sys.exit(f"streamconf: {error}")
