"""Any sequence of records, under tiny caps, with any cuts into batches and any restores."""

import math

from hypothesis import Phase, given, settings
from hypothesis import strategies as some

import brute_force
from streamconf import IntervalRecord, Label, Monitor, Prediction, Rejection

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=40, phases=[Phase.generate]
)
ids = some.integers(0, 25)
numbers = some.integers(-9, 9).map(float)
times = some.none() | some.integers(0, 40).map(lambda second: 1_700_000_000_000 + 1_000 * second)
keys = some.sampled_from([None, "a", "b", "c", "a|b", ("a", "b")])
targets = some.sampled_from([None, "2030-01-01", "2030-01-02"])
predictions = some.builds(
    Prediction,
    ids | some.none(),
    numbers | some.just(math.nan),
    keys,
    times,
    actual=some.none() | numbers,
    predictions=some.none() | some.dictionaries(some.sampled_from("xyz"), numbers),
    served=some.none() | some.tuples(numbers, numbers),
    target_time=targets,
    features=some.none() | some.dictionaries(some.sampled_from("uv"), numbers | keys),
)
labels = some.builds(Label, ids | some.none(), numbers | some.just(math.inf), times, keys, targets)
batches = some.lists(some.tuples(some.lists(predictions | labels), some.booleans()), min_size=5)
tiny_caps = some.fixed_dictionaries(
    {
        "confidence_level": some.sampled_from([0.5, [0.3, 0.7]]),
        "method": some.sampled_from(["adaptive", "split", "aci"]),
        "window": some.integers(1, 10),
        "max_waiting": some.integers(1, 6),
        "max_keys": some.integers(1, 3),
        "max_wait": some.sampled_from(["2s", None]),
    }
)


def run_in(batches, **caps):
    monitor, outputs = Monitor(**caps), []
    for records, is_restored in batches:
        outputs += monitor.process(records)
        monitor = Monitor.restore(monitor.snapshot()) if is_restored else monitor
    return monitor, outputs


@seeded
@given(tiny_caps, batches)
def test_cuts_and_restores_change_nothing_and_caps_hold(caps, batches):
    records = [record for records, _ in batches for record in records]
    whole, expected = run_in([(records, False)], **caps)
    monitor, outputs = run_in(batches, **caps)
    assert outputs == expected
    assert monitor.snapshot() == whole.snapshot()
    counts, tally = monitor.counts(), monitor.tallies()[0]
    assert max(counts.waiting_predictions, counts.early_labels) <= caps["max_waiting"]
    assert counts.keys <= caps["max_keys"]
    intervals = [each for each in outputs if isinstance(each, IntervalRecord)]
    assert all(each.lower <= each.upper for each in intervals)
    assert len(intervals) == tally.predictions
    assert tally.predictions == (
        tally.labels
        + counts.waiting_predictions
        + counts.expired_predictions
        + counts.unsampled_predictions
    )


plain = some.builds(Prediction, ids, numbers, some.sampled_from("abc"))
plain |= some.builds(Label, ids, numbers)


@seeded
@given(some.integers(1, 6), some.lists(some.tuples(some.lists(plain), some.booleans()), min_size=5))
def test_split_equals_brute_force(window, batches):
    slow = brute_force.KeyedSplit(0.6, window)
    expected = [
        slow.predict(record.id, record.key, record.prediction)
        if isinstance(record, Prediction)
        else slow.label(record.id, record.actual)
        for records, _ in batches
        for record in records
    ]
    _, outputs = run_in(batches, confidence_level=0.6, method="split", window=window)
    assert [
        each.reason if isinstance(each, Rejection) else (each.lower, each.upper, each.basis)
        for each in outputs
    ] == list(filter(None, expected))
