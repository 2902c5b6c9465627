"""`streamconf serve`: answer the predictions on a Kafka topic."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamconf_connectors.cli.options import with_monitor_flags


@with_monitor_flags
def serve(
    monitor_flags: dict[str, Any],
    name: Annotated[
        str | None, typer.Option(help="Prefix of the topics, and the name of the model.")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings.")] = None,
) -> None:
    """Read predictions and labels from Kafka, and write intervals back, exactly once."""
