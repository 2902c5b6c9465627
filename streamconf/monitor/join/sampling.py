"""Which predictions keep waiting once there is no room for all.

Each has a draw from 0 to 1, made from its id, and waits if that is under the sample's share. So the
sample is uniform, and a label's own draw says whether its prediction can have been left out. Those
that have waited far longer than any label takes go first, or they would crowd out all others.
"""

import numpy as np

from streamconf.arrays import Records, Rows
from streamconf.compiled import kernel
from streamconf.monitor.outcomes import Digest
from streamconf.structs import Struct

_DELAY_MEMORY = 10_000  # labels
_OVERDUE = 2  # times the longest delay
_FREED_SHARE, _ROOMY_SHARE = 1 / 16, 7 / 8  # of the cap


class Sample(Struct):
    """Delays and ages are counted in predictions."""

    predictions: int
    share: float
    longest_delay: float  # of late; 0 until a label has come
    period_start: int  # a period is long enough for every label to come
    least_share: float  # in this period
    sure_share: float  # and the one before
    has_left_out_moments: int  # predictions that were drawn by their moment, not by their id
    unsampled_predictions: int
    unsampled_labels: int


@kernel
def mixed(bits: int) -> int:
    """SplitMix64's finaliser: every bit of the result depends on every bit given."""
    mix = np.uint64(bits)
    mix = (mix ^ (mix >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mix = (mix ^ (mix >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mix ^ (mix >> np.uint64(31))  # type: ignore[return-value]


@kernel
def draw(digest: Digest) -> float:
    """24 bits, which a Float32 holds exactly."""
    return (np.int64(mixed(digest.high ^ digest.low)) & (2**24 - 1)) / 2**24


@kernel
def note_prediction(sample: Sample, waiting: int, max_waiting: int) -> None:
    sample.predictions += 1
    if sample.sure_share == 1:
        return
    if waiting < _ROOMY_SHARE * max_waiting:
        sample.share = min(sample.share * (1 + 1 / (waiting + 1)), 1.0)
    period = max(_OVERDUE * sample.longest_delay, max_waiting)
    if sample.longest_delay and sample.predictions - sample.period_start > period:
        sample.sure_share, sample.least_share = sample.least_share, sample.share
        sample.period_start = sample.predictions


@kernel
def note_delay(sample: Sample, serial: int) -> None:
    remembered = sample.longest_delay * (1 - 1 / _DELAY_MEMORY)
    sample.longest_delay = max(remembered, sample.predictions - serial + 1)


def thin(sample: Sample, entries: Records, waiting: Rows, max_waiting: int) -> Rows:
    """Which of the `waiting` slots to give up, oldest first. Lowers the share to match."""
    serials, longest = entries["serial"][waiting], sample["longest_delay"] or np.inf
    lateness = (sample["predictions"] - serials) / (_OVERDUE * longest)
    scores = entries["draw"][waiting] * np.maximum(lateness, 1) ** 2
    kept = max_waiting - int(_FREED_SHARE * max_waiting)
    given_up = np.argpartition(scores, kept)[kept:]
    for name in ("share", "least_share", "sure_share"):
        sample[name] = min(sample[name], max(scores[given_up].min(), 2**-24))
    return waiting[given_up[np.argsort(serials[given_up])]]
