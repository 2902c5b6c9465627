"""The features that a service's intervals learn from."""

import logging

import msgspec
import numpy as np
import pytest

from harness import eventually
from streamconf import Label, Monitor, Prediction, SettingsError
from streamconf.monitor import IntervalRecord, MonitorSettings
from streamconf_connectors.service.config import load_config
from streamconf_connectors.service.features import LONG_ABSENCE, FeatureWatch
from streamconf_connectors.service.shard import Inputs, Shard

PLACE = {"name": "eta", "bootstrap_servers": "unused:1"}


def rainy(count):
    rng = np.random.default_rng(0)
    for n in range(count):
        sky, time = "rain" if rng.random() < 0.3 else "sun", 1_700_000_000_000 + 60_000 * n
        features = {"sky": sky, "size": rng.uniform(), "note": "for a hosted model"}
        yield Prediction(n, 0.0, time=time, features=features)
        yield Label(n, rng.normal(0, 5 if sky == "rain" else 1), time + 1)


def test_a_worker_that_is_killed_goes_on_from_the_features_in_its_journal(service):
    records = list(rainy(600))
    service.create()
    for part, total in ((records[:801], 401), (records[801:], 600)):
        service.send("predictions", [each for each in part if isinstance(each, Prediction)])
        service.send("labels", [each for each in part if isinstance(each, Label)])
        worker = service.start(STREAMCONF_FEATURES="sky, size, colour")
        worker.wait_for("predictions_total", total)
        eventually(lambda worker=worker: "colour" in worker.log)
        worker.process.kill()
    outputs = Monitor(features=["sky", "size"]).process(records)
    expected = [each.upper for each in outputs if isinstance(each, IntervalRecord)]
    assert [each["upper"] or np.inf for each in service.read("intervals")] == expected


@pytest.mark.parametrize(("names", "kept"), [([], None), (["sky", "colour"], ["sky"])])
def test_the_journal_has_only_the_named_features(names, kept):
    settings = load_config(PLACE | ({"features": names} if names else {}), None).monitor
    shard, copy, inputs = Shard.new(settings), Shard.new(settings), Inputs.of(list(rainy(200)), [])
    _, issued = shard.apply(inputs)
    assert all((each.features and list(each.features)) == kept for each in inputs.predictions)
    copy.replay(msgspec.json.decode(msgspec.json.encode(inputs), type=Inputs), issued, False)
    assert copy.monitor.process(rainy(300)) == shard.monitor.process(rainy(300))


def test_a_feature_that_never_came_or_is_long_gone_is_logged(caplog):
    watch = FeatureWatch(MonitorSettings(features=("sky", "Size")))
    bare = Prediction(0, 0.0, features={"sky": None})
    with caplog.at_level(logging.WARNING):
        watch.check([next(rainy(1))])
        watch.check([bare] * (LONG_ABSENCE - 1))
        assert [(each.feature, each.found) for each in caplog.records] == [
            ("Size", "sky, size, note")
        ]
        watch.check([bare])
    assert [each.feature for each in caplog.records] == ["Size", "sky"]


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"features": "a,a"}, "'a' twice"),
        ({"features": "a,"}, "needs a name"),
        ({"features": "y", "actual_field": "features.y"}, "the actual itself"),
    ],
)
def test_features_that_cannot_be_used_are_refused(settings, error):
    with pytest.raises(SettingsError, match=error):
        load_config(PLACE | settings, None)
