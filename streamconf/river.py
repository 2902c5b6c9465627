"""Intervals for any river regressor."""

from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import Any

from streamconf.extras import needs_extra
from streamconf.intervals.calibrator import Calibrator, Interval
from streamconf.intervals.settings import DEFAULT_LEVEL, DEFAULT_METHOD, DEFAULT_WINDOW
from streamconf.settings import require_range

with needs_extra("river"):
    from river import base, linear_model, preprocessing


class ConformalRegressor(base.Wrapper[Any], base.Regressor):
    """Wraps a river regressor, and calibrates intervals on the predictions that it really gave.

    A label may come any time after its prediction. They are matched by `id` if you give one, and
    else by their features, first come first served.

    >>> from river import dummy, stats
    >>> model = ConformalRegressor(dummy.StatisticRegressor(stats.Mean()), 0.5, method="split")
    >>> for hour, label in enumerate([4.0, 6.0, 2.0]):
    ...     model.learn_one({"hour": hour}, label)
    >>> model.predict_one({"hour": 3}, with_interval=True)
    Interval(prediction=4.0, lower=1.0, upper=7.0)

    Args:
        regressor: The model to wrap.
        max_waiting: How many predictions to keep for their labels. The oldest are forgotten.

    The other arguments are those of `Calibrator`.
    """

    integer = False  # for a stored model that lacks it

    def __init__(
        self,
        regressor: Any,
        confidence_level: float | Sequence[float] = DEFAULT_LEVEL,
        method: str = DEFAULT_METHOD,
        window: int = DEFAULT_WINDOW,
        side: str = "both",
        minimum: float | None = None,
        maximum: float | None = None,
        max_waiting: int = 100_000,
        integer: bool = False,
    ) -> None:
        require_range("max_waiting", max_waiting, 1, 100_000_000)
        self.regressor, self.confidence_level = regressor, confidence_level
        self.method, self.window, self.side = method, window, side
        self.minimum, self.maximum, self.max_waiting = minimum, maximum, max_waiting
        self.integer = integer
        self.calibrator = Calibrator(
            confidence_level,
            method,
            window,
            side=side,
            minimum=minimum,
            maximum=maximum,
            integer=integer,
        )
        self._waiting: OrderedDict[Hashable, list[Interval | None]] = OrderedDict()
        self._waiting_count = 0

    def predict_one(
        self, x: Any, with_interval: bool = False, id: Hashable = None, **kwargs: Any
    ) -> Any:
        """The prediction, or its `Interval`. None while the regressor has no prediction."""
        prediction = self.regressor.predict_one(x, **kwargs)
        name = _name(x, id)
        issued, calls = self._waiting.setdefault(name, []), self._calls[name]
        is_another_row = id is None and calls.is_another_row(x, with_interval)
        # The calibrator counts each interval as a step of the stream, so a row asks only once.
        if is_another_row or not issued or calls.predictions != [prediction]:
            issued.append(self._interval(prediction))
            self._waiting_count += 1
        interval, calls.predictions = issued[-1], [prediction]
        if self._waiting_count > self.max_waiting:
            self._take(next(iter(self._waiting)))
        return interval if with_interval else prediction

    def learn_one(self, x: Any, y: Any, id: Hashable = None, **kwargs: Any) -> None:
        """Score the interval that was issued, or a fresh one if none was. Then train the model."""
        name = _name(x, id)
        issued = self._waiting.get(name)
        interval = issued[0] if issued else self._interval(self.regressor.predict_one(x))
        if interval is not None:
            self.calibrator.update(interval, y)
        if issued:
            self._take(name)
        self._calls.clear()
        self.regressor.learn_one(x, y, **kwargs)

    def _interval(self, prediction: float | None) -> Interval | None:
        return None if prediction is None else self.calibrator.predict_interval(prediction)

    def _take(self, name: Hashable) -> None:
        del self._waiting[name][0]
        self._waiting_count -= 1
        if not self._waiting[name]:
            del self._waiting[name]
            self._calls.pop(name, None)

    @cached_property
    def _calls(self) -> defaultdict[Hashable, "_Calls"]:
        """Made on first use, since a stored model may lack it."""
        return defaultdict(_Calls)

    @property
    def _wrapped_model(self) -> Any:
        return self.regressor

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        yield {"regressor": preprocessing.StandardScaler() | linear_model.LinearRegression()}


class _Calls:
    """The calls with equal features since the last label: those for points and for intervals.

    Each row must wait for its own label, or all later labels would meet the wrong prediction. But
    the same object again is the same row, and a point pairs up with an interval.
    """

    predictions: Sequence[Any] = ()  # the latest, if there is one

    def __init__(self) -> None:
        self._rows = [0, 0]
        self._latest: list[Any] = [None, None]

    def is_another_row(self, features: Any, with_interval: bool) -> bool:
        kind = bool(with_interval)
        if features is self._latest[kind]:
            return False
        self._latest[kind] = features
        self._rows[kind] += 1
        return self._rows[kind] > self._rows[not kind]


def _name(features: Any, id_: Hashable) -> Hashable:
    if id_ is not None:
        return ("id", id_)
    # As text, because features can be NaN or lists, and can be changed after the call.
    return frozenset(map(repr, features.items())) if isinstance(features, dict) else repr(features)
