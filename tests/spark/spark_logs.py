"""A log with drift, ties and late labels, and the results of replay and of Spark in one form."""

import json
import sys
from datetime import datetime

import numpy as np
import pandas as pd
import pytest

from streamconf_connectors.cli import main
from streamconf_connectors.spark import alerts, intervals, model_sets, rejections

_TIMES = ("time", "since", "target_time")
MODELS = ["model v1.2", "it's `new`"]
COLUMNS = {
    "id": "order id",
    "time": "made.at",
    "label_time": "known at",
    "prediction": MODELS,
    "actual": "y",
    "key": ["région", "size"],
    "scale": "spread",
}
SETTINGS = {"confidence_level": [0.9, 0.5], "window": 100, "model_window": 200}


def sales_log(rows=3000):
    """Three rows a minute. Halfway, the errors grow and the first model goes wrong."""
    random, number = np.random.default_rng(0), np.arange(rows)
    is_late, truth = number > rows // 2, random.normal(50, 10, rows)
    made = pd.Timestamp("2024-03-09T20:00:00.125") + pd.to_timedelta(number // 3, "min")
    log = pd.DataFrame(
        {
            "order id": number + 1,
            "made.at": made,
            "known at": made + pd.to_timedelta(random.integers(0, 30, rows), "min"),
            "région": random.choice(np.array(["a|b", "c\\", "é", None]), rows),
            "size": random.integers(1, 3, rows),
            MODELS[0]: truth + 12 * is_late,
            MODELS[1]: truth + random.normal(0, 2, rows),
            "spread": random.uniform(1, 2, rows),
            "y": truth + random.normal(0, 1 + 5 * is_late),
        }
    )
    log.loc[::17, "y"] = log.loc[5::23, MODELS[0]] = None
    log.loc[100, "y"] = np.inf
    return log


def replayed(log, folder, **options):
    """What `streamconf replay` writes for the same arguments."""
    folder.mkdir(exist_ok=True)
    log.to_parquet(folder / "log.parquet")
    arguments = ["streamconf", "replay", folder / "log.parquet", "--out", folder, "--verbatim"]
    for name, value in options.items():
        flag = "--" + name.replace("_", "-")
        for each in value if isinstance(value, list) else [value]:
            arguments += [flag, *each] if isinstance(each, tuple) else [flag, each]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", list(map(str, arguments)))
        with pytest.raises(SystemExit) as stop:
            main()
    assert not stop.value.code

    def records(name):
        for line in (folder / f"{name}.jsonl").read_bytes().splitlines():
            record = json.loads(line)
            id_ = log[options["id"]].iloc[record.pop("row") - 1]
            yield _plain(record | {"id": "" if pd.isna(id_) else str(id_)})

    answers = pd.read_csv(folder / "intervals.csv", dtype=object)
    for name in answers.filter(regex="prediction|lower|upper"):
        answers[name] = answers[name].map(float)
    return _comparable(
        map(_plain, answers.drop(columns="actual").to_dict("records")),
        *map(records, ("alerts", "model_sets", "rejected")),
    )


def collected(results):
    views = (intervals, alerts, model_sets, rejections)
    return _comparable(*(records_of(view(results)) for view in views))


def records_of(view):
    return list(map(_plain, view.toArrow().sort_by("sequence").to_pylist(maps_as_pydicts="strict")))


def _comparable(answers, alerts, sets, rejected):
    return {
        "intervals": list(answers),
        "alerts": list(alerts),
        "model_sets": list(sets),
        "rejections": sorted((each["id"], each["reason"], each["rejected"]) for each in rejected),
    }


def _plain(record):
    """Without the fields that JSON leaves out, and those that only Spark has."""
    return {
        name: datetime.fromisoformat(str(value)).timestamp() if name in _TIMES else value
        for name, value in record.items()
        if pd.isna(value) is not True and value is not False and name not in ("shard", "sequence")
    }
