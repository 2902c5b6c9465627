"""Intervals for one stream of predictions."""

import secrets
import threading
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike
from xxhash import xxh32_intdigest

from streamconf import snapshots
from streamconf.arrays import Floats, bytes_of, resized
from streamconf.compiled import specialise
from streamconf.errors import InputError, SnapshotError
from streamconf.intervals import calibrator_kernels as kernels
from streamconf.intervals import migrations
from streamconf.intervals.adaptive.state import LONG_SEASON, Advice, Estimate, revision
from streamconf.intervals.calibrator_kernels import ORIGIN_BYTES, Head, Intervals, Level, Update
from streamconf.intervals.inputs import (
    checked_batch,
    checked_context,
    checked_contexts,
    forecast_problem,
    label_problem,
)
from streamconf.intervals.issued import Issued
from streamconf.intervals.plan import make_plans, nodes_for_plans
from streamconf.intervals.recent import forget_regressions, new_scratch, passes_for, restore_trust
from streamconf.intervals.settings import (
    DEFAULT_ACI_STEP,
    DEFAULT_LEVEL,
    DEFAULT_METHOD,
    DEFAULT_WINDOW,
    IntervalSettings,
)
from streamconf.intervals.window import Node, require_windows
from streamconf.settings import load_settings
from streamconf.times import NO_TIME, Time

