"""What the calibration kernel writes down for each event, for the alerts and the results."""

from enum import IntEnum

from streamconf.structs import Float32, Int8, Int32, Struct, UInt8, UInt64

WHOLE_STREAM = 0
"""The key slot that stands for all keys together."""
NO_MODEL = -1
UNBOUNDED = 2


class Match(IntEnum):
    NONE = 0
    FOUND = 1  # a label for a prediction that was waiting
    UNMATCHED = 2  # a label with none
    CLAIMED = 3  # a prediction for a label that was waiting
    FINAL = 4  # a provisional label, which was found before, is now taken as final


class Digest(Struct):
    """128 bits that stand for an id or a key. The low ones should differ most."""

    high: UInt64
    low: UInt64


class Signal(Struct):
    """All that alerts on the whole stream need to know of an event. Shards send it as bytes."""

    time: int
    ratio: Float32  # the error in baselines, or NaN
    is_prediction: Int8
    match: Int8  # a Match
    side: Int8  # where the label fell: -1 below, 0 inside, 1 above; or UNBOUNDED
    ends_wrong_times: Int8  # 1 if so


class Outcome(Struct):
    """Of one step of the kernel."""

    signal: Signal
    id: Digest  # this and the actual are set for a pair
    actual: float
    error: float  # NaN if alerts are not to test this label
    key_serial: int
    row: Int32  # the event that led to it
    key_slot: Int32
    is_pair: bool  # a prediction has met its final label
    is_new_key: bool
    has_key: bool
    has_losses: bool


class Answer(Struct):
    """Of one event."""

    is_left_out: bool  # of the sample that waits
    model: Int8  # the events' column that was served
    status: UInt8
    has_offered_models: bool  # its new models have had their chance of a slot
