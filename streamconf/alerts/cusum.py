"""Page's CUSUM, with the evidence gathered since it last stood at zero."""

from streamconf.compiled import Record, kernel, record_type

CUSUM = record_type(
    score="f8",
    since="i8",  # the time of the run's first value, which estimates when the change began
    count="i8",
    total="f8",  # of the values
    balance="i8",  # misses above, less misses below
)
SWITCH = record_type(
    is_firing="i8",
    run=CUSUM,  # gathers evidence for the state that the alert is not in
    verdict=CUSUM,  # the run that made the latest change
)


@kernel
def push(run: Record, step: float, value: float, side: int, time: int) -> float:
    """Add `step` to the score, note the value behind it, and return the score."""
    if run.score == 0:
        run.since, run.count, run.total, run.balance = time, 0, 0.0, 0
    run.score = max(run.score + step, 0.0)
    run.count += 1
    run.total += value
    run.balance += side
    return float(run.score)


@kernel
def flip(switch: Record, run: Record) -> None:
    """Fire or resolve on the evidence of `run`."""
    verdict = switch.verdict
    verdict.since, verdict.count = run.since, run.count
    verdict.total, verdict.balance = run.total, run.balance
    switch.is_firing = 1 - switch.is_firing
    run.score = switch.run.score = 0.0