_LEARNED = ("learned", "key_levels", "shared_levels", "delayed_estimates", "delayed_advice")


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
        integer: Whether the target is a count, so that bounds should be whole numbers.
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
        integer: bool = False,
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
                "integer": integer,
                "aci_step": aci_step,
            },
        )
        levels = len(self.settings.levels)
        self._has_one_level = isinstance(self.settings.confidence_level, float)
        self._lock, self._is_from_version_1 = threading.Lock(), False
        self._levels, self._head = Level.zeros(levels), Head.zeros(1)
        self._levels["plan"] = make_plans(self.settings)
        self._nodes = Node.zeros(nodes_for_plans(self._levels["plan"]))
        self._facts_bytes = self._interval_bytes = ORIGIN_BYTES + levels * kernels.ISSUED_BYTES
        if method == "adaptive":
            self._interval_bytes += kernels.ESTIMATE_BYTES + levels * kernels.ADVICE_BYTES
        self._head["interval_bytes"] = self._interval_bytes
        self._head["latest"] = (secrets.randbits(63), xxh32_intdigest(revision().encode()), 0)
        arrays, state = (self._levels, self._head), bytearray()
        self._issue = specialise(kernels.issue_one, *arrays, state, 0.0, 0.0, 0.0, 0.0, 0, 0, b"")
        self._learn = specialise(kernels.learn_one, *arrays, self._nodes, state, 0.0)
        self._delayed = Intervals(
            Issued.zeros(0, levels), Estimate.zeros(0), Advice.zeros(0, levels)
        )
        self._delayed_actuals: Floats = np.zeros(0)

    def predict_interval(
        self,
        prediction: float,
        scale: float | None = None,
        quantiles: tuple[float, float] | None = None,
        features: Mapping[str, Any] | None = None,
        time: Time = None,
        target_time: Time = None,
    ) -> Interval:
        """The interval for a prediction. It is infinite while there are too few labels.

        Args:
            scale: The model's own estimate of how far off it is. Widths follow it.
            quantiles: The model's own low and high quantile. Both are moved until they cover.
            features: Numbers and categories that the error may depend on, by name.
            time, target_time: When it was made, and for when. They give the calendar and horizon.
        """
        state, known = bytearray(self._interval_bytes), b""
        if features is None and time is None and target_time is None:
            time = target_time = NO_TIME
        else:
            time, target_time, known = checked_context(time, target_time, features)
        try:
            low, high = (prediction, prediction) if quantiles is None else quantiles
            unit, levels, head = 1.0 if scale is None else scale, self._levels, self._head
            lower, upper = self._issue(
                levels, head, state, prediction, low, high, unit, time, target_time, known
            )
        except (TypeError, ValueError, OverflowError):
            lower = upper = kernels.NOT_A_BOUND
        if lower != lower:
            raise InputError(forecast_problem(prediction, scale, quantiles))
        if self._has_one_level:
            return Interval(prediction, lower, upper, state)
        issued = np.frombuffer(state, Issued.dtype, len(levels), ORIGIN_BYTES)
        lowers, uppers = tuple(issued["lower"].tolist()), tuple(issued["upper"].tolist())
        return Interval(prediction, lowers, uppers, state)

    def update(self, interval: Interval, actual: float) -> None:
        """Learn from the label of an interval: at any time, in any order, once for each."""
        try:
            failure = self._learn(self._levels, self._head, self._nodes, interval.state, actual)
        except AttributeError:
            failure = Update.OTHER_ORIGIN
        except (TypeError, OverflowError):
            failure = Update.BAD_LABEL
        if not failure:
            return
        if failure == Update.OTHER_ORIGIN:
            state = self._converted(interval)
            failure = self._learn(self._levels, self._head, self._nodes, state, actual)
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
        features: Mapping[str, ArrayLike] | None = None,
        times: ArrayLike | None = None,
        target_times: ArrayLike | None = None,
    ) -> tuple[Floats, Floats]:
        """Lower and upper bounds for each prediction, with a column per level if it is a list.

        Label i arrives just after prediction i + `delay`. So the last `delay` labels stay on their
        way: they arrive during the next `run`, or at `flush`. `features` has a column for each
        name, as a data frame does.
        """
        forecasts, actuals = checked_batch(predictions, actuals, scales, quantiles)
        if not isinstance(delay, int | np.integer) or delay < 0:
            raise InputError(f"delay must be a whole number of rows, 0 or more, not {delay!r:.60}")
        contexts = checked_contexts(len(forecasts), times, target_times, features)
        # With no rows, no label is overtaken.
        lower, upper = self._run(forecasts, contexts, actuals, delay if len(forecasts) else 2**62)
        return (lower[:, 0], upper[:, 0]) if self._has_one_level else (lower, upper)

    def flush(self) -> None:
        """Learn now from the labels that a delayed `run` left on their way."""
        forecasts, actuals = checked_batch([], [], 1.0, None)
        self._run(forecasts, checked_contexts(0, None, None, None), actuals, 0)

    def snapshot(self) -> bytes:
        """All state, as data only. `restore` continues from it bit for bit."""
        with self._lock:
            arrays = self._arrays()
            facts = {
                "settings": self.settings,
                "revision": revision(),
                "is_from_version_1": self._is_from_version_1,
                "origin": self._head["latest"][["calibrator", "serial"]][0].item(),
                "lengths": {name: len(array) for name, array in arrays.items()},
            }
            return snapshots.pack("Calibrator", facts, arrays)

    @classmethod
    def restore(cls, snapshot: snapshots.Source) -> Self:
        """Continue from a snapshot of this or any earlier release."""
        facts, arrays = snapshots.unpack(
            "Calibrator", snapshot, dict, migrations.CALIBRATOR_MIGRATIONS
        )
        calibrator, is_same_revision = cls(**facts["settings"]), facts["revision"] == revision()
        calibrator._is_from_version_1 = facts["is_from_version_1"]
        expected = {
            name: (blank.dtype, (facts["lengths"][name], *blank.shape[1:]))
            for name, blank in calibrator._arrays().items()
            if is_same_revision or name not in _LEARNED
        }
        snapshots.require_arrays(arrays, expected)
        calibrator._load_facts(arrays)
        if facts["origin"]:
            calibrator._head["latest"][["calibrator", "serial"]] = tuple(facts["origin"])
        if is_same_revision:
            calibrator._load_learned(arrays)
        elif calibrator.settings.method == "adaptive":
            calibrator._rebuild()
        return calibrator

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)

    def _run(
        self, forecasts: Any, contexts: tuple[Any, Any], actuals: Floats, delay: int
    ) -> tuple[Floats, Floats]:
        with self._lock:
            labels = np.concatenate([self._delayed_actuals, actuals])
            delay = min(int(delay), len(labels))
            length = max(delay, len(self._delayed_actuals)) + 1
            queue = Intervals._make(resized(each, length) for each in self._delayed)
            lower, upper = np.empty((2, len(forecasts), len(self._levels)))
            inputs = self._levels, self._head, self._nodes, forecasts, *contexts, labels
            bad = kernels.run_batch(*inputs, queue, delay, lower, upper)
            if bad >= 0:
                prediction, low, high, scale = forecasts[bad].item()
                problem = forecast_problem(prediction, scale, (low, high))
                problem = problem or label_problem(self._levels["plan"][0], actuals[bad])
                raise InputError(f"row {bad}: {problem}")
            delayed = np.arange(len(labels) - delay, len(labels))
            self._delayed = Intervals._make(each[delayed % length] for each in queue)
            self._delayed_actuals = labels[delayed]
        return lower, upper

    def _arrays(self) -> snapshots.Arrays:
        """Those that are stored. What is learned is mostly zeros, so it is compressed."""
        live = self._levels, self._head, self._nodes[: self._head["used"][0]]
        levels, head, nodes = copies = [np.empty_like(array) for array in live]
        kernels.copy_at_once(tuple(map(bytes_of, live)), tuple(map(bytes_of, copies)))
        if head["used"][0] > len(nodes):  # another thread has lengthened a window
            return self._arrays()
        learned = {
            "learned": head["learned"],
            "key_levels": levels["key_level"],
            "shared_levels": levels["shared_level"],
        }
        return {
            "calibrations": levels["calibration"],
            "nodes": nodes,
            "recent_use": head["recent_use"],
            "recent": head["recent"][0, : head["recent_use"]["count"][0]],
            "updated": np.trim_zeros(head["updated"][0], "b"),
            "delayed_issued": self._delayed.issued,
            "delayed_actuals": self._delayed_actuals,
            "delayed_estimates": self._delayed.estimates,
            "delayed_advice": self._delayed.advice,
        } | {
            name: np.frombuffer(zlib.compress(array.tobytes(), 1), np.uint8)
            for name, array in learned.items()
        }

    def _load_facts(self, arrays: snapshots.Arrays) -> None:
        levels, head, used = self._levels, self._head, len(arrays["nodes"])
        require_windows(arrays["calibrations"]["window"], levels["plan"]["window"], used)
        levels["calibration"], self._nodes[:used] = arrays["calibrations"], arrays["nodes"]
        head["used"], head["recent_use"] = used, arrays["recent_use"]
        head["recent"] = resized(arrays["recent"], LONG_SEASON)
        head["updated"] = resized(arrays["updated"], kernels.UPDATES_REMEMBERED)
        self._delayed_actuals, issued = arrays["delayed_actuals"], arrays["delayed_issued"]
        learned = Estimate.zeros(len(issued)), Advice.zeros(*issued.shape)
        self._delayed = Intervals(issued, *learned)  # type: ignore[arg-type]

    def _load_learned(self, arrays: snapshots.Arrays) -> None:
        self._delayed.estimates[:] = arrays["delayed_estimates"]
        self._delayed.advice[:] = arrays["delayed_advice"]
        views = self._head["learned"], self._levels["key_level"], self._levels["shared_level"]
        for name, view in zip(_LEARNED, views, strict=False):
            data = zlib.decompressobj().decompress(arrays[name].tobytes(), view.nbytes + 1)
            if len(data) != view.nbytes:
                raise SnapshotError(f"the snapshot's {name} are not in this release's form")
            view[:] = np.frombuffer(data, view.dtype)

    def _rebuild(self) -> None:
        """Learn again from the recent labels, since another revision of the method stored them."""
        self._delayed.issued["has_advice"] = False
        calibrations, scratch = self._levels["calibration"].copy(), new_scratch(len(self._levels))
        for left in reversed(range(passes_for(self._head["recent_use"]["count"].item()))):
            forget_regressions(self._head["learned"]["shared"], self._head["learned"]["own"])
            kernels.relearn_recent(self._levels, self._head, self._nodes, scratch, left == 0)
        self._levels["calibration"] = calibrations
        restore_trust(self._levels["shared_level"], calibrations)
        summary = self._head["learned"]["summary"]
        summary["issued"] += summary["lag"].round().astype(int)  # those that await their labels

    def _converted(self, interval: Interval) -> bytearray:
        """The facts of an interval from before an upgrade. Any other is refused."""
        data, levels = interval.state if isinstance(interval, Interval) else b"", len(self._levels)
        origin = self._head["latest"].copy()
        issued = migrations.pickled_interval(data, levels) if self._is_from_version_1 else None
        origin["serial"] = 0
        if data.startswith(origin["calibrator"].tobytes()) and len(data) >= self._facts_bytes:
            origin["serial"] = np.frombuffer(data, origin.dtype, 1)["serial"]
            issued = np.frombuffer(data, Issued.dtype, levels, ORIGIN_BYTES).copy()
        if issued is None:
            raise InputError(
                "update takes an interval from this calibrator's predict_interval, then the label"
            )
        issued["has_advice"] = False
        return bytearray(origin.tobytes() + issued.tobytes()).ljust(self._interval_bytes, b"\0")
