"""Validation shared by every group of settings."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from numbers import Integral
from typing import Any, TypeVar

import msgspec

from streamconf.errors import SettingsError

Settings = TypeVar("Settings", bound=msgspec.Struct)

PAIRED_SETTINGS = frozenset({"complexity", "models"})
"""Tables, which flags and variables give as NAME=VALUE."""
_UNIT_MILLIS = {"ms": 1, "s": 1_000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_DURATION = re.compile(rf"(\d+(?:\.\d+)?) ?({'|'.join(_UNIT_MILLIS)})")
_LONGEST_DURATION = timedelta(days=36_500) // timedelta(milliseconds=1)


def load_settings(group: type[Settings], values: Mapping[str, Any]) -> Settings:
    """Build a group of settings from plain values or text, or raise `SettingsError`."""
    require_known(values, group.__struct_fields__)
    plain = {name: _plain(value) for name, value in values.items()}
    try:
        return msgspec.convert(plain, group, strict=False)
    except msgspec.ValidationError as error:
        problem, _, name = str(error).partition(" - at `$.")
        raise SettingsError(f"{name.rstrip('`')}: {problem}" if name else problem) from None


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays as Python's."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def require_known(names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"settings are {', '.join(known)}"
            raise SettingsError(f"unknown setting {name!r}: {hint}")


def read_pairs(name: str, texts: Iterable[str]) -> dict[str, str]:
    pairs = [text.partition("=") for text in texts]
    for left, _, right in pairs:
        if not (left and right):
            raise SettingsError(f"{name} takes NAME=VALUE, not {left + right!r}")
    return {left.strip(): right.strip() for left, _, right in pairs}


def require_range(name: str, value: float, least: float, most: float) -> None:
    if not least <= value <= most:
        raise SettingsError(f"{name} must be from {least:,} to {most:,}, not {value:,}")


def whole_number(name: str, value: int, least: int, most: int) -> int:
    if not isinstance(value, Integral):
        raise SettingsError(f"{name} must be a whole number, not {value!r:.60}")
    require_range(name, value, least, most)
    return int(value)


def require_choice(name: str, value: object, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise SettingsError(f"{name} must be one of {', '.join(choices)}, not {value!r:.60}")


def require_level(name: str, value: float) -> None:
    if not 1e-6 <= value <= 1 - 1e-6:
        raise SettingsError(f"{name} must be between 0 and 1 (0.9 means 90%), not {value}")


def duration_millis(name: str, text: str) -> int:
    """Read a duration such as `100ms`, `15m`, `24h` or `7d`."""
    match = _DURATION.fullmatch("0s" if text.strip() == "0" else text.strip().lower())
    if match is None:
        raise SettingsError(
            f"{name} must be a number and a unit ({', '.join(_UNIT_MILLIS)}), such as 24h, "
            f"not {text!r}"
        )
    millis = float(match[1]) * _UNIT_MILLIS[match[2]]
    if millis > _LONGEST_DURATION:
        raise SettingsError(f"{name} must be at most 100 years, not {text!r}")
    return round(millis)
