"""The real prediction logs, and a way to run them through a `Monitor`."""

import numpy as np
import pandas as pd

from streamconf import IntervalRecord, Label, Monitor, Prediction

DAY = 86_400_000


def millis(column):
    return (pd.to_datetime(column) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(milliseconds=1)


def read_grid(data):
    log = pd.read_csv(data / "grid.csv.gz").dropna(subset="forecast", ignore_index=True)
    time = millis(log.time)
    columns = {"key": log.operator, "prediction": log.forecast, "actual": log.demand}
    return pd.DataFrame(columns | {"time": time, "label_time": time + DAY})


def read_flights(data):
    log = pd.read_csv(data / "flights.csv.gz")
    columns = {"key": log.origin + log.dest, "prediction": log.dep_delay, "actual": log.arr_delay}
    return pd.DataFrame(columns | {"time": millis(log.time), "label_time": millis(log.label_time)})


def run_monitor(log, **settings):
    """The bounds for each row of the log, and every other record that the monitor gave."""
    labelled = log.dropna(subset="actual")
    records = [
        *map(Prediction, log.index, log.prediction, log.key, log.time),
        *map(Label, labelled.index, labelled.actual, labelled.label_time),
    ]
    order = np.argsort([record.time for record in records], kind="stable")
    outputs = Monitor(**settings).process(records[index] for index in order)
    intervals = [(o.id, o.lower, o.upper) for o in outputs if isinstance(o, IntervalRecord)]
    bounds = pd.DataFrame(intervals, columns=["id", "lower", "upper"]).set_index("id").sort_index()
    return bounds, [each for each in outputs if not isinstance(each, IntervalRecord)]
