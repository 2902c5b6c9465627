"""A case through each interface. A driver takes the case and a way to get fixtures."""

import base64
import csv
import json
import math
from datetime import datetime
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from harness import eventually
from streamconf import Label, Monitor
from streamconf.monitor import Alert, IntervalRecord, ModelSet, Rejection
from streamconf_connectors.cli import app


class Interval(NamedTuple):
    id: str
    key: str | None
    time: float
    model: str
    prediction: float
    basis: str
    bounds: list
    """Lower and upper, for each level in turn."""


class Outcome(NamedTuple):
    intervals: list
    rejections: list
    alerts: list
    model_sets: list


def library(case, _fixture):
    outputs = Monitor(**case.settings).process(case.records())

    def of(kind):
        return [json.loads(msgspec.json.encode(each)) for each in outputs if type(each) is kind]

    rejections = [
        (each.record.id, "label" if isinstance(each.record, Label) else "row", each.reason)
        for each in outputs
        if isinstance(each, Rejection)
    ]
    return _outcome(case, of(IntervalRecord), rejections, of(Alert), of(ModelSet))


def kafka(case, fixture):
    service, records = fixture("service"), case.records()
    service.create()
    service.send("predictions", [each for each in records if not isinstance(each, Label)])
    service.send("labels", [each for each in records if isinstance(each, Label)])
    worker = service.start(*_flags(case.settings))
    eventually(lambda: worker.total("predictions_total"))
    worker.wait_for("consumer_lag", 0)
    rejections = [
        (
            json.loads(base64.b64decode(each["original"]))["id"],
            "label" if each["topic"] == service.topic("labels") else "row",
            each["reason"],
        )
        for each in service.read("rejected")
    ]
    intervals, *notices = map(service.read, ("intervals", "alerts", "model-sets"))
    return _outcome(case, intervals, rejections, *notices)


def replay(case, fixture):
    out, (table, columns) = fixture("tmp_path"), _as_table(case)
    pq.write_table(table, out / "log.parquet")
    arguments = ["replay", out / "log.parquet", "--out", out, *_flags(columns | case.settings)]
    app(list(map(str, arguments)), standalone_mode=False)

    def read(name):
        return list(map(json.loads, (out / f"{name}.jsonl").read_bytes().splitlines()))

    with (out / "intervals.csv").open(encoding="utf-8") as file:
        intervals = [row | {"key": row["key"] or None} for row in csv.DictReader(file)]
    rejections = [(r["original"]["id"], r["rejected"], r["reason"]) for r in read("rejected")]
    return _outcome(case, intervals, rejections, read("alerts"), read("model_sets"))


def spark(case, fixture):
    from streamconf_connectors import spark as job

    table, columns = _as_table(case)
    frame = fixture("spark").createDataFrame(table)
    results = job.monitor(frame, order="line", **columns, **case.settings).persist()
    intervals, rejected, *notices = (
        view(results).toArrow().sort_by("sequence").to_pylist(maps_as_pydicts="strict")
        for view in (job.intervals, job.rejections, job.alerts, job.model_sets)
    )
    rejections = [(each["id"], each["rejected"], each["reason"]) for each in rejected]
    return _outcome(case, intervals, rejections, *notices)


def _as_table(case):
    """The log, and the keywords that name its columns."""
    rows, first = case.rows, case.rows[0]
    cells = {name: [getattr(row, name) for row in rows] for name in ("id", "actual")}
    for name in ("time", "label_time"):
        cells[name] = pa.array([getattr(row, name) for row in rows], pa.timestamp("ms", "UTC"))
    if first.scale:
        cells["scale"] = [row.scale for row in rows]
    columns = {name: name for name in cells} | {"prediction": list(first.predictions)}
    cells |= {model: [row.predictions[model] for row in rows] for model in first.predictions}
    for name in ("key", "quantiles", "served"):
        if size := max(len(getattr(row, name) or ()) for row in rows):
            names = [f"{name} {n}" for n in range(size)]
            values = [getattr(row, name) or [None] * size for row in rows]
            cells |= zip(names, zip(*values, strict=True), strict=True)
            columns[name] = names if name == "key" else tuple(names)
    return pa.table(cells | {"line": range(len(rows))}), columns


def _flags(keywords):
    """A list repeats its flag, and a tuple follows one flag."""
    for name, value in keywords.items():
        for each in value if isinstance(value, list) else [value]:
            yield "--" + name.replace("_", "-")
            yield from each if isinstance(each, tuple) else [each]


def _outcome(case, intervals, rejections, alerts, model_sets):
    return Outcome(
        [_interval(each, case.settings["confidence_level"]) for each in intervals],
        sorted(rejections),
        list(map(_notice, alerts)),
        list(map(_notice, model_sets)),
    )


def _interval(fields, levels):
    """From a record, in which no bound is null, or from a table's row."""
    bands = fields.get("bands", [fields])
    if len(bands) < len(levels):
        bands = [{side: fields[f"{side}_{at}"] for side in ("lower", "upper")} for at in levels]
    assert (fields["lower"], fields["upper"]) == (bands[0]["lower"], bands[0]["upper"])
    bounds = [
        unbounded if band[side] is None else float(band[side])
        for band in bands
        for side, unbounded in (("lower", -math.inf), ("upper", math.inf))
    ]
    id_, key, time, model, prediction, basis = map(fields.get, Interval._fields[:-1])
    return Interval(id_, key, _seconds(time), model, float(prediction), basis, bounds)


def _notice(fields):
    """Without what JSON leaves out, and what says where in one interface it came from."""
    return {
        name: _seconds(value) if name in ("time", "since") else value
        for name, value in fields.items()
        if value is not None
        and value is not False
        and name not in ("row", "id", "shard", "sequence")
    }


def _seconds(time):
    return datetime.fromisoformat(str(time)).timestamp()
