"""Intervals for one stream of predictions."""

import secrets
import threading
from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh32_intdigest

from streamconf import snapshots
from streamconf.arrays import Floats, bytes_of, resized
from streamconf.compiled import specialise
from streamconf.errors import InputError
from streamconf.intervals import migrations
from streamconf.intervals.adaptive.method import Advice, revision
from streamconf.intervals.calibration import RECENT_LABELS
from streamconf.intervals.inputs import checked_batch, forecast_problem, label_problem
from streamconf.intervals.issued import Issued
from streamconf.intervals.plan import make_plans, nodes_for_plans
from streamconf.intervals.settings import (
    DEFAULT_ACI_STEP,
    DEFAULT_LEVEL,
    DEFAULT_METHOD,
    DEFAULT_WINDOW,
    IntervalSettings,
)
from streamconf.intervals.stream import (
    NOT_A_BOUND,
    IntervalFacts,
    IntervalState,
    Level,
    Stream,
    Update,
    copy_at_once,
    issue_one,
    issue_point,
    learn_one,
    rebuild_levels,
    run_batch,
)
from streamconf.intervals.window import Node, require_windows
from streamconf.settings import load_settings


class Interval(msgspec.Struct, frozen=True, gc=False, eq=False):
    """Closed bounds for one prediction. Hand it back to `Calibrator.update` with the label.

    `lower` and `upper` are floats, or tuples of them if the calibrator has a list of levels.

    >>> interval = Calibrator(minimum=0, maximum=5).predict_interval(3.0)
    >>> interval.lower, interval.upper, 7.0 in interval
    (0.0, 5.0, False)
    """

    prediction: float
    lower: Any
    upper: Any
    state: bytearray
    """What the calibrator needs in order to learn from the label."""

    def __contains__(self, actual: float) -> bool:
        """With several levels, whether the widest covers."""
        return bool(np.min(self.lower) <= actual <= np.max(self.upper))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Interval) and self._values() == other._values()

    def __hash__(self) -> int:
        return hash(self._values())

    def __repr__(self) -> str:
        return "Interval(prediction={}, lower={}, upper={})".format(*self._values())

    def _values(self) -> tuple[Any, ...]:
        return self.prediction, self.lower, self.upper


