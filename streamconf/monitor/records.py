"""What goes into a `Monitor` and what comes out. Each encodes to its public JSON form."""

import re
from datetime import datetime
from typing import Any, TypeAlias

import msgspec

from streamconf.times import Time

Id: TypeAlias = str | int
KeyPart: TypeAlias = str | int | float | bool
Key: TypeAlias = KeyPart | tuple[KeyPart | None, ...] | None

DEFAULT_MODEL = "default"
"""The name of the model behind a plain `prediction`."""
_KEY_FIELD = re.compile(r"\|((?:[^\\|]|\\.)*)", re.DOTALL)


class Prediction(msgspec.Struct, omit_defaults=True, gc=False):
    """Gives one `prediction`, or the `predictions` of several models by name, or both.

    `scale` and `quantiles` hold for all of its models, unless they too are given by name.

    >>> Prediction("a1", 12.5, key=("JFK", "LAX"), time="2024-03-01T10:00:00Z").key
    ('JFK', 'LAX')
    """

    id: Id | None = None
    """Not needed with a `target_time`."""
    prediction: float | None = None
    key: Key = None
    time: Time = None
    actual: float | None = None
    scale: float | dict[str, float] | None = None
    quantiles: tuple[float, float] | dict[str, tuple[float, float]] | None = None
    predictions: dict[str, float | None] | None = None
    features: dict[str, Any] | None = None
    """Numbers and categories, for the adaptive method and for hosted models."""
    served: tuple[Any, ...] | None = None
    """The lower and upper bound that the caller really gave out, or a pair for each level."""
    target_time: Time = None
    """The moment that it is about."""


class Label(msgspec.Struct, omit_defaults=True, gc=False):
    """The true value for the prediction with this id, or for all of a key at a `target_time`.

    >>> msgspec.json.encode(Label("a1", 14.0))
    b'{"id":"a1","actual":14.0}'
    """

    id: Id | None = None
    actual: float | msgspec.UnsetType = msgspec.UNSET
    time: Time = None
    key: Key = None
    target_time: Time = None


class Band(msgspec.Struct, frozen=True, gc=False):
    """The interval at one of several levels.

    >>> from streamconf import Monitor
    >>> Monitor([0.5, 0.9]).process([Prediction(1, 0.0)])[0].bands[1].confidence_level
    0.9
    """

    confidence_level: float
    lower: float
    upper: float
    basis: str


class IntervalRecord(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The answer to a prediction, at the first level. An infinite bound is null in JSON.

    >>> from streamconf import Monitor
    >>> [interval] = Monitor().process([Prediction("a1", 12.5)])
    >>> interval.lower, interval.upper, interval.basis
    (-inf, inf, 'warming_up')
    """

    id: Id | None
    key: str | None
    time: datetime | None
    model: str
    prediction: float
    lower: float
    upper: float
    confidence_level: float
    basis: str
    bands: tuple[Band, ...] = ()
    """Every level, if there are several."""
    target_time: datetime | None = None
    horizon: str | None = None
    """From `time` to `target_time`, as an ISO 8601 duration."""


class Rejection(msgspec.Struct, frozen=True):
    """A record that could not be used, and why. It has changed no state.

    >>> from streamconf import Monitor
    >>> [each.reason for each in Monitor().process([Label("a1", float("nan"))])]
    ['bad_number']
    """

    reason: str
    detail: str
    record: Prediction | Label


class Alert(msgspec.Struct, frozen=True, omit_defaults=True):
    """An alert starting or ending, with the evidence for that change.

    >>> from streamconf import Monitor
    >>> outputs = Monitor().process(Label(number, 0.0) for number in range(300))
    >>> [(each.alert, each.state) for each in outputs]
    [('labels_unmatched', 'firing')]
    """

    alert: str
    state: str
    key: str | None
    time: datetime | None
    since: datetime | None
    """When the change is estimated to have begun."""
    count: int
    """Labels since then. For `labels_stopped` firing, predictions."""
    observed_coverage: float | None = None
    target_coverage: float | None = None
    side: str | None = None
    error_ratio: float | None = None
    unmatched_share: float | None = None
    partition: int | None = None
    is_evicted: bool = False


class ModelSet(msgspec.Struct):
    """The models that may be best now, and the one that is served.

    >>> from streamconf import Monitor
    >>> monitor, guesses = Monitor(), {"far": 5.0, "near": 1.0}
    >>> _ = monitor.process(Prediction(n, predictions=guesses, actual=0.0) for n in range(2_000))
    >>> monitor.model_set().members
    ('near',)
    """

    time: datetime | None
    key: str | None
    members: tuple[str, ...]
    """The simplest first, and among equals the least loss."""
    added: tuple[str, ...]
    removed: tuple[str, ...]
    champion: str
    previous_champion: str | None
    """Set if the champion has just changed."""
    pvalues: dict[str, float]
    mean_losses: dict[str, float]


class ShardReport(msgspec.Struct, omit_defaults=True):
    """What one shard tells the first, which judges the whole stream.

    >>> from streamconf import Monitor
    >>> [report] = Monitor(partition=1, partitions=2).process([Label(1, 0.0)])
    >>> Monitor(partition=0, partitions=2).receive(report)
    []
    """

    signals: bytes = b""
    models: tuple[str, ...] = ()
    losses: bytes = b""


Input: TypeAlias = Prediction | Label
Notice: TypeAlias = Alert | ModelSet
Output: TypeAlias = IntervalRecord | Rejection | Notice | ShardReport


def key_text(key: Key) -> str | None:
    r"""The one spelling of a key. Its fields are joined by `|`, which is escaped inside them.

    >>> print(key_text(("a", "b")), key_text("a|b"))
    a|b a\|b
    """
    if key is None or (type(key) is str and "|" not in key):
        return key
    fields = key if isinstance(key, tuple | list) else (key,)
    texts = ["" if field is None else str(field) for field in fields]
    plain = "|".join(texts)
    if "|" not in plain or ("\\" not in plain and plain.count("|") < len(texts)):
        return plain
    return "|".join(text.replace("\\", "\\\\").replace("|", "\\|") for text in texts)


def key_fields(text: str) -> tuple[str, ...]:
    """The fields of a key, from its text.

    >>> key_fields(key_text(("a|b", 7)))
    ('a|b', '7')
    """
    if "|" not in text or "\\" not in text:
        return tuple(text.split("|"))
    fields = _KEY_FIELD.findall("|" + text)
    return tuple(re.sub(r"\\(.)", r"\1", field, flags=re.DOTALL) for field in fields)
