"""Send the packaged flights to Kafka: a prediction at each take-off, a label after each landing.

Copy this to write your own producers. It needs kafka-python, and streamconf only for the data.
"""

import argparse
import csv
import gzip
import json
import time
from datetime import datetime

from kafka import KafkaProducer

from streamconf_connectors.demo import FLIGHTS


def flight_events(number, flight):
    """Yield the kind of topic, the message key and the record."""
    # A label must reach its prediction's partition, so both get the same message key.
    # With the entity as that key, each route is also calibrated in one place.
    route = f"{flight['origin']}-{flight['dest']}"
    prediction = {
        "id": number,
        "key": route,
        "time": flight["time"],
        # With one model, send "prediction": 12.5 instead.
        "predictions": {model: float(flight[model]) for model in ("dep_delay", "linear")},
        # Optional: for `streamconf select` and hosted models.
        "features": {"dep_delay": float(flight["dep_delay"]), "origin": flight["origin"]},
    }
    yield "predictions", route, prediction
    if flight["arr_delay"]:  # some labels never come
        label = {"id": number, "actual": float(flight["arr_delay"]), "time": flight["label_time"]}
        yield "labels", route, label


def paced(events, speed):
    """Yield events in order of their times, `speed` times faster than they happened."""
    events = sorted(events, key=happened_at)
    started = time.monotonic()
    for event in events:
        due = started + (happened_at(event) - happened_at(events[0])) / speed
        time.sleep(max(due - time.monotonic(), 0))
        yield event


def happened_at(event):
    _, _, record = event
    return datetime.fromisoformat(record["time"]).timestamp()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--name", default="flights", help="the service's name")
    parser.add_argument("--bootstrap-servers", default="127.0.0.1:9092")
    parser.add_argument("--speed", type=float, default=1800, help="seconds of flying a second")
    parser.add_argument("--flights", type=int, help="send only the first so many")
    options = parser.parse_args()
    if not options.speed > 0:
        parser.error("--speed must be positive")

    with gzip.open(FLIGHTS, "rt") as file:
        flights = list(csv.DictReader(file))[: options.flights]
    events = [event for row in enumerate(flights, 1) for event in flight_events(*row)]

    # kafka-python hashes keys as Java does. In librdkafka, set partitioner=murmur2_random.
    producer = KafkaProducer(bootstrap_servers=options.bootstrap_servers.split(","), linger_ms=50)
    failures = []
    for kind, key, record in paced(events, options.speed):
        topic, value = f"{options.name}.{kind}", json.dumps(record).encode()
        producer.send(topic, key=key.encode(), value=value).add_errback(failures.append)
        if failures:
            break
    producer.flush()
    producer.close()
    if failures:
        raise SystemExit(f"Kafka did not take a record: {failures[0]}")
    print(f"Sent {len(events)} records of {len(flights)} flights")


if __name__ == "__main__":
    main()
