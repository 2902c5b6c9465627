"""`Events`: predictions and labels as columns. The one home of row checks and of key text."""

import math
import struct
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import lru_cache
from itertools import chain, compress, islice, starmap
from numbers import Integral, Real
from typing import Any, NamedTuple, Self
from uuid import UUID

import numpy as np
from msgspec import UNSET
from numpy.typing import ArrayLike
from xxhash import xxh3_128_digest

from streamconf.arrays import Flags, Floats, Records, Rows
from streamconf.compiled import entry_kernel, kernel
from streamconf.errors import InputError
from streamconf.intervals.context import (
    MAX_KEY_FIELDS,
    Feature,
    KeyFields,
    feature_columns,
    packed_feature,
    time_column,
)
from streamconf.intervals.context import Categories as Categories
from streamconf.intervals.issued import Forecast, is_usable_forecast
from streamconf.intervals.plan import is_usable
from streamconf.intervals.settings import MAX_FEATURES, MAX_LEVELS
from streamconf.monitor.outcomes import NO_MODEL, Digest
from streamconf.monitor.records import (
    DEFAULT_MODEL,
    Input,
    Key,
    Label,
    Prediction,
    key_fields,
    key_text,
)
from streamconf.monitor.settings import (
    MAX_ID_LENGTH,
    MAX_KEY_LENGTH,
    MAX_MAGNITUDE,
    MAX_MODEL_NAME,
    MAX_MODELS,
)
from streamconf.structs import Array, Int8, Int32, Struct, UInt8
from streamconf.times import (
    EARLIEST_SECONDS,
    LATEST_SECONDS,
    NO_TIME,
    epoch_millis,
)


class Status(IntEnum):
    """Whether an event was accepted, or why it was not.

    >>> Status.BAD_KEY.reason, Status.BAD_KEY.detail
    ('bad_key', 'a key must have at most 512 characters')
    """

    ACCEPTED = 0
    BAD_NUMBER = 1
    OUTSIDE_LIMITS = 2
    BAD_TIME = 3
    BAD_ID = 4
    BAD_KEY = 5
    REPEATED_PREDICTION = 6
    REPEATED_LABEL = 7
    LATE_LABEL = 8
    MISSING_FIELD = 9
    BAD_MODEL = 10
    BAD_SERVED = 11

    @property
    def reason(self) -> str:
        return self.name.lower()

    @property
    def detail(self) -> str:
        return _DETAILS[self]


_DETAILS = {
    Status.BAD_NUMBER: f"values must be finite numbers of size at most {MAX_MAGNITUDE:g}, "
    "and a scale must be positive",
    Status.OUTSIDE_LIMITS: "the actual is outside the target's minimum and maximum",
    Status.BAD_TIME: "time must be ISO 8601 or epoch milliseconds, in the years 1 to 9999",
    Status.BAD_ID: f"an id must be an integer, or text of 1 to {MAX_ID_LENGTH} characters, "
    "unless there is a target_time in its place",
    Status.BAD_KEY: f"a key must have at most {MAX_KEY_LENGTH} characters",
    Status.REPEATED_PREDICTION: "a prediction with this id was already answered",
    Status.REPEATED_LABEL: "this label was already taken, with the same value",
    Status.LATE_LABEL: "its prediction had expired, or can no longer be corrected: "
    "see max_wait and max_waiting",
    Status.MISSING_FIELD: "a label needs `actual`, and a prediction needs `prediction`, "
    "`predictions`, or `features` and a hosted model",
    Status.BAD_MODEL: f"there can be {MAX_MODELS} models at once, each with a name of 1 to "
    f"{MAX_MODEL_NAME} characters",
    Status.BAD_SERVED: "`served` must be a lower bound and an upper one that is not below it, "
    "or one such pair for each confidence level",
}


class Basis(IntEnum):
    """Where an interval came from.

    >>> Basis.names()
    ('key', 'pooled', 'warming_up', 'served')
    """

    KEY = 0
    POOLED = 1
    WARMING_UP = 2
    SERVED = 3

    @property
    def text(self) -> str:
        return self.name.lower()

    @classmethod
    def names(cls) -> tuple[str, ...]:
        return tuple(basis.text for basis in cls)


