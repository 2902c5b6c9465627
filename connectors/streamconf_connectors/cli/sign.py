"""The `sign` command."""

from pathlib import Path
from typing import Annotated

import typer

from streamconf.errors import SettingsError


def sign(
    file: Annotated[Path, typer.Argument(help="Your own pickle of a river regressor.")],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
) -> None:
    """Sign a river learner with STREAMCONF_SIGNING_KEY, so that `serve` will host it.

    A pickle runs code when it is loaded, here and in every worker: sign only your own.
    """
    from streamconf_connectors.hosting import learner, read_model_file

    learner.signing_key()
    pickled = read_model_file(file)
    if out.exists() and out.samefile(file):
        raise SettingsError(f"{out} is the input and would be replaced: choose another --out")
    try:
        out.write_bytes(learner.dump_learner(learner.unpickle(pickled)))
    except ModuleNotFoundError as error:
        raise SettingsError(str(error)) from None
    typer.echo(f"Wrote {out}")
