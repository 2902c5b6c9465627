"""What the adaptive method learns. All zeros is the state before any label.

An error is (actual - prediction) / scale. Its *unit* is its usual size for the key. The method
estimates its *shift* and the *spread* of the residual that is left, both in units.
"""

from enum import IntEnum, auto
from typing import Annotated, NamedTuple

from streamconf.intervals.adaptive.vectors import BLOCK
from streamconf.intervals.issued import Forecast
from streamconf.intervals.sizes import Line, SizeLaw
from streamconf.structs import Array, Float32, Int16, Int32, Struct, UInt32

REVISION = 2
"""Raise it whenever the method changes. What another revision has learned is then rebuilt."""

GROUPINGS, GROUPS = 32, 4_096
SHIFTS_PER_GROUP = 3
SHIFT_INPUTS, SPREAD_INPUTS = BLOCK + SHIFTS_PER_GROUP * GROUPINGS, BLOCK + GROUPINGS
FIXED_POINT = 4_000.0  # inputs wait for their label as 16-bit integers, and reach 8
PER_POINT = 1 / FIXED_POINT
HOURS_OF_WORK_AND_REST, WEEKDAYS = 48, 7
SHORT_SEASON, LONG_SEASON = 64, 2_048  # the longest, in predictions; powers of two
SIGNALS_PER_PHASE = 3
LABELS_TO_EQUIP = 8  # from then on a key has a `KeyModel` and a season


class Shift(IntEnum):
    """A key's inputs to the shift, in units. Those named for an actual are less the prediction."""

    BIAS = 0
    LAST_ERROR = auto()
    EARLIER_ERROR = auto()
    MEAN_ERROR = auto()
    STANDARD_ERROR = auto()
    RELATIVE_ERROR = auto()
    LAST_ACTUAL = auto()
    MEAN_ACTUAL = auto()
    SEASON_ACTUAL = auto()
    SEASON_CHANGE = auto()
    PHASE_ERROR = auto()
    PHASE_ACTUAL = auto()
    CLOCK_ERROR = auto()
    CLOCK_ACTUAL = auto()
    WEEKDAY_ERROR = auto()
    MIDPOINT = auto()  # of the model's own quantiles


class Spread(IntEnum):
    """A key's inputs to the spread: logarithms of ratios."""

    BIAS = 0
    FAST = auto()
    MEDIUM = auto()
    SLOW = auto()
    STANDARD = auto()
    RELATIVE = auto()
    POOLED = auto()
    EXPLAINED = auto()
    JUMP = auto()
    PHASE = auto()
    CLOCK = auto()
    WEEKDAY = auto()
    HORIZON = auto()
    WIDTH = auto()  # of the model's own quantiles
    SHIFT_SIZE = auto()
    SIZE = auto()


class Frames(NamedTuple):
    """An origin and a unit for each of a key's quantile trackers."""

    uncorrected: tuple[float, float]  # the prediction; the estimated spread
    proportional: tuple[float, float]  # the prediction; its size
    constant: tuple[float, float]  # the corrected prediction; 1
    last_label: tuple[float, float]
    label_quantile: tuple[float, float]  # whatever the model says


TRACKERS = len(Frames._fields)
SHARED_EXPERT, WINDOW_EXPERT, EXPERTS = TRACKERS, TRACKERS + 1, TRACKERS + 2


def revision() -> str:
    """What learned state is stored with. These are stored by place, so their order is in it."""
    names = (*Frames._fields, *Shift.__members__, *Spread.__members__)
    return f"{REVISION}: {' '.join(names).lower()}"


class Regression(Struct):
    """Of one block of inputs. The two below differ from it only in their lengths."""

    rows: int
    turn: int  # the coefficient that was last improved
    gram: Annotated[Array[Float32], BLOCK**2]
    unexplained: Annotated[Array[Float32], BLOCK]  # each input's product with the residual
    coefficients: Annotated[Array[Float32], BLOCK]


class ShiftRegression(Regression):
    gram: Annotated[Array[Float32], SHIFT_INPUTS**2]
    unexplained: Annotated[Array[Float32], SHIFT_INPUTS]
    coefficients: Annotated[Array[Float32], SHIFT_INPUTS]


class SpreadRegression(Regression):
    gram: Annotated[Array[Float32], SPREAD_INPUTS**2]
    unexplained: Annotated[Array[Float32], SPREAD_INPUTS]
    coefficients: Annotated[Array[Float32], SPREAD_INPUTS]


class Grouping(Struct):
    """A way to sort predictions into groups: by horizon, by hour, by a feature and so on."""

    name: int
    is_controlled: int  # whether a group that misses too often is widened
    count: float  # this and the next two are of a numeric feature
    mean: float
    variance: float


class Group(Struct):
    """Its mean errors, beyond what the keys' own inputs explain."""

    tag: UInt32
    stamp: UInt32  # the count of all labels at its latest
    count: Float32
    shift: Float32
    recent_shift: Float32
    fresh_shift: Float32  # fades with the stream's labels, not with its own
    freshness: Float32
    spread: Float32