class Served(NamedTuple):
    """What some predictions were answered with. The arrays have a column for each level.

    >>> from streamconf import Monitor
    >>> Monitor().run(Events.from_records([Prediction(1, 0.0)])).served.models
    ['default']
    """

    models: Sequence[str]
    lower: Floats
    upper: Floats
    basis: Records


class Event(Struct):
    id: Digest
    time: int  # epoch milliseconds, or NO_TIME
    target_time: int
    actual: float
    key: Int32  # an index into the events' keys; unused for a label with an id
    served_model: Int8  # the column that `served` bounds are for, or NO_MODEL
    is_prediction: bool
    has_actual: bool  # true for a label, and for a prediction that brings its own
    fault: UInt8  # a Status, if the event is already known to be bad
    is_for_moment: bool  # a label with a key and a target time in place of an id
    may_be_seconds: bool  # a time was a number that is more likely epoch seconds


class KeyHashes(Struct):
    digest: Digest
    fields: KeyFields


class Bounds(Struct):
    """A served interval at one level."""

    lower: float
    upper: float
    basis: UInt8
    is_bounded: bool  # on every side that was asked for
    is_given: bool  # by the caller


_pack_event = struct.Struct("=16sqqdib??B??6x").pack  # an Event's fields, in order
_pack_key = struct.Struct(f"=16sq{8 * MAX_KEY_FIELDS}s").pack


