import json

import numpy as np
import pytest

from streamconf_connectors.kafka.client import Messages, Partition
from streamconf_connectors.service.config import FieldSettings
from streamconf_connectors.service.consumer import PartitionBuffer, merge
from streamconf_connectors.service.fields import parsers
from streamconf_connectors.service.outbox import readable_inputs


def merged_ids(topics, seed):
    """Ids in the order merged, when the backlog is fetched in pieces of any size."""
    rng, ids = np.random.default_rng(seed), []
    by_role = parsers(FieldSettings())
    buffers = [
        PartitionBuffer(Partition(role, 0), by_role[role], 0) for role in ("predictions", "labels")
    ]
    for buffer, times in zip(buffers, topics, strict=True):
        buffer.end = len(times)
    while any(buffer.next_offset < buffer.end for buffer in buffers):
        number = rng.integers(2)
        buffer = buffers[number]
        offsets = range(buffer.position, min(buffer.position + rng.integers(1, 30), buffer.end))
        records = [
            {"id": f"{number}-{n}", "time": topics[number][n], "prediction": 0, "actual": 0}
            for n in offsets
        ]
        if records:
            values = [json.dumps(record).encode() for record in records]
            buffer.add(Messages(offsets, offsets, [None] * len(values), values))
            buffer.position = offsets.stop
        ids += [record.id for record in readable_inputs(merge(buffers))[0].in_order()]
    return ids


def by_time(topics):
    events = [
        (time, number, index)
        for number, times in enumerate(topics)
        for index, time in enumerate(times)
        if time != "unreadable"
    ]
    return [f"{number}-{index}" for _, number, index in sorted(events)]


@pytest.mark.parametrize("seed", range(10))
def test_a_backlog_merges_by_time_with_predictions_first(seed):
    rng = np.random.default_rng(seed)
    topics = [np.sort(rng.integers(0, 100, 400)).tolist() for _ in range(2)]
    for times in topics:
        for index in rng.integers(0, 400, 40):
            times[index] = "unreadable"
    assert merged_ids(topics, seed) == by_time(topics)


@pytest.mark.parametrize("absurd", [0, 10**14])
@pytest.mark.parametrize("topic", [0, 1])
@pytest.mark.parametrize("index", [0, 1, 150])
def test_one_absurd_time_moves_no_record_far(absurd, topic, index):
    topics = [list(range(1000, 1600, 2)), list(range(1001, 1600, 2))]
    places = {id_: place for place, id_ in enumerate(by_time(topics))}
    topics[topic][index] = absurd
    ids = merged_ids(topics, seed=index)
    assert len(ids) == len(places)
    assert max(abs(places[id_] - place) for place, id_ in enumerate(ids)) <= 10
