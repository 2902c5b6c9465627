"""Interval state of format version 1, in the form of version 2."""

from typing import Any

import numpy as np

from streamconf.arrays import Records
from streamconf.intervals.adaptive.method import AdaptiveState, Advice
from streamconf.intervals.calibration import Calibration, RecentLabels
from streamconf.intervals.issued import Forecast, Issued
from streamconf.intervals.stream import IntervalState
from streamconf.snapshots import Arrays, Migrations, converted

VERSION_1_REVISION = (
    "1: recent_errors, prediction_size, corrected, corrected_recent_errors, last_label, "
    "label_quantile"
)
_RENAMED = {"summary": "history", "experts": "panel", "context": "outlook"}
_FLAGS = [("is_issued", "i1"), ("is_warm", "i1")]
_FLAGS += [(name, "i2") for name in ("is_bounded", "is_pooled", "is_empty")]
_PICKLED_INTERVAL = np.dtype(
    [("lower", "f8"), ("upper", "f8"), ("forecast", Forecast.dtype), ("unused", "V232"), *_FLAGS]
)


def calibrations(lanes: Records) -> Records:
    new = converted(lanes, Calibration.dtype)
    new["window"]["added"] = lanes["window"]["count"] + lanes["window"]["oldest"]
    return new


def adaptive_states(learners: Records) -> Records:
    return converted(learners, AdaptiveState.dtype, _RENAMED)


def recent_labels(learners: Records) -> Records:
    """Version 1 kept its latest labels and their errors, newest first, but not their scales."""
    summaries = learners["history"]
    recent: Records = RecentLabels.zeros(len(learners))
    kept = summaries["errors"].shape[1]
    recent["count"], recent["lag"] = np.minimum(summaries["labels"], kept), summaries["lag"]
    age = np.maximum(recent["count"][:, None] - 1 - np.arange(kept), 0)
    actuals, errors = (np.take_along_axis(summaries[of], age, 1) for of in ("actuals", "errors"))
    ring = recent["ring"][:, :kept]
    forecasts, ring["actual"] = ring["forecast"], actuals
    forecasts["prediction"] = forecasts["low"] = forecasts["high"] = actuals - errors
    forecasts["scale"] = 1.0
    return recent


def issued_and_advice(tickets: Records, method: str) -> tuple[Records, Records]:
    issued = converted(tickets, Issued.dtype)
    issued["has_advice"] = issued["is_warm"] & (method == "adaptive")
    return issued, converted(tickets["advice"], Advice.dtype, _RENAMED)


def pickled_interval(data: bytes | bytearray, levels: int) -> Records | None:
    """What an `Interval` of version 1 carried, if this can be one."""
    if len(data) != levels * _PICKLED_INTERVAL.itemsize:
        return None
    interval: Records = IntervalState.zeros(levels)
    interval["issued"] = converted(np.frombuffer(data, _PICKLED_INTERVAL), Issued.dtype)
    return interval


def _calibrator_from_version_1(facts: Any, old: Arrays) -> tuple[Any, Arrays]:
    learners = old["learners"]
    issued, advice = issued_and_advice(old["delayed_tickets"], facts["settings"]["method"])
    new = {
        "calibrations": calibrations(old["lanes"]),
        "recent": recent_labels(learners[:1]),
        "updated": np.zeros(0, np.uint32),
        "nodes": old["nodes"],
        "delayed_issued": issued,
        "delayed_actuals": old["delayed_actuals"],
        "adaptive": adaptive_states(learners),
        "advice": advice,
    }
    facts |= {"revision": VERSION_1_REVISION, "is_from_version_1": True, "origin": None}
    return facts | {"lengths": {name: len(array) for name, array in new.items()}}, new


CALIBRATOR_MIGRATIONS: Migrations = {1: _calibrator_from_version_1}
