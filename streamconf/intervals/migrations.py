"""Interval state of format version 1, in the form of version 2.

What version 1 had learned is dropped. Its latest labels become the facts to learn from again.
"""

from typing import Any

import numpy as np

from streamconf.arrays import Records
from streamconf.intervals.calibration import Calibration
from streamconf.intervals.issued import Forecast, Issued
from streamconf.intervals.recent import RecentLabel, RecentUse
from streamconf.snapshots import Arrays, Migrations, converted

VERSION_1_REVISION = "1"
_FLAGS = [("is_issued", "i1"), ("is_warm", "i1")]
_FLAGS += [(name, "i2") for name in ("is_bounded", "is_pooled", "is_empty")]
_PICKLED_INTERVAL = np.dtype(
    [("lower", "f8"), ("upper", "f8"), ("forecast", Forecast.dtype), ("unused", "V232"), *_FLAGS]
)


def calibrations(lanes: Records, learners: Records) -> Records:
    """`learners` has one for each lane."""
    new = converted(lanes, Calibration.dtype)
    window = lanes["window"]
    laps = np.maximum(learners["history"]["labels"] // np.maximum(window["count"], 1), 1)
    new["window"]["added"] = laps * window["count"] + window["oldest"]
    new["lower_debt"], new["upper_debt"] = learners["lower"]["debt"], learners["upper"]["debt"]
    return new


def recent_labels(histories: Records) -> tuple[Records, Records]:
    """A ring for each. Version 1 kept labels and their errors, newest first, but no scales."""
    use, kept = RecentUse.zeros(len(histories)), histories["errors"].shape[1]
    use["count"], use["lag"] = np.minimum(histories["labels"], kept), histories["lag"]
    age = np.maximum(use["count"][:, None] - 1 - np.arange(kept), 0)
    actuals, errors = (np.take_along_axis(histories[of], age, 1) for of in ("actuals", "errors"))
    rings = RecentLabel.zeros(len(histories), kept)
    with np.errstate(over="ignore"):  # such labels are passed over
        rings["prediction"], rings["error"], rings["scale"] = actuals - errors, errors, 1.0
    return use, rings


def issued(tickets: Records) -> Records:
    new = converted(tickets, Issued.dtype)
    new["own_unit"] = 1.0
    return new


def pickled_interval(data: bytes | bytearray, levels: int) -> Records | None:
    """What an `Interval` of version 1 carried, if this can be one."""
    is_one = len(data) == levels * _PICKLED_INTERVAL.itemsize
    return issued(np.frombuffer(data, _PICKLED_INTERVAL)) if is_one else None


def _calibrator_from_version_1(facts: Any, old: Arrays) -> tuple[Any, Arrays]:
    learners = old["learners"]
    learners = learners if len(learners) else np.zeros(len(old["lanes"]), learners.dtype)
    use, [ring] = recent_labels(learners["history"][:1])
    new = {
        "calibrations": calibrations(old["lanes"], learners),
        "nodes": old["nodes"],
        "recent_use": use,
        "recent": ring,
        "updated": np.zeros(0, np.uint32),
        "delayed_issued": issued(old["delayed_tickets"]),
        "delayed_actuals": old["delayed_actuals"],
    }
    facts |= {"revision": VERSION_1_REVISION, "is_from_version_1": True, "origin": None}
    return facts | {"lengths": {name: len(array) for name, array in new.items()}}, new


CALIBRATOR_MIGRATIONS: Migrations = {1: _calibrator_from_version_1}
