"""Calibrated prediction intervals for regression models in production."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamconf.alerts.alarm import CoverageAlarm
    from streamconf.errors import InputError, SettingsError, SnapshotError, StreamconfError
    from streamconf.intervals.calibrator import Calibrator, Interval
    from streamconf.monitor.engine import Monitor
    from streamconf.monitor.records import (
        Alert,
        IntervalRecord,
        Label,
        ModelSet,
        Prediction,
        Rejection,
    )
    from streamconf.selection.cvc import cvc
    from streamconf.selection.gcv.select import gcv_select
    from streamconf.selection.rolling import RollingCVC

__all__ = [
    "Alert",
    "Calibrator",
    "CoverageAlarm",
    "InputError",
    "Interval",
    "IntervalRecord",
    "Label",
    "ModelSet",
    "Monitor",
    "Prediction",
    "Rejection",
    "RollingCVC",
    "SettingsError",
    "SnapshotError",
    "StreamconfError",
    "cvc",
    "gcv_select",
]

# Names load on first use, because importing numba takes longer than the rest of a start.
_HOMES = {
    "alerts.alarm": ("CoverageAlarm",),
    "errors": ("InputError", "SettingsError", "SnapshotError", "StreamconfError"),
    "intervals.calibrator": ("Calibrator", "Interval"),
    "monitor.engine": ("Monitor",),
    "monitor.records": ("Alert", "IntervalRecord", "Label", "ModelSet", "Prediction", "Rejection"),
    "selection.cvc": ("cvc",),
    "selection.gcv.select": ("gcv_select",),
    "selection.rolling": ("RollingCVC",),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            value = globals()[name] = getattr(import_module(f"streamconf.{module}"), name)
            return value
    raise AttributeError(f"module 'streamconf' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
