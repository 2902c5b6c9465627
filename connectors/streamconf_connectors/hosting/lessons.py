"""Joining features to their labels, so that learners learn from each id once."""

from collections import OrderedDict
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from streamconf.compiled import Records

_ID = np.dtype("V16")


class Question(NamedTuple):
    row: int
    features: bytes  # as JSON, whose size is known and which no learner can change


class Lessons:
    """Ids are digests. Each of the three queues drops its oldest past `max_waiting`."""

    def __init__(self, max_waiting: int, max_bytes: int) -> None:
        self._max_waiting, self._max_bytes, self._bytes = max_waiting, max_bytes, 0
        self._waiting: OrderedDict[bytes, Question] = OrderedDict()
        self._early: OrderedDict[bytes, float] = OrderedDict()
        self._finished: OrderedDict[bytes, None] = OrderedDict()

    def ask(
        self, id_: bytes, question: Question | None, actual: float | None
    ) -> tuple[Question, float] | None:
        """Take a prediction. Returns a lesson if its label came first, or with it."""
        if id_ in self._waiting or id_ in self._finished:
            return None
        actual = self._early.pop(id_, actual)
        if question and actual is None and len(question.features) <= self._max_bytes:
            self._waiting[id_] = question
            self._bytes += len(question.features)
            self._trim()
            return None
        self._finish(id_)
        return (question, actual) if question and actual is not None else None

    def tell(self, id_: bytes, actual: float) -> tuple[Question, float] | None:
        """Take a label. Returns a lesson if its prediction is waiting."""
        if id_ in self._waiting:
            return self._release(id_), actual
        if id_ not in self._finished:
            self._early.setdefault(id_, actual)
            self._trim()
        return None

    def clear(self) -> None:
        self._bytes = 0
        for queue in (self._waiting, self._early, self._finished):
            queue.clear()

    def arrays(self) -> dict[str, Records]:
        questions = self._waiting.values()
        arrays: dict[str, Any] = {
            "waiting": np.frombuffer(b"".join(self._waiting), np.uint8),
            "rows": np.array([each.row for each in questions], np.int64),
            "sizes": np.array([len(each.features) for each in questions], np.int64),
            "features": np.frombuffer(b"".join(each.features for each in questions), np.uint8),
            "early": np.frombuffer(b"".join(self._early), np.uint8),
            "actuals": np.array(list(self._early.values()), float),
            "finished": np.frombuffer(b"".join(self._finished), np.uint8),
        }
        return arrays

    def load(self, arrays: Mapping[str, Records]) -> None:
        waiting, early, finished = (
            arrays[name].view(_ID).tolist() for name in ("waiting", "early", "finished")
        )
        spans = pairwise(accumulate(arrays["sizes"].tolist(), initial=0))
        features = (arrays["features"][start:end].tobytes() for start, end in spans)
        questions = map(Question, arrays["rows"].tolist(), features)
        self._waiting = OrderedDict(zip(waiting, questions, strict=True))
        self._early = OrderedDict(zip(early, arrays["actuals"].tolist(), strict=True))
        self._finished = OrderedDict.fromkeys(finished[-self._max_waiting :])
        self._bytes = len(arrays["features"])
        self._trim()

    def _trim(self) -> None:
        while len(self._waiting) > self._max_waiting or self._bytes > self._max_bytes:
            self._release(next(iter(self._waiting)))
        while len(self._early) > self._max_waiting:
            self._early.popitem(last=False)

    def _release(self, id_: bytes) -> Question:
        question = self._waiting.pop(id_)
        self._bytes -= len(question.features)
        self._finish(id_)
        return question

    def _finish(self, id_: bytes) -> None:
        self._finished[id_] = None
        if len(self._finished) > self._max_waiting:
            self._finished.popitem(last=False)
