"""Options that say how to read a log, shared by the commands that do."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(text: str, metavar: str = "COL") -> Any:
    return typer.Option(metavar=metavar, help=text)


LogFile = Annotated[Path, typer.Argument(help="CSV or JSON Lines (also gzipped), or Parquet.")]
Actual = Annotated[str, option("The true value; blank if it never came.")]
Keys = Annotated[list[str] | None, option("Calibrate each value apart. Repeatable.")]
Time = Annotated[str | None, option("When it was predicted.  [default: file order]")]
Scale = Annotated[str | None, option("The model's own estimate of its error.")]
Quantiles = Annotated[tuple[str, str] | None, option("The model's own quantiles.", "LOW HIGH")]
TimeFormat = Annotated[
    str | None, typer.Option(help="A pattern such as '%d/%m/%Y %H:%M', or s, ms, us, ns or excel.")
]
Decimal = Annotated[str | None, typer.Option(help="The decimal mark: '.' or ','.")]
Encoding = Annotated[str | None, typer.Option(help="Such as cp1252.  [default: UTF-8]")]
