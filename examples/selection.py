"""Reproduce Lei's and Leeb's model selection experiments, with plots."""

import argparse
from pathlib import Path

from streamconf.extras import needs_extra


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("selection-plots"), metavar="DIR")
    parser.add_argument("--small", action="store_true", help="a few data sets, for a quick look")
    options = parser.parse_args()
    with needs_extra("examples"):
        import leeb
        import lei_diabetes
        import lei_shao
        import lei_tables
    try:
        options.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"cannot write to {options.out}: {error.strerror}")
    for experiment in (lei_tables, lei_diabetes, lei_shao, leeb):
        experiment.main(options.out, options.small)
    print(f"\nThe plots are in {options.out}")


if __name__ == "__main__":
    main()
