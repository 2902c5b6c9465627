"""The real prediction logs, and a way to run them through a `Monitor`.

A log is a frame of `prediction`, `actual`, `time` and `label_time`, mostly with a `key`, and with
a `target_time` if it forecasts named moments. Times are in milliseconds.
"""

import numpy as np
import pandas as pd

from streamconf import Events, Monitor
from streamconf.times import NO_TIME, arrival_position

DAY = 86_400_000


def millis(column):
    since = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    return since // pd.Timedelta(milliseconds=1)


def read_stream(path):
    """It has no clock, so its times count rows. Each label comes before the next prediction."""
    log = pd.read_csv(path)
    return log.assign(time=log.index, label_time=log.index)


def read_grid(data):
    log = pd.read_csv(data / "grid.csv.gz").dropna(subset="forecast", ignore_index=True)
    time = millis(log.time)
    columns = {"key": log.operator, "prediction": log.forecast, "actual": log.demand}
    return pd.DataFrame(columns | {"time": time, "label_time": time + DAY})


def read_flights(data):
    log = pd.read_csv(data / "flights.csv.gz")
    return log.assign(
        key=list(zip(log.origin, log.dest, strict=True)),
        prediction=log.dep_delay,
        actual=log.arr_delay,
        time=millis(log.time),
        label_time=millis(log.label_time.fillna(log.time)),
    )


def with_moments(log, cutoff, target):
    return log.assign(time=millis(cutoff), target_time=millis(target), label_time=millis(target))


def read_bikes(data):
    log = pd.read_csv(data / "bikes.csv.gz", parse_dates=["hour_start"])
    log = log.assign(key="bikes", prediction=log.boosted, actual=log.users)
    return with_moments(log, log.cutoff, log.hour_start)


def read_prescriptions(data):
    """`origin` numbers the cutoffs from 0, and `horizon` is in months."""
    forecasts, actuals = (
        pd.read_csv(data / "prescriptions" / f"{name}.csv.gz") for name in ("forecasts", "actuals")
    )
    log = forecasts.dropna(subset="boosted").merge(actuals, how="left")
    log = log.sort_values("cutoff", kind="stable", ignore_index=True)
    cutoff, month = (pd.PeriodIndex(log[name], freq="M").asi8 for name in ("cutoff", "month"))
    log = log.assign(
        key=log.series, prediction=log.boosted, origin=cutoff - cutoff.min(), horizon=month - cutoff
    )
    return with_moments(log, log.cutoff, log.month)


def arrivals(log):
    """The positions in time of each row's prediction and of its label."""
    target = log.target_time.to_numpy() if "target_time" in log else np.full(len(log), NO_TIME)
    return (
        arrival_position(log.time.to_numpy(), target, np.full(len(log), False)),
        arrival_position(log.label_time.to_numpy(), target, np.full(len(log), True)),
    )


def run_monitor(log, features=(), has_clock=True, **settings):
    """The lower and upper bounds of the log's rows, and the alerts that fired."""
    order = np.argsort(np.concatenate(arrivals(log)), kind="stable")
    is_label, rows = np.divmod(order[np.r_[[True] * len(log), log.actual.notna()][order]], len(log))

    def column(name):
        return log[name].to_numpy()[rows] if name in log else None

    codes, keys = pd.factorize(log.key)
    events = Events.from_columns(
        row=rows,
        is_label=is_label == 1,
        time=np.where(is_label, column("label_time"), column("time")) if has_clock else None,
        target_time=column("target_time"),
        key=list(keys),
        key_codes=codes[rows],
        predictions={"model": column("prediction")},
        actual=np.where(is_label, column("actual"), np.nan),
        features={name: column(name) for name in features},
    )
    results = Monitor(**settings).run(events)
    bounds, intervals = np.full((2, len(log)), np.nan), results.intervals()
    bounds[:, rows[results.answered]] = intervals["lower"], intervals["upper"]
    return bounds, [notice for _, notice in results.notices if notice.state == "firing"]
