"""How long streamconf takes to start, and what a read-only install compiles.

Usage: python benchmarks/startup.py
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import streamconf
import streamconf_connectors
from processes import STREAMCONF, measure

ROUNDS = 10
COUNTED_DEMO = """
import os, sys
from numba.core.event import install_recorder
import streamconf
from streamconf_connectors.cli import app
assert streamconf.__file__.startswith(sys.argv[1]), "not the read-only copy"
with install_recorder("numba:compile") as recorder:
    app(["demo", "--out", sys.argv[1] + "/demo"], standalone_mode=False)
print(sum(event.is_start for _, event in recorder.buffer), sum(os.times()[:2]))
"""


def light_starts():
    commands = {
        "python -c pass": (sys.executable, "-c", "pass"),
        "import streamconf": (sys.executable, "-c", "import streamconf"),
        "streamconf --help": (STREAMCONF, "--help"),
        "streamconf serve --help": (STREAMCONF, "serve", "--help"),
    }
    print("| Start | Seconds | CPU seconds |\n| --- | --- | --- |")
    for name, command in commands.items():
        wall, cpu, _ = map(min, zip(*(measure(*command) for _ in range(ROUNDS)), strict=True))
        print(f"| `{name}` | {wall:.2f} | {cpu:.2f} |", flush=True)


def install_read_only(folder):
    """A file in the place of each `__pycache__` stops root as well, as permissions would not."""
    for package in (streamconf, streamconf_connectors):
        copy = folder / package.__name__
        shutil.copytree(package.__path__[0], copy, ignore=shutil.ignore_patterns("__pycache__"))
        for init in list(copy.rglob("__init__.py")):
            init.with_name("__pycache__").touch()


def read_only_starts():
    print("\n| `demo`, read-only install | Functions compiled | CPU seconds |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary).resolve()
        install_read_only(folder)
        environment = os.environ | {"HOME": str(folder), "XDG_CACHE_HOME": str(folder / "cache")}
        environment.pop("NUMBA_CACHE_DIR", None)
        command = [sys.executable, "-c", COUNTED_DEMO, folder]
        for start in ("First start", "Second start"):
            printed = subprocess.check_output(command, cwd=folder, env=environment, text=True)
            compiled, cpu = printed.split()[-2:]
            print(f"| {start} | {compiled} | {float(cpu):.1f} |", flush=True)
    if int(compiled):
        raise SystemExit("the second start compiled again")


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an install has its bytecode
    light_starts()
    read_only_starts()