class Calibrator:
    """Turns point predictions into intervals, learning from labels as they arrive.

    >>> calibrator = Calibrator(confidence_level=0.8, method="split")
    >>> for actual in (9.0, 12.0, 10.5, 13.0):
    ...     calibrator.update(calibrator.predict_interval(10.0), actual)
    >>> calibrator.predict_interval(20.0)
    Interval(prediction=20.0, lower=17.0, upper=23.0)

    Args:
        confidence_level: The share of labels to cover. A list gives nested intervals.
        method: "adaptive" follows drift, bias and changing spread. "split" is the conformal
            quantile of the last `window` absolute errors. "aci" moves that quantile's level after
            each label, by `aci_step` (Gibbs and Candès, 2021).
        window: How many recent labels the quantile is taken from.
        side: "both", or the one bound to give: "lower" or "upper".
        minimum, maximum: Limits that the target cannot pass. Bounds are cut to them.
    """

    def __init__(
        self,
        confidence_level: float | Sequence[float] = DEFAULT_LEVEL,
        method: str = DEFAULT_METHOD,
        window: int = DEFAULT_WINDOW,
        *,
        side: str = "both",
        minimum: float | None = None,
        maximum: float | None = None,
        aci_step: float = DEFAULT_ACI_STEP,
    ) -> None:
        self.settings = load_settings(
            IntervalSettings,
            {
                "confidence_level": confidence_level,
                "method": method,
                "window": window,
                "side": side,
                "minimum": minimum,
                "maximum": maximum,
                "aci_step": aci_step,
            },
        )
        levels = len(self.settings.levels)
        self._has_one_level = isinstance(self.settings.confidence_level, float)
        self._lock, self._is_from_version_1 = threading.Lock(), False
        self._levels, self._stream = Level.zeros(levels), Stream.zeros(1)
        self._levels["plan"] = make_plans(self.settings)
        self._levels["calibration"][["rank", "radius"]] = (1, np.inf)
        self._levels["latest"] = (secrets.randbits(63), xxh32_intdigest(revision().encode()), 0)
        self._nodes = Node.zeros(nodes_for_plans(self._levels["plan"]))
        self._state_bytes, state = levels * IntervalState.dtype.itemsize, bytearray()
        self._issue = specialise(issue_one, self._levels, state, 0.0, 0.0, 0.0, 0.0)
        self._issue_point = specialise(issue_point, self._levels, state, 0.0)
        self._learn = specialise(learn_one, self._levels, self._stream, self._nodes, state, 0.0)
        self._delayed = IntervalState.zeros(0, levels)
        self._delayed_actuals: Floats = np.zeros(0)

    def predict_interval(
        self,
        prediction: float,
        scale: float | None = None,
        quantiles: tuple[float, float] | None = None,
    ) -> Interval:
        """The interval for a prediction. It is infinite while there are too few labels.

        Args:
            scale: The model's own estimate of how far off it is. Widths follow it.
            quantiles: The model's own low and high quantile. Both are moved until they cover.
        """
        state = bytearray(self._state_bytes)
        try:
            if scale is None and quantiles is None:
                lower, upper = self._issue_point(self._levels, state, prediction)
            else:
                low, high = (prediction, prediction) if quantiles is None else quantiles
                unit = 1.0 if scale is None else scale
                lower, upper = self._issue(self._levels, state, prediction, low, high, unit)
        except (TypeError, ValueError, OverflowError):
            lower = upper = NOT_A_BOUND
        if lower != lower:
            raise InputError(forecast_problem(prediction, scale, quantiles))
        if self._has_one_level:
            return Interval(prediction, lower, upper, state)
        issued = np.frombuffer(state, IntervalState.dtype)["issued"]
        lowers, uppers = tuple(issued["lower"].tolist()), tuple(issued["upper"].tolist())
        return Interval(prediction, lowers, uppers, state)

    def update(self, interval: Interval, actual: float) -> None:
        """Learn from the label of an interval: at any time, in any order, once for each."""
        try:
            failure = self._learn(self._levels, self._stream, self._nodes, interval.state, actual)
        except AttributeError:
            failure = Update.OTHER_ORIGIN
        except (TypeError, OverflowError):
            failure = Update.BAD_LABEL
        if not failure:
            return
        if failure == Update.OTHER_ORIGIN:
            state = self._converted(interval)
            failure = self._learn(self._levels, self._stream, self._nodes, state, actual)
        if failure == Update.REPEATED:
            raise InputError("this interval has had its label: update takes each interval once")
        if failure:
            raise InputError(label_problem(self._levels["plan"][0], actual))

    def run(
        self,
        predictions: ArrayLike,
        actuals: ArrayLike,
        delay: int = 0,
        *,
        scales: ArrayLike = 1.0,
        quantiles: tuple[ArrayLike, ArrayLike] | None = None,
    ) -> tuple[Floats, Floats]:
        """Lower and upper bounds for each prediction, with a column per level if it is a list.

        Label i arrives just after prediction i + `delay`. So the last `delay` labels stay on their
        way: they arrive during the next `run`, or at `flush`.
        """
        forecasts, actuals = checked_batch(predictions, actuals, scales, quantiles)
        if not isinstance(delay, int | np.integer) or delay < 0:
            raise InputError(f"delay must be a whole number of rows, 0 or more, not {delay!r:.60}")
        with self._lock:
            labels = np.concatenate([self._delayed_actuals, actuals])
            delay = min(int(delay), len(labels))
            queue = resized(self._delayed, max(delay, len(self._delayed)) + 1)
            lower, upper = np.empty((2, len(forecasts), len(self._levels)))
            state = self._levels, self._stream, self._nodes
            bad = run_batch(*state, forecasts, labels, queue, delay, lower, upper)
            if bad >= 0:
                prediction, low, high, scale = forecasts[bad : bad + 1].item()
                problem = forecast_problem(prediction, scale, (low, high))
                problem = problem or label_problem(self._levels["plan"][0], actuals[bad])
                raise InputError(f"row {bad}: {problem}")
            if len(forecasts):
                delayed = np.arange(len(labels) - delay, len(labels))
                self._delayed, self._delayed_actuals = queue[delayed % len(queue)], labels[delayed]
        return (lower[:, 0], upper[:, 0]) if self._has_one_level else (lower, upper)

    def flush(self) -> None:
        """Learn now from the labels that a delayed `run` left on their way."""
        with self._lock:
            self._delayed["origin"] = (*self._levels["latest"][0].item()[:2], 0)
            for interval, actual in zip(self._delayed, self._delayed_actuals, strict=True):
                self._learn(self._levels, self._stream, self._nodes, bytearray(interval), actual)
            self._delayed, self._delayed_actuals = self._delayed[:0], self._delayed_actuals[:0]

    def snapshot(self) -> bytes:
        """All state, as data only. `restore` continues from it bit for bit."""
        with self._lock:
            arrays = self._arrays()
            facts = {
                "settings": self.settings,
                "revision": revision(),
                "is_from_version_1": self._is_from_version_1,
                "origin": self._levels["latest"][["calibrator", "serial"]][0].item(),
                "lengths": {name: len(array) for name, array in arrays.items()},
            }
            return snapshots.pack("Calibrator", facts, arrays)

    @classmethod
    def restore(cls, snapshot: snapshots.Source) -> Self:
        """Continue from a snapshot of this or any earlier release."""
        facts, arrays = snapshots.unpack(
            "Calibrator", snapshot, dict, migrations.CALIBRATOR_MIGRATIONS
        )
        calibrator = cls(**facts["settings"])
        calibrator._is_from_version_1 = facts["is_from_version_1"]
        calibrator._load(arrays, facts["lengths"], facts["revision"] == revision())
        if facts["origin"]:
            calibrator._levels["latest"][["calibrator", "serial"]] = tuple(facts["origin"])
        return calibrator

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)

    def _arrays(self) -> snapshots.Arrays:
        """Those that are stored, less the parts that are still blank."""
        live = self._levels, self._stream, self._nodes[: self._stream["used"][0]]
        levels, stream, nodes = copies = [np.empty_like(array) for array in live]
        copy_at_once(tuple(map(bytes_of, live)), tuple(map(bytes_of, copies)))
        if stream["used"][0] > len(nodes):  # another thread has lengthened a window
            return self._arrays()
        adaptive, recent = levels["adaptive"], stream["recent"]
        return {
            "calibrations": levels["calibration"],
            "nodes": nodes,
            "recent": recent[recent["count"] > 0],
            "updated": np.trim_zeros(stream["updated"][0], "b"),
            "delayed_issued": self._delayed["issued"],
            "delayed_actuals": self._delayed_actuals,
            "adaptive": adaptive if adaptive["summary"]["labels"].any() else adaptive[:0],
            "advice": self._delayed["advice"],
        }

    def _load(self, arrays: snapshots.Arrays, lengths: Any, is_same_revision: bool) -> None:
        levels, stream = self._levels, self._stream
        expected = {
            name: (blank.dtype, (lengths[name], *blank.shape[1:]))
            for name, blank in self._arrays().items()
            if is_same_revision or name not in ("adaptive", "advice")
        }
        snapshots.require_arrays(arrays, expected)
        used, updated = len(arrays["nodes"]), arrays["updated"]
        require_windows(arrays["calibrations"]["window"], levels["plan"]["window"], used)
        levels["calibration"], self._nodes[:used] = arrays["calibrations"], arrays["nodes"]
        stream["used"], stream["recent"] = used, resized(arrays["recent"], 1)
        stream["updated"][0, : len(updated)] = updated
        self._delayed_actuals = arrays["delayed_actuals"]
        self._delayed = IntervalState.zeros(len(self._delayed_actuals), len(levels))
        self._delayed["issued"] = arrays["delayed_issued"]
        if is_same_revision:
            levels["adaptive"] = resized(arrays["adaptive"], len(levels))
            self._delayed["advice"] = arrays["advice"]
        else:
            self._delayed["issued"]["has_advice"] = False
            rebuild_levels(levels, stream, Issued.zeros(RECENT_LABELS), Advice.zeros(RECENT_LABELS))

    def _converted(self, interval: Interval) -> bytearray:
        """The facts of an interval from before an upgrade. Any other is refused."""
        data, levels = interval.state if isinstance(interval, Interval) else b"", len(self._levels)
        calibrator, present_revision, _ = self._levels["latest"][0].item()
        state = migrations.pickled_interval(data, levels) if self._is_from_version_1 else None
        if data.startswith(np.int64(calibrator).tobytes()):
            state, facts = IntervalState.zeros(levels), np.s_[:, : IntervalFacts.dtype.itemsize]
            old = np.frombuffer(data, np.uint8).reshape(levels, -1)
            bytes_of(state).reshape(levels, -1)[facts] = old[facts]
        if state is None:
            raise InputError(
                "update takes an interval from this calibrator's predict_interval, then the label"
            )
        state["origin"][["calibrator", "revision"]] = (calibrator, present_revision)
        state["issued"]["has_advice"] = False
        return bytearray(state)
