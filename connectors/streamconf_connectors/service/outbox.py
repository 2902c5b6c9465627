"""What of a delivery goes to the engine, and the messages that come of it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import compress
from typing import TypeAlias

import msgspec
import numpy as np

from streamconf.monitor import Alert, IntervalRecord, ModelSet, Output, Rejection, ShardReport
from streamconf_connectors.service.consumer import MERGED_BUFFERS, Delivery
from streamconf_connectors.service.decode import MAX_RECORD_BYTES, Unreadable
from streamconf_connectors.service.shard import Control, Inputs

MAX_MESSAGE_KEY_BYTES = 4_096
Outbox: TypeAlias = dict[tuple[str, int | None], list[tuple[bytes | None, bytes]]]
"""The keys and values to send, by the topic's role and the partition: None for the task's own."""

_encode = msgspec.json.Encoder().encode


class RejectedRecord(msgspec.Struct):
    reason: str
    detail: str
    topic: str
    partition: int
    offset: int
    original: bytes  # base64 in JSON
    is_cut: bool


Rejected: TypeAlias = tuple[bytes | None, RejectedRecord]
"""With its message key."""


def readable_inputs(delivery: Delivery) -> tuple[Inputs, Counter[str]]:
    """The records for the engine, and a count by reason of the messages that are none."""
    order, kinds, reasons = delivery.order, [], Counter[str]()
    for number, portion in enumerate(delivery.portions):
        records = portion.records
        if Unreadable in map(type, records):
            is_record = np.array([type(each) is not Unreadable for each in records])
            reasons.update(each.reason for each in compress(records, ~is_record))
            if number < MERGED_BUFFERS:
                order = np.delete(order, np.flatnonzero(order == number)[~is_record])
            records = list(compress(records, is_record))
        kinds.append(records)
    return Inputs(order.tobytes(), *kinds), reasons


def rejected_records(delivery: Delivery, rejections: list[Rejection]) -> Iterator[Rejected]:
    causes = {id(each.record): each for each in rejections}
    for source, messages, records, _ in delivery.portions:
        for offset, _, key, value, record in zip(*messages, records, strict=True):
            if cause := record if type(record) is Unreadable else causes.get(id(record)):
                original = (value or b"")[:MAX_RECORD_BYTES]
                is_cut = len(original) < len(value or b"")
                facts = cause.reason, cause.detail, *source, offset, original, is_cut
                yield _fitting(key), RejectedRecord(*facts)


def address(
    delivery: Delivery, outputs: list[Output], rejected: list[Rejected], partitions: int
) -> Outbox:
    """An interval keeps its prediction's message key, so that consumers can join on it."""
    outbox: Outbox = defaultdict(list)
    intervals = [each for each in outputs if type(each) is IntervalRecord]
    source, (offsets, _, keys, _), *_ = delivery.portions[0]
    if rejected:
        outbox["rejected", None] = [(key, _encode(record)) for key, record in rejected]
        unanswered = {record.offset for _, record in rejected if record.topic == source.topic}
        keys = [key for offset, key in zip(offsets, keys, strict=True) if offset not in unanswered]
    if max(map(len, filter(None, keys)), default=0) > MAX_MESSAGE_KEY_BYTES:
        keys = list(map(_fitting, keys))
    outbox["intervals", None] = list(zip(keys, map(_encode, intervals), strict=True))
    for each in outputs if len(outputs) > len(intervals) else ():
        if type(each) is Alert:
            outbox["alerts", None].append((_encode([each.alert, each.key]), _encode(each)))
        elif type(each) is ShardReport:
            outbox["control", 0].append((None, _encode(Control(report=each))))
        elif type(each) is ModelSet:
            outbox["model-sets", 0].append((_encode(each.key), _encode(each)))
            choice = Control(model_set=msgspec.structs.replace(each, pvalues={}, mean_losses={}))
            for follower in range(1, partitions) if each.key is None else ():
                outbox["control", follower].append((None, _encode(choice)))
    return outbox


def _fitting(key: bytes | None) -> bytes | None:
    """A huge key would make a message that the broker refuses, again at every restart."""
    return key and key[:MAX_MESSAGE_KEY_BYTES]
