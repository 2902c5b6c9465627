"""When each record of one input partition is due in the merge, though its time may be wrong.

A partition's order is a fact, and the times in it are claims. A wrong clock shows as a step back in
time, with a jump forward at least as large at the other end of the run. Each such run is moved back
between its neighbours. In doubt nothing may leak, so labels go later and predictions earlier.
"""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamconf.times import EARLIEST_TIME, LATEST_TIME, NO_TIME, arrival_position

LONGEST_RUN = 1_000
_CONTEXT = 2 * LONGEST_RUN + 1  # records, of which most are right
_SECOND, _HOUR = 1_000, 3_600_000
_YEAR = 365 * 24 * _HOUR
_JITTER = _SECOND  # a smaller step back is not looked into
_WORTH_SAYING = _HOUR // 6
_DISORDER_RECORDS, _DISORDER_MILLIS = 16, 12 * _HOUR
_EVEN_RECORDS, _EVEN_MARGIN = 100, 2
_ABSURD_JUMP, _ABSURD_HINDCAST = 20 * _YEAR, 5 * _YEAR

Times: TypeAlias = NDArray[np.int64]


class Arrivals:
    """Has a row for each waiting record, after those of the last few that were taken.

    Every decision waits for a fixed number of later records, so fetch sizes change nothing.
    """

    def __init__(self, is_label: bool) -> None:
        self._is_label = is_label
        self._times: Times = np.zeros(0, np.int64)  # put right in place
        self._targets: Times = np.zeros(0, np.int64)
        self._is_wrong = np.zeros(0, bool)
        self._taken = self._checked = self._settled = 0  # rows
        self._has_start = True  # whether row 0 is the first record that was read
        self._last_step = -_DISORDER_RECORDS, 0  # its row and size
        self._unreported = 0

    def add(self, times: Times, targets: Times) -> None:
        """A record with `NO_TIME` goes with the one before it."""
        if self._is_label:
            times = np.maximum(times, targets)
        if (is_blank := times == NO_TIME).any():
            before = self._times[-1] if len(self._times) else EARLIEST_TIME
            source = np.maximum.accumulate(np.where(is_blank, -1, np.arange(len(times))))
            times = np.append(times, before)[source]
        self._times = np.concatenate([self._times, times])
        self._targets = np.concatenate([self._targets, targets])
        self._is_wrong = np.concatenate([self._is_wrong, np.zeros(len(times), bool)])

    def take(self, count: int) -> int:
        """Returns how many wrong times have been found since records were last taken."""
        if not count:
            return 0
        old = max(self._taken + count - _CONTEXT, 0)
        self._times, self._targets = self._times[old:], self._targets[old:]
        self._is_wrong, self._has_start = self._is_wrong[old:], self._has_start and not old
        self._taken, self._checked = self._taken + count - old, self._checked - old
        self._last_step = self._last_step[0] - old, self._last_step[1]
        found, self._unreported = self._unreported, 0
        return found

    def settle(self, is_fetched: bool, is_full: bool) -> None:
        """Put right the runs that can be judged by now."""
        times, count = self._times, len(self._times)
        is_cramped = is_full and count - self._taken < 2 * _CONTEXT  # by very large messages
        first = max(self._checked, 1)
        stop = max(count if is_fetched or is_cramped else count - _CONTEXT, first)
        steps = times[first - 1 : stop - 1] - times[first:stop]
        for row in (first + np.flatnonzero(steps > _JITTER)).tolist():
            self._check_step(row)
        self._checked = min(stop, count)
        if is_fetched:
            self._settled = count
        elif is_cramped:
            self._settled = (self._taken + count + 1) // 2
        else:
            self._settled = max(self._checked - LONGEST_RUN, self._taken)

    def check_ends(self, is_fetched: bool, is_contradicted: Callable[[slice], bool]) -> None:
        """A run too early at the start, or too late at the end, looks like a real gap in time.

        `is_contradicted` says whether the other topic shows these waiting records to be misdated.
        """
        count = len(self._times)
        if self._settled and not self._taken:
            row, jump = self._largest_jump(1, LONGEST_RUN + 1)
            is_absurd = jump > _ABSURD_JUMP and 2 * row <= count
            if is_absurd or (self._is_label and jump > _HOUR and is_contradicted(slice(row))):
                self._move(0, row, jump)
        if is_fetched:
            row, jump = self._largest_jump(max(count - LONGEST_RUN, self._taken, 1), count)
            is_absurd, run = jump > _ABSURD_JUMP and 2 * row > count, slice(row - self._taken, None)
            if is_absurd or (not self._is_label and jump > _HOUR and is_contradicted(run)):
                self._move(row, count, jump)

    def due(self, is_fetched: bool, is_full: bool) -> Times:
        """Rising arrival positions for the first waiting records: those that are final."""
        rows = slice(self._taken, self._settled)
        times, targets, is_wrong = self._times[rows], self._targets[rows], self._is_wrong[rows]
        if not len(times):
            return times
        if self._is_label:
            if is_fetched and is_wrong[-1]:  # nothing says how late these really are
                times = np.where(_leading(is_wrong[::-1])[::-1], LATEST_TIME, times)
            positions = arrival_position(times, np.minimum(targets, times), True)
            return np.maximum.accumulate(positions)
        if not self._taken and is_wrong[0]:
            times = np.where(_leading(is_wrong), EARLIEST_TIME, times)
        targets = np.where(is_wrong | (targets < times - _ABSURD_HINDCAST), NO_TIME, targets)
        positions = arrival_position(times, targets, False)
        # A prediction that must precede some label takes along those in front of it.
        due: Times = np.minimum.accumulate(positions[::-1])[::-1]
        if is_fetched:
            return due
        latest = np.maximum.accumulate(times)
        reach = latest - np.where(targets == NO_TIME, times, np.minimum(times, targets))
        moment = int(
            latest[-1] - reach.max()
        )  # the earliest that an unsettled one is likely to have
        final = int(np.searchsorted(due, arrival_position(moment, moment, False)))
        return due[: max(final, (len(due) + 1) // 2 * is_full)]

    def _check_step(self, row: int) -> None:
        times = self._times
        high, low = times.item(row - 1), times.item(row)
        step, (last_row, last_step) = high - low, self._last_step
        if step <= _JITTER:
            return
        if row - last_row < _DISORDER_RECORDS and step < min(4 * last_step, _DISORDER_MILLIS):
            self._last_step = row, last_step  # everyday disorder, as among several producers
            return
        self._last_step = row, step
        ahead, behind = self._run_before(row, step), self._run_from(row, step)
        if ahead and behind:
            later = times[row : row + _CONTEXT]
            usual = np.partition(later, len(later) // 2)[len(later) // 2]
            if math.isinf(min(ahead[1], behind[1])):
                is_ahead = row - ahead[0] < behind[0] - row
            elif usual != high and usual < high + step // 100:
                is_ahead = usual < high and not math.isinf(ahead[1])
            else:
                is_ahead = not self._is_label if ahead[1] == behind[1] else ahead[1] < behind[1]
            ahead, behind = (ahead, None) if is_ahead else (None, behind)
        if ahead:
            self._move(ahead[0], row, step)
        elif behind:
            # Late actuals and corrections with no time of their own are in no order.
            is_claim = not self._is_label or self._targets[row] != low
            self._move(row, behind[0], step, is_claim)
        elif step > _WORTH_SAYING:
            self._unreported += 1

    def _run_before(self, row: int, step: int) -> tuple[int, float] | None:
        """Where a run dated ahead would start, and by how much its jump exceeds the step."""
        first = max(row - LONGEST_RUN - 1, 0)
        times, low = self._times[first:row], self._times[row] + _JITTER
        excess = times[1:] - times[:-1] - step
        [places] = ((excess >= -2 * _JITTER) & (times[:-1] <= low)).nonzero()
        if len(places):
            return first + int(places[-1]) + 1, float(excess[places[-1]])
        is_at_start = self._has_start and row <= LONGEST_RUN
        if is_at_start and (times[0] > low or not self._is_label or self._is_lone(row, step)):
            return 0, math.inf
        return None

    def _run_from(self, row: int, step: int) -> tuple[int, float] | None:
        """The same for the end of a run dated behind."""
        times, high = self._times[row : row + LONGEST_RUN + 1], self._times[row - 1] - _JITTER
        excess = times[1:] - times[:-1] - step
        [places] = ((excess >= -2 * _JITTER) & (times[1:] >= high)).nonzero()
        if len(places):
            return row + int(places[0]) + 1, float(excess[places[0]])
        # A clock that stays behind for longer than any run has been set anew.
        has_lasted = row >= LONGEST_RUN and self._is_wrong[row - LONGEST_RUN : row].all()
        is_at_end = len(times) <= LONGEST_RUN and not has_lasted
        if is_at_end and (times[-1] < high or self._is_label or self._is_lone(row, step)):
            return len(self._times), math.inf
        return None

    def _is_lone(self, row: int, step: int) -> bool:
        """Whether a clock was set here, as against a topic that is in no order of time."""
        near = self._times[max(row - LONGEST_RUN, 0) : row + LONGEST_RUN]
        return step > _WORTH_SAYING and np.count_nonzero(np.diff(near) < -step // 2) == 1

    def _largest_jump(self, start: int, stop: int) -> tuple[int, int]:
        """The row that it leads to, and its size."""
        before = self._times[start - 1 : stop]
        jumps = np.where(before[:-1] == EARLIEST_TIME, 0, np.diff(before))
        return (start + int(jumps.argmax()), int(jumps.max())) if len(jumps) else (start, 0)

    def _move(self, start: int, stop: int, error: int, is_claim: bool = True) -> None:
        """A clock that was only set wrong still gives the spacing of its records."""
        times, run = self._times, self._times[start:stop]
        has_before, has_after = start > 0, stop < len(times)
        room = times[stop] - times[start - 1] if has_before and has_after else math.inf
        steady = np.maximum.accumulate(run)
        spacing = steady - steady[0]
        if spacing[-1] > room + 2 * _JITTER or (steady - run).max() > error // 10:
            spacing[:] = 0
        if has_after and (self._is_label or not has_before):
            run[:] = times[stop] - spacing[-1] + spacing
        else:
            run[:] = times[start - 1] + spacing
        if len(run) >= _EVEN_RECORDS and 2 * spacing[-1] < room < math.inf:
            self._spread(start, stop)
        if error > _WORTH_SAYING:
            self._unreported += int(np.count_nonzero(~self._is_wrong[start:stop])) * is_claim
            self._is_wrong[start:stop] = True

    def _spread(self, start: int, stop: int) -> None:
        """A stuck clock gives no spacing, but as many records on each side show how even it is."""
        times, count = self._times, stop - start
        if start < count or stop + count > len(times):
            return
        even = np.linspace(times[start - 1], times[stop], count + 2)[1:-1]
        sides = times[start - count : start], times[stop : stop + count]
        strays = max(np.ptp(side - even) for side in sides)
        margin = _EVEN_MARGIN * strays + (even[1] - even[0])
        safe = even + margin if self._is_label else even - margin
        times[start:stop] = np.clip(safe, times[start - 1], times[stop])


def _leading(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.logical_and.accumulate(flags)
