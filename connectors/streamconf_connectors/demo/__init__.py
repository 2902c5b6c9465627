"""The demo: a replay of real flights. See README.md in this folder for the data."""

from pathlib import Path

from streamconf_connectors.replay.job import ReplayJob

FLIGHTS = Path(__file__).with_name("flights.csv.gz")
INTRODUCTION = """\
Flights from New York, February and March 2013 (nycflights13, CC0).
At take-off, the departure delay serves as a prediction of the arrival delay, in
minutes. The true value comes hours later. Each route gets its own intervals.
"""


def demo_job(out: Path) -> ReplayJob:
    return ReplayJob(
        file=FLIGHTS,
        out=out,
        predictions=("dep_delay",),
        actual="arr_delay",
        keys=("origin", "dest"),
        time="time",
        label_time="label_time",
    )
