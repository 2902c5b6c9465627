"""Wrote the archives in version_1, with commit b64fc47 on the path. It runs on no later one.

Usage: python write_version_1.py BROKER [ARCHIVE ...]

Each archive holds state, and in answers.json what that release said when it carried on from there.
"""

# ruff: noqa: I001  (it sorts modules that no longer exist as third-party ones)

import io
import json
import os
import pickle
import sys
import tempfile
import zipfile
from base64 import b64encode
from pathlib import Path

import msgspec
import numpy as np

from stored_streams import (
    HERE,
    KEYS,
    SERVICE,
    SERVICE_SETTINGS,
    SIGNING_KEY,
    RunningMean,
    run_spark,
)
from streamconf import Calibrator, Label, Monitor, Prediction, snapshots

START, MINUTE = 1_700_000_000_000, 60_000


def calibrators():
    random, files, answers = np.random.default_rng(1), {}, {}
    for name, levels in {"one_level": 0.9, "several_levels": [0.9, 0.5, 0.8]}.items():
        is_scaled = name == "several_levels"
        scales = random.uniform(1, 3, 1_520) if is_scaled else np.ones(1_520)
        predictions = random.normal(50, 10, 1_520)
        actuals = predictions + scales * random.normal(1, 2, 1_520)
        calibrator = Calibrator(levels, window=200)
        past = slice(1_500)
        calibrator.run(predictions[past], actuals[past], 15 * is_scaled, scales=scales[past])
        waiting = [
            calibrator.predict_interval(prediction, scale if is_scaled else None)
            for prediction, scale in np.column_stack([predictions, scales])[1_500:].tolist()
        ]
        files[name] = calibrator.snapshot()
        files[f"{name}.pickle"] = pickle.dumps((calibrator, waiting))

        def probe(calibrator=calibrator, scale=2.0 if is_scaled else None):
            interval = calibrator.predict_interval(50.0, scale)
            return [interval.lower, interval.upper]

        said = {"served": [[each.lower, each.upper] for each in waiting], "first": probe()}
        calibrator.flush()
        for interval, actual in zip(waiting, actuals[1_500:].tolist(), strict=True):
            calibrator.update(interval, actual)
        answers[name] = said | {"actuals": actuals[1_500:].tolist(), "after_labels": probe()}
    return files, answers


def river():
    from streamconf.river import ConformalRegressor

    random, model = np.random.default_rng(2), ConformalRegressor(RunningMean(), window=200)
    rows = [({"x": x}, 2 * x + random.normal(5, 2)) for x in random.random(820).tolist()]
    for features, actual in rows[:800]:
        model.predict_one(features)
        model.learn_one(features, actual)
    waiting = [(*row, n if n % 2 else None) for n, row in enumerate(rows[800:])]
    served = [model.predict_one(features, True, id_) for features, _, id_ in waiting]
    files = {"model.pickle": pickle.dumps(model)}
    for features, actual, id_ in waiting:
        model.learn_one(features, actual, id_)
    last = model.predict_one({"x": 0.5}, True)
    return files, {
        "waiting": waiting,
        "served": [[each.lower, each.upper] for each in served],
        "after_labels": [last.prediction, last.lower, last.upper],
    }


