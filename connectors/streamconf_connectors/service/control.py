"""What a task is told on its partition of the control topic."""

import msgspec

from streamconf.monitor import ModelSet, Prediction, ShardReport
from streamconf.times import Time


class Publication(msgspec.Struct):
    """What a job hands to every task. A model's file travels beside it, as the array `file`."""

    identity: str
    """A task applies each identity once."""
    model: str | None = None
    warm_start: list[Prediction] = msgspec.field(default_factory=list, name="history")


class Piece(msgspec.Struct):
    """Part of a publication's container. All its pieces come in one transaction."""

    index: int
    count: int
    data: bytes


class Control(msgspec.Struct, omit_defaults=True):
    """Has one of its fields beside `time`."""

    time: Time = None
    report: ShardReport | None = msgspec.field(default=None, name="evidence")
    """From another task, to the first."""
    model_set: ModelSet | None = None
    """From the first task, to each of the others."""
    piece: Piece | None = None
    withdraw: str | None = None
