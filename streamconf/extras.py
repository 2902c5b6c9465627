"""Imports that need an optional dependency."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around imports: if one is missing, say which extra brings it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}. Install streamconf with its '{extra}' extra: pip install '.[{extra}]'",
            name=error.name,
        ) from None
