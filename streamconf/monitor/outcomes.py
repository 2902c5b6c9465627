"""What the calibration kernel writes down for each event, for the alerts and the results."""

from enum import IntEnum

from streamconf.structs import Float32, Int8, Int16, Int32, Struct, UInt8

WHOLE_STREAM = 0
"""The key slot that stands for all keys together."""
NO_MODEL = -1
UNBOUNDED = 2


class Match(IntEnum):
    NONE = 0
    FOUND = 1  # a label for a prediction that was waiting
    UNMATCHED = 2  # a label with none
    CLAIMED = 3  # a prediction for a label that was waiting


class Signal(Struct):
    """All that alerts on the whole stream need to know of an event. Shards send it as bytes."""

    time: int
    ratio: Float32  # the error in baselines, or NaN
    is_prediction: Int8
    match: Int8  # a Match
    side: Int16  # where the label fell: -1 below, 0 inside, 1 above; or UNBOUNDED


class Outcome(Struct):
    signal: Signal
    actual: float  # this and the error are set if a pair was matched
    error: float
    key_serial: int
    key_slot: Int32
    model: Int32  # the events' column that was served
    status: UInt8
    is_new_key: bool
    has_key: bool
    has_losses: bool
    has_offered_models: bool  # its new models have had their chance of a slot
