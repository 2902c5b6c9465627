"""Labels as they really come, and wrong clocks, through a real worker."""

import numpy as np
import pytest

from harness import eventually

START, MINUTE, DAY, YEAR_2099 = 1_700_000_000_000, 60_000, 86_400_000, 4_070_908_800_000
SPLIT = "--method", "split", "--window", 50


def drain(service, predictions, labels, *options):
    service.create()
    service.send("predictions", predictions)
    service.send("labels", labels)
    worker = service.start(*options)
    worker.wait_for("predictions_total", len(predictions))
    worker.wait_for("consumer_lag", 0)
    return worker


def stream(count, step=MINUTE, delay=5):
    """Each label is further off than the last, so an interval shows which were known to it."""
    predictions = [{"id": n, "prediction": 0, "time": START + n * step} for n in range(count)]
    labels = [{"id": n, "actual": n + 1, "time": START + (n + delay) * step} for n in range(count)]
    return predictions, labels


def labels_known(service):
    """To each prediction of `stream`, once a window is full: its bound is the 46th of 50."""
    return np.array([(each["upper"] or np.nan) + 4 for each in service.read("intervals")])


def label_alerts(service):
    return [each for each in service.read("alerts") if each["alert"].startswith("labels_")]


def test_quarterly_forecasts_a_year_ahead_are_all_scored_under_own_field_names(service):
    quarters = [f"{2000 + n // 4}-{1 + n % 4 * 3:02}-01" for n in range(24)]
    forecasts = [
        {"shop": shop, "time": cutoff, "about": quarters[n + horizon], "prediction": 0}
        for n, cutoff in enumerate(quarters[:-4])
        for horizon in (1, 4)
        for shop in range(50)
    ]
    rng = np.random.default_rng(0)
    actuals = [
        {"store": str(shop), "quarter": quarter, "actual": rng.normal()}
        for quarter in quarters
        for shop in range(50)
    ]
    fields = ["--key-field", "shop", "--target-time-field", "about"]
    fields += ["--label-key-field", "store", "--label-target-time-field", "quarter"]
    worker = drain(service, forecasts, actuals, *fields)
    assert worker.total("labels_total") == len(forecasts)
    assert worker.total("misdated_records_total") == worker.total("rejected_total") == 0
    assert not label_alerts(service)
    last = service.read("intervals")[-1]
    assert (last["id"], last["key"], last["horizon"]) == (None, "49", "P12M")
    assert last["target_time"] == "2005-10-01T00:00:00Z"


def test_calibration_goes_on_with_labels_later_than_the_cap_holds(service):
    predictions, labels = stream(6_000, delay=1_010)
    worker = drain(service, predictions, labels, *SPLIT, "--max-waiting", 1_000)
    scored, unsampled = worker.total("labels_total"), worker.total("unsampled_labels_total")
    assert scored > 3_000
    assert scored + unsampled == len(labels)
    assert worker.total("unsampled_predictions_total") == unsampled > 0
    assert not label_alerts(service)


def test_a_correction_counts_and_survives_a_kill_and_no_counter_falls(service):
    predictions = [{"id": n, "prediction": 10, "time": n} for n in range(60)]
    labels = [{"id": n, "actual": 11 if n < 50 else 0, "time": 100} for n in range(60)]
    for each in predictions:
        each["served"] = [5, 15]
    worker = drain(service, predictions, labels, *SPLIT)
    assert worker.total("misses_total") == 10
    service.send("labels", [{"id": n, "actual": 11} for n in range(49, 60)])
    worker.wait_for("corrected_labels_total", 10)
    assert worker.total("misses_total") == worker.total("retracted_misses_total") == 10
    worker.process.kill()
    service.send("predictions", [{"id": "next", "prediction": 10}])
    worker = service.start(*SPLIT)
    worker.wait_for("predictions_total", 61)
    assert (worker.total("labels_total"), worker.total("misses_total")) == (60, 0)
    assert service.read("intervals")[-1]["upper"] == 11
    assert [each["reason"] for each in service.read("rejected")] == ["repeated_label"]


def test_predictions_dated_2099_neither_expire_others_nor_stop_the_clock(service):
    predictions, labels = stream(6_000, step=5 * MINUTE)
    for each in predictions[1_000:1_008]:
        each["time"] = YEAR_2099
    worker = drain(service, predictions, labels[:2_100], "--max-wait", "7d")
    assert worker.total("labels_total") == 2_100
    assert worker.total("wrong_times_total") == worker.total("misdated_records_total") == 8
    fired = {each["alert"] for each in service.read("alerts") if each["state"] == "firing"}
    assert {"times_wrong", "labels_stopped"} <= fired


def test_runs_dated_a_day_ahead_leave_a_backlog_as_it_was(service):
    predictions, labels = stream(9_000)
    for each in labels[2_000:2_005] + predictions[4_000:4_005] + labels[6_000:7_000]:
        each["time"] += DAY
    worker = drain(service, predictions, labels, *SPLIT)
    lacking = (np.arange(9_000) - 5 - labels_known(service))[100:]
    assert set(lacking) == {0, 1}
    assert not lacking[:1_900].any()
    assert not lacking[7_000:].any()
    assert worker.total("misdated_records_total", topic=service.topic("labels")) == 1_005
    eventually(lambda: worker.log.count("times that are out of line") == 2)


@pytest.mark.parametrize(
    ("spell_prediction", "spell_label", "options"),
    [
        (str, lambda time: time // 1_000, ()),
        (lambda time: time * 10**6, lambda time: str(time * 1_000), ()),
        (lambda time: time - START, lambda time: (time - START) // 1_000, ("ms", "s")),
    ],
)
def test_units_of_time(service, spell_prediction, spell_label, options):
    predictions, labels = stream(200, step=DAY // 4)
    for records, spell in ((predictions, spell_prediction), (labels, spell_label)):
        for each in records:
            each["time"] = spell(each["time"])
    flags = ("--time-unit", options[0], "--label-time-unit", options[1]) if options else ()
    drain(service, predictions, labels, *SPLIT, *flags)
    assert labels_known(service)[60:].tolist() == list(range(55, 195))
    day = "1970-01-21T00:00:00Z" if options else "2023-12-04T22:13:20Z"
    assert service.read("intervals")[80]["time"] == day
