"""Errors whose message is meant for the user."""


class StreamconfError(Exception):
    """Base of every error that streamconf raises on purpose."""


class SettingsError(StreamconfError, ValueError):
    """A setting is unknown, out of range, or at odds with another."""


class InputError(StreamconfError, ValueError):
    """Data cannot be used as given. No state has changed."""


class SnapshotError(StreamconfError, ValueError):
    """Stored state is damaged, of another kind, or from a later release."""
