"""Labels as they really come: by moment, corrected, very late, and with wrong times."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

import brute_force
from streamconf import Alert, Events, IntervalRecord, Label, Monitor, Prediction, Rejection
from streamconf.times import DAY, HOUR, NO_TIME, arrival_position, epoch_millis, horizon_text

NOISE = np.random.default_rng(0).normal(size=9_000)
START, FAR_OFF = epoch_millis("2030-01-01"), epoch_millis("2099-01-01")


def of_kind(kind, outputs):
    return [each for each in outputs if isinstance(each, kind)]


def fired(outputs):
    return [each.alert for each in of_kind(Alert, outputs) if each.state == "firing"]


def panel(days=120, keys=5, horizons=4, wrong=0.0, seed=0):
    """Each day's actuals, then its forecasts. Wrong actuals are corrected two days later."""
    rng, records = np.random.default_rng(seed), []
    actuals = rng.normal(100, 10, (days + horizons + 1, keys)).round(1)
    is_wrong = rng.random(actuals.shape) < wrong
    for day in range(days + horizons + 3):
        for key in range(keys):
            if 0 < day < len(actuals):
                first = 0.0 if is_wrong[day, key] else actuals[day, key]
                records.append(Label(actual=first, key=key, target_time=START + day * DAY))
            if 2 < day < len(actuals) + 2 and is_wrong[day - 2, key]:
                moment = START + (day - 2) * DAY
                records.append(Label(actual=actuals[day - 2, key], key=key, target_time=moment))
        for key in range(keys if day < days else 0):
            for target in range(day + 1, day + horizons + 1):
                times = {"time": START + day * DAY, "target_time": START + target * DAY}
                records.append(Prediction(prediction=100.0 + target % 3, key=key, **times))
    return records, actuals


