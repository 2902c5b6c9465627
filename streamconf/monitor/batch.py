"""Events and their outcomes as columns: the form in which the engine's kernel works."""

import struct
from collections.abc import Iterable, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
import xxhash

from streamconf.arrays import Floats
from streamconf.compiled import Records, record_type
from streamconf.intervals.settings import MAX_MAGNITUDE
from streamconf.intervals.ticket import FORECAST
from streamconf.monitor.records import Evidence, Notice
from streamconf.monitor.settings import MAX_ID_LENGTH, MAX_KEY_LENGTH, MAX_MODEL_NAME, MAX_MODELS
from streamconf.times import NO_TIME

DIGEST = record_type(high="u8", low="u8")
EVENT = record_type(
    id=DIGEST,  # any 128 bits that stand for the id; the low ones should differ most
    time="i8",  # epoch milliseconds, or NO_TIME
    actual="f8",
    key="i4",  # an index into the batch's keys; unused for a label
    is_prediction="?",
    has_actual="?",  # true for a label, and for a prediction that brings its own
    is_history="?",  # a past prediction, which only calibrates
    fault="u1",  # a Status, if the event is already known to be bad
)
pack_event = struct.Struct("=16sqdi???B").pack
"""The fields of an EVENT, in order, as its bytes."""
SIGNAL = record_type(
    time="i8",
    ratio="f4",  # the error in baselines, or NaN
    is_prediction="i1",
    match="i1",  # a Match
    side="i2",  # where the label fell: -1 below, 0 inside, 1 above; or UNBOUNDED
)
"""All that alerts on the whole stream need to know of an event."""
UNBOUNDED = 2
OUTCOME = record_type(
    signal=SIGNAL,
    error="f8",
    key_serial="i8",
    key_slot="i4",
    model="i4",  # the batch's column that was served
    status="u1",
    is_new_key="?",
    has_key="?",
    has_losses="?",
    has_met_strangers="?",  # its new models have had their chance of a slot
)


class Match(IntEnum):
    NONE = 0
    FOUND = 1  # a label for a prediction that was waiting
    ORPHAN = 2  # a label with none
    CLAIMED = 3  # a prediction for a label that was waiting


class Status(IntEnum):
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
    Status.BAD_ID: f"an id must be an integer, or text of 1 to {MAX_ID_LENGTH} characters",
    Status.BAD_KEY: f"a key must have at most {MAX_KEY_LENGTH} characters",
    Status.REPEATED_PREDICTION: "a prediction with this id was already answered",
    Status.REPEATED_LABEL: "a label with this id was already taken",
    Status.LATE_LABEL: "its prediction had expired: see max_wait and max_waiting",
    Status.MISSING_FIELD: "it needs `prediction`, `predictions`, or `features` and a hosted model",
    Status.BAD_MODEL: f"there can be {MAX_MODELS} models at once, each with a name of 1 to "
    f"{MAX_MODEL_NAME} characters",
}


class Basis(IntEnum):
    KEY = 0
    POOLED = 1
    WARMING_UP = 2


BASIS_NAMES = tuple(basis.name.lower() for basis in Basis)


class Batch(NamedTuple):
    """Events in order of arrival."""

    events: Records
    forecasts: Records  # by event and model; unused for a label, and NaN if the model has none
    keys: Sequence[str | None]
    models: Sequence[str]


class Outcomes(NamedTuple):
    """A row for each event. Accepted predictions have bounds and a basis for each level."""

    events: Records
    lower: Floats
    upper: Floats
    basis: Records
    notices: list[tuple[int, Notice]]
    """Each with the row that caused it."""
    evidence: list[Evidence]


class Answers(NamedTuple):
    """The arrays of `Outcomes`, as the kernel takes them."""

    events: Records
    lower: Floats
    upper: Floats
    basis: Records


def empty_batch(events: int, keys: Sequence[str | None], models: Sequence[str]) -> Batch:
    """A batch to fill in. Its events start with no time and a scale of 1."""
    batch = Batch(np.zeros(events, EVENT), np.zeros((events, len(models)), FORECAST), keys, models)
    batch.events["time"], batch.forecasts["scale"] = NO_TIME, 1.0
    return batch


def empty_answers(events: int, levels: int) -> Answers:
    shape = (events, levels)
    return Answers(
        np.zeros(events, OUTCOME), np.zeros(shape), np.zeros(shape), np.zeros(shape, np.uint8)
    )


def digest(text: str) -> bytes:
    """A 128-bit hash, which stands for an id or a key in the engine."""
    return xxhash.xxh3_128_digest(text.encode("utf-8", "surrogatepass"))


def digests(texts: Iterable[str]) -> Records:
    return np.frombuffer(bytearray().join(map(digest, texts)), DIGEST)
