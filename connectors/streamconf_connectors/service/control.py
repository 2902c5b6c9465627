"""What a task is told on its partition of the control topic."""

import msgspec

from streamconf.monitor.records import Evidence, ModelSet
from streamconf.times import Time


class Control(msgspec.Struct, omit_defaults=True):
    """Has one of its fields beside `time`."""

    time: Time = None
    evidence: Evidence | None = None
    """From another task, to the first."""
    model_set: ModelSet | None = None
    """From the first task, to each of the others."""
