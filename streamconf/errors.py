"""Errors whose message is meant for the user."""


class StreamconfError(Exception):
    """Base of every error that streamconf raises on purpose.

    >>> issubclass(InputError, StreamconfError)
    True
    """


class SettingsError(StreamconfError, ValueError):
    """A setting is unknown, out of range, or at odds with another.

    >>> from streamconf import Monitor
    >>> Monitor(windw=100)
    Traceback (most recent call last):
    streamconf.errors.SettingsError: unknown setting 'windw': did you mean 'window'?
    """


class InputError(StreamconfError, ValueError):
    """Data cannot be used as given. No state has changed.

    >>> from streamconf import Calibrator
    >>> Calibrator().predict_interval(1.0, scale=0)
    Traceback (most recent call last):
    streamconf.errors.InputError: scale must be positive, not 0
    """


class SnapshotError(StreamconfError, ValueError):
    """Stored state is damaged, of another kind, or from a later release.

    >>> from streamconf import Monitor
    >>> Monitor.restore(b"junk")
    Traceback (most recent call last):
    streamconf.errors.SnapshotError: this is not a streamconf snapshot
    """
