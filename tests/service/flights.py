"""A log of flights as the two topics would carry it."""

import csv
import gzip

from streamconf.times import epoch_millis
from streamconf_connectors.demo import FLIGHTS


def flight_records(path=FLIGHTS):
    with gzip.open(path, "rt") as file:
        rows = list(enumerate(csv.DictReader(file), 1))
    predictions = [
        {
            "id": number,
            "key": [row["origin"], row["dest"]],
            "time": row["time"],
            "predictions": {
                name: float(row[name]) for name in ("dep_delay", "linear") if name in row
            },
        }
        for number, row in rows
    ]
    labels = [
        {"id": number, "actual": float(row["arr_delay"]), "time": row["label_time"]}
        for number, row in rows
        if row["arr_delay"]
    ]
    for records in (predictions, labels):
        records.sort(key=lambda record: epoch_millis(record["time"]))
    return predictions, labels
