"""Run the side-by-side comparisons one after another. Each prints its table of ratios.

Usage: python benchmarks/all.py [NAME ...] [--data DATA_DIR] [--quix-python PATH]
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

PEERS = {
    "intervals": "river, pandas and conformalopt",
    "replay": "pandas and river",
    "backtest": "a river loop",
    "serve": "Quix Streams and river",
    "model_sets": "arch",
    "gcv": "refitting by lstsq",
    "lasso_cvc": "LassoCV",
    "full_conformal": "online-cp and a grid of refits",
    "alerts": "river's ADWIN",
    "quality": "a plain window, a panel baseline, a learned peer and recorded scores",
}


def arguments_for(name, options):
    if name == "serve":
        return ["--quix-python", options.quix_python]
    return [options.data] if options.data and name in ("model_sets", "alerts", "quality") else []


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(PEERS)}")
    parser.add_argument("--data", type=Path, help="the real logs, which quality needs")
    parser.add_argument("--quix-python", default=sys.executable, help="one with Quix Streams")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in PEERS]:
        parser.error(f"no comparison is named {unknown[0]!r}: choose from {', '.join(PEERS)}")
    if "quality" in options.names and not options.data:
        parser.error("quality needs --data")
    failed = []
    for name in options.names or PEERS:
        print(f"\n## {name}, beside {PEERS[name]}\n", flush=True)
        if name == "quality" and not options.data:
            print("Not run: it needs --data.")
            continue
        script = Path(__file__).with_name(f"{name}.py")
        command = [sys.executable, script, *arguments_for(name, options)]
        # Idle BLAS threads spin, which would count as CPU time.
        if subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}).returncode:
            failed.append(name)
    if failed:
        raise SystemExit(f"\nFailed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