def monitor():
    """Errors grow near the end, and the first key has a champion of its own."""
    random, records, labels = np.random.default_rng(3), [], []

    def forecast(id_, number, truth):
        first, second = (0.2, 3) if number % 4 == 0 else (3, 0.2)
        errors = {"first": random.normal(0, first), "second": random.normal(0, second), "poor": 20}
        predictions = {name: truth + error for name, error in errors.items()}
        return Prediction(
            id_, None, KEYS[number % 4], START + number * MINUTE, predictions=predictions
        )

    for n in range(4_000):
        truth = random.normal(50, 10)
        records.append(forecast(n, n, truth))
        noise = (1 + n % 4) * (4 if n > 3_500 else 1)
        labels.append(Label(n, truth + random.normal(0, noise), START + (n + 40) * MINUTE))
        if n >= 40:
            records.append(labels.pop(0))
    records += [Label(f"early {n}", 50.0, START + 4_000 * MINUTE) for n in range(3)]
    records += [Label(0, 1e300), Prediction("", 1.0)]
    settings = {"window": 100, "model_window": 400, "per_key_models": True}
    made = Monitor(confidence_level=[0.9, 0.5], **settings)
    made.process(records)
    files = {"monitor": made.snapshot()}

    def figures():
        return {
            "tallies": made.tallies(),
            "key_tallies": made.key_tallies(),
            "counts": made.counts(),
            "alerts": made.alerts(),
            "model_sets": [made.model_set(key) for key in (None, *KEYS)],
        }

    assert any(each.is_firing for each in made.alerts().values())
    assert any(each.keys for each in made.alerts().values())
    assert len(made.champions()) == 2
    probes = [forecast(f"probe {n}", 4_000 + n, 50.0) for n in range(4)]
    answers = {"stored": figures(), "probes": probes, "labels": labels}
    answers["first"] = Monitor.restore(files["monitor"]).process(probes)
    made.process(labels)
    answers["after_labels"] = figures()
    answers["late"] = [forecast(f"early {n}", 4_040 + n, 50.0) for n in range(3)]
    return files, answers


def state_topic():
    """A task on a real broker, given up in the middle of a draft."""
    import kafka
    import pandas as pd
    import skops.io
    from sklearn.linear_model import Ridge

    from streamconf_connectors.hosting import dump_learner, dump_linear
    from streamconf_connectors.kafka.client import Edge, Partition, connect
    from streamconf_connectors.service import pieces
    from streamconf_connectors.service.config import load_config
    from streamconf_connectors.service.control import Control, Piece, Publication
    from streamconf_connectors.service.fields import parsers
    from streamconf_connectors.service.inbox import Feed, merge
    from streamconf_connectors.service.intake import Intake
    from streamconf_connectors.service.task import SOURCE_ROLES, Task
    from streamconf_connectors.service.topics import prepare_topics

    os.environ["STREAMCONF_SIGNING_KEY"], pieces.PIECE_BYTES = SIGNING_KEY, 4_000
    files = {"linear": dump_linear(5, {"x": 2}), "learner": dump_learner(RunningMean())}
    folder = Path(tempfile.mkdtemp())
    for name, data in files.items():
        (folder / name).write_bytes(data)
    flags = {"name": SERVICE, "bootstrap_servers": sys.argv[1], "create_inputs": 1}
    flags["models"] = {name: str(folder / name) for name in files}
    config = load_config(flags | SERVICE_SETTINGS, None)
    cluster = connect(config.kafka)
    topics = prepare_topics(cluster, config.service)
    producer = kafka.KafkaProducer(bootstrap_servers=sys.argv[1])

    def messages(role):
        partition = Partition(f"{SERVICE}.{role}", 0)
        [start], [end] = (cluster.offsets([partition], e).values() for e in (Edge.START, Edge.END))
        reader, found = cluster.reader({partition: start}), []
        while reader.position(partition) < end:
            for batch in reader.poll(0.1).values():
                found += zip(batch.keys, batch.values, strict=True)
        reader.close()
        return found

    task, intake = Task(cluster, config, topics, 0), Intake(cluster, config.service)
    feeds = [
        Feed(source, parsers(config.fields)[role], 0)
        for role, source in zip(SOURCE_ROLES, task.sources, strict=True)
    ]

    def step(*records):
        for role, each in records:
            value = each if isinstance(each, bytes) else msgspec.json.encode(each)
            producer.send(f"{SERVICE}.{role}", value, getattr(each, "key", "").encode() or None)
        producer.flush()
        ends = cluster.offsets(task.sources, Edge.END)
        while any(not each.position == each.end == ends[each.source] for each in feeds):
            intake.fetch(feeds, 0.05)
        task.step(merge(feeds))

    random, labels = np.random.default_rng(4), []

    def forecast(id_, number):
        x = round(random.uniform(0, 10), 2)
        key, time = ["JFK", "LGA"][number % 2], START + number * MINUTE
        return Prediction(id_, 2 * x - 10, key, time, features={"x": x})

    def traffic(start, stop):
        for n in range(start, stop):
            yield "predictions", (prediction := forecast(n, n))
            actual = round(2 * prediction.features["x"] + random.normal(5, 1 + n % 2), 3)
            labels.append(Label(n, actual, START + (n + 60) * MINUTE))
            if n >= 60:
                yield "labels", labels.pop(0)

    ridge = skops.io.dumps(Ridge().fit(pd.DataFrame({"x": [0, 10]}), [20, 40]))
    file = {"file": np.frombuffer(ridge, np.uint8)}
    publication = snapshots.pack("Publication", Publication("ridge 1", "ridge"), file)
    step(("control", Control(piece=Piece(0, 1, publication))))
    step(*traffic(0, 900))
    task.finish()
    step(*traffic(900, 920), ("predictions", b"not JSON"), ("predictions", forecast(919, 919)))
    step(*traffic(920, 960))
    assert task._log.start_draft(task._progress, task._engine)
    step(*traffic(960, 970))
    step(*traffic(970, 980))
    roles = (*SOURCE_ROLES, "intervals", "state")
    stored = {role: messages(role) for role in roles}
    keys = [key for key, _ in stored["state"]]
    assert keys[0] == b"checkpoint"
    assert b"draft-more" in keys
    assert b"draft-end" not in keys
    as_text = {
        role: [[key and key.decode(), b64encode(value).decode()] for key, value in found]
        for role, found in stored.items()
    }
    files["topics.json"] = json.dumps(as_text)

    def figures():
        reading = task.reading(0)
        return {
            "tallies": reading.tallies,
            "counts": reading.counts,
            "model_set": reading.model_set,
        }

    answers = {"stored": figures(), "labels": labels}
    step(*(("labels", each) for each in labels))
    answers["after_labels"] = figures()
    answers["learner"] = vars(task._engine.host._candidates["learner"].model.regressor).copy()
    answers["probes"] = [forecast(f"probe {n}", 1_100 + n) for n in range(2)]
    step(*(("predictions", each) for each in answers["probes"]))
    answers["first"] = [json.loads(value) for _, value in messages("intervals")[-2:]]
    return files, answers


