"""The serving job in Quix Streams, exactly once, with a river jackknife for each key.

Usage: python benchmarks/quix_job.py ADDRESS NAME STATE_DIR
A jackknife stays in memory, and only the newest error is written to the state, which is far
cheaper than storing the whole object at each label.
"""

import sys

from quixstreams import Application
from river import conf

from given_prediction import GivenPrediction

WINDOW = 500
jackknives = {}


def jackknife(key, state):
    if key not in jackknives:
        model = jackknives[key] = conf.RegressionJackknife(GivenPrediction(), 0.9, WINDOW)
        count = state.get("count", 0)
        for number in range(max(count - WINDOW, 0), count):
            model.learn_one(0.0, state.get(f"error{number % WINDOW}"))
    return jackknives[key]


def handle(record, key, timestamp, headers, state):
    model = jackknife(key, state)
    if "prediction" in record:
        state.set(record["id"], record["prediction"])
        interval = model.predict_one(record["prediction"], with_interval=True)
        return record | {"lower": interval.lower, "upper": interval.upper, "confidence_level": 0.9}
    if (prediction := state.get(record["id"])) is not None:
        state.delete(record["id"])
        model.learn_one(prediction, record["actual"])
        count = state.get("count", 0)
        state.set(f"error{count % WINDOW}", record["actual"] - prediction)
        state.set("count", count + 1)
    return None


if __name__ == "__main__":
    address, name, state_dir = sys.argv[1:]
    app = Application(
        address,
        consumer_group=f"quix-{name}",
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        state_dir=state_dir,
        # It pauses partitions to merge them, and would then wait a second for each fetch and poll.
        consumer_extra_config={"fetch.queue.backoff.ms": 5, "fetch.wait.max.ms": 20},
        consumer_poll_timeout=0.01,
        loglevel="WARNING",
    )
    predictions, labels = (
        app.dataframe(app.topic(f"{name}.{r}")) for r in ("predictions", "labels")
    )
    answers = predictions.concat(labels).apply(handle, stateful=True, metadata=True)
    answers.filter(lambda answer: answer is not None).to_topic(app.topic(f"{name}.quix"))
    app.run()
