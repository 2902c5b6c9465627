"""The hosted models of one shard."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, pairwise
from typing import IO, Any, Self

import msgspec
import numpy as np

from streamconf import snapshots
from streamconf.errors import SettingsError
from streamconf.monitor import Events, Input, Learners, Prediction
from streamconf.settings import require_range
from streamconf_connectors.hosting.candidate import UNANSWERED, Candidate, Counters, digest_of
from streamconf_connectors.hosting.learner import Learner
from streamconf_connectors.hosting.values import without_missing

MAX_WAITING_BYTES = 256 * 2**20
_FREED = 32  # a full store frees one part in so many, so that it is seldom sorted


class _Facts(msgspec.Struct):
    rows: int
    models: dict[str, Counters]


class Host:
    """Gives records that have `features` a prediction from each model.

    >>> from streamconf_connectors.hosting import dump_linear
    >>> host, record = Host(max_waiting=100), Prediction("a", features={"x": 3})
    >>> host.add("line", dump_linear(1, {"x": 2}))
    >>> host.fill([record])
    >>> record.predictions
    {'line': 7.0}
    """

    def __init__(self, max_waiting: int, max_waiting_bytes: int = MAX_WAITING_BYTES) -> None:
        require_range("max_waiting", max_waiting, 1, 2**63)
        self.models: dict[str, Candidate] = {}
        self._waiting = _WaitingFeatures(max_waiting, max_waiting_bytes)

    @property
    def names(self) -> list[str]:
        return list(self.models)

    @property
    def failures(self) -> dict[str, int]:
        """By name: failures to load, answers without a number, and labels not learned."""
        return {name: each.counters.failures for name, each in self.models.items()}

    def add(self, name: str, data: bytes, must_load: bool = True) -> None:
        """Replaces a model of that name, unless it has the same file. An error changes nothing."""
        if not name:
            raise SettingsError("a hosted model needs a name")
        old = self.models.get(name)
        if old and old.digest == digest_of(data):
            return
        new = Candidate(name, data, Counters(self._waiting.rows, self.failures.get(name, 0)))
        if new.error and must_load:
            raise new.error
        self.models[name] = new

    def remove(self, name: str) -> None:
        if not self.models.pop(name, None):
            raise SettingsError(f"no hosted model is named {name!r}")
        if not self._learners():
            self._waiting.trim(0)

    def fill(self, records: Sequence[Input]) -> None:
        """Add the missing `predictions`, in place: None where a model failed. Nothing learns."""
        self._fill_static(records)
        learners = _Learners(self._learners(), records, self._waiting)
        for row in range(len(records) if learners.names else 0):
            learners.predict(row)

    def batches(self, records: Sequence[Input]) -> Iterator[tuple[Events, Learners | None]]:
        """Arguments for `Monitor.run`, in which learners predict and learn from matched pairs."""
        self._fill_static(records)
        for events in Events.batches(records):
            learners = _Learners(self._learners(), events.records or (), self._waiting)
            yield events, learners if learners.names else None

    def snapshot_parts(self) -> list[memoryview]:
        files = {f"file {name}": each.file for name, each in self.models.items()}
        files |= {f"progress {name}": each.trained() for name, each in self.models.items()}
        arrays: dict[str, Any] = {key: np.frombuffer(data, np.uint8) for key, data in files.items()}
        facts = _Facts(self._waiting.rows, {n: each.counters for n, each in self.models.items()})
        return snapshots.parts("Host", facts, arrays | self._waiting.arrays())

    @classmethod
    def restore(cls, stream: IO[bytes], max_waiting: int) -> Self:
        """A model that does not load is kept with its `error`: call `report_errors`."""
        facts, arrays = snapshots.read("Host", stream, _Facts)
        host = cls(max_waiting)
        host._waiting.load(facts.rows, arrays)
        for name, counters in facts.models.items():
            file, trained = (bytes(arrays.pop(f"{k} {name}", b"")) for k in ("file", "progress"))
            host.models[name] = Candidate(name, file, counters, trained)
        return host

    def report_errors(self) -> None:
        """Log and count the models that did not load. A missing key or extra is raised."""
        for each in self.models.values():
            if isinstance(each.error, SettingsError):
                raise SettingsError(f"{each.error}. Nothing has changed: start with that put right")
            each.report_error()

    def _fill_static(self, records: Sequence[Input]) -> None:
        places = {each.name: UNANSWERED for each in self._learners()}
        rows, answers = [], []
        for record in records if self.models else ():
            if isinstance(record, Prediction) and record.features is not None:
                record.predictions = dict(record.predictions or {})  # records may share one
                rows.append(record.features)
                answers.append(record.predictions)
        for name, candidate in self.models.items():
            if name not in places:
                candidate.answer_batch(rows, answers)
        for given in answers if places else ():
            given |= places | given  # an answer that the record has stands

    def _learners(self) -> list[Candidate]:
        return [each for each in self.models.values() if isinstance(each.model, Learner)]


class _WaitingFeatures:
    """By the digest of their prediction's id: its number among `rows`, and them as JSON."""

    def __init__(self, max_count: int, max_bytes: int) -> None:
        self._max_count, self._max_bytes, self._bytes = max_count, max_bytes, 0
        self._by_id: dict[bytes, tuple[int, bytes]] = {}
        self._roomy_bytes = max_bytes - max_bytes // _FREED
        self.rows = 0

    def put(self, id_: bytes, row: int, features: bytes) -> None:
        self._by_id[id_] = row, features
        self._bytes += len(features)

    def take(self, id_: bytes) -> tuple[int, bytes]:
        row, features = self._by_id.pop(id_, (-1, b""))
        self._bytes -= len(features)
        return row, features

    def trim(self, count: int | None = None) -> None:
        """Dropping the oldest would drop every one just before its label, if labels are late.

        So each goes by its age times a draw from its id, which leaves a share of any age.
        """
        count = self._max_count if count is None else count
        if len(self._by_id) <= count and self._bytes <= self._max_bytes:
            return
        ages = {id_: self.rows - row for id_, (row, _) in self._by_id.items()}
        by_score = sorted(ages, key=lambda id_: ages[id_] * int.from_bytes(id_[-4:]))
        while len(self._by_id) > count - count // _FREED or self._bytes > self._roomy_bytes:
            self.take(by_score.pop())

    def arrays(self) -> dict[str, Any]:
        values = self._by_id.values()
        return {
            "waiting": np.frombuffer(b"".join(self._by_id), np.uint8),
            "rows": np.array([row for row, _ in values], np.int64),
            "sizes": np.array([len(features) for _, features in values], np.int64),
            "features": np.frombuffer(b"".join(features for _, features in values), np.uint8),
        }

    def load(self, rows: int, arrays: dict[str, Any]) -> None:
        self.rows, ids = rows, arrays["waiting"].view("V16").tolist()
        spans = pairwise(accumulate(arrays["sizes"].tolist(), initial=0))
        for id_, row, (start, end) in zip(ids, arrays["rows"].tolist(), spans, strict=True):
            self.put(id_, row, arrays["features"][start:end].tobytes())
        self.trim()


