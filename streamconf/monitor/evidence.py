"""What the first partition's `Monitor` has to hear of another's events."""

from collections.abc import Iterator, Sequence

import numpy as np

from streamconf.arrays import Floats
from streamconf.compiled import Records
from streamconf.errors import InputError
from streamconf.monitor.batch import SIGNAL
from streamconf.monitor.records import Evidence

_MOST_BYTES = 2**16


def signal_evidence(signals: Records) -> Iterator[Evidence]:
    for rows in _pieces(signals):
        yield Evidence(signals=rows)


def loss_evidence(models: Sequence[str], losses: Floats) -> Iterator[Evidence]:
    for rows in _pieces(losses):
        yield Evidence(models=tuple(models), losses=rows)


def read_evidence(evidence: Evidence) -> tuple[Records, Floats]:
    try:
        signals = np.frombuffer(bytearray(evidence.signals), SIGNAL)
        return signals, np.frombuffer(evidence.losses).reshape(-1, len(evidence.models) or 1)
    except ValueError:
        raise InputError("the evidence is cut short") from None


def _pieces(rows: Records) -> Iterator[bytes]:
    step = _MOST_BYTES // max(rows[:1].nbytes, 1)
    return (rows[start : start + step].tobytes() for start in range(0, len(rows), step))
