"""When a model leaves a stream's announced set, and when it joins or returns."""

import numpy as np

from streamconf.arrays import Flags
from streamconf.selection import series
from streamconf.selection.blocks import Blocks

_STRICTNESS = 5_000  # the test is repeated without end, so leaving takes alpha over this
_RETURN_SCORE = 1.5
_RETURN_DEFICIT = 0.1  # losing 55 blocks in 100


def announced_set(
    blocks: Blocks, tested: Flags, was_member: Flags, alpha: float, recent_span: int
) -> Flags:
    """Which of the `tested` models are members now. It may be none."""
    score, deficit = blocks.compare(tested)
    limit = series.critical_score(alpha / _STRICTNESS, int(np.count_nonzero(tested)))
    # Over the whole window a sudden collapse is slow to show, as it raises the variance too.
    suspects = (score > 0) & (score.max(1, keepdims=True) <= limit)
    worst = np.maximum(score, blocks.recent_scores(tested, suspects, recent_span)).max(1)
    # A burst of large losses weakens every score, which is no reason to take a model back.
    trails = ((score > 0) & (deficit > _RETURN_DEFICIT)).any(1)
    returns = (worst < _RETURN_SCORE) & ~trails
    is_member: Flags = tested & np.where(was_member, worst <= limit, returns)
    return is_member