class Events:
    """Predictions and labels in order of arrival, for `Monitor.run`.

    >>> events = Events.from_columns(
    ...     id=["a", "a", ""], is_label=[False, True, False],
    ...     predictions={"forest": [10.0, 0.0, 11.0]}, actual=[None, 12.0, None])
    >>> [Status(status).reason for status in events.statuses()]
    ['accepted', 'accepted', 'bad_id']
    """

    def __init__(self, rows: Array[Event], keys: list[str | None], models: Sequence[str]) -> None:
        self.rows, self.keys, self.models = rows, keys, tuple(models)
        self.forecasts: Array[Array[Forecast]] = Forecast.zeros(len(rows), len(models))
        self.served: Array[Array[Bounds]] = Bounds.zeros(len(rows), 0)
        self.records: Sequence[Input] | None = None
        self._features: Any = None
        if too_long := [code for code, key in enumerate(keys) if key and len(key) > MAX_KEY_LENGTH]:
            has_key = rows["is_prediction"] | rows["is_for_moment"]
            self.reject(has_key & np.isin(rows["key"], too_long), Status.BAD_KEY)

    @classmethod
    def from_columns(
        cls,
        *,
        id: Iterable[Any] | None = None,
        row: ArrayLike | None = None,
        is_label: ArrayLike = False,
        time: ArrayLike | None = None,
        target_time: ArrayLike | None = None,
        key: Iterable[Key] | None = None,
        key_codes: ArrayLike | None = None,
        predictions: Mapping[str, ArrayLike] | None = None,
        actual: ArrayLike | None = None,
        scale: ArrayLike | None = None,
        quantiles: tuple[ArrayLike, ArrayLike] | None = None,
        served: tuple[ArrayLike, ArrayLike] | None = None,
        features: Mapping[str, Any] | None = None,
    ) -> Self:
        """Each column has a value for every event. NaN is a missing number.

        Args:
            row: In place of `id`, whole numbers that pair each label with its prediction.
            time: Epoch milliseconds, NumPy times, or anything that a record's time can be.
            target_time: The same. With it, `id` may be missing or `row` negative, as in records.
            key_codes: If given, `key` lists each key once, and these point into it.
            predictions: A column for each model, by name.
            served: The lower and upper bounds that were really given out, for the first model.
            features: A column for each, by name: numbers, other values, or `Categories`.
        """
        if id is None and row is None and target_time is not None:
            row = np.full(len(np.asarray(target_time)), -1)
        if (id is None) == (row is None):
            raise InputError("events need an id, a row or a target time")
        predictions = predictions or {DEFAULT_MODEL: math.nan}
        if len(predictions) > MAX_MODELS or not all(map(_is_model_name, predictions)):
            raise InputError(Status.BAD_MODEL.detail)
        try:
            rows, has_no_id = _identified_rows(id, row)
            rows["is_prediction"], rows["served_model"] = np.logical_not(is_label), NO_MODEL
            rows["actual"] = _floats(actual)
            rows["has_actual"] = ~(rows["is_prediction"] & np.isnan(rows["actual"]))
            rows["time"], has_bad_time = time_column(time)
            rows["target_time"], has_bad_target = time_column(target_time)
            rows["key"], keys = _keys(key, key_codes)
            has_target = (rows["target_time"] != NO_TIME) | has_bad_target
            _identify_by_moment(rows, keys, np.flatnonzero(has_no_id & has_target))
            events = cls(rows, keys, list(predictions))
            has_bad_time = np.broadcast_to(has_bad_time | has_bad_target, len(rows))
            events.reject(has_bad_time, Status.BAD_TIME, overrule=True)
            for forecasts, column in zip(events.forecasts.T, predictions.values(), strict=True):
                forecasts["prediction"] = points = _floats(column)
                forecasts["low"], forecasts["high"] = map(_floats, quantiles or (points, points))
                forecasts["scale"] = 1.0 if scale is None else _floats(scale)
            events._features = feature_columns({} if features is None else features, len(rows))
            if served is not None:
                lower, upper = (np.broadcast_to(_floats(each), len(rows)) for each in served)
                [given] = (~(np.isnan(lower) & np.isnan(upper))).nonzero()
                events._give_bounds(given, 0, lower[given, None], upper[given, None], Basis.SERVED)
        except InputError:
            raise
        except (ValueError, IndexError) as error:
            raise InputError(f"each column must have one value for each event: {error}") from None
        return events

    @classmethod
    def from_records(cls, records: Iterable[Input]) -> Self:
        """Raises `InputError` if they name more models than `batches` would put together."""
        events, *others = cls.batches(records)
        if others:
            raise InputError(Status.BAD_MODEL.detail)
        return events

    @classmethod
    def batches(cls, records: Iterable[Input]) -> Iterator[Self]:
        """The records as one `Events`, or as several if they name over 100 models between them."""
        records = list(records)
        kinds = {kind: issubclass(kind, Prediction) for kind in set(map(type, records))}
        if not all(issubclass(kind, (Prediction, Label)) for kind in kinds):
            raise InputError("a Monitor takes Prediction and Label records only")
        is_prediction = [kinds[type(record)] for record in records]
        predictions: list[Any] = list(compress(records, is_prediction))
        named, models = None, [DEFAULT_MODEL]
        if [record for record in predictions if record.predictions is not None]:
            named = list(map(_by_model, predictions))
            models = [*dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, named))))]
        if len(models) > MAX_MODELS and len(records) > 1:
            yield from cls.batches(records[: len(records) // 2])
            yield from cls.batches(records[len(records) // 2 :])
            return
        events = cls(*_read_rows(records, is_prediction), models[:MAX_MODELS] or [DEFAULT_MODEL])
        events.records = records
        if predictions:
            events._read_forecasts(predictions, named)
        yield events

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_label(self) -> Flags:
        return np.asarray(~self.rows["is_prediction"])

    def id_digest(self, row: int) -> bytes:
        return bytes(self.rows["id"][row].tobytes())

    def features(self, names: Sequence[str] | None) -> Array[Array[Feature]]:
        """By event. Of a record's, those with these names, or else the first 20."""
        if self._features is not None:
            return self._features  # type: ignore[no-any-return]
        records = self.records if self.records and names != () else ()
        given = [
            (row, each.features)
            for row, each in enumerate(records)
            if isinstance(each, Prediction) and each.features is not None
        ]
        packed = [_packed_features(features, names) for _, features in given]
        width = max(map(len, packed), default=0)
        features: Array[Array[Feature]] = Feature.zeros(len(self), width // Feature.dtype.itemsize)
        if width:
            features.view(f"S{width}")[[row for row, _ in given], 0] = packed
        return features

    def models_of(self, row: int) -> list[str]:
        """Those with a prediction in this row, in an order that no other row bears on."""
        is_present = np.isfinite(self.forecasts["prediction"][row])
        present = dict(zip(self.models, is_present, strict=True))
        record = self.records[row] if self.records else None
        names = _by_model(record) if isinstance(record, Prediction) else self.models
        return [name for name in names if present.get(name)]

    def statuses(self) -> Records:
        """For each event the `Status` of the checks that need no state."""
        statuses = np.zeros(len(self), np.uint8)
        _check_rows(self.rows, self.forecasts, statuses)
        return statuses

    def reject(self, rows: ArrayLike, status: Status, overrule: bool = False) -> None:
        """Mark events as bad. An earlier cause stands, or with `overrule` only a bad id."""
        faults, rows = self.rows["fault"], np.asarray(rows)
        if rows.size:
            stands = faults[rows] == Status.BAD_ID if overrule else faults[rows] != Status.ACCEPTED
            faults[rows] = np.where(stands, faults[rows], status)

    def set_served(self, rows: Rows, served: Served) -> None:
        """Have these predictions scored as they were answered, as when a journal is run again."""
        columns = {model: column for column, model in enumerate(self.models)}
        models = [columns.get(model, NO_MODEL) for model in served.models]
        self._give_bounds(rows, models, served.lower, served.upper, served.basis)

    def _give_bounds(
        self, rows: Rows, models: ArrayLike, lower: Floats, upper: Floats, basis: ArrayLike
    ) -> None:
        levels, given = lower.shape[1], self.served.shape[1]
        if levels > given:
            self.served, narrower = Bounds.zeros(len(self), levels), self.served
            self.served[:, :given] = narrower
        lower, upper = np.fmax(lower, -np.inf), np.fmin(upper, np.inf)  # NaN is no bound
        bounds = self.served[:, :levels]
        bounds["lower"][rows], bounds["upper"][rows], bounds["basis"][rows] = lower, upper, basis
        bounds["is_given"][rows], self.rows["served_model"][rows] = True, models
        is_bad = (lower > upper) | (lower == np.inf) | (upper == -np.inf)
        self.reject(rows[is_bad.any(1)], Status.BAD_SERVED)

    def _read_forecasts(self, records: list[Prediction], named: list[Any] | None) -> None:
        """A NumPy call costs as much as a record does, and many callers pass one at a time."""
        [rows], forecasts = self.rows["is_prediction"].nonzero(), self.forecasts
        if named:
            values = list(chain.from_iterable(map(each.get, self.models) for each in named))
            bad = {model for model in self.models if not _is_model_name(model)}
            is_bad = [len(each) > MAX_MODELS or not bad.isdisjoint(each) for each in named]
            self.reject(rows[is_bad], Status.BAD_MODEL)
            is_missing = [not each for each in named]
        else:
            values = [record.prediction for record in records]
            is_missing = [value is None for value in values]
        if any(is_missing):
            self.reject(rows[is_missing], Status.MISSING_FIELD)
        forecasts["prediction"][rows] = _floats(values).reshape(len(rows), -1)
        forecasts["low"] = forecasts["high"] = forecasts["prediction"]
        forecasts["scale"] = 1.0
        served: dict[int, list[Any]] = {}  # by the number of levels
        for row, record in zip(rows.tolist(), records, strict=True):
            if record.scale is not None or record.quantiles is not None:
                for model, forecast in zip(self.models, forecasts[row], strict=True):
                    _add_uncertainty(forecast, record, model)
            if record.served is not None:
                pairs, own = _served_pairs(record.served), next(iter(_by_model(record)), None)
                column = self.models.index(own) if own in self.models else NO_MODEL
                served.setdefault(len(pairs), []).append((row, column, pairs))
        for alike in served.values():
            places, columns, bounds = map(np.array, zip(*alike, strict=True))
            self._give_bounds(places, columns, bounds[..., 0], bounds[..., 1], Basis.SERVED)


@kernel
def row_status(event: Event, forecasts: Array[Forecast]) -> int:
    if event.fault != Status.ACCEPTED.value:
        return event.fault
    has_forecast = not event.is_prediction
    for column in range(len(forecasts) if event.is_prediction else 0):
        has_forecast |= is_usable_forecast(forecasts[column])
    if not has_forecast or (event.has_actual and not is_usable(event.actual)):
        return Status.BAD_NUMBER.value
    return Status.ACCEPTED.value


@entry_kernel
def _check_rows(rows: Array[Event], forecasts: Array[Array[Forecast]], statuses: Records) -> None:
    for row in range(len(rows)):
        statuses[row] = row_status(rows[row], forecasts[row])


def key_hashes(keys: Iterable[str | None]) -> Array[KeyHashes]:
    hashes: Any = np.frombuffer(bytearray().join(map(_key_hashes, keys)), KeyHashes.dtype)
    return hashes  # type: ignore[no-any-return]


@lru_cache(2**14)
def _key_hashes(key: str | None) -> bytes:
    digest = _digest("" if key is None else f"={key}")  # the mark sets the empty key apart
    if key is None or "|" not in key:
        return _pack_key(digest, key is not None, digest[8:])
    fields = [_digest(field)[8:] for field in key_fields(key)[:MAX_KEY_FIELDS]]
    return _pack_key(digest, len(fields), b"".join(fields))


def _digest(text: str) -> bytes:
    return xxh3_128_digest(text.encode("utf-8", "surrogatepass"))


def _digests(texts: Iterable[str]) -> Any:
    return np.frombuffer(bytearray().join(map(_digest, texts)), Digest.dtype)


def _id_text(id_: object) -> str:
    """Empty for a bad id."""
    if not isinstance(id_, str):
        id_ = str(id_) if type(id_) is int or isinstance(id_, Integral | UUID) else ""
    return id_ if len(id_) <= MAX_ID_LENGTH else ""


def _forecast_id(key: str | None, time: int, target_time: int) -> str:
    """What stands for the id of a forecast that has none."""
    return f"\0{time}\0{target_time}\0{key is None}{key}"


def _identified_rows(ids: Iterable[Any] | None, numbers: ArrayLike | None) -> tuple[Any, Any]:
    """New events, and which of them were given no id."""
    if ids is None:
        numbers = np.asarray(numbers)
        rows, has_none = Event.zeros(len(numbers)), numbers < 0
        rows["id"]["low"], rows["fault"] = numbers, has_none * np.uint8(Status.BAD_ID)
        return rows, has_none
    ids = list(ids)
    texts = list(map(_id_text, ids))
    rows, has_none = Event.zeros(len(texts)), np.zeros(len(texts), bool)
    bad = [row for row, text in enumerate(texts) if not text]
    rows["id"], rows["fault"][bad] = _digests(texts), Status.BAD_ID
    has_none[bad] = [ids[row] is None or ids[row] == "" for row in bad]
    return rows, has_none


def _identify_by_moment(rows: Array[Event], keys: list[str | None], places: Rows) -> None:
    rows["fault"][places], rows["is_for_moment"][places] = 0, ~rows["is_prediction"][places]
    places = places[rows["is_prediction"][places]]
    codes, times, targets = (rows[of][places].tolist() for of in ("key", "time", "target_time"))
    rows["id"][places] = _digests(map(_forecast_id, map(keys.__getitem__, codes), times, targets))


def _read_rows(records: list[Any], kinds: list[bool]) -> tuple[Any, list[str | None]]:
    """The events, and the keys that they refer to."""
    codes: dict[str | None, int] = {}
    packed = bytearray()
    for record, is_prediction in zip(records, kinds, strict=True):
        id_, time, target, actual = record.id, record.time, record.target_time, record.actual
        fault, code, is_for_moment = 0, 0, target is not None and id_ in (None, "")
        try:
            time = NO_TIME if time is None else epoch_millis(time)
            target = NO_TIME if target is None else epoch_millis(target)
        except InputError:
            time, target, fault = NO_TIME, NO_TIME, Status.BAD_TIME
        if is_prediction or is_for_moment:
            key = key_text(record.key)
            code = codes.setdefault(key, len(codes))
        if is_for_moment:
            id_, is_for_moment = _forecast_id(key, time, target), not is_prediction
        elif type(id_) is not str or not 0 < len(id_) <= MAX_ID_LENGTH:
            id_ = str(id_) if type(id_) is int else _id_text(id_)
            fault = fault if id_ else Status.BAD_ID
        has_actual = actual is not None or not is_prediction
        if actual is None:
            actual = math.nan
        elif type(actual) is not float:
            actual, fault = (
                _as_float(actual),
                fault or (record.actual is UNSET) * Status.MISSING_FIELD,
            )
        may_be_seconds = (
            EARLIEST_SECONDS <= time <= LATEST_SECONDS
            or EARLIEST_SECONDS <= target <= LATEST_SECONDS
        ) and _has_numeric_time(record)
        packed += _pack_event(
            xxh3_128_digest(id_.encode("utf-8", "surrogatepass")),
            time,
            target,
            actual,
            code,
            NO_MODEL,
            is_prediction,
            has_actual,
            fault,
            is_for_moment,
            may_be_seconds,
        )
    return np.frombuffer(packed, Event.dtype), list(codes)


def _has_numeric_time(record: Input) -> bool:
    times = (record.time, record.target_time)
    return any(isinstance(each, Real) or str(each).isdigit() for each in times)


def _keys(keys: Iterable[Key] | None, codes: ArrayLike | None) -> tuple[Records, list[str | None]]:
    distinct: dict[str | None, int] = {}
    texts = [None] if keys is None else map(key_text, keys)
    numbers = np.array([distinct.setdefault(text, len(distinct)) for text in texts], np.int32)
    return numbers if codes is None else numbers[np.asarray(codes)], list(distinct)


def _as_float(value: Any) -> float:
    """NaN stands for whatever is not a number, so that the checks reject it."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _floats(values: Any) -> Floats:
    try:
        if type(values) is list:
            return np.fromiter(values, float, len(values))
        return np.asarray(values, float)
    except (TypeError, ValueError, OverflowError):
        return np.array([_as_float(value) for value in values])


def _by_model(record: Prediction) -> Mapping[str, float | None]:
    named = record.predictions
    if type(named) is not dict:  # a pandas Series, say
        named = dict(named.items()) if hasattr(named, "items") else {}  # type: ignore[union-attr]
    return named if record.prediction is None else {DEFAULT_MODEL: record.prediction, **named}


def _packed_features(features: Any, names: Sequence[str] | None) -> bytes:
    if not hasattr(features, "items"):
        return b""
    pairs = features.items() if names is None else ((name, features.get(name)) for name in names)
    return b"".join(starmap(packed_feature, islice(pairs, MAX_FEATURES)))


def _is_model_name(model: object) -> bool:
    return isinstance(model, str) and 0 < len(model) <= MAX_MODEL_NAME


def _add_uncertainty(forecast: Forecast, record: Prediction, model: str) -> None:
    scale: Any = record.scale.get(model) if hasattr(record.scale, "get") else record.scale  # type: ignore[union-attr]
    quantiles: Any = record.quantiles
    quantiles = quantiles.get(model) if isinstance(quantiles, Mapping) else quantiles
    if scale is not None:
        forecast["scale"] = _as_float(scale)
    if quantiles is not None:
        is_pair = np.shape(np.array(quantiles, object)) == (2,)
        forecast["low"], forecast["high"] = map(_as_float, quantiles if is_pair else (None, None))


def _served_pairs(served: Any) -> list[list[float]]:
    """Crossed bounds stand for whatever is no pair or list of pairs, so that it is rejected."""
    try:
        pairs = np.array(served, float, ndmin=2)
    except (TypeError, ValueError, OverflowError):
        pairs = np.zeros((0, 0))
    is_valid = pairs.shape[1:] == (2,) and 0 < len(pairs) <= MAX_LEVELS
    return pairs.tolist() if is_valid else [[math.inf, -math.inf]]
