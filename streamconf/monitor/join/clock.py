"""Event time, from the times that predictions claim. Wrong ones, alone or in runs, do not move it.

A time far from the latest is out of line. A run of such times is believed once it is long, or has
itself lasted as long as the gap that it opened. A run that ends before then was wrong.
"""

from typing import Annotated

from streamconf.compiled import kernel
from streamconf.structs import Array, Struct
from streamconf.times import DAY, EARLIEST_SECONDS, HOUR, LATEST_SECONDS, NO_TIME

QUORUM = 8
LONGEST_WRONG_RUN = 1_024
_GAP_MARGIN, _LONGEST_USUAL_GAP = 4, 400 * DAY
_ABSURDLY_OLD = 10 * 365 * DAY  # a time that is less far behind may just be late
_END_OF_1970 = 365 * DAY


class Clock(Struct):
    now: int  # what a quorum of predictions in a row has reached
    latest: int  # of the times that were in line
    longest_gap: int  # between those
    support: int  # how many they are
    claims: int
    recent_claims: Annotated[Array[int], QUORUM]
    run_length: int  # of the times that are out of line
    run_start: int
    run_absurd: int  # those of them that cannot just be late
    wrong_times: int


@kernel
def advance(clock: Clock, time: int) -> bool:
    """Take a prediction's time. Returns whether it ends a run of wrong ones."""
    if time == NO_TIME:
        return False
    previous = clock.recent_claims[(clock.claims - 1) % QUORUM]
    clock.recent_claims[clock.claims % QUORUM] = reached = time
    clock.claims += 1
    for index in range(QUORUM):
        reached = min(reached, clock.recent_claims[index])
    if clock.latest == NO_TIME:
        clock.latest = time
    gap, wrong = time - clock.latest, 0
    is_in_line = abs(gap) <= max(_GAP_MARGIN * clock.longest_gap, HOUR)
    if is_in_line or _GAP_MARGIN * abs(gap) < abs(time - previous):  # real time may have moved on
        wrong, clock.run_length, clock.run_absurd = clock.run_absurd, 0, 0
    if is_in_line:
        clock.latest, clock.support = max(clock.latest, time), clock.support + 1
        clock.longest_gap = max(clock.longest_gap, min(gap, _LONGEST_USUAL_GAP))
    else:
        _extend_run(clock, time, reached)
    clock.now = max(clock.now, min(reached, clock.latest))
    clock.wrong_times += wrong
    return wrong > 0


@kernel
def _extend_run(clock: Clock, time: int, reached: int) -> None:
    clock.run_start = min(clock.run_start, time) if clock.run_length else time
    clock.run_length += 1
    clock.run_absurd += not clock.latest - _ABSURDLY_OLD < time < clock.latest
    gap = clock.run_start - clock.latest
    is_usual = 0 < gap <= _LONGEST_USUAL_GAP
    is_long = clock.run_length > min(max(_GAP_MARGIN * clock.support, QUORUM), LONGEST_WRONG_RUN)
    if is_long or (is_usual and reached - clock.run_start >= gap):
        if is_usual:
            clock.longest_gap = max(clock.longest_gap, gap)
        clock.now, clock.latest = reached, reached
        clock.support, clock.run_length, clock.run_absurd = clock.run_length, 0, 0


@kernel
def trusted_time(clock: Clock) -> int:
    """`now`, once an absurd time among the first can no longer have set it."""
    return clock.now if clock.claims >= 2 * QUORUM else NO_TIME


@kernel
def is_far_ahead(clock: Clock, time: int, margin: int) -> bool:
    newest = clock.latest
    if time - newest > margin:
        for index in range(QUORUM):
            newest = max(newest, clock.recent_claims[index])
    return time - newest > margin


@kernel
def in_millis(clock: Clock, number: int) -> int:
    """A number that would be a day in 1970 is epoch seconds, unless the stream is in 1970."""
    is_in_1970 = clock.latest != NO_TIME and abs(clock.latest) < _END_OF_1970
    is_seconds = EARLIEST_SECONDS <= number <= LATEST_SECONDS and not is_in_1970
    return 1_000 * number if is_seconds else number
