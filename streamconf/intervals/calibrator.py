"""Intervals for one stream of predictions."""

from collections.abc import Sequence
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from streamconf import snapshots
from streamconf.arrays import Floats
from streamconf.compiled import resized, specialise
from streamconf.errors import InputError
from streamconf.intervals.inputs import checked_batch, forecast_problem, label_problem
from streamconf.intervals.plan import make_plans, nodes_for_plans
from streamconf.intervals.settings import (
    DEFAULT_ACI_STEP,
    DEFAULT_LEVEL,
    DEFAULT_METHOD,
    DEFAULT_WINDOW,
    IntervalSettings,
)
from streamconf.intervals.stream import (
    LEVEL,
    NOT_A_BOUND,
    issue_one,
    issue_point,
    learn_one,
    reset_levels,
    run_batch,
)
from streamconf.intervals.ticket import TICKET
from streamconf.intervals.window import new_arena
from streamconf.settings import load_settings


class Interval(msgspec.Struct, frozen=True, gc=False):
    """Closed bounds for one prediction. Hand it back to `Calibrator.update` with the label.

    `lower` and `upper` are floats, or tuples of them if the calibrator has a list of levels.
    """

    prediction: float
    lower: Any
    upper: Any
    ticket: bytes

    def __contains__(self, actual: float) -> bool:
        """With several levels, whether the widest covers."""
        return bool(np.min(self.lower) <= actual <= np.max(self.upper))

    def __repr__(self) -> str:
        return f"Interval(prediction={self.prediction}, lower={self.lower}, upper={self.upper})"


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
        self._levels = np.zeros(levels, LEVEL)
        self._levels["plan"] = make_plans(self.settings)
        reset_levels(self._levels)
        self._arena = new_arena(nodes_for_plans(self._levels["plan"]))
        self._ticket_view = memoryview(bytearray(levels * TICKET.itemsize))
        self._tickets = np.frombuffer(self._ticket_view, TICKET)  # those of the event at hand
        self._issue = specialise(issue_one, self._levels, self._tickets, 0.0, 0.0, 0.0, 0.0)
        self._issue_point = specialise(issue_point, self._levels, self._tickets, 0.0)
        self._learn = specialise(learn_one, self._levels, self._arena, self._tickets, 0.0)
        self._delayed_tickets = np.zeros((0, levels), TICKET)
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
        try:
            if scale is None and quantiles is None:
                lower, upper = self._issue_point(self._levels, self._tickets, prediction)
            else:
                low, high = (prediction, prediction) if quantiles is None else quantiles
                unit = 1.0 if scale is None else scale
                lower, upper = self._issue(self._levels, self._tickets, prediction, low, high, unit)
        except (TypeError, ValueError):
            lower = upper = NOT_A_BOUND
        if lower != lower:
            raise InputError(forecast_problem(prediction, scale, quantiles))
        if self._has_one_level:
            return Interval(prediction, lower, upper, self._ticket_view.tobytes())
        tickets = self._tickets
        lowers, uppers = tuple(tickets["lower"].tolist()), tuple(tickets["upper"].tolist())
        return Interval(prediction, lowers, uppers, self._ticket_view.tobytes())

    def update(self, interval: Interval, actual: float) -> None:
        """Learn from the label of an interval: at any time, in any order, once for each."""
        try:
            self._ticket_view[:] = interval.ticket
        except (AttributeError, ValueError):
            raise InputError(
                "update takes an interval from this calibrator's predict_interval, then the label"
            ) from None
        try:
            is_learned = self._learn(self._levels, self._arena, self._tickets, actual)
        except TypeError:
            is_learned = False
        if not is_learned:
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
        labels = np.concatenate([self._delayed_actuals, actuals])
        delay = min(int(delay), len(labels))
        queue = resized(self._delayed_tickets, max(delay, len(self._delayed_tickets)) + 1)
        lower, upper = np.empty((2, len(forecasts), len(self._levels)))
        bad = run_batch(self._levels, self._arena, forecasts, labels, queue, delay, lower, upper)
        if bad >= 0:
            prediction, low, high, scale = forecasts[bad].tolist()
            problem = forecast_problem(prediction, scale, (low, high))
            problem = problem or label_problem(self._levels["plan"][0], actuals[bad])
            raise InputError(f"row {bad}: {problem}")
        if len(forecasts):
            delayed = np.arange(len(labels) - delay, len(labels))
            self._delayed_tickets = queue[delayed % len(queue)]
            self._delayed_actuals = labels[delayed]
        return (lower[:, 0], upper[:, 0]) if self._has_one_level else (lower, upper)

    def flush(self) -> None:
        """Learn now from the labels that a delayed `run` left on their way."""
        for tickets, actual in zip(self._delayed_tickets, self._delayed_actuals, strict=True):
            self._learn(self._levels, self._arena, tickets, actual)
        self._delayed_tickets = self._delayed_tickets[:0]
        self._delayed_actuals = self._delayed_actuals[:0]

    def snapshot(self) -> bytes:
        """All state, as data only. `restore` continues from it bit for bit."""
        learners = self._levels["learner"]
        arrays = {
            "lanes": self._levels["lane"],
            "learners": learners if learners["history"]["labels"].any() else learners[:0],
            "nodes": self._arena.nodes[: self._arena.use["used"][0]],
            "delayed_tickets": self._delayed_tickets,
            "delayed_actuals": self._delayed_actuals,
        }
        return snapshots.pack("Calibrator", {"settings": self.settings}, arrays)

    @classmethod
    def restore(cls, snapshot: bytes) -> Self:
        facts, arrays = snapshots.unpack("Calibrator", snapshot)
        calibrator = cls(**facts["settings"])
        calibrator._levels["lane"] = arrays["lanes"]
        calibrator._levels["learner"] = resized(arrays["learners"], len(arrays["lanes"]))
        arena, used = calibrator._arena, len(arrays["nodes"])
        arena.nodes[:used], arena.use["used"] = arrays["nodes"], used
        calibrator._delayed_tickets = arrays["delayed_tickets"].astype(TICKET)
        calibrator._delayed_actuals = arrays["delayed_actuals"]
        return calibrator

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).restore, (self.snapshot(),)
