"""The merge of a backlog, against a sort of the true times."""

import json

import numpy as np
import pytest

from streamconf_connectors.kafka.client import Messages, Partition
from streamconf_connectors.service.config import FieldSettings
from streamconf_connectors.service.consumer import PartitionBuffer, merge
from streamconf_connectors.service.decode import decode
from streamconf_connectors.service.fields import parsers

START, MINUTE, DAY, YEAR_2099 = 1_700_000_000_000, 60_000, 86_400_000, 4_070_908_800_000
COUNT, PREDICTIONS, LABELS = 6_000, 0, 1
CLOCKS = {
    "a day ahead": lambda time: time + DAY,
    "a day behind": lambda time: time - DAY,
    "ticking in 1970": lambda time: (time - START) % 10**7,
    "stuck in 1970": lambda time: 0,
    "stuck in 2099": lambda time: YEAR_2099,
}


def as_messages(records, start=0):
    offsets, values = range(start, start + len(records)), [json.dumps(r).encode() for r in records]
    return Messages(offsets, [START] * len(values), [None] * len(values), values)


def merged(topics, seed=0, most_fetched=1_500, is_live=False):
    """Each event's topic and offset in the order merged, and each topic's wrong times."""
    rng, order, wrong = np.random.default_rng(seed), [], np.zeros(2, int)
    by_role = parsers(FieldSettings())
    buffers = [PartitionBuffer(Partition(r, 0), by_role[r], 0) for r in ("predictions", "labels")]
    for buffer, records in zip(buffers, topics, strict=True):
        buffer.end = 0 if is_live else len(records)
    while len(order) < sum(map(len, topics)):
        number = rng.integers(2)
        buffer, size = buffers[number], rng.integers(1, most_fetched)
        if not buffer.is_full and (records := topics[number][buffer.position :][:size]):
            buffer.add(as_messages(records, buffer.position))
            buffer.position += len(records)
        delivery = merge(buffers)
        assert not (is_live and buffer.waiting), "a live record was held back"
        offsets = [iter(each.messages.offsets) for each in delivery.portions]
        order += [(number, next(offsets[number])) for number in delivery.order.tolist()]
        wrong += [each.wrong_times for each in delivery.portions]
    return order, wrong.tolist()


def by_id(times):
    return [
        [{"id": n, "time": time, field: 0} for n, time in enumerate(each)]
        for each, field in zip(times, ("prediction", "actual"), strict=True)
    ]


def by_time(times):
    events = ((time, topic, n) for topic in (0, 1) for n, time in enumerate(times[topic]))
    return [(topic, n) for _, topic, n in sorted(events)]


def labels_known(order):
    """To each prediction."""
    is_label = np.array([topic for topic, _ in order])
    return np.cumsum(is_label)[is_label == 0]


