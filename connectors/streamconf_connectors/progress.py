"""The progress bar of a job, shown only in a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeElapsedColumn


@contextmanager
def progress_bar() -> Iterator[Callable[[str, float], None]]:
    """Gives a function that takes the step's name and the share done."""
    errors = Console(stderr=True)
    columns = (BarColumn(), TimeElapsedColumn(), "{task.description}")
    is_seen = errors.is_terminal or errors.is_jupyter
    with Progress(*columns, console=errors, transient=True, disable=not is_seen) as bar:
        task = bar.add_task("", total=1)
        yield lambda step, done: bar.update(task, description=step, completed=done)