def final_actual(actuals, interval):
    return actuals[(epoch_millis(interval.target_time) - START) // DAY, int(interval.key)]


@pytest.mark.parametrize("wrong", [0, 0.2])
def test_labels_by_moment_equal_brute_force(wrong):
    records, slow = panel(wrong=wrong)[0], brute_force.KeyedSplit(0.9, 50)
    expected = [
        slow.predict(number, each.key, each.prediction, (each.key, each.target_time))
        if isinstance(each, Prediction)
        else slow.label((each.key, each.target_time), each.actual)
        for number, each in enumerate(records)
    ]
    outputs = Monitor(method="split", window=50).process(records)
    found = [(each.lower, each.upper, each.basis) for each in of_kind(IntervalRecord, outputs)]
    assert found == list(filter(None, expected))


@pytest.mark.parametrize("method", ["adaptive", "split", "aci"])
@pytest.mark.parametrize("wrong", [0.005, 0.03, 0.2, 1.0])
def test_tallies_are_those_of_the_final_values(method, wrong):
    (records, actuals), monitor = panel(600, wrong=wrong), Monitor(method=method)
    outputs = monitor.process(records)
    intervals = of_kind(IntervalRecord, outputs)
    lower, upper = np.array([(each.lower, each.upper) for each in intervals]).T
    final = np.array([final_actual(actuals, each) for each in intervals])
    outside, [tally] = np.maximum(np.maximum(lower - final, final - upper), 0), monitor.tallies()
    assert (tally.labels, tally.missed_below) == (len(intervals), np.sum(final < lower))
    assert tally.coverage == pytest.approx(np.mean(outside == 0))
    scores = upper - lower + 20 * outside
    assert tally.mean_score == pytest.approx(scores[np.isfinite(scores)].mean())
    labels = len(records) - len(intervals)
    assert monitor.counts().corrected_labels == labels - actuals[1:].size
    assert np.mean(outside[6_000:] == 0) == pytest.approx(0.9, abs=0.025)
    assert np.median((upper - lower)[6_000:]) < 1.15 * 2 * 1.645 * 10
    # Until the first correction, nothing says that a stream's labels are all provisional.
    assert set(fired(outputs[3_000 if wrong == 1 else 0 :])) <= {"over_coverage"}
    assert of_kind(Rejection, outputs) == []


@pytest.mark.parametrize("seed", range(3))
def test_one_actual_is_one_piece_of_evidence_however_many_horizons_it_answers(seed):
    records, actuals = panel(300, horizons=28, seed=seed)
    assert fired(Monitor(method="split").process(records)) == []
    outputs = Monitor().process(records)
    alerts = [each for each in of_kind(Alert, outputs) if each.state == "firing"]
    assert len(alerts) <= 1
    for alert in alerts:  # the default method can dip while it learns, and then the alert is true
        covered = [
            each.lower <= final_actual(actuals, each) <= each.upper
            for each in of_kind(IntervalRecord, outputs)
            if timedelta(0) <= alert.time - each.target_time < timedelta(days=30)
        ]
        assert alert.alert == "under_coverage"
        assert np.mean(covered) < 0.83
    for label in of_kind(Label, records)[1_000:]:
        label.actual = 100 + 3 * (label.actual - 100)
    assert "error_growth" in fired(Monitor().process(records))


def test_an_absurd_label_that_is_corrected_leaves_no_trace_in_the_tallies():
    clean, corrected = Monitor(0.5, "split"), Monitor(0.5, "split")
    for monitor, labels in ((clean, [2.0]), (corrected, [1e38, 2.0])):
        monitor.process(Prediction(n, 0.0, actual=n / 7) for n in range(10))
        monitor.process([Prediction("a", 0.0), *(Label("a", each) for each in labels)])
    assert corrected.tallies()[0].mean_score == pytest.approx(clean.tallies()[0].mean_score)


def test_what_can_no_longer_be_corrected_is_rejected():
    monitor = Monitor(max_waiting=4)
    monitor.process(Prediction(n, 0.0, predictions={"b": 1.0}, actual=1.0) for n in range(4))
    outputs = monitor.process([Label(0, 2.0), Label(3, 1.0), Label(3, 2.0)])
    assert [each.reason for each in outputs] == ["late_label", "repeated_label"]
    assert monitor.counts().corrected_labels == 1


def test_a_forecast_needs_no_id_and_reports_its_horizon():
    forecast = Prediction(prediction=1.0, key="a", time="2030-01-31", target_time="2030-04-30")
    monitor, moment = Monitor(), datetime(2030, 4, 30, tzinfo=UTC)
    first, repeat = monitor.process([Label(None, 2.0, None, "a", moment), forecast, forecast])
    assert (first.id, first.target_time, first.horizon) == (None, moment, "P3M")
    assert (repeat.reason, monitor.tallies()[0].labels) == ("repeated_prediction", 1)
    outputs = monitor.process([Label(actual=1.0, key="a"), Label(key="a", target_time=moment)])
    assert [each.reason for each in outputs] == ["bad_id", "missing_field"]
    assert horizon_text(START, START - 90 * 60_000) == "-PT90M"
    berlin = map(epoch_millis, ("2030-03-01T00:00+01:00", "2030-04-01T00:00+02:00"))
    assert horizon_text(*berlin) == "P1M"


def test_columns_join_by_moment_as_records_do():
    records, by_record, by_column = panel(wrong=0.2)[0], Monitor(), Monitor()
    names = ("time", "target_time", "key", "actual", "prediction")
    columns = {name: [getattr(each, name, None) for each in records] for name in names}
    is_label, named = [type(each) is Label for each in records], columns.pop("prediction")
    by_column.run(Events.from_columns(is_label=is_label, predictions={"default": named}, **columns))
    by_record.process(records)
    assert by_column.snapshot() == by_record.snapshot()


@pytest.mark.parametrize(("shift", "alerts"), [(-400 * DAY, []), (HOUR, ["labels_unmatched"])])
def test_past_actuals_are_normal_and_those_of_another_time_zone_are_not(shift, alerts):
    records = panel(100, keys=10)[0]
    labels = [Label(None, 1.0, None, each.key, each.target_time + shift) for each in records[::3]]
    monitor = Monitor()
    monitor.process(records)
    assert fired(monitor.process(labels)) == alerts


def test_an_actual_reaches_forecasts_made_at_its_moment_but_none_for_it():
    events = {  # time, target time, is a label
        "made later for that moment": (12, 10, False),
        "made then for then": (10, 10, False),
        "the actual, dated too early": (3, 10, True),
        "made then for later": (10, 11, False),
        "a label by id": (10, NO_TIME, True),
        "its revision": (11, 10, True),
    }
    positions = arrival_position(*np.array(list(events.values())).T)
    assert positions.tolist() == [arrival_position(*each) for each in events.values()]
    assert np.sign(np.diff(positions)).tolist() == [0, 1, 1, 1, 1]


def late_events(start, stop, delay, errors, has_label=None):
    """Prediction i is followed by the label of i - delay[i - delay]."""
    numbers = np.arange(len(errors))
    due = numbers + delay
    labelled = np.flatnonzero(
        (due >= start) & (due < stop) & (True if has_label is None else has_label)
    )
    rows = np.concatenate([numbers[start:stop], labelled])
    order = np.argsort(np.concatenate([numbers[start:stop], due[labelled]]), kind="stable")
    is_label = order >= stop - start
    actual = np.where(is_label, errors[rows[order]], np.nan)
    return Events.from_columns(
        row=rows[order], is_label=is_label, predictions={"m": 0}, actual=actual
    )


@pytest.mark.parametrize("times_the_cap", [1.01, 10])
def test_calibration_goes_on_when_labels_are_later_than_the_cap_holds(times_the_cap):
    errors, monitor = np.random.default_rng(0).normal(size=600_000), Monitor(max_waiting=2_000)
    sizes, notices, delay = [], [], int(2_000 * times_the_cap)
    for start in range(0, len(errors), 100_000):
        notices += monitor.run(late_events(start, start + 100_000, delay, errors)).notices
        sizes.append(len(monitor.snapshot()))
    [tally], counts = monitor.tallies(), monitor.counts()
    assert 1 - (tally.missed_below + tally.missed_above) / tally.bounded_labels == pytest.approx(
        0.9, abs=0.01
    )
    assert tally.labels > 0.8 * (len(errors) - delay) / times_the_cap
    assert tally.labels + counts.unsampled_labels == pytest.approx(len(errors) - delay, rel=0.01)
    assert (notices, counts.rejected) == ([], {})
    assert sizes[-1] == pytest.approx(sizes[1], rel=0.03)


def test_the_sample_does_not_favour_labels_that_come_soon():
    rng, monitor = np.random.default_rng(0), Monitor(method="split", max_waiting=1_000)
    is_slow = rng.random(400_000) < 0.5
    delay, errors = np.where(is_slow, 20_000, 5), np.where(is_slow, 2.0, 1.0)
    monitor.run(late_events(0, 200_000, delay, errors))
    pairs = monitor.run(late_events(200_000, 400_000, delay, errors)).pairs
    assert np.mean(pairs["actual"] == 2) == pytest.approx(0.5, abs=0.03)


def test_predictions_that_never_get_a_label_do_not_crowd_out_the_rest():
    rng, monitor = np.random.default_rng(0), Monitor(max_waiting=1_000)
    has_label = rng.random(200_000) < 0.5
    monitor.run(late_events(0, 200_100, 100, np.zeros(200_100), np.pad(has_label, (0, 100))))
    assert monitor.tallies()[0].labels == has_label.sum()


def test_labels_with_wrong_ids_are_noticed_in_a_sample_too_and_the_sample_ends():
    errors, monitor = np.zeros(200_000), Monitor(max_waiting=2_000)
    monitor.run(late_events(0, 100_000, 20_000, errors))
    outputs = monitor.process(Label(f"stray {n}", 0.0) for n in range(10_000))
    assert fired(outputs) == ["labels_unmatched"]
    delay = np.where(np.arange(len(errors)) < 100_000, 20_000, 10)
    monitor.run(late_events(100_000, 150_000, delay, errors))
    assert len(monitor.run(late_events(150_000, 200_000, delay, errors)).pairs) == 50_000


def test_nothing_expires_by_default():
    monitor, months = Monitor(), [START + 30 * DAY * month for month in range(120)]
    outputs = monitor.process(
        record
        for month, moment in enumerate(months)
        for shop in range(20)
        for record in [Prediction(f"{shop}/{month}", 0.0, shop, moment)]
        + [Label(f"{shop}/{month - 24}", shop % 3, moment)] * (month >= 24)
    )
    assert (monitor.tallies()[0].labels, monitor.counts().wrong_times) == (96 * 20, 0)
    assert not {"labels_stopped", "labels_unmatched", "times_wrong"} & set(fired(outputs))


def minutely(start, stop, labels_until=math.inf):
    for minute in range(start, stop):
        yield Prediction(minute, 0.0, time=START + minute * 60_000)
        if 30 <= minute < labels_until:
            yield Label(minute - 30, NOISE[minute], START + minute * 60_000)


@pytest.mark.parametrize("run", [1, 8, 1_000])
@pytest.mark.parametrize("wrong", [FAR_OFF, START + 5 * DAY, 10**6])
@pytest.mark.parametrize("at", [0, 2_000])
def test_a_run_of_wrong_times_changes_nothing_else(run, wrong, at):
    clean, monitor = Monitor(max_wait="2h"), Monitor(max_wait="2h")
    odd = [Prediction(f"odd {n}", 0.0, time=wrong + n) for n in range(run)]
    before, after = list(minutely(0, at)), list(minutely(at, 9_000, labels_until=6_000))
    expected, outputs = clean.process(before + after), monitor.process(before + odd + after)
    assert monitor.tallies()[0].labels == clean.tallies()[0].labels == 5_970
    assert monitor.tallies()[0].coverage == pytest.approx(clean.tallies()[0].coverage, abs=0.01)
    assert fired(expected) == ["labels_stopped"]
    assert fired(outputs)[-1] == "labels_stopped"
    assert monitor.counts().waiting_predictions == clean.counts().waiting_predictions
    if at:
        assert monitor.counts().wrong_times == run
        states = [each.state for each in of_kind(Alert, outputs) if each.alert == "times_wrong"]
        assert states == ["firing", "resolved"]


@pytest.mark.parametrize("wrong", [FAR_OFF, 10**6])
def test_wrong_times_are_found_though_real_time_moved_on_meanwhile(wrong):
    monitor, times = Monitor(max_wait="50h"), [START + n * HOUR for n in range(200)]
    times[100:120] = [wrong] * 20
    outputs = monitor.process(Prediction(n, 0.0, time=each) for n, each in enumerate(times))
    assert (fired(outputs)[-1], monitor.counts().wrong_times) == ("times_wrong", 20)
    assert monitor.counts().waiting_predictions < 80


@pytest.mark.parametrize("gap", [DAY, 91 * DAY])
def test_real_gaps_in_time_are_believed(gap):
    monitor = Monitor(max_wait=f"{2 * gap}ms")
    monitor.process(Prediction(n, 0.0, time=START + n // 50 * gap) for n in range(500))
    assert (monitor.counts().waiting_predictions, monitor.counts().wrong_times) == (150, 0)


def test_numbers_and_digits_that_are_no_milliseconds_of_1970():
    now = START // 1_000
    times = [now, float(now), str(now), str(1_000 * now), 1_000 * now]
    outputs = Monitor().process(Prediction(n, 0.0, time=each) for n, each in enumerate(times))
    assert {each.time for each in outputs} == {datetime.fromtimestamp(now, UTC)}
    outputs = Monitor().process(Prediction(n, 0.0, time=n * HOUR) for n in range(1_000))
    assert {each.time.year for each in outputs} == {1970}
