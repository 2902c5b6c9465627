"""Options that say how to read a log, shared by the commands that do."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from streamconf_connectors.cli.options import Command, parameters_but, with_parameters

Pair = tuple[str, str] | None
TimeFormat = Annotated[
    str | None, typer.Option(help="A pattern such as '%d/%m/%Y %H:%M', or s, ms, us, ns or excel.")
]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark: '.' or ','.")]
Encoding = Annotated[str | None, typer.Option(help="Such as cp1252.  [default: UTF-8]")]


def option(text: str, metavar: str = "COL") -> Any:
    return typer.Option(metavar=metavar, help=text)


def _log_options(
    *,
    file: Annotated[Path, typer.Argument(help="CSV or JSON Lines (also gzipped), or Parquet.")],
    prediction: Annotated[list[str], option("A model's prediction. Repeatable; the first starts.")],
    actual: Annotated[str, option("The true value; blank if it never came.")],
    actuals: Annotated[
        Path | None, option("A second table with the actuals, by key and target time.", "FILE")
    ] = None,
    id: Annotated[str | None, option("A unique id.  [default: the row's number]")] = None,
    key: Annotated[list[str] | None, option("Calibrate each value apart. Repeatable.")] = None,
    time: Annotated[str | None, option("When it was predicted.  [default: file order]")] = None,
    target_time: Annotated[str | None, option("The moment that the prediction is about.")] = None,
    label_time: Annotated[str | None, option("When the true value became known.")] = None,
    delay: Annotated[
        str | None, option("How late every label is, such as 24h; 0 is at once.", "DURATION")
    ] = None,
    scale: Annotated[str | None, option("The model's own estimate of its error.")] = None,
    quantiles: Annotated[Pair, option("The model's own quantiles.", "LOW HIGH")] = None,
    served: Annotated[Pair, option("Bounds that were given out, to score.", "LOWER UPPER")] = None,
    features: Annotated[
        list[str] | None,
        typer.Option(
            "--feature",
            metavar="COL",
            help="Numbers or categories that the error may depend on. Repeatable.",
        ),
    ] = None,
    time_format: TimeFormat = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """The fields of a `LogFile`, as options."""


def with_log_options(without: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Add the options that describe a log. The command gets a `LogFile` as `log`."""
    added = parameters_but(_log_options, *without)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**arguments: Any) -> None:
            from streamconf_connectors.replay.log_file import LogFile

            values = {each.name: arguments.pop(each.name) for each in added}
            given = {name: value for name, value in values.items() if value is not None}
            command(log=LogFile(**given), **arguments)

        return with_parameters(run, [*added, *parameters_but(command, "log")])

    return decorate
