"""Page's Cusum, with the evidence gathered since it last stood at zero."""

from streamconf.compiled import kernel
from streamconf.structs import Struct


class Cusum(Struct):
    score: float
    since: int  # the time of the run's first value, which estimates when the change began
    count: int
    total: float  # of the values
    balance: int  # misses above, less misses below


class Switch(Struct):
    is_firing: int
    run: Cusum  # gathers evidence for the state that the alert is not in
    verdict: Cusum  # the run that made the latest change


@kernel
def push(run: Cusum, step: float, value: float, side: int, time: int) -> float:
    """Add `step` to the score, note the value behind it, and return the score."""
    if run.score == 0:
        run.since, run.count, run.total, run.balance = time, 0, 0.0, 0
    run.score = max(run.score + step, 0.0)
    run.count += 1
    run.total += value
    run.balance += side
    return float(run.score)


@kernel
def flip(switch: Switch, run: Cusum) -> None:
    """Fire or resolve on the evidence of `run`."""
    verdict = switch.verdict
    verdict.since, verdict.count = run.since, run.count
    verdict.total, verdict.balance = run.total, run.balance
    switch.is_firing = 1 - switch.is_firing
    run.score = switch.run.score = 0.0