class Membership(Struct):
    """A prediction's group in one grouping, and that group's inputs in fixed point."""

    tag: UInt32
    shift: Int16
    recent_shift: Int16
    fresh_shift: Int16
    spread: Int16


class Estimate(Struct):
    """What the method made of one forecast, for all levels."""

    forecast: Forecast
    serial: int  # among its key's predictions
    key_labels: int
    model_labels: int
    scale: float  # the forecast's own, times the horizon's factor
    unit: float  # 0 if nothing is known
    size: float
    last_actual: float
    base: Float32  # the key's usual spread. This and the next four are in units
    rough_spread: Float32
    spread: Float32
    shift: Float32
    key_shift: Float32
    key_spread: Float32  # in bases
    group_factor: Float32
    clock: Int16  # its cells of `KeyModel.clock`, or -1
    weekday: Int16
    group_count: int
    shifts: Annotated[Array[Int16], BLOCK]
    spreads: Annotated[Array[Int16], BLOCK]
    groups: Annotated[Array[Membership], GROUPINGS]


class SharedModel(Struct):
    """What all the keys of one model learn together."""

    labels: int
    lag: float  # the mean number of labels that arrive while one is awaited
    persistence: float  # how often a key's residual keeps its sign, from -1 to 1
    redundancy: float  # how many labels are worth one independent label, less 1
    comparisons: int
    disagreement: float  # of young keys' typical errors with the pool's: a mean squared log2
    by_horizon: Line
    horizons: float
    log_horizon: float  # their mean
    hours_seen: int  # a bit for each
    grouping_count: int
    shifts: Annotated[Array[Float32], SHIFT_INPUTS]  # the inputs of the event at hand
    spreads: Annotated[Array[Float32], SPREAD_INPUTS]
    shift: ShiftRegression
    spread: SpreadRegression
    groupings: Annotated[Array[Grouping], GROUPINGS]
    groups: Annotated[Array[Group], GROUPS]  # a hash table


class KeySummary(Struct):
    """Running means of one key's labels. Errors and residuals are sizes, unless named means."""

    labels: int
    issued: int
    lag: float
    peak_error: float
    typical_error: float
    recent_error: float
    typical_residual: float
    fast_residual: float
    medium_residual: float
    slow_residual: float
    mean_error: float
    mean_size: float
    mean_actual: float
    mean_width: float
    last_actual: float
    last_residual: float  # this and the next two have their signs
    last_error: float
    earlier_error: float
    mean_relative_error: float  # this and the next are shares of the prediction's size
    relative_residual: float
    mean_standard_error: float  # this and the next are in spreads
    standard_residual: float
    is_shrinking: int  # errors have fallen far below the long means, which are catching up


class ClockCell(Struct):
    count: Int16
    error: Int16  # this and the next two are means, in fixed point
    residual: Int16
    actual: Int16


class KeyModel(Struct):
    """What a key learns for itself, once it has a few labels."""

    shift: Regression  # on what the shared regression leaves
    period: int  # of its season, in predictions; 0 if it has none
    newest: int  # the serial of its newest prediction with a label
    clock: Annotated[Array[ClockCell], HOURS_OF_WORK_AND_REST + WEEKDAYS]


class Phase(Struct):
    """A label in a key's ring, with the means of its phase up to then."""

    actual: float
    mean_actual: Float32  # less this label, in units
    error: Float32
    residual: Float32


class Experts(Struct):
    """One key's experts for one side of one level."""

    labels: int
    judged: int
    blend_loss: float
    proof: float  # the trust that they earn by beating the shared bound by far
    quantiles: Annotated[Array[float], TRACKERS]
    distances: Annotated[Array[float], TRACKERS]  # of labels from the quantile; sets its steps
    losses: Annotated[Array[Float32], EXPERTS]  # discounted, and relative to the blend's
    weights: Annotated[Array[Float32], EXPERTS]


class KeyLevel(Struct):
    lower: Experts
    upper: Experts


class SharedQuantile(Struct):
    """Of the residuals of all keys, in spreads."""

    labels: int
    earlier_labels: int  # before a rebuild. They showed that the stream has lasted many rounds
    quantile: float
    distance: float


class SharedSide(Struct):
    """A key with no label has only a guess for its unit, which must not disturb known keys."""

    known_keys: SharedQuantile
    young_keys: SharedQuantile  # serves the keys with no label


class SharedLevel(Struct):
    lower: SharedSide
    upper: SharedSide
    widenings: Annotated[Array[Float32], GROUPS]


class SideAdvice(Struct):
    """Bounds, outward from the prediction and in units."""

    experts: Annotated[Array[Float32], EXPERTS]
    blend: Float32
    is_given: Int32


class Advice(Struct):
    """What each expert said for one prediction at one level."""

    lower: SideAdvice
    upper: SideAdvice


class KeyState(NamedTuple):
    """All that bears on one key of one model, at any level."""

    law: SizeLaw
    shared: SharedModel
    summary: KeySummary
    own: KeyModel
    has_key: bool  # false for a lone stream, which has nothing to pool
    is_equipped: bool  # if not, `own` is a blank that many share
    phases: Array[Phase]
    signals: Array[Float32]  # its autocovariances, and then the signal itself, backwards
