"""The `calibrate`, `publish` and `withdraw` commands, which hand something to the workers."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamconf.errors import SettingsError
from streamconf.monitor import DEFAULT_MODEL, MonitorSettings, require_model_name
from streamconf_connectors.cli.columns import with_log_options
from streamconf_connectors.cli.serve import ConfigFile, with_destination_flags


@with_destination_flags
@with_log_options(without=("delay", "served"))
def calibrate(
    *,
    log: Any,
    model_name: Annotated[
        list[str] | None,
        typer.Option(help="Each model's name.  [default: default; with several, their columns]"),
    ] = None,
    config: ConfigFile = None,
    settings: dict[str, Any],
) -> None:
    """Warm up a service from a log, so that its first intervals are bounded."""
    from streamconf_connectors.replay.warm_start import read_warm_start
    from streamconf_connectors.service.config import load_config
    from streamconf_connectors.service.publishing import MAX_WARM_START_ROWS, publish_warm_start

    loaded = load_config(settings, config)
    names = model_name or (log.prediction if len(log.prediction) > 1 else [DEFAULT_MODEL])
    if not len(set(names)) == len(names) == len(log.prediction):
        raise SettingsError("give a different --model-name for each --prediction")
    for name in names:
        require_model_name(name)
    log.require_readable(MonitorSettings())
    records, unusable = read_warm_start(log, names, loaded.monitor.window, MAX_WARM_START_ROWS)
    publish_warm_start(loaded, records)
    keys = len({record.key for record in records})
    typer.echo(f"Sent the latest {len(records):,} rows, of {keys:,} keys, for {', '.join(names)}")
    typer.echo(f"Rows without a usable prediction and actual: {unusable:,}")


@with_destination_flags
def publish(
    *,
    model: Annotated[str, typer.Argument(help="The name to serve it under.")],
    file: Annotated[Path, typer.Argument(help="Linear JSON, skops, or a signed river learner.")],
    config: ConfigFile = None,
    settings: dict[str, Any],
) -> None:
    """Give the running workers a challenger, with no restart."""
    from streamconf_connectors.hosting import read_model_file
    from streamconf_connectors.service.config import load_config
    from streamconf_connectors.service.publishing import publish_model

    publish_model(load_config(settings, config), model, read_model_file(file), [])
    typer.echo(f"Published {model}")


@with_destination_flags
def withdraw(
    *,
    model: Annotated[str, typer.Argument(help="The name of a published model.")],
    config: ConfigFile = None,
    settings: dict[str, Any],
) -> None:
    """Roll back: stop hosting a published model. If it was served, the next one takes over."""
    from streamconf_connectors.service.config import load_config
    from streamconf_connectors.service.publishing import withdraw_model

    loaded = load_config(settings, config)
    withdraw_model(loaded, model)
    rejected = loaded.service.topic("rejected")
    typer.echo(f"Asked the workers to withdraw {model}. If they have none, {rejected} says so")