def steady_times(step):
    made = START + np.cumsum(np.random.default_rng(0).integers(step // 2, 3 * step // 2, COUNT))
    return [made.tolist(), (made + 7 * step).tolist()]


def with_run(times, topic, run, clock):
    claimed = [list(each) for each in times]
    claimed[topic][run] = map(CLOCKS[clock], times[topic][run])
    return by_id(claimed)


@pytest.mark.parametrize("seed", range(5))
def test_a_backlog_merges_by_time_with_predictions_first(seed):
    rng = np.random.default_rng(seed)
    times = [np.sort(rng.integers(0, 100, 400)).tolist() for _ in range(2)]
    topics, unreadable = by_id(times), {(n % 2, rng.integers(400)) for n in range(80)}
    for topic, n in unreadable:
        topics[topic][n]["time"] = "unreadable"
    orders = merged(topics, seed, 30)[0], by_time(times)
    found, expected = ([each for each in order if each not in unreadable] for order in orders)
    assert found == expected


@pytest.mark.parametrize("clock", CLOCKS)
@pytest.mark.parametrize("topic", [PREDICTIONS, LABELS])
@pytest.mark.parametrize("place", ["start", "middle", "end"])
@pytest.mark.parametrize(("length", "step"), [(1, 1_000), (5, MINUTE), (1_000, 10 * MINUTE)])
def test_a_run_of_wrong_times_leaks_nothing_and_moves_no_other(clock, topic, place, length, step):
    times, start = steady_times(step), {"start": 0, "middle": 2_500, "end": COUNT - length}[place]
    topics = with_run(times, topic, slice(start, start + length), clock)
    (order, wrong), clean = merged(topics), by_time(times)
    assert order == merged(topics, seed=1, most_fetched=COUNT)[0]
    run = {(topic, n) for n in range(start, start + length)}
    assert [each for each in order if each not in run] == [e for e in clean if e not in run]
    lacking = labels_known(clean) - labels_known(order)
    assert lacking.min() >= 0
    if place == "middle":
        assert (wrong[topic], wrong[1 - topic]) == (length, 0)
        assert lacking.max() <= (3 if "day" in clock else min(length + 1, 100))


@pytest.mark.parametrize("topic", [PREDICTIONS, LABELS])
@pytest.mark.parametrize("clock", ["stuck in 1970", "stuck in 2099", "a day ahead"])
def test_one_producer_of_several_with_a_wrong_clock(topic, clock):
    times = steady_times(1_000)
    topics, wrong = by_id(times), np.random.default_rng(1).random(COUNT) < 0.25
    for n in np.flatnonzero(wrong):
        topics[topic][n]["time"] = CLOCKS[clock](times[topic][n])
    lacking = labels_known(by_time(times)) - labels_known(merged(topics)[0])
    assert 0 <= lacking.min() <= lacking.max() <= 15


@pytest.mark.parametrize("topic", [PREDICTIONS, LABELS])
@pytest.mark.parametrize("flow", ["random", "with nights", "with an outage"])
def test_a_stuck_clock_leaks_nothing_in_an_uneven_flow(topic, flow):
    gaps = np.random.default_rng(0).exponential(MINUTE, COUNT).astype(int) + 1
    if flow != "random":
        gaps[slice(None, None, 700) if flow == "with nights" else 3_100] += DAY // 3
    made = START + np.cumsum(gaps)
    times = [made.tolist(), (made + 7 * MINUTE).tolist()]
    order, _ = merged(with_run(times, topic, slice(2_500, 3_500), "stuck in 2099"))
    assert (labels_known(order) <= labels_known(by_time(times))).all()


@pytest.mark.parametrize("jitter", [500, 5 * MINUTE])
def test_everyday_disorder_leaks_nothing_at_any_fetch_size(jitter):
    rng = np.random.default_rng(0)
    times = [(each + rng.integers(0, jitter, COUNT)).tolist() for each in steady_times(jitter // 9)]
    order, wrong = merged(by_id(times))
    assert (order, wrong) == (merged(by_id(times), 1, COUNT)[0], [0, 0])
    lacking = np.searchsorted(np.sort(times[1]), times[0]) - labels_known(order)
    assert -3 <= lacking.min() <= lacking.max() <= 20


@pytest.mark.parametrize("start", [3, 3_000, COUNT - 3])
def test_a_real_gap_is_merged_exactly(start):
    times = [np.array(each) + 400 * DAY * (np.arange(COUNT) >= start) for each in steady_times(999)]
    times = [each.tolist() for each in times]
    assert merged(by_id(times)) == (by_time(times), [0, 0])


@pytest.mark.parametrize("keys", [300, 11_000])
def test_a_panel_uses_the_actual_for_its_cutoff_except_at_horizon_zero(keys):
    months = ["2024-01-01", "2024-02-01", "2024-03-01", "2024-04-01"]
    forecasts = [
        {"key": key, "time": cutoff, "target_time": target, "prediction": 0}
        for n, cutoff in enumerate(months[:-1])
        for target in months[n : n + 2]
        for key in range(keys)
    ]
    actuals = [
        {"key": k, "target_time": month, "actual": 0} for month in months for k in range(keys)
    ]
    order, wrong = merged([forecasts, actuals], most_fetched=9_000)
    assert labels_known(order).tolist() == np.repeat([0, 1, 1, 2, 2, 3], keys).dot(keys).tolist()
    assert wrong == [0, 0]


def test_horizon_zero_sees_no_actual_of_its_own_wherever_it_stands():
    forecasts = [
        {"key": key, "time": START + day * DAY, "target_time": START + (day + h) * DAY}
        for day in range(3)
        for h in (1, 0)
        for key in range(2_500)
    ]
    actuals = [{"key": 0, "target_time": START + day * DAY, "actual": 0} for day in range(3)]
    order, _ = merged([[each | {"prediction": 0} for each in forecasts], actuals])
    assert labels_known(order).tolist() == np.repeat([0, 1, 2], 5_000).tolist()


@pytest.mark.parametrize("clock", CLOCKS)
def test_live_records_never_wait_and_wrong_ones_are_counted(clock):
    topics = with_run(steady_times(1_000), LABELS, slice(3_000, 3_200), clock)
    assert merged(topics, most_fetched=50, is_live=True)[1] == [0, 200]


@pytest.mark.parametrize(
    ("time", "unit", "expected"),
    [
        (1799081751, "auto", 1799081751000),
        (1799081751.609, "auto", 1799081751609),
        ("1799081751.609", "auto", 1799081751609),
        ("1799081751609", "auto", 1799081751609),
        (1799081751609123, "auto", 1799081751609),
        ("1799081751609999000", "auto", 1799081751609),
        (400_000_000, "auto", 400_000_000_000),
        ("20240301", "auto", 1709251200000),
        (15, "auto", 15),
        (15, "s", 15_000),
        ("400000000", "ms", 400_000_000),
        (20240301, "auto", "bad_time"),
        (1799081751609, "s", "bad_time"),
        (1e308, "auto", "bad_time"),
    ],
)
def test_units(time, unit, expected):
    parser = parsers(FieldSettings(time_unit=unit))["labels"]
    records = [{"id": 1, "actual": 0, "time": time}, {"target_time": time, "actual": 0}]
    for record in decode(parser, as_messages(records)):
        if expected == "bad_time":
            assert (record.reason, "time_unit" in record.detail) == (expected, True)
        else:
            assert record.time == expected


@pytest.mark.parametrize("fields", [{}, {"id_field": "order"}])
def test_a_label_needs_an_id_or_a_target_time_and_with_an_id_no_key(fields):
    settings = FieldSettings(**fields)
    id_ = settings.id_field
    records = [{id_: 1, "actual": 2, "key": {"its": "own"}}, {"actual": 2}, {id_: 1}]
    label, no_id, no_actual = decode(parsers(settings)["labels"], as_messages(records))
    assert (label.id, label.actual) == (1, 2)
    assert no_id.detail.endswith(f"`{id_}` or `target_time`")
    assert (no_actual.reason, no_actual.detail[-8:]) == ("missing_field", "`actual`")
