"""Tests of whether labels still arrive, still find their predictions, and times make sense."""

from streamconf.alerts.cusum import Switch, flip, push
from streamconf.compiled import kernel
from streamconf.structs import Struct
from streamconf.times import DAY, NO_TIME


class Silence(Struct):
    switch: Switch  # its run counts the predictions since the last label
    clock: int  # the latest prediction's time
    labels: int
    usual_count: float  # the longest recent silence, in predictions
    usual_millis: float


class Mismatch(Struct):
    switch: Switch
    claims: float
    patience: float


_MARGIN = 4.0  # on the longest usual silence
_FIRST_WAIT_SHARE = 0.4  # the wait for the first label is the labels' delay, seldom their gap
_FEWEST_PREDICTIONS, _FEWEST_PAST_DEADLINE = 100, 10
_SHORTEST_MILLIS = 15 * 60_000
_LONGEST_SKEW = 365 * DAY
_PREDICTIONS_TO_RESOLVE = 1_000
_MEMORY = 50  # in allowed silences
_LABELS_TO_RESOLVE = 10
_TOLERATED_UNMATCHED, _UNMATCHED_TO_FIRE = 0.25, 200.0
_RECOVERED_UNMATCHED, _MATCHES_TO_RESOLVE = 0.15, 50.0


@kernel
def note_prediction(state: Silence, time: int, deadline: int, may_fire: bool) -> None:
    switch, run = state.switch, state.switch.run
    is_timed = time != NO_TIME
    # Shards' times interleave, but a clock that goes far back was wrong.
    is_set_back = is_timed and time < state.clock - _LONGEST_SKEW
    state.clock = max(state.clock, time) if run.count and not is_set_back else time
    if is_set_back:
        run.since = min(run.since, time)
    if switch.is_firing:
        return
    if run.score > 0 and run.since == NO_TIME:
        run.since = time
    count = push(run, 1.0, 0.0, 0, state.clock)
    millis = state.clock - run.since
    is_unusual = state.labels > 0 and count > _allowed_count(state)
    is_unusual = is_unusual and (not is_timed or millis > _allowed_millis(state))
    is_overdue = count >= _FEWEST_PAST_DEADLINE and millis > deadline
    if may_fire and (is_unusual or is_overdue):
        _learn_silence(state)
        flip(switch, run)


@kernel
def note_label(state: Silence, time: int) -> None:
    switch, run = state.switch, state.switch.run
    if not switch.is_firing:
        if run.score > 0:
            _learn_silence(state)
        run.score = 0.0
    elif push(run, 1.0, 0.0, 0, time) >= _LABELS_TO_RESOLVE:
        flip(switch, run)
    state.labels += 1


@kernel
def _allowed_count(state: Silence) -> float:
    return float(max(_MARGIN * state.usual_count, _FEWEST_PREDICTIONS))


@kernel
def _allowed_millis(state: Silence) -> float:
    return float(max(_MARGIN * state.usual_millis, _SHORTEST_MILLIS))


@kernel
def _learn_silence(state: Silence) -> None:
    run = state.switch.run
    count, millis = float(run.count), float(state.clock - run.since)
    spent = count / _allowed_count(state)
    if run.since != NO_TIME:
        spent = min(spent, millis / _allowed_millis(state))
    kept = 1 - min(spent, 1.0) / _MEMORY
    share = 1.0 if state.labels else _FIRST_WAIT_SHARE
    state.usual_count = max(kept * state.usual_count, share * count)
    state.usual_millis = max(kept * state.usual_millis, share * millis)


@kernel
def check_match(state: Mismatch, is_unmatched: bool, time: int) -> None:
    """Take one label, which found its prediction or did not."""
    switch, unmatched = state.switch, 1.0 if is_unmatched else 0.0
    if switch.is_firing:
        if (
            push(switch.run, _RECOVERED_UNMATCHED - unmatched, unmatched, 0, time)
            > _MATCHES_TO_RESOLVE
        ):
            flip(switch, switch.run)
        return
    if switch.run.score == 0:
        state.claims = 0.0
    if push(switch.run, unmatched - _TOLERATED_UNMATCHED, unmatched, 0, time) > max(
        _UNMATCHED_TO_FIRE, state.patience
    ):
        flip(switch, switch.run)


@kernel
def note_claim(state: Mismatch, time: int) -> None:
    """A prediction has come for a label that was early, which was not unmatched after all."""
    switch = state.switch
    state.claims += 1
    if not switch.is_firing:
        switch.run.score = max(switch.run.score - 1, 0.0)
        switch.run.total = max(switch.run.total - 1, 0.0)
    elif state.claims >= switch.verdict.total / 2:
        # This stream's labels come early in bursts. Allow for longer ones from now on.
        state.patience = _MARGIN * switch.verdict.total
        push(switch.run, 1.0, 0.0, 0, time)
        flip(switch, switch.run)


@kernel
def check_times(switch: Switch, ends_wrong_run: bool, time: int) -> None:
    """Take one prediction."""
    if switch.is_firing and ends_wrong_run:
        switch.run.score = 0.0
    elif switch.is_firing or ends_wrong_run:
        count = push(switch.run, 1.0, 0.0, 0, time)
        if ends_wrong_run or count >= _PREDICTIONS_TO_RESOLVE:
            flip(switch, switch.run)
