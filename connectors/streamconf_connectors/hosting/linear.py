"""Linear models as JSON: data only, and short enough to write by hand."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from streamconf.errors import InputError
from streamconf_connectors.hosting.values import Features, is_missing

FORMAT, VERSION = "streamconf-linear", 1


class _Heading(msgspec.Struct):
    """Read first, since a later version may have other fields."""

    format: str
    version: int


class LinearModel(_Heading, forbid_unknown_fields=True, omit_defaults=True):
    intercept: float
    coefficients: dict[str, float] = {}
    categories: dict[str, dict[str, float]] = {}
    fill: dict[str, float | str] = {}

    def __post_init__(self) -> None:
        for name in self.categories:
            if name in self.coefficients:
                raise ValueError(f"{name!r} is in both coefficients and categories")
        for name, value in self.fill.items():
            if name not in self.coefficients and name not in self.categories:
                raise ValueError(f"fill names {name!r}, which is not a feature of the model")
            if name in self.coefficients and (isinstance(value, str) or is_missing(value)):
                raise ValueError(f"the fill of {name!r} must be a number, not {value!r}")

    def predict(self, rows: Sequence[Features]) -> list[float]:
        """NaN for a row that cannot be used."""
        return [self._predict_row(row) for row in rows]

    def _predict_row(self, row: Features) -> float:
        # One row at a time: a matrix product rounds differently for each size of batch.
        total = self.intercept
        for name, coefficient in self.coefficients.items():
            value = self._value(row, name)
            if not isinstance(value, int | float):
                return math.nan
            total += coefficient * value
        for name, effects in self.categories.items():
            value = self._value(row, name)
            if not isinstance(value, str | int | float):
                return math.nan
            total += effects.get(category_text(value), 0.0)
        return total

    def _value(self, row: Features, name: str) -> object:
        value = row.get(name)
        return self.fill.get(name) if is_missing(value) else value


def category_text(value: str | float) -> str:
    """The one spelling of a category: 7 and 7.0 are "7", and True is "true"."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def dump_linear(
    intercept: float,
    coefficients: Mapping[str, float],
    categories: Mapping[str, Mapping[Any, float]] | None = None,
    fill: Mapping[str, Any] | None = None,
) -> bytes:
    """The file of a linear model. `categories` gives each category's coefficient, by feature.

    >>> file = dump_linear(1, {"distance": 2}, {"carrier": {"UA": 0.5}})
    >>> load_linear(file).predict([{"distance": 3, "carrier": "UA"}])
    [7.5]
    """
    effects = {
        name: {category_text(_plain(value)): _finite(name, each) for value, each in table.items()}
        for name, table in (categories or {}).items()
    }
    fields = {
        "format": FORMAT,
        "version": VERSION,
        "intercept": _finite("the intercept", intercept),
        "coefficients": {name: _finite(name, each) for name, each in coefficients.items()},
        "categories": effects,
        "fill": {
            name: category_text(_plain(value)) if name in effects else _finite(name, value)
            for name, value in (fill or {}).items()
        },
    }
    model = load_linear(msgspec.json.encode(fields, enc_hook=_plain))
    return msgspec.json.format(msgspec.json.encode(model)) + b"\n"


def load_linear(data: bytes) -> LinearModel:
    try:
        heading = msgspec.json.decode(data, type=_Heading)
        if heading.format != FORMAT:
            raise ValueError(f"its format must be {FORMAT!r}, not {heading.format[:50]!r}")
        if heading.version != VERSION:
            raise ValueError(f"it has version {heading.version}, and this release reads {VERSION}")
        return msgspec.json.decode(data, type=LinearModel)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"the linear model cannot be used: {error}") from None


def _plain(value: Any) -> Any:
    """NumPy's scalars as Python's."""
    return value.item() if hasattr(value, "item") else value


def _finite(name: str, value: Any) -> float:
    if not isinstance(_plain(value), int | float) or not math.isfinite(value):
        raise InputError(f"{name} needs a finite number, not {value!r}")
    return float(value)
