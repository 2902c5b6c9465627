"""What a user can set about intervals."""

from fractions import Fraction
from functools import lru_cache
from numbers import Real

import msgspec

from streamconf.errors import SettingsError
from streamconf.settings import require_choice, require_level, require_range

METHODS = ("adaptive", "split", "aci")
SIDES = ("both", "lower", "upper")
DEFAULT_METHOD = "adaptive"
DEFAULT_LEVEL = 0.9
DEFAULT_WINDOW = 500
DEFAULT_ACI_STEP = 0.005
MAX_LEVELS = 9
MAX_FEATURES = 20
MAX_WINDOW = 10_000_000
MAX_MAGNITUDE = 1e100
"""Larger numbers are refused, so that no sum, square or ratio can overflow."""


class IntervalSettings(msgspec.Struct, frozen=True, kw_only=True):
    confidence_level: float | tuple[float, ...] = DEFAULT_LEVEL
    method: str = DEFAULT_METHOD
    window: int = DEFAULT_WINDOW
    side: str = "both"
    minimum: float | None = None
    maximum: float | None = None
    integer: bool = False
    aci_step: float = DEFAULT_ACI_STEP

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        require_choice("side", self.side, SIDES)
        require_range("window", self.window, 1, MAX_WINDOW)
        require_range("aci_step", self.aci_step, 0, 1)
        require_range("the number of confidence levels", len(self.levels), 1, MAX_LEVELS)
        for level in self.levels:
            require_level("confidence_level", level)
        if len(set(self.levels)) < len(self.levels):
            raise SettingsError(f"confidence_level repeats a level: {self.levels}")
        for name, limit in (("minimum", self.minimum), ("maximum", self.maximum)):
            if limit is not None:
                require_range(name, limit, -MAX_MAGNITUDE, MAX_MAGNITUDE)
        if self.minimum is not None and self.maximum is not None and self.minimum >= self.maximum:
            raise SettingsError(f"minimum {self.minimum} must be below maximum {self.maximum}")

    @property
    def levels(self) -> tuple[float, ...]:
        level = self.confidence_level
        return level if isinstance(level, tuple) else (level,)


def checked_level(level: object, name: str = "confidence_level") -> float:
    if not isinstance(level, Real):
        raise SettingsError(f"{name} must be a number between 0 and 1, not {level!r:.60}")
    require_level(name, float(level))
    return float(level)


@lru_cache(maxsize=128)
def exact_level(level: float) -> Fraction:
    """The fraction that the user meant: 17/25 for 0.68, and also for 1 - 0.32."""
    return Fraction(level).limit_denominator(10**9)
