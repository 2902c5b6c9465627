"""A key's latest labels: the facts from which another revision of the method learns again."""

from typing import NamedTuple

from streamconf.arrays import Records
from streamconf.compiled import kernel
from streamconf.intervals.adaptive.state import LONG_SEASON, Advice, Estimate
from streamconf.intervals.context import Context, Feature, KeyFields
from streamconf.intervals.issued import Issued, is_usable_forecast
from streamconf.intervals.plan import is_usable
from streamconf.intervals.stream import Stream, issue, learn, score_sized
from streamconf.intervals.window import Arena
from streamconf.structs import Array, Float32, Struct
from streamconf.times import NO_TIME

_ENOUGH_LABELS, _MOST_PASSES = 1_000, 4


class RecentLabel(Struct):
    prediction: float
    error: Float32
    scale: Float32


class RecentUse(Struct):
    """Of a ring of them."""

    count: int
    lag: float  # the mean number of labels that arrive while one is awaited


@kernel
def note_recent(
    use: RecentUse, ring: Array[RecentLabel], issued: Issued, lag: float, actual: float
) -> None:
    label, scale = ring[use.count & (len(ring) - 1)], issued.forecast.scale * issued.own_unit
    label.prediction, label.scale = issued.forecast.prediction, scale
    label.error = (actual - issued.forecast.prediction) / scale
    use.count, use.lag = use.count + 1, lag


class Scratch(NamedTuple):
    """The intervals of a ring's labels, while they are learned again."""

    estimates: Array[Estimate]
    issued: Array[Array[Issued]]
    advice: Array[Array[Advice]]
    no_fields: Array[KeyFields]
    no_features: Array[Feature]


def new_scratch(levels: int) -> Scratch:
    intervals = Issued.zeros(LONG_SEASON, levels), Advice.zeros(LONG_SEASON, levels)
    return Scratch(Estimate.zeros(LONG_SEASON), *intervals, KeyFields.zeros(1), Feature.zeros(0))


def passes_for(labels: int) -> int:
    """Quantile trackers need more steps than a few labels give."""
    return min(-(-_ENOUGH_LABELS // max(labels, 1)), _MOST_PASSES)


def forget_regressions(shared: Records, key_models: Records) -> None:
    """Before each pass. One that had seen the labels would fit their noise, and seem too good."""
    for field in ("shift", "spread", "groups"):
        shared[field] = 0
    key_models["shift"] = 0


def restore_trust(shared_levels: Records, calibrations: Records) -> None:
    """After a rebuild. With late labels, the ring alone would earn the shared bound no trust."""
    for side in ("lower", "upper"):
        shared_levels[side]["known_keys"]["earlier_labels"] = calibrations["window"]["added"]


@kernel
def relearn(
    stream: Stream, arena: Arena, use: RecentUse, ring: Array[RecentLabel], scratch: Scratch
) -> None:
    """Issue intervals for the ring's labels, and learn from them as late as they came.

    Nobody is given these intervals, so the caller puts the debts back afterwards.
    """
    count, estimates, issued = min(use.count, len(ring)), scratch.estimates, scratch.issued
    first, lag = use.count - count, min(int(use.lag + 0.5), count)
    context = Context(NO_TIME, NO_TIME, scratch.no_fields[0], scratch.no_features)
    for step in range(count + lag):
        if step < count:
            label, interval = ring[(first + step) & (len(ring) - 1)], issued[step][0]
            forecast = interval.forecast
            forecast.prediction = forecast.low = forecast.high = label.prediction
            forecast.scale, interval.is_issued = label.scale, False
            if is_usable_forecast(forecast) and is_usable(label.error):
                issue(
                    stream, forecast, context, estimates[step], issued[step], scratch.advice[step]
                )
        due = step - lag
        if due >= 0 and issued[due][0].is_issued:
            label = ring[(first + due) & (len(ring) - 1)]
            actual = label.prediction + float(label.error) * label.scale
            learn(stream, estimates[due], issued[due], scratch.advice[due], actual)
            for level in range(len(stream.plans)):
                score_sized(stream, arena, level, issued[due][level], actual)
    stream.key.summary.lag = use.lag
