"""`CoverageAlarm`: the coverage test on its own."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamconf import snapshots
from streamconf.alerts.coverage import Coverage, CoveragePlan, check_coverage, coverage_plan
from streamconf.alerts.settings import DEFAULT_FALSE_ALARM_RATE, require_alarm_settings
from streamconf.arrays import Records
from streamconf.compiled import entry_kernel, specialise
from streamconf.errors import InputError
from streamconf.intervals.settings import DEFAULT_LEVEL, checked_level
from streamconf.structs import Array, Struct


class _Alarm(Struct):
    plan: CoveragePlan
    coverage: Coverage


class CoverageAlarm:
    """Fires while coverage is too low, allowing for misses that come in clusters.

    >>> alarm = CoverageAlarm(confidence_level=0.9)
    >>> bool(alarm.run([index % 10 > 0 for index in range(5_000)]).any())
    False
    >>> int(alarm.run([index % 2 > 0 for index in range(100)]).argmax())
    28

    `tolerance` is the shortfall past which evidence builds up: by default 0.04 at a level of 0.9.
    `false_alarm_rate` is the most alarms per label when misses are independent and on target.

    E. S. Page, "Continuous Inspection Schemes", Biometrika 41 (1954).
    """

    def __init__(
        self,
        confidence_level: float = DEFAULT_LEVEL,
        tolerance: float | None = None,
        false_alarm_rate: float = DEFAULT_FALSE_ALARM_RATE,
    ) -> None:
        confidence_level = checked_level(confidence_level)
        require_alarm_settings(confidence_level, tolerance, false_alarm_rate)
        self._state = _Alarm.zeros(1)
        self._state["plan"] = coverage_plan(confidence_level, tolerance, false_alarm_rate)
        self._update = specialise(_update, self._state, True)
        self.firing = False
        """Whether coverage is too low."""

    @property
    def over_covering(self) -> bool:
        """The milder signal: labels hardly ever miss, so the intervals could be narrower."""
        return bool(self._state["coverage"]["over"]["is_firing"][0])

    def update(self, covered: bool) -> bool:
        """Take whether one label was inside its interval, and return `firing`."""
        try:
            is_flag = covered in (True, False)
        except (TypeError, ValueError):  # pandas' NA, or an array
            is_flag = False
        if not is_flag:
            raise InputError(f"covered must be true or false, not {covered!r:.60}")
        self.firing = self._update(self._state, covered)
        return self.firing

    def run(self, covered: ArrayLike) -> NDArray[np.bool_]:
        """`update` with each element in turn. Returns `firing` after each."""
        given = np.asarray(covered)
        if given.ndim != 1 or not _are_flags(given):
            raise InputError("covered must be a one-dimensional array of true and false")
        firing = given.astype(bool)
        _run_in_place(self._state, firing)
        self._read_firing()
        return firing

    def snapshot(self) -> bytes:
        return snapshots.pack("CoverageAlarm", {}, {"state": self._state})

    @classmethod
    def restore(cls, snapshot: snapshots.Source) -> Self:
        alarm = cls()
        _, arrays = snapshots.unpack("CoverageAlarm", snapshot)
        snapshots.require_arrays(arrays, {"state": (_Alarm.dtype, (1,))})
        alarm._state[:] = arrays["state"]
        alarm._read_firing()
        return alarm

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)

    def _read_firing(self) -> None:
        self.firing = bool(self._state["coverage"]["under"]["is_firing"][0])


def _are_flags(values: NDArray[Any]) -> bool:
    try:
        return values.dtype == bool or bool(np.isin(values, (0, 1)).all())
    except TypeError:  # pandas' NA is neither equal nor unequal
        return False


@entry_kernel
def _update(state: Array[_Alarm], covered: bool) -> bool:
    check_coverage(state[0].plan, state[0].coverage, 0 if covered else 1, 0, 0.0)
    return bool(state[0].coverage.under.is_firing)


@entry_kernel
def _run_in_place(state: Array[_Alarm], flags: Records) -> None:
    for row in range(len(flags)):
        flags[row] = _update(state, flags[row])