class _Learners:
    """The engine's `Learners`, for one batch of records."""

    def __init__(
        self, learners: list[Candidate], records: Sequence[Input], waiting: _WaitingFeatures
    ) -> None:
        self._learners, self._records, self._waiting = learners, records, waiting
        self._features: bytes | None = None
        self.names: Sequence[str] = [each.name for each in learners]

    def predict(self, row: int) -> list[float | None] | None:
        record, self._features = self._records[row], None
        if not isinstance(record, Prediction) or record.features is None or not record.predictions:
            return None
        # JSON has a known size, and no learner can change it. river raises on a null feature.
        with suppress(TypeError, ValueError, RecursionError):
            self._features = msgspec.json.encode(without_missing(record.features))
        self._waiting.rows += 1
        return [each.answer_one(self._features, record.predictions) for each in self._learners]

    def keep(self, row: int, id: bytes) -> None:
        self._waiting.take(id)  # of an earlier prediction, which the engine has forgotten
        if self._features:
            self._waiting.put(id, self._waiting.rows - 1, self._features)
        if self._records[row].actual is None:
            self._waiting.trim()

    def learn(self, id: bytes, actual: float) -> None:
        row, features = self._waiting.take(id)
        for learner in self._learners:
            if row >= learner.counters.first_row:
                learner.learn(features, actual)
