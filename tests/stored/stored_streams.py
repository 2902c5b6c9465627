"""What the archives of stored state have in common with the tests that open them."""

import json
import os
import sys
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import pytest
from river import base

from streamconf import Label, Prediction

HERE = Path(__file__).parent
SIGNING_KEY = "the key that signed the stored learner"
KEYS = [("JFK", "UA"), ("JFK", 7), "north|south", "plain"]
SERVICE = "stored"
SERVICE_SETTINGS = {"confidence_level": "0.9,0.5", "window": 100, "model_window": 200}
SPARK_SCHEMA = (
    "id long, at long, is_label boolean, site string, size int, a double, b double, y double"
)
SPARK_OPTIONS = {"id": "id", "time": "at", "prediction": ["a", "b"], "actual": "y", "shards": 2}
SPARK_OPTIONS |= {"key": ["site", "size"], "window": 100, "model_window": 200}


class RunningMean(base.Regressor):
    """A learner whose pickle holds nothing of river's, so that it outlives river's versions."""

    def __init__(self):
        self.labels, self.total = 0, 0.0

    def predict_one(self, x):
        return 2 * x["x"] + self.total / max(self.labels, 1)

    def learn_one(self, x, y):
        self.labels += 1
        self.total += y - 2 * x["x"]


def open_archive(name):
    """Its files by name, and what the release that wrote them said."""
    with zipfile.ZipFile(HERE / "version_1" / f"{name}.zip") as archive:
        files = {member: archive.read(member) for member in archive.namelist()}
    return files, json.loads(files.pop("answers.json"))


def as_records(objects):
    return [msgspec.convert(each, Prediction if "key" in each else Label) for each in objects]


def run_spark(folder, name, rows):
    """Add a micro-batch to the stream in `folder`. Returns its intervals and its rejections."""
    from pyspark.sql import SparkSession

    from streamconf_connectors.spark import intervals, monitor, rejections

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    options = {"spark.master": "local[1]", "spark.ui.enabled": "false"}
    options |= {"spark.driver.host": "127.0.0.1", "spark.sql.shuffle.partitions": "1"}
    options["spark.driver.extraJavaOptions"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    spark = SparkSession.builder.config(map=options).getOrCreate()
    (folder / "in").mkdir(exist_ok=True)
    (folder / "in" / name).write_text("\n".join(map(json.dumps, rows)))
    events = spark.readStream.schema(SPARK_SCHEMA).json(str(folder / "in"))
    results = monitor(events.where("NOT is_label"), events.where("is_label"), **SPARK_OPTIONS)
    sink = str(folder / f"results of {name}")
    writer = results.writeStream.foreachBatch(lambda batch, _: batch.write.parquet(sink))
    writer = writer.option("checkpointLocation", str(folder / "checkpoint"))
    writer.trigger(availableNow=True).start().awaitTermination()
    written = spark.read.parquet(sink)
    return (
        [each.asDict() for each in intervals(written).drop("time").orderBy("id").collect()],
        sorted(map(list, rejections(written).select("id", "reason").collect())),
    )


def assert_near(lower, upper, expected, share=0.25):
    """As wide within this share, and in the same place."""
    width = np.subtract(expected[1], expected[0])
    assert np.subtract(upper, lower) == pytest.approx(width, rel=share)
    assert np.all(abs(np.add(lower, upper) - np.add(*expected)) / 2 < width / 4)
