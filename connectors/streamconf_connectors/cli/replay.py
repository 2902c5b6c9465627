"""The `replay` and `demo` commands."""


def replay() -> None:
    """Replay a log of predictions and labels."""
    raise NotImplementedError


def demo() -> None:
    """Replay a sample of real flights."""
    raise NotImplementedError
