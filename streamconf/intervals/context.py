"""What is known of a prediction beside its numbers: its times, its key's fields, its features."""

import math
import struct
from collections.abc import Mapping
from functools import lru_cache
from numbers import Real
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh3_64_intdigest

from streamconf.arrays import Flags, Records
from streamconf.errors import InputError
from streamconf.intervals.settings import MAX_FEATURES, MAX_MAGNITUDE
from streamconf.structs import Array, Struct, UInt64
from streamconf.times import EARLIEST_TIME, LATEST_TIME, NO_TIME, epoch_millis

MAX_KEY_FIELDS = 4  # any further ones tell keys apart, and are not learned from


class KeyFields(Struct):
    count: int
    hashes: Annotated[Array[UInt64], MAX_KEY_FIELDS]


class Feature(Struct):
    name: UInt64  # a hash, or 0 if the value is missing
    category: UInt64
    number: float  # NaN for a category


class Context(NamedTuple):
    time: int
    target_time: int
    fields: KeyFields
    features: Array[Feature]


_pack_feature = struct.Struct("=QQd").pack
_MISSING = bytes(Feature.dtype.itemsize)


@lru_cache(2**14)
def text_hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass")) | 1


def packed_feature(name: Any, value: Any) -> bytes:
    """A `Feature`. Text and booleans are categories. What is neither, nor a number, is missing."""
    if type(value) is not float and isinstance(value, str | bool | np.bool_):
        category = text_hash(value if isinstance(value, str) else str(value).lower())
        return _pack_feature(text_hash(str(name)), category, math.nan) if value != "" else _MISSING
    if type(value) in (float, int) or isinstance(value, Real):
        return _pack_feature(text_hash(str(name)), 0, value) if _is_usable(value) else _MISSING
    return _MISSING


def feature_columns(columns: Mapping[Any, Any], rows: int) -> Any:
    """By row and feature. A column is of numbers, of values, or a pair of values and codes."""
    require_few_features(len(columns.keys()))
    features = Feature.zeros(rows, len(columns.keys()))
    for place, (name, column) in enumerate(columns.items()):
        values, codes = column if isinstance(column, Categories) else (column, ...)
        values = np.asarray(values, None if hasattr(values, "dtype") else object)
        if values.dtype.kind in "fiu":
            made = Feature.zeros(len(values))
            [known] = _is_usable(values).nonzero()
            made["name"][known], made["number"][known] = text_hash(str(name)), values[known]
        else:
            packed = b"".join(packed_feature(name, value) for value in values.tolist())
            made = np.frombuffer(packed, Feature.dtype)
        if len(made := made[codes]) != rows:
            raise InputError(f"the feature {name!r} has {len(made):,} values for {rows:,} rows")
        features[:, place] = made
    return features


class Categories(NamedTuple):
    """A feature's column as its distinct values, and for each row an index into them.

    >>> Categories(["rain", "sun"], [1, 1, 0]).codes
    [1, 1, 0]
    """

    values: Any
    codes: Any


def time_column(column: ArrayLike | None) -> tuple[Records, Flags]:
    """Epoch milliseconds, and which times were bad."""
    times = np.asarray(NO_TIME if column is None else column)
    if times.dtype.kind == "M":
        times = times.astype("M8[ms]").astype(np.int64)
    elif times.dtype.kind not in "iu":
        times = np.array([_millis_or_bad(time) for time in times.tolist()], np.int64)
    is_bad = (times != NO_TIME) & ((times < EARLIEST_TIME) | (times > LATEST_TIME))
    return np.where(is_bad, NO_TIME, times), is_bad


def _millis_or_bad(time: Any) -> int:
    try:
        return NO_TIME if time is None else epoch_millis(time)
    except InputError:
        return LATEST_TIME + 1


def require_few_features(count: int) -> None:
    if count > MAX_FEATURES:
        raise InputError(f"there can be {MAX_FEATURES} features, not {count:,}")


def _is_usable(number: Any) -> Any:
    return abs(number) <= MAX_MAGNITUDE
