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

import streamconf
from harness import eventually
from streamconf import Label, Monitor
from streamconf.monitor import Alert, IntervalRecord, ModelSet, Rejection
from streamconf_connectors.cli import app

_BAND = ("lower", "upper", "basis")


class Interval(NamedTuple):
    id: str | None
    key: str | None
    time: float
    model: str
    prediction: float
    basis: str
    target_time: float | None
    horizon: str | None
    bounds: list
    """Lower and upper, for each level in turn."""
    bases: list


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
    out, (table, actuals, columns) = fixture("tmp_path"), _as_tables(case)
    pq.write_table(table, out / "log.parquet")
    arguments = ["replay", out / "log.parquet", "--out", out, *_flags(columns | case.settings)]
    if actuals:
        pq.write_table(actuals, out / "actuals.parquet")
        arguments += ["--actuals", out / "actuals.parquet"]
    app(list(map(str, arguments)), standalone_mode=False)
    return _saved_outcome(case, out)


def backtest(case, fixture):
    out, (table, actuals, columns) = fixture("tmp_path"), _as_tables(case)
    result = streamconf.backtest(table, actuals, **columns, **case.settings)
    result.save(out)
    saved = _saved_outcome(case, out)
    answers = result.intervals.to_pylist()
    rows = [row for row, is_label in case.arrivals() if not is_label and row.is_answered]
    lines = {id(row): line for line, row in enumerate(case.rows)}
    in_frame = [[answers[lines[id(row)]][side] for side in ("lower", "upper")] for row in rows]
    assert in_frame == [each.bounds[:2] for each in saved.intervals]
    if len(levels := case.settings["confidence_level"]) > 1:
        bases = [[answers[lines[id(row)]][f"basis_{level}"] for level in levels] for row in rows]
        assert bases == [each.bases for each in saved.intervals]
    return saved


def _saved_outcome(case, out):
    def read(name):
        return list(map(json.loads, (out / f"{name}.jsonl").read_bytes().splitlines()))

    with (out / "intervals.csv").open(encoding="utf-8") as file:
        intervals = [
            row | {"key": row["key"] or None, "id": _own_id(case, row)}
            for row in csv.DictReader(file)
        ]
    rejections = [(r["original"]["id"], r["rejected"], r["reason"]) for r in read("rejected")]
    return _outcome(case, intervals, rejections, read("alerts"), read("model_sets"))


def _own_id(case, row):
    """A table without ids is answered with the numbers of its rows."""
    return None if case.actuals else row["id"]


def spark(case, fixture):
    from streamconf_connectors import spark as job

    *tables, columns = _as_tables(case)
    frames = (fixture("spark").createDataFrame(each) for each in tables if each)
    results = job.monitor(*frames, order="line", **columns, **case.settings).persist()
    intervals, rejected, *notices = (
        view(results).toArrow().sort_by("sequence").to_pylist(maps_as_pydicts="strict")
        for view in (job.intervals, job.rejections, job.alerts, job.model_sets)
    )
    rejections = [(each["id"], each["rejected"], each["reason"]) for each in rejected]
    return _outcome(case, intervals, rejections, *notices)


def _as_tables(case):
    """The log, the actuals if they are apart, and the keywords that name their columns."""
    rows, first, actuals = case.rows, case.rows[0], None
    names = ("time", "target_time") if case.actuals else ("id", "actual", "time", "label_time")
    cells = _cells(rows, names)
    if first.scale:
        cells["scale"] = [row.scale for row in rows]
    columns = {name: name for name in cells} | {"prediction": list(first.predictions)}
    cells |= {model: [row.predictions[model] for row in rows] for model in first.predictions}
    cells |= {name: [row.features[name] for row in rows] for name in first.features or ()}
    for name in ("key", "quantiles", "served"):
        if size := max(len(getattr(row, name) or ()) for row in rows):
            names = [f"{name} {n}" for n in range(size)]
            values = [getattr(row, name) or [None] * size for row in rows]
            cells |= zip(names, zip(*values, strict=True), strict=True)
            columns[name] = names if name == "key" else tuple(names)
    if case.actuals:
        names = ["actual", "target_time", *["label_time"] * bool(case.actuals[0].label_time)]
        columns |= {name: name for name in names}
        keys = {"key 0": [each.key[0] for each in case.actuals]}
        actuals = pa.table(_cells(case.actuals, names) | keys | {"line": range(len(case.actuals))})
    return pa.table(cells | {"line": range(len(rows))}), actuals, columns


def _cells(rows, names):
    kinds = {name: pa.timestamp("ms", "UTC") if name.endswith("time") else None for name in names}
    return {name: pa.array([getattr(row, name) for row in rows], kinds[name]) for name in names}


def _flags(keywords):
    """A list repeats its flag, and a tuple follows one flag."""
    for name, value in keywords.items():
        for each in value if isinstance(value, list) else [value]:
            yield "--feature" if name == "features" else "--" + name.replace("_", "-")
            if each is not True:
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
        bands = [{name: fields[f"{name}_{at}"] for name in _BAND} for at in levels]
    assert all(fields[name] == bands[0][name] for name in _BAND)
    bounds = [
        unbounded if band[side] is None else float(band[side])
        for band in bands
        for side, unbounded in (("lower", -math.inf), ("upper", math.inf))
    ]
    id_, key, time, model, prediction, basis, target, horizon = map(
        fields.get, Interval._fields[:-2]
    )
    about = target and _seconds(target), horizon
    bases = [band["basis"] for band in bands]
    return Interval(
        id_, key, _seconds(time), model, float(prediction), basis, *about, bounds, bases
    )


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