def spark():
    random, rows = np.random.default_rng(5), []
    for n in range(1_206):
        truth, key = random.normal(50, 10), {"site": ["a|b", "JFK", "é"][n % 3], "size": n % 2 * 5}
        row = {"id": n, "at": START + n * MINUTE, "is_label": False, **key}
        rows.append(row | {"a": truth + 30, "b": truth})
        actual = truth + random.normal(0, 1 + n % 6)
        rows.append(row | {"at": row["at"] + 30 * MINUTE + 1, "is_label": True, "y": actual})
    cut = START + 1_200 * MINUTE
    later = [each for each in rows if each["at"] >= cut]
    # These are repeats only if the first prediction is remembered, and the last label was matched.
    later += [rows[0] | {"at": cut}, rows[2_399] | {"at": cut + 99 * MINUTE}]
    folder = Path(tempfile.mkdtemp())
    run_spark(folder, "1.json", [each for each in rows if each["at"] < cut])
    stored = (each for each in (folder / "checkpoint").rglob("*") if each.is_file())
    files = {str(each.relative_to(folder)): each.read_bytes() for each in stored}
    # Spark's own checksums would refuse the list of input files once that names another folder.
    sources = "checkpoint/sources/"
    files = {
        name: data
        for name, data in files.items()
        if not name.endswith(".crc") or sources not in name
    }
    for name in files:
        if name.startswith(sources):
            files[name] = files[name].replace(bytes(folder), b"FOLDER")
    first, rejected = run_spark(folder, "2.json", later)
    assert {each["shard"] for each in first} == {0, 1}
    return files, {"later": later, "first": first, "rejected": rejected}


def write(make):
    files, answers = make()
    files["answers.json"] = json.dumps(msgspec.to_builtins(answers))
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    with (HERE / "version_1" / f"{make.__name__}.zip").open("xb") as file:
        file.write(packed.getvalue())


if __name__ == "__main__":
    assert snapshots.FORMAT_VERSION == 1
    for make in (calibrators, river, monitor, state_topic, spark):
        if make.__name__ in sys.argv[2:] or not sys.argv[2:]:
            write(make)
