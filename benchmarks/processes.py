"""Timing whole processes."""

import inspect
import os
import sys
import time
from pathlib import Path

STREAMCONF = Path(sys.executable).with_name("streamconf")


def measure(*command, is_quiet=True):
    """Seconds on the clock, seconds of CPU, and peak memory in MB."""
    start = time.perf_counter()
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)] if is_quiet else []
    child = os.posix_spawn(command[0], list(map(str, command)), os.environ, file_actions=quiet)
    _, status, usage = os.wait4(child, 0)
    if status:
        raise SystemExit(f"failed: {command}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, megabytes


def call(function, *arguments):
    """A command for a function of a benchmark. A child's peak memory starts from its parent's."""
    file = Path(inspect.getfile(function)).resolve()
    program = f"import sys; sys.path[0] = {str(file.parent)!r}; import {file.stem}"
    return sys.executable, "-c", f"{program}; {file.stem}.{function.__name__}(*{arguments!r})"
