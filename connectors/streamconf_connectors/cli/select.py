"""The `select` command."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from streamconf.errors import SettingsError
from streamconf_connectors.cli import columns
from streamconf_connectors.cli.columns import option
from streamconf_connectors.cli.serve import ConfigFile, with_destination_flags, with_input_flags

_METHOD = "gcv: the least estimated error. cvc: the simplest model that may be the best."
_SEARCH = "For gcv: greedy (default) or exact. For cvc: stepwise (default), lasso, lasso_ls, ridge."


@with_destination_flags
@with_input_flags
def select(
    *,
    file: Annotated[
        Path | None, typer.Argument(help="CSV or JSON Lines (also gzipped), or Parquet.")
    ] = None,
    method: Annotated[str, option(_METHOD, "gcv|cvc")],
    out: Annotated[Path, option("Folder for the results.", "DIR")],
    target: Annotated[str | None, option("The column to predict. Needed with a file.")] = None,
    last: Annotated[str | None, option("Read this much of Kafka, such as 24h.", "DURATION")] = None,
    time: Annotated[str | None, option("Validate forward in time, and hold out the end.")] = None,
    id: Annotated[str | None, option("A unique id. Rows that repeat one count once.")] = None,
    key: Annotated[list[str] | None, option("The service's key, to calibrate. Repeatable.")] = None,
    feature: Annotated[list[str] | None, option("Use only these. Repeatable.")] = None,
    exclude: Annotated[list[str] | None, option("Never use this. Repeatable.")] = None,
    categorical: Annotated[list[str] | None, option("Use it as categories. Repeatable.")] = None,
    search: Annotated[str | None, typer.Option(help=_SEARCH)] = None,
    alpha: Annotated[float, typer.Option(help="The chance that the set lacks the best.")] = 0.05,
    holdout: Annotated[float, typer.Option(help="The share of rows kept to calibrate on.")] = 0.2,
    max_rows: Annotated[int, typer.Option(help="Use only the latest so many.")] = 1_000_000,
    max_categories: Annotated[int, typer.Option(help="Rarer ones in a column are pooled.")] = 50,
    seed: Annotated[int, typer.Option(help="For the folds and the held-out rows.")] = 0,
    importance: Annotated[
        bool, typer.Option("--importance", help="Report the error without each chosen feature.")
    ] = False,
    time_format: columns.TimeFormat = None,
    decimal: columns.Decimal = None,
    encoding: columns.Encoding = None,
    publish: Annotated[
        bool, typer.Option("--publish", help="Give the model to the workers as a challenger.")
    ] = False,
    metrics_file: Annotated[Path | None, option("Record success in a .prom file.", "FILE")] = None,
    pushgateway: Annotated[str | None, option("Record success in a Pushgateway.", "URL")] = None,
    config: ConfigFile = None,
    settings: dict[str, Any],
) -> None:
    """Choose a linear model from a file, or from the latest records of a service.

    Exit codes: 0 done, 1 bad input or settings, 2 bad usage, 3 too few rows, 4 Kafka failed,
    5 done but the metrics were not saved.
    """
    options = dict(locals())  # the job's fields are named as these parameters
    from streamconf_connectors.select.job import SelectJob
    from streamconf_connectors.select.metrics import MetricsTarget
    from streamconf_connectors.service.config import load_config

    uses_kafka = publish or (last is not None and file is None)
    if settings and file and not (last or publish):
        flag = next(iter(settings)).replace("_", "-")
        raise SettingsError(f"--{flag} is for Kafka, which needs --last or --publish")
    options["config"] = load_config(settings, config) if uses_kafka else None
    repeated = {"key": key, "features": feature, "exclude": exclude, "categorical": categorical}
    options |= {name: tuple(values or ()) for name, values in repeated.items()}
    job = SelectJob(**{field.name: options[field.name] for field in fields(SelectJob)})
    metrics = MetricsTarget(metrics_file, pushgateway)
    from streamconf_connectors.select.run import select_in_terminal

    select_in_terminal(job, metrics)
