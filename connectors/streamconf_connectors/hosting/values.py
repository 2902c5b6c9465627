"""What counts as a number and as missing, for every kind of model."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from streamconf.monitor import MAX_MAGNITUDE

Features: TypeAlias = Mapping[str, Any]


def is_missing(value: object) -> bool:
    """Null, or a number that a `Monitor` would refuse: one of those can ruin a learner for good."""
    return value is None or (isinstance(value, int | float) and not abs(value) <= MAX_MAGNITUDE)


def without_missing(features: Features) -> Features:
    return {name: value for name, value in features.items() if not is_missing(value)}


def usable_number(value: Any) -> float | None:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return None if is_missing(number) else number
