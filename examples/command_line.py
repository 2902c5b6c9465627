"""The options that the examples share."""

import argparse
from pathlib import Path


def read_options(description, default_out, small="a few data sets, for a quick look", out="--out"):
    """The folder to write to, which exists by then, and whether to run the small version.

    `out` is the folder's argument: "out" makes it positional.
    """
    parser = argparse.ArgumentParser(description=description)
    nargs = None if out.startswith("-") else "?"
    parser.add_argument(out, nargs=nargs, type=Path, default=Path(default_out), metavar="DIR")
    parser.add_argument("--small", action="store_true", help=small)
    options = parser.parse_args()
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot write to {options.out}: {error.strerror}")
    return options.out, options.small
